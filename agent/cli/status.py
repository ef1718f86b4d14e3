import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import TYPE_CHECKING, Any

import click

from agent.cli import options, process, terminal
from agent.kube import keys, record
from agent.kube.errors import ApiError
from agent.policy import units
from agent.policy.inputs import Tier
from agent.policy.outputs import DEGRADED, PROBE_FAILED, Status

if TYPE_CHECKING:
    from agent.kube.node import Node
    from agent.kube.pods import Pod

    Stranded = tuple[Pod, set[str]]


def _health(node: "Node") -> str:
    if not node.conditions:
        return "NoAgent"
    conditions = [node.conditions[kind] for kind in (DEGRADED, PROBE_FAILED) if kind in node.conditions]
    for status in (Status.TRUE, Status.UNKNOWN):
        if reasons := [condition.reason for condition in conditions if condition.status is status]:
            return reasons[0]
    return "ok"


def _summary(node: "Node", stranded: "list[Stranded] | None") -> dict[str, Any]:
    """The figures are those of the slowest path that the node is judged on."""
    saved = node.record
    paths = [p for p in saved.paths if p.host in (saved.local_osd_hosts or [p.host])] if saved else []
    pods = [pod.title for pod, far in stranded or [] if pod.node == node.name and node.pool in far]
    volume = (saved and saved.volume) or record.VolumeFigures()
    holds = {"pin": node.hold(keys.PIN), "pause": node.hold(keys.PAUSE)}
    return {
        "name": node.name,
        "hypervisor": saved.hypervisor.name if saved and saved.hypervisor else None,
        "tier": node.tier,
        "health": _health(node),
        "taints": dict(node.taints),
        "rttSeconds": max((p.rtt_seconds for p in paths if p.rtt_seconds), default=None),
        "throughputBitsPerSecond": min(
            filter(None, (p.throughput_bits_per_second for p in paths)), default=None
        ),
        "volume": volume.model_dump(mode="json", by_alias=True, exclude={"problem", "replicas"}),
        "evidenceAgeSeconds": (record.now() - saved.time).total_seconds() if saved else None,
        "strandedPods": None if stranded is None else pods,
        **{
            kind: hold and {"reason": hold.reason, "until": record.stamp(hold.until)}
            for kind, hold in holds.items()
        },
    }


def _row(title: terminal.Cell, summary: dict[str, Any]) -> tuple[terminal.Cell, ...]:
    age, pods = summary["evidenceAgeSeconds"], summary["strandedPods"]
    return (
        title,
        summary["tier"] or "-",
        terminal.text(summary["health"], "green" if summary["health"] == "ok" else "red"),
        units.seconds(summary["rttSeconds"]),
        units.rate(summary["throughputBitsPerSecond"]),
        "-" if age is None else units.age(age),
        "?" if pods is None else str(len(pods)),
    )


def _notes(node: "Node", pools: list[str], stranded: "list[Stranded] | None") -> Iterator[str]:
    yield from (f"tainted {key}:{effect}" for key, effect in node.taints.items())
    yield from filter(None, dict.fromkeys(node.for_pool(pool).override().note for pool in pools))
    stuck = [pod.title for pod, far in stranded or [] if pod.node == node.name and {*pools} & far]
    if stuck:
        yield f"stranded: {units.listed(stuck)}"


def _show(
    nodes: "list[Node]", pools: list[str], stranded: "list[Stranded] | None", output: str, one_line: bool
) -> None:
    """A node's own row or fields are those of the first of `pools`."""

    def hypervisor(node: "Node") -> str:
        return node.record.hypervisor.name if node.record and node.record.hypervisor else ""

    def order(node: "Node") -> tuple[bool, str, int, str]:
        return (
            not hypervisor(node),
            hypervisor(node),
            [*Tier, None].index(node.for_pool(pools[0]).tier),
            node.name,
        )

    nodes = sorted(nodes, key=order)
    summaries = {node.name: [_summary(node.for_pool(pool), stranded) for pool in pools] for node in nodes}
    if output == "json":
        for first, *further in summaries.values():
            if further:
                first["pools"] = [
                    each | {"name": pool} for pool, each in zip(pools[1:], further, strict=True)
                ]
        terminal.show_json({"schemaVersion": 1, "nodes": [each[0] for each in summaries.values()]}, one_line)
        return
    rows: list[tuple[terminal.Cell, ...]] = []
    notes: dict[str, list[str]] = {}
    for name, group in groupby(nodes, key=hypervisor):
        rows.append((terminal.text(name or "(unknown)", "bold"),))
        for node in group:
            titles = [terminal.indented(node.name), *(terminal.indented(f"pool {p}", 2) for p in pools[1:])]
            rows += map(_row, titles, summaries[node.name])
            for note in _notes(node, pools, stranded):
                notes.setdefault(note, []).append(node.name)
    footer = [terminal.fields(("*", f"{units.listed(names)}: {note}") for note, names in notes.items())]
    headers = ("HYPERVISOR/NODE", "TIER", "HEALTH", "RTT", "THROUGHPUT", "AGE", "STRANDED")
    terminal.show(terminal.table(headers, rows), *(footer if notes else []))


@click.command("status")
@options.output
@click.option("--watch", is_flag=True, help="Print again whenever a verdict changes.")
@options.storage_class
@options.common
def command(common: options.Common, output: str, watch: bool, storage_class: str | None) -> None:
    """Show every node, grouped by hypervisor.

    \b
    Example:
      kubectl proximity status --watch
    """
    from agent.kube import cluster, node
    from agent.kube.api import NODES
    from agent.kube.informer import Informer

    def report(nodes: "list[Node]") -> None:
        try:
            selectors = [*common.config.steering.storage_pods, cluster.AKASH_STORAGE_PODS]
            pods = cluster.with_far_pods(common.api, nodes, selectors).stranded
        except ApiError as error:
            if error.status != 403:  # someone who may read only nodes still gets the rest
                raise
            pods = None
        _show(nodes, options.chosen_pools(common, nodes, storage_class), pods, output, one_line=watch)

    if not watch:
        report(node.fetch_all(common.api))
        return
    process.supervise(on_signal=0, on_crash=1)
    process.log_to_stderr("text")
    changed, shown = threading.Event(), None
    informer = Informer(common.api, "nodes", NODES, {}, node.Node.of, changed.set)
    informer.start()
    while changed.wait():
        time.sleep(0.2)  # a change arrives as two writes
        changed.clear()
        nodes = informer.values()
        views = (each.for_pool(pool) for each in nodes for pool in each.pools)
        gist = [
            (
                replace(n.peer(), uploads={}),
                _health(n),
                n.taints,
                n.override(),
                n.record and n.record.measured,
            )
            for n in views
        ]
        if gist != shown:
            if output == "table":
                click.clear() if terminal.console().is_terminal else click.echo("-" * 80)
            report(nodes)
            shown = gist
