"""`status`: what needs attention, and a table of the nodes by hypervisor."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any, NoReturn

import click

from agent.api import keys, record, timestamps
from agent.cli.shared import attention, options, process, situation, terminal
from agent.cli.shared.situation import Situation
from agent.kube.api import NODES
from agent.kube.errors import ApiError
from agent.kube.informer import Informer
from agent.kube.node import Node, fetch_all
from agent.rules import units
from agent.rules.nearness import Tier
from agent.rules.outputs import DEGRADED, PROBE_FAILED, Status

log = logging.getLogger(__name__)
HEADERS = ("HYPERVISOR/NODE", "TIER", "HEALTH", "RTT", "THROUGHPUT", "AGE", "STRANDED")
WIDE_HEADERS = ("UPLOAD", "VOLUME-READ", "VOLUME-WRITE", "TAINTS")
# Under --watch: how often a terminal's ages are drawn again, and how often pods and fences are looked at.
REDRAW, LOOK_AGAIN = 1.0, 5.0
FIGURES = ("rttSeconds", "throughputBitsPerSecond", "uploadBitsPerSecond", "volume", "evidenceAgeSeconds")


def _health(node: Node) -> str:
    if not node.conditions:
        return "NoAgent"
    conditions = [node.conditions[kind] for kind in (DEGRADED, PROBE_FAILED) if kind in node.conditions]
    for status in (Status.TRUE, Status.UNKNOWN):
        if reasons := [condition.reason for condition in conditions if condition.status is status]:
            return reasons[0]
    return "ok"


def summary(node: Node, found: Situation) -> dict[str, Any]:
    """The figures are those of the slowest path that the node is judged on."""
    saved = node.record
    paths, would = saved.deciding_paths() if saved else [], saved and saved.unpaused
    volume = (saved and saved.volume) or record.VolumeFigures()
    holds = {"pin": node.hold(keys.PIN), "pause": node.hold(keys.PAUSE)}
    return {
        "name": node.name,
        "hypervisor": (saved and saved.place) or None,
        "tier": node.tier,
        "health": _health(node),
        "taints": dict(node.taints),
        "fenced": found.is_fenced(node) if found.sees_pods else None,
        "reserved": keys.RESERVED in node.taints,
        "rttSeconds": max((p.rtt_seconds for p in paths if p.rtt_seconds), default=None),
        "throughputBitsPerSecond": min(
            filter(None, (p.throughput_bits_per_second for p in paths)), default=None
        ),
        "uploadBitsPerSecond": min(filter(None, (p.upload_bits_per_second for p in paths)), default=None),
        "volume": volume.model_dump(mode="json", by_alias=True, exclude={"problem", "replicas"}),
        "evidenceAgeSeconds": (timestamps.now() - saved.time).total_seconds() if saved else None,
        "strandedPods": [pod.title for pod in found.stranded_on(node)] if found.sees_pods else None,
        **{
            kind: hold and {"reason": hold.reason, "until": timestamps.stamp(hold.until)}
            for kind, hold in holds.items()
        },
        "unpaused": would and {"tier": would.tier, "degraded": would.degraded or None},
    }


def _row(title: terminal.Cell, node: dict[str, Any], wide: bool) -> list[terminal.Cell]:
    age, pods, ailing = node["evidenceAgeSeconds"], node["strandedPods"], node["health"] != "ok"
    marks = {"Stranded": pods, "Paused": node["pause"], "Pinned": node["pin"], "Fenced": node["fenced"]}
    mark = next((word for word, on in (marks | {"Reserved": node["reserved"]}).items() if on), "ok")
    style = "red" if ailing or pods else "yellow" if mark in ("Paused", "Pinned") else "green"
    would = node["unpaused"] and node["unpaused"]["tier"] != node["tier"]
    return [
        title,
        (node["tier"] or "-") + (f">{node['unpaused']['tier'] or '?'}" if would else ""),
        terminal.text(node["health"] if ailing else mark, style),
        units.seconds(node["rttSeconds"]),
        units.rate(node["throughputBitsPerSecond"]),
        "-" if age is None else units.age(age),
        "?" if pods is None else str(len(pods)),
        *(_wide_cells(node) if wide else ()),
    ]


def _wide_cells(node: dict[str, Any]) -> list[str]:
    volume = node["volume"]
    return [
        units.rate(node["uploadBitsPerSecond"]),
        units.rate(volume["readBitsPerSecond"]),
        units.writes(volume["writeBitsPerSecond"], volume["writeAtMostBitsPerSecond"]),
        ",".join(f"{key}:{effect}" for key, effect in node["taints"].items()) or "-",
    ]


def _document(found: Situation, pools: Sequence[str], names: Sequence[str]) -> dict[str, Any]:
    """A node's own fields are those of the first of `pools`."""
    chosen, nodes = set(names), []
    for node in found.cluster.nodes:
        if not chosen or node.name in chosen:
            first, *additional = (summary(node.for_pool(pool), found) for pool in pools)
            others = [each | {"name": pool} for pool, each in zip(pools[1:], additional, strict=True)]
            nodes.append(first | ({"pools": others} if others else {}))
    order = [*Tier, None]
    nodes.sort(key=lambda n: (not n["hypervisor"], n["hypervisor"] or "", order.index(n["tier"]), n["name"]))
    return {"schemaVersion": 1, "attention": concerns(found, chosen or None), "nodes": nodes}


def concerns(found: Situation, among: set[str] | None) -> list[dict[str, object]]:
    return [each._asdict() | {"nodes": list(each.nodes)} for each in attention.concerns(found, among)]


def leading(listed: Sequence[dict[str, Any]]) -> terminal.Block:
    return [line for each in listed for line in terminal.leveled(each["level"], each["message"])]


def _notes(node: dict[str, Any]) -> Iterator[str]:
    yield from (f"tainted {key}:{effect}" for key, effect in node["taints"].items())
    views = {"": node, **{f" of pool {each['name']}": each for each in node.get("pools", ())}}
    closed = [which for which, each in views.items() if each["fenced"]]
    for which in [""] if len(closed) == len(views) else closed:
        partly = len(closed) < len(views) and not which
        yield f"fenced against storage pods{' of the first pool' if partly else which}"


def _show_table(document: dict[str, Any], wide: bool) -> None:
    rows: list[Sequence[terminal.Cell]] = []
    notes: dict[str, list[str]] = {}
    for name, group in groupby(document["nodes"], key=lambda node: node["hypervisor"]):
        rows.append([terminal.text(name or "(unknown)", "bold")])
        for node in group:
            rows.append(_row(terminal.indented(node["name"]), node, wide))
            rows += (_row(terminal.indented(f"pool {p['name']}", 2), p, wide) for p in node.get("pools", ()))
            for note in _notes(node):
                notes.setdefault(note, []).append(node["name"])
    terminal.show(
        leading(document["attention"]),
        terminal.table(HEADERS + WIDE_HEADERS if wide else HEADERS, rows, wide),
        terminal.fields(("*", f"{units.listed(names)}: {note}") for note, names in notes.items()),
    )


def _gist(part: Any) -> object:
    """A document without its figures, but for whether each is there."""
    if isinstance(part, dict):
        return {k: v is None if k in FIGURES else _gist(v) for k, v in part.items() if k != "message"}
    return [*map(_gist, part)] if isinstance(part, list) else part


def _watch(common: options.Common, build: Callable[[Situation], dict[str, Any]], output: str) -> NoReturn:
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
        if live or _gist(document) != shown:
            shown = _gist(document)
            if output in options.DATA:
                terminal.show_data(document, output, stream=True)
            else:
                click.clear() if live else click.echo("-" * 80)
                _show_table(document, output == "wide")
        if changed.wait(REDRAW):
            time.sleep(0.2)  # a change arrives as two writes


@click.command("status")
@click.argument("names", metavar="[NODE]...", nargs=-1, shell_complete=options.node_names)
@options.output
@click.option("-w", "--watch", is_flag=True, help="Print again whenever something changes.")
@options.storage_class
@options.common
def command(
    common: options.Common, names: tuple[str, ...], output: str, watch: bool, storage_class: str | None
) -> None:
    """Show what needs attention, and the nodes by hypervisor.

    During a pause, `local>remote` is a node that is held at local and would be remote.

    \b
    Example:
      kubectl proximity status -w
      kubectl proximity status worker-1 -o wide
    """
    nodes = fetch_all(common.api)
    options.named_nodes(nodes, names)
    chosen = options.chosen_pools(common, nodes, storage_class) if storage_class else None

    def build(found: Situation) -> dict[str, Any]:
        return _document(found, chosen or found.cluster.pools, names)

    if watch:
        _watch(common, build, output)
    document = build(situation.look(common.api, common.config, nodes))
    if output in options.DATA:
        terminal.show_data(document, output)
    else:
        _show_table(document, output == "wide")
