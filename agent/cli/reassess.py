"""`reassess`: ask agents to measure their paths again, as after a repair."""

import uuid
from functools import partial
from typing import TYPE_CHECKING

import click

from agent.api import keys
from agent.api.output.reassess import AskedNode, ReassessDocument
from agent.api.overrides import Reassess
from agent.cli.shared import options, terminal
from agent.kube.errors import ApiError
from agent.rules.units import listed
from probes.text import printable

if TYPE_CHECKING:
    from agent.kube.node import Node


@click.command("reassess")
@click.argument("name", metavar="[NODE]", required=False, shell_complete=options.node_names)
@options.output
@options.any_namespace
@options.common
def command(common: options.Common, name: str | None, output: str) -> None:
    """Make one node, or every node, measure its tier again.

    Each keeps its tier, taints, fence and pin until it has measured again. Use it when a path has
    become slow and will stay so: the node then becomes remote, and is no longer degraded.

    \b
    Example:
      kubectl proximity reassess worker-1
    """
    from agent.kube import node, writes

    nodes = node.fetch_all(common.api) if name is None else [options.named_node(common, name)]
    change = {keys.REASSESS: Reassess(schema_version=1, id=uuid.uuid4().hex[:12]).text()}
    asked: dict[str, str | None] = {}
    for each in nodes:
        try:
            writes.retrying(common.api, each.name, partial(writes.patch, common.api, annotations=change))
        except ApiError as error:
            if error.status != 404:
                raise ApiError(error.status, f"stopped at {each.name}, so run it again: {error}") from error
            continue
        asked[each.name] = _obstacle(each)
    if output in options.DATA:
        return terminal.show_data(ReassessDocument([AskedNode(*each) for each in asked.items()]), output)
    click.echo(
        f"Asked {listed(list(asked)) or 'no node'} to measure again. `status --watch` shows the result."
    )
    for obstacle in dict.fromkeys(filter(None, asked.values())):
        names = [node_name for node_name, found in asked.items() if found == obstacle]
        click.echo(printable(f"On {listed(names)} this waits for {obstacle}."), err=True)
    return None


def _obstacle(node: "Node") -> str | None:
    if not node.record or node.silent:
        return "the agent to report"
    if not node.record.node:
        return "the agent to be upgraded"
    return "the pause to end" if node.hold(keys.PAUSE) else None
