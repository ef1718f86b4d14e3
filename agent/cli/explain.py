from typing import TYPE_CHECKING

import click

from agent.cli import options, terminal
from agent.kube import record
from agent.policy import units

if TYPE_CHECKING:
    from agent.kube.node import Node


@click.command("explain")
@click.argument("name", metavar="NODE")
@options.storage_class
@options.common
def command(common: options.Common, name: str, storage_class: str | None) -> None:
    """Say why a node has its tier and taints, and what to do.

    \b
    Example:
      kubectl proximity explain worker-1
    """
    node = options.named_node(common, name)
    for number, pool in enumerate(options.chosen_pools(common, [node], storage_class)):
        click.echo("\n" if number else "", nl=False)
        _show(node.for_pool(pool), several=len(node.pools) > 1)


def _show(node: "Node", several: bool) -> None:
    from agent.diagnose import explanation

    saved = node.record
    if saved is None or saved.limits is None:
        raise click.ClickException(f"no agent has reported from {node.name}; run `doctor` to see why")
    age = units.age((record.now() - saved.time).total_seconds())
    here = f"{saved.hypervisor.name}, from {saved.source}" if saved.hypervisor else "unknown"
    head = [
        ("Node", node.name),
        *[("Pool", f"{node.pool}, for {', '.join(saved.storage_classes) or 'every other Ceph class'}")]
        * several,
        ("Tier", node.tier or "unknown"),
        ("Evidence", f"{age} old"),
        ("Hypervisor", here),
    ]
    head += [("", f"{source}: {answer}") for source, answer in saved.sources.items()]
    conditions = [(c.type, f"{c.status}, {c.reason}: {c.message}") for c in node.conditions.values()]
    figures = [
        ("" if number else path.host, *row)
        for path in saved.paths
        for number, row in enumerate(explanation.figure_rows(saved, path, saved.limits))
    ]
    sections = {
        "Volume": explanation.volume(saved),
        "Taints": explanation.taints(node, saved, several),
        "What next": explanation.outlook(node, saved, saved.limits),
    }
    terminal.show(
        terminal.fields(head),
        terminal.fields(conditions),
        terminal.table(("OSD HOST", "MEASURE", "FIGURE", "THRESHOLD", "RESULT"), figures),
        terminal.fields(
            ("" if n else title, line) for title, lines in sections.items() for n, line in enumerate(lines)
        ),
    )
