import threading
import time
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
    from agent.kube.stranded import Stranded

AKASH_STORAGE_PODS = "akash.network=true,statefulset.kubernetes.io/pod-name"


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
    pods = [f"{pod.namespace}/{pod.name}" for pod in stranded or [] if pod.node == node.name]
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
        "evidenceAgeSeconds": (record.now() - saved.time).total_seconds() if saved else None,
        "strandedPods": None if stranded is None else pods,
        **{
            kind: hold and {"reason": hold.reason, "until": record.stamp(hold.until)}
            for kind, hold in holds.items()
        },
    }


def _show(nodes: "list[Node]", stranded: "list[Stranded] | None", output: str, one_line: bool) -> None:
    def order(node: "Node") -> tuple[bool, str, int, str]:
        here = node.record and node.record.hypervisor
        return not here, here.name if here else "", [*Tier, None].index(node.tier), node.name

    nodes = sorted(nodes, key=order)
    summaries = [_summary(node, stranded) for node in nodes]
    if output == "json":
        terminal.show_json({"schemaVersion": 1, "nodes": summaries}, one_line)
        return
    rows: list[tuple[terminal.Cell, ...]] = []
    for hypervisor, group in groupby(summaries, key=lambda summary: summary["hypervisor"]):
        rows.append((terminal.text(hypervisor or "(unknown)", "bold"),))
        for each in group:
            age = each["evidenceAgeSeconds"]
            rows.append(
                (
                    terminal.indented(each["name"]),
                    each["tier"] or "-",
                    terminal.text(each["health"], "green" if each["health"] == "ok" else "red"),
                    units.seconds(each["rttSeconds"]),
                    units.rate(each["throughputBitsPerSecond"]),
                    "-" if age is None else units.age(age),
                    "?" if stranded is None else str(len(each["strandedPods"])),
                )
            )
    notes: dict[str, list[str]] = {}
    for node, each in zip(nodes, summaries, strict=True):
        stuck = each["strandedPods"] and f"stranded: {units.listed(each['strandedPods'])}"
        for note in filter(
            None, (*(f"tainted {k}:{e}" for k, e in node.taints.items()), node.override().note, stuck)
        ):
            notes.setdefault(note, []).append(node.name)
    footer = [terminal.fields(("*", f"{units.listed(names)}: {note}") for note, names in notes.items())]
    headers = ("HYPERVISOR/NODE", "TIER", "HEALTH", "RTT", "THROUGHPUT", "AGE", "STRANDED")
    terminal.show(terminal.table(headers, rows), *(footer if notes else []))


@click.command("status")
@options.output
@click.option("--watch", is_flag=True, help="Print again whenever a verdict changes.")
@options.common
def command(common: options.Common, output: str, watch: bool) -> None:
    """Show every node, grouped by hypervisor.

    \b
    Example:
      kubectl proximity status --watch
    """
    from agent.kube import node, stranded
    from agent.kube.api import NODES
    from agent.kube.informer import Informer

    def report(nodes: "list[Node]") -> None:
        try:
            pods = stranded.find(
                common.api, nodes, [*common.config.steering.storage_pods, AKASH_STORAGE_PODS]
            )
        except ApiError as error:
            if error.status != 403:  # someone who may read only nodes still gets the rest
                raise
            pods = None
        _show(nodes, pods, output, one_line=watch)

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
        gist = [(n.peer(), _health(n), n.taints, n.override(), n.record and n.record.measured) for n in nodes]
        if gist != shown:
            if output == "table":
                click.clear() if terminal.console().is_terminal else click.echo("-" * 80)
            report(nodes)
            shown = gist
