"""The flags of `map`, and the document that it draws."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import click

from agent.api import timestamps
from agent.api.output.map import MapDocument, PlaceOutput, PoolMap
from agent.cli.map import page, picture
from agent.cli.shared import attention, options, places, situation, summary, terminal
from agent.cli.shared.situation import Situation
from agent.kube.node import fetch_all, hypervisors
from probes.text import printable

# So many nodes with no known hypervisor get a box each. If there are more, they share one.
MAX_ALONE = 6
UNKNOWN = "(hypervisor not known)"


def _of_pool(found: Situation, pool: str) -> PoolMap:
    nodes = found.cluster.views[pool]
    known, place_of = hypervisors(nodes), places.of_nodes(nodes)
    if len(nodes) - len(known) > MAX_ALONE:
        place_of = {name: known.get(name, UNKNOWN) for name in place_of}
    members, osd_hosts = defaultdict(list), defaultdict(list)
    for node in nodes:
        members[place_of[node.name]].append(summary.of_node(node, found))
    for host, place in sorted(places.of_osd_hosts(nodes, place_of).items()):
        osd_hosts[place].append(host)
    boxes = [
        PlaceOutput(name, name in known.values(), osd_hosts[name], members[name])
        for name in members.keys() | osd_hosts.keys()
    ]

    def importance(place: PlaceOutput) -> tuple[object, ...]:
        is_troubled = any(node.stranded_pods or node.health != "ok" for node in place.nodes)
        # A short name goes first, so that pve2 stands before pve10.
        return (
            not place.osd_hosts,
            len(boxes) > picture.COLUMNS and not is_troubled,
            len(place.name),
            place.name,
        )

    return PoolMap(pool, sorted(boxes, key=importance), places.links(nodes, place_of))


def document_of(found: Situation, pools: Sequence[str]) -> MapDocument:
    return MapDocument(timestamps.now(), attention.concerns(found), [_of_pool(found, pool) for pool in pools])


@click.command("map")
@click.option(
    "-o", "--output", type=options.choice("html", "svg", *options.DATA), default="html", help="Default: html."
)
@click.option("--write", "path", metavar="FILE", help="Where to write the page or the picture.")
@options.storage_class
@options.any_namespace
@options.common
def command(common: options.Common, output: str, path: str | None, storage_class: str | None) -> None:
    """Draw the hypervisors, VMs, links and stranded pods.

    The page is one file, which loads nothing else. It goes to standard output, unless that is a terminal:
    then it goes to storage-proximity-map.html, or .svg.

    \b
    Example:
      kubectl proximity map
      kubectl proximity map -o svg > map.svg
    """
    if path and output in options.DATA:
        raise click.UsageError(f"--write is for html and svg; redirect -o {output} to a file instead")
    nodes = fetch_all(common.api)
    pools = options.chosen_pools(common, nodes, storage_class)
    document = document_of(situation.look(common.api, common.config, nodes), pools)
    if output in options.DATA:
        terminal.show_data(document, output)
        return
    text = page.write(document) if output == "html" else picture.write(document)
    if path is None and not sys.stdout.isatty():
        click.echo(text.encode())
        return
    path = path or f"storage-proximity-map.{output}"
    try:
        Path(path).write_text(text + "\n", encoding="utf-8")
    except OSError as error:
        problem = f"cannot write {path} ({error.strerror}); choose another file with --write"
        raise click.ClickException(printable(problem)) from None
    click.echo(printable(f"Wrote {path}. Open it in a browser."))
