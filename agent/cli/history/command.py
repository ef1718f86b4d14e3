"""The flags and output of `history`."""

from datetime import datetime, timedelta
from urllib.parse import quote

import click

from agent.api import timestamps
from agent.api.history import Experience
from agent.api.output.history import HistoryDocument, HistoryLine, PoolHistoryLine, SummaryOutput
from agent.cli.history import timeline, totals, visits
from agent.cli.history.causes import CLOCKS_DIFFER, Past, troubles
from agent.cli.history.timeline import Line
from agent.cli.history.visits import Visit
from agent.cli.shared import installation, options, situation, terminal, times
from agent.controller import cluster
from agent.controller.stays import stay_of
from agent.kube.api import AT_ONCE
from agent.kube.node import fetch_all
from agent.kube.pods import UNFINISHED, Pod
from agent.rules import units

USUAL_SPAN = timedelta(days=7)
OF_TENANTS = ("pod", "pvc", "namespace")


def window(since: str | None, until: str | None) -> tuple[datetime, datetime]:
    start, now = None if since is None else times.moment(since, "--since"), timestamps.now()
    after = start if since and times.span(since) is None else None
    end = now if until is None else times.moment(until, "--until", after)
    if start and start > min(end, now):
        limit = "in the future" if start > now else f"later than --until, {times.local(end)}"
        raise click.BadParameter(f"{times.local(start)} is {limit}", param_hint="--since")
    return start or min(end, now) - USUAL_SPAN, min(end, now)


def _of_tenant(common: options.Common, past: Past, kind: str, namespace: str, name: str) -> list[Visit]:
    api, within = common.api, f"/api/v1/namespaces/{quote(namespace, safe='')}"
    pods = [Pod.of(raw) for raw in api.items(f"{within}/pods", limit=AT_ONCE, fieldSelector=UNFINISHED)]
    found = situation.of_nodes(api, common.config, past.nodes).cluster
    found = cluster.with_pods(api, found, pods) if pods else found
    asked = (pod for pod in pods if found.pools_of(pod) or (kind, pod.name) == ("pod", name))
    present = [(found.node[p.node], stay_of(p, found.pools_of(p))) for p in asked if p.node in found.node]
    every = visits.of_stays(past.nodes, present)
    if kind == "namespace":
        chosen = visits.of_namespace(every, namespace)
        if not chosen and not installation.namespace_exists(api, namespace):
            raise options.unknown("namespace", name, api.names("/api/v1/namespaces"), "check the name")
        return chosen
    chosen = (visits.of_pod if kind == "pod" else visits.of_claim)(every, namespace, name)
    resource = "pods" if kind == "pod" else "persistentvolumeclaims"
    if not chosen and name not in (known := api.names(f"{within}/{resource}")):
        raise options.unknown(kind, name, known, f"if it is not in namespace {namespace}, pass -n")
    return chosen


def _of_machine(
    common: options.Common, past: Past, kind: str, name: str, storage_class: str | None
) -> list[Visit]:
    pools = options.chosen_pools(common, past.nodes, storage_class)
    if kind == "node" and (node := next((each for each in past.nodes if each.name == name), None)):
        return [visits.of_node(past, node, pools)] if any(past.entries(name).values()) else []
    if found := list(visits.of_hypervisor(past, name, pools)):
        return found
    options.nodes_or_vms(past.nodes, [f"{kind}/{name}"])  # This refuses a name that nobody reports.
    return []


def _bits(megabits: float | None) -> float | None:
    return None if megabits is None else megabits * 1e6


def _shown(line: Line, for_tenant: bool) -> HistoryLine:
    node = None if for_tenant else line.node
    if (entry := line.entry) is None:
        return HistoryLine(line.at, node, line.message)
    return PoolHistoryLine(
        time=line.at,
        node=node,
        message=line.message,
        pool=line.pool,
        hypervisor=None if for_tenant else entry.hypervisor or None,
        tier=entry.tier or None,
        faults=troubles(entry) if for_tenant else entry.faults,
        throughput_bits_per_second=_bits(entry.throughput),
        read_bits_per_second=_bits(entry.read),
        write_bits_per_second=_bits(entry.write),
    )


def document_of(past: Past, chosen: list[Visit], since: datetime, until: datetime) -> HistoryDocument:
    # A node whose clock is ahead of ours dates its latest change in our future.
    is_up_to_now = until >= timestamps.now() - timedelta(seconds=5)
    lines = timeline.lines_of(past, chosen, since, until + CLOCKS_DIFFER if is_up_to_now else until)
    return HistoryDocument(
        since=since,
        until=until,
        summary=totals.summary_of(past, chosen, since, until),
        entries=[_shown(line, past.for_tenant) for line in lines],
    )


def _summary(summary: SummaryOutput) -> dict[str, list[str]]:
    def causes(experience: Experience) -> list[str]:
        return [
            f"{units.span(each.seconds)}, first at {times.local(each.first_at)}: {each.message}"
            for each in summary.causes
            if each.experience == experience
        ]

    latency = summary.worst_read_latency_seconds
    return {
        "Near storage": [units.span(summary.near_seconds)],
        "Far from storage": [units.span(summary.far_seconds), *causes(Experience.FAR)],
        "On slow storage": [units.span(summary.slow_storage_seconds), *causes(Experience.SLOW_STORAGE)],
        "Not known": [units.span(summary.unknown_seconds)] if summary.unknown_seconds else [],
        "Worst latency": [f"{units.seconds(latency)} for a 4k read"] if latency else [],
    }


def _table(document: HistoryDocument, names_nodes: bool) -> terminal.Block:
    """A line names its pool only where there are several."""
    pools = {each.pool for each in document.entries if isinstance(each, PoolHistoryLine)}
    rows = []
    for each in document.entries:
        which = ""
        if isinstance(each, PoolHistoryLine):
            which += f"{each.node}: " if names_nodes and each.node else ""
            which += f"Pool {each.pool}: " if len(pools) > 1 else ""
        rows.append((times.local(each.time), which + each.message))
    return terminal.fields(rows)


@click.command("history")
@click.option(
    "--since",
    metavar="TIME",
    help="Such as 24h, 02:00, yesterday or '2026-03-01 08:00'. Default: seven days before the end.",
)
@click.option("--until", metavar="TIME", help="In the same forms. Default: now.")
@click.option("--for-tenant", is_flag=True, help="Name no node or hypervisor, so that you can send it on.")
@options.subject("NODE|HYPERVISOR|pod/NAME|pvc/NAME|ns/NAME")
def command(
    common: options.Common,
    words: tuple[str, ...],
    since: str | None,
    until: str | None,
    for_tenant: bool,
    namespace: str | None,
    output: str,
    storage_class: str | None,
) -> None:
    """Show how long volumes were near, far or slow, and why.

    It reaches back 30 days, past restarts of a pod. Times are in this machine's zone; set TZ for another.

    \b
    Example:
      kubectl proximity history worker-1 --since 02:00 --until 06:00
      kubectl proximity history pvc/data-db-0 -n shop --since yesterday
      kubectl proximity history namespace/shop --for-tenant
    """
    kind, name = options.kind_and_name(words, ("node", "hypervisor", *OF_TENANTS))
    start, end = window(since, until)
    if for_tenant and kind not in OF_TENANTS:
        raise click.UsageError("--for-tenant is for pod/NAME, pvc/NAME or namespace/NAME")
    past = Past(fetch_all(common.api), for_tenant)
    if kind in OF_TENANTS:
        namespace = name if kind == "namespace" else namespace or common.api.namespace
        chosen = _of_tenant(common, past, kind, namespace, name)
    else:
        chosen = _of_machine(common, past, kind, name, storage_class)
    document = document_of(past, chosen, start, end)
    if output in options.DATA:
        terminal.show_data(document, output)
        return
    period = f"{times.local(start)} to {times.local_with_zone(end)}"
    if not document.entries:
        terminal.show(f"Nothing is on record for {name} from {period}.")
        return
    subjects = {each.stay.pod if each.stay else each.node.name for each in chosen}
    is_a_sum = kind != "pod" and len(subjects) > 1
    noun = "pods" if kind in OF_TENANTS else "VMs"
    head = {"Period": [period], "Added up over": [f"{len(subjects)} {noun}"] if is_a_sum else []}
    terminal.show(terminal.sections(head | _summary(document.summary)), _table(document, is_a_sum))
