"""`pause`: hold every node's verdict as it is, for maintenance."""

import click

from agent.api import keys, timestamps
from agent.cli.shared import options, overrides
from agent.kube.errors import ApiError


@click.command("pause")
@overrides.hold_options
@options.any_namespace
@options.common
def command(common: options.Common, reason: str | None, duration: str, undo: bool) -> None:
    """Freeze all labels and taints, and stop rescues, for a time.

    Agents go on measuring, and `status` shows where each node really is.

    \b
    Example:
      kubectl proximity pause --reason "switch upgrade" --for 30m
      kubectl proximity pause --undo
    """
    hold = None if undo else overrides.new_hold(reason, duration)
    from agent.kube.node import fetch_all

    for node in fetch_all(common.api):
        try:
            if hold or keys.PAUSE in node.annotations:
                overrides.store(common, node.name, keys.PAUSE, hold)
        except ApiError as error:
            if error.status != 404:
                raise ApiError(error.status, f"stopped at {node.name}, so run it again: {error}") from error
    click.echo(
        f"Labels and taints stay as they are until {timestamps.stamp(hold.until)}.\n"
        "No pod is rescued meanwhile."
        if hold
        else "The pause is over. Labels and taints follow the measurements again."
    )
