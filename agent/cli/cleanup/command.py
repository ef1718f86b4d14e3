"""The flags and output of `cleanup`."""

from functools import partial

import click

from agent.cli.shared import options
from agent.kube.errors import ApiError
from probes.text import printable


@click.command("cleanup")
@click.option(
    "--stop-agents",
    "namespace",
    metavar="NAMESPACE",
    help="First delete the chart's agents and controller there, and wait.",
)
@options.common
def command(common: options.Common, namespace: str | None) -> None:
    """Remove our labels, taints and conditions from every node.

    Pins, pauses and history go too. Stop the agents first, or they will put the rest back.

    \b
    Example:
      kubectl proximity cleanup
    """
    from agent.cli.cleanup import teardown
    from agent.controller.gpus import runtimeclasses
    from agent.kube import node, writes

    if namespace and (left := teardown.stop_writers(common.api, namespace)):
        raise click.ClickException(f"{', '.join(left)} did not stop; delete them and run this again")
    failure, cleaned = None, 0
    for each in filter(writes.has_ours, node.fetch_all(common.api)):
        try:
            writes.retrying(common.api, each.name, partial(writes.remove_ours, common.api))
            cleaned += 1
            for note in filter(
                None, dict.fromkeys(each.for_pool(pool).override().note for pool in each.pools)
            ):
                click.echo(printable(f"{each.name} is no longer {note}"), err=True)
        except ApiError as error:
            if error.status != 404:
                click.echo(f"Could not clean {each.name}.", err=True)
                failure = error
    click.echo(f"Cleaned {cleaned} node{'' if cleaned == 1 else 's'}.")
    runtimeclasses.remove_tolerations(common.api)
    if failure:
        raise failure
