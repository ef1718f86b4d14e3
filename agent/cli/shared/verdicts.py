"""What needs attention in the agents' verdicts. `status` and `doctor` both say it in these words."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import pairwise

from agent.api import timestamps
from agent.api.history import History
from agent.api.output.status import Concern
from agent.api.record import Record
from agent.cli.shared.cures import run
from agent.kube.node import Node
from agent.rules.units import listed
from probes.hypervisors.names import same_host

# As in the alert StorageTierFlapping.
FLAPS, FLAPS_WITHIN = 4, timedelta(minutes=30)


def _reports(nodes: Sequence[Node]) -> list[tuple[str, Record]]:
    return [(node.name, node.record) for node in nodes if node.record and not node.silent]


def blocked_pools(nodes: Sequence[Node]) -> list[str]:
    """The tenants' Ceph pools whose I/O is blocked. Any agent may be the first to read that in the map."""
    records = (each for _, saved in _reports(nodes) for each in saved.by_pool().values())
    return sorted({name for each in records for name in each.blocked_pools})


def blocked_io(nodes: Sequence[Node]) -> Iterator[Concern]:
    if pools := blocked_pools(nodes):
        message = (
            f"I/O is blocked in Ceph pool {listed(pools, 8)}: so many OSDs are down that some data has fewer "
            "copies than min_size. Start those OSDs again."
        )
        yield Concern("error", "blocked", message, "ceph osd tree down")


def missing_agents(nodes: Sequence[Node]) -> Iterator[Concern]:
    if names := [node.name for node in nodes if node.silent or node.record is None]:
        yield Concern("error", "agents", f"No agent reports from {listed(names)}.", run("doctor"), names)


def unknown_hypervisors(nodes: Sequence[Node]) -> Iterator[Concern]:
    """Bare metal has none, and an agent that is given no source is not meant to know its own."""
    names = [
        name
        for name, saved in _reports(nodes)
        if saved.sources and not (saved.place or saved.conflict or saved.bare_metal)
    ]
    if names:
        message = (
            f"The hypervisor of {listed(names)} is unknown, so a VM beside storage cannot be found local. "
            "Run lldpd on the hypervisors, or set up another source from docs/platforms.md."
        )
        yield Concern("warning", "identity", message, run("explain", names[0]), names)


def no_eligible_node(which: str, nodes: Sequence[Node]) -> Iterator[Concern]:
    if not any(node.tier for node in nodes) or any(node.peer().eligible for node in nodes):
        return
    cordoned = [node.name for node in nodes if node.cordoned and node.nearness.is_near]
    message = (
        f"{which}No node is eligible for storage pods: none is near storage, healthy and schedulable. "
        "New storage pods may land far from storage, since no taint is harder than PreferNoSchedule."
    )
    cure = shlex.join(["kubectl", "uncordon", cordoned[0]]) if cordoned else run("explain", nodes[0].name)
    yield Concern("error", "eligible", message, cure)


def shared_outage(which: str, nodes: Sequence[Node]) -> Iterator[Concern]:
    reports = _reports(nodes)
    degraded = sum(saved.degraded is not None for _, saved in reports)
    if degraded > max(len(reports) / 2, 1):
        message = (
            f"{which}{degraded} of {len(reports)} nodes have a degraded path, so a storage host, "
            "its uplink or a switch is the likely cause."
        )
        yield Concern("error", "outage", message, "ceph -s")


def of_nodes(which: str, nodes: Sequence[Node]) -> Iterator[Concern]:
    """Nodes of which the same is true share one finding."""
    names_by_finding: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for node in nodes:
        if node.record and not node.silent:
            for finding in _of_node(node, node.record):
                names_by_finding[finding].append(node.name)
    for (topic, before, after), names in names_by_finding.items():
        message = f"{which}{before}{listed(names)}{after}."
        cure = run("history" if topic == "flapping" else "explain", names[0])
        yield Concern("error" if topic == "ceph" else "warning", topic, message, cure, names)


def _of_node(node: Node, saved: Record) -> Iterator[tuple[str, str, str]]:
    """Each finding's topic, and the words before and after the nodes' names."""
    if saved.degraded:
        yield "degraded", "The path to storage is degraded on ", f": {saved.degraded.reason}"
    if saved.fault:
        yield "ceph", "Probes report a fault of storage on ", f": {saved.fault.reason}"
    if node.tier is None and not saved.unpaused:
        waits = f". The agent waits for {saved.waiting_for}" if saved.waiting_for else ""
        yield "tier", "There is no tier yet on ", waits
    if change := paused_verdict(saved):
        yield "pause", "The pause hides a change: ", f" is really {change}"
    if _is_flapping(node):
        yield "flapping", "The tier keeps changing on ", ""


def _is_flapping(node: Node) -> bool:
    since = timestamps.now() - FLAPS_WITHIN
    entries = [e for e in History.of(node.name, node.annotations).pools.get(node.pool, ()) if e.tier]
    return sum(old.tier != new.tier and new.at > since for old, new in pairwise(entries)) >= FLAPS


def paused_verdict(saved: Record) -> str:
    """What a pause keeps a node from showing, if that differs from what it shows."""
    would = saved.unpaused
    if would is None:
        return ""
    moved = would.hypervisor and saved.hypervisor and not same_host(saved.place, saved.hypervisor.name)
    shown = saved.pinned or saved.tier, saved.degraded.reason if saved.degraded else ""
    if not moved and (would.tier, would.degraded) == shown:
        return ""
    health = f" and degraded ({would.degraded})" if would.degraded else ""
    where = f", now that it is on {saved.place}" if moved else ""
    return f"{would.tier or 'without a tier'}{health}{where}"
