"""`status`: what needs attention, and a table of the nodes by hypervisor."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NoReturn

import click

from agent.api import timestamps
from agent.api.output.document import as_data
from agent.api.output.status import NodeSummary, NodeWithPools, StatusDocument
from agent.cli.shared import attention, options, process, situation, summary, terminal
from agent.cli.shared.situation import Situation
from agent.kube.api import NODES
from agent.kube.errors import ApiError
from agent.kube.informer import Informer
from agent.kube.node import Node, fetch_all
from agent.rules import units
from agent.rules.nearness import Tier

log = logging.getLogger(__name__)
HEADERS = ("HYPERVISOR/NODE", "TIER", "HEALTH", "VOLUME-READ", "VOLUME-WRITE", "MEASURED")
WIDE_HEADERS = ("LOCAL-READS", "PATH-READ", "PATH-UPLOAD", "ROUND-TRIP", "LAST-REPORT", "STRANDED", "TAINTS")
# Under --watch: how often a terminal's ages are drawn again, and how often pods and fences are looked at.
REDRAW, LOOK_AGAIN = 1.0, 5.0
FIGURES = ("rttSeconds", "throughputBitsPerSecond", "uploadBitsPerSecond", "volume", "evidenceAgeSeconds")


def document_of(found: Situation, pools: Sequence[str], names: Collection[str]) -> StatusDocument:
    """For the named nodes, or with no names for all."""
    chosen, nodes = set(names), []
    for node in found.cluster.nodes:
        if not chosen or node.name in chosen:
            first, *others = (summary.of_node(node.for_pool(pool), found) for pool in pools)
            named = [replace(each, name=pool) for pool, each in zip(pools[1:], others, strict=True)]
            nodes.append(NodeWithPools(**vars(first), pools=named))
    tiers = [*Tier, None]
    nodes.sort(
        key=lambda node: (not node.hypervisor, node.hypervisor or "", tiers.index(node.tier), node.name)
    )
    return StatusDocument(attention.concerns(found, chosen or None), nodes)


def _ago(seconds: float | None) -> str:
    return "-" if seconds is None else f"{units.age(seconds)} ago"


def _row(title: terminal.Cell, node: NodeSummary, wide: bool) -> list[terminal.Cell]:
    tier, volume, health = node.tier or "-", node.volume, summary.health_word(node)
    if node.unpaused and node.unpaused.tier != node.tier:
        tier = f"{tier}>{node.unpaused.tier or '?'}"
    cells = [
        title,
        tier,
        terminal.text(health, "green" if health == "ok" else "red"),
        units.rate(volume.read_bits_per_second),
        units.writes(volume.write_bits_per_second, volume.write_at_most_bits_per_second),
        _ago((timestamps.now() - volume.measured_at).total_seconds() if volume.measured_at else None),
    ]
    if wide:
        cells += [
            units.percent(volume.local_read_share),
            units.rate(node.throughput_bits_per_second),
            units.rate(node.upload_bits_per_second),
            units.seconds(node.rtt_seconds),
            _ago(node.evidence_age_seconds),
            "?" if node.stranded_pods is None else str(len(node.stranded_pods)),
            ",".join(f"{key}:{effect}" for key, effect in node.taints.items()) or "-",
        ]
    return cells


def _notes(node: NodeWithPools) -> Iterator[str]:
    if node.tier and node.health == "ok" and node.volume.measured_at is None:
        yield "a volume is not measured yet, which takes a minute or two after a start or a move"
    if node.unpaused and node.unpaused.tier != node.tier:
        yield f"really {node.unpaused.tier or 'unknown'}, but a pause holds the tier at {node.tier or 'none'}"
    if node.pin:
        yield "the tier is pinned"
    yield from (f"tainted {key}:{effect}" for key, effect in node.taints.items())
    if node.fenced and all(pool.fenced for pool in node.pools):
        yield "fenced against storage pods"
        return
    if node.fenced:
        yield "fenced against storage pods of the first pool"
    yield from (f"fenced against storage pods of pool {pool.name}" for pool in node.pools if pool.fenced)


def _show_table(document: StatusDocument, wide: bool) -> None:
    rows: list[Sequence[terminal.Cell]] = []
    notes: dict[str, list[str]] = {}
    for hypervisor, nodes in groupby(document.nodes, key=lambda node: node.hypervisor):
        rows.append([terminal.text(hypervisor or "(unknown)", "bold")])
        for node in nodes:
            rows.append(_row(terminal.indented(node.name), node, wide))
            rows += (_row(terminal.indented(f"pool {pool.name}", 2), pool, wide) for pool in node.pools)
            for note in _notes(node):
                notes.setdefault(note, []).append(node.name)
    terminal.show(
        summary.leading(document.attention),
        terminal.table(HEADERS + WIDE_HEADERS if wide else HEADERS, rows, wide),
        terminal.fields(("*", f"{units.listed(names)}: {note}") for note, names in notes.items()),
    )


def _gist(part: object) -> object:
    """A document's data without its figures, but for whether each is there."""
    if isinstance(part, dict):
        return {k: v is None if k in FIGURES else _gist(v) for k, v in part.items() if k != "message"}
    return [*map(_gist, part)] if isinstance(part, list) else part


def _watch(common: options.Common, build: Callable[[Situation], StatusDocument], output: str) -> NoReturn:
    process.supervise(on_signal=0, on_crash=1)
    process.log_to_stderr("text")
    changed, shown, looked_at = threading.Event(), None, 0.0
    informer = Informer(common.api, "nodes", NODES, {}, Node.of, changed.set)
    informer.start()
    informer.synced.wait()
    live = terminal.console().is_terminal and output not in options.DATA
    found = situation.look(common.api, common.config, informer.values())
    while True:
        if changed.is_set() or time.monotonic() > looked_at + LOOK_AGAIN:
            changed.clear()
            try:
                found = situation.look(common.api, common.config, informer.values())
            except ApiError as error:  # the watch of nodes reports a lasting one
                log.debug("%s", error)
            looked_at = time.monotonic()
        document = build(found)
        if live or _gist(as_data(document)) != shown:
            shown = _gist(as_data(document))
            if output in options.DATA:
                terminal.show_data(document, output, stream=True)
            else:
                if live:
                    click.clear()
                else:
                    click.echo("-" * 80)
                _show_table(document, output == "wide")
        if changed.wait(REDRAW):
            time.sleep(0.2)  # a change arrives as two writes


def show(common: options.Common) -> None:
    """As the command does with no arguments."""
    found = situation.look(common.api, common.config, fetch_all(common.api))
    _show_table(document_of(found, found.cluster.pools, ()), wide=False)


@click.command("status")
@click.argument("names", metavar="[NODE|HYPERVISOR]...", nargs=-1, shell_complete=options.subject_names)
@options.output
@click.option("-w", "--watch", is_flag=True, help="Print again whenever something changes.")
@options.storage_class
@options.any_namespace
@options.common
def command(
    common: options.Common, names: tuple[str, ...], output: str, watch: bool, storage_class: str | None
) -> None:
    """Show what hurts tenants, and what volumes get on each node.

    Each finding has a command beneath it, which cures or explains it. MEASURED says when fio last measured
    the volume figures. With -o wide, the PATH columns show the slowest path that the tier rests on.

    \b
    Example:
      kubectl proximity status -w
      kubectl proximity status pve1 -o wide
    """
    nodes = fetch_all(common.api)
    named = options.nodes_or_vms(nodes, names)
    chosen = options.chosen_pools(common, nodes, storage_class) if storage_class else None

    def build(found: Situation) -> StatusDocument:
        return document_of(found, chosen or found.cluster.pools, named)

    if watch:
        _watch(common, build, output)
    document = build(situation.look(common.api, common.config, nodes))
    if output in options.DATA:
        terminal.show_data(document, output)
    else:
        _show_table(document, output == "wide")
