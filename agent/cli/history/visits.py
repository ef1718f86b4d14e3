"""Which nodes a history is about, and for which time each. Pure."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from agent.api.history import GAP
from agent.api.stays import Stay, Stays
from agent.api.timestamps import EARLIEST
from agent.cli.history.causes import Past
from agent.kube.node import Node
from probes.hypervisors.names import same_host

# A ReplicaSet makes the replacement as the old pod begins to stop.
HANDOVER = timedelta(minutes=10)


class Visit(NamedTuple):
    """A stretch of one node's history: that of a pod's stay, or of the node's time on a hypervisor."""

    node: Node
    pools: Sequence[str]  # With none, every pool.
    since: datetime
    until: datetime | None = None
    stay: Stay | None = None


def of_stays(nodes: Sequence[Node], present: Sequence[tuple[Node, Stay]]) -> list[Visit]:
    """Every stay on record, and those of the `present` pods that `steer` has not noted, the oldest first."""
    noted = [(node, each) for node in nodes for each in Stays.on(node.name, node.annotations)]
    now = {stay.uid: stay for _, stay in present}
    # 0.2.0 noted no claims.
    stays = [
        (node, each.model_copy(update={"claims": now[each.uid].claims}) if each.uid in now else each)
        for node, each in noted
    ]
    known = {each.uid for _, each in noted}
    stays += ((node, stay) for node, stay in present if stay.uid not in known)
    visits = [Visit(node, stay.pools, stay.since, stay.until, stay) for node, stay in stays]
    return _without_overlaps(sorted(visits, key=lambda each: each.since))


def _without_overlaps(visits: list[Visit]) -> list[Visit]:
    """`steer` notes an end a moment late, or much later if it was down. No two pods have one name at once."""
    next_start: dict[str, datetime] = {}
    cut = []
    for visit in reversed(visits):
        name = visit.stay.pod if visit.stay else ""
        cut.append(visit._replace(until=min(filter(None, (visit.until, next_start.get(name))), default=None)))
        next_start[name] = visit.since
    return cut[::-1]


def of_namespace(visits: Sequence[Visit], namespace: str) -> list[Visit]:
    return [each for each in visits if each.stay and each.stay.namespace == namespace]


def of_claim(visits: Sequence[Visit], namespace: str, claim: str) -> list[Visit]:
    return [each for each in of_namespace(visits, namespace) if each.stay and claim in each.stay.claims]


def of_pod(visits: Sequence[Visit], namespace: str, name: str) -> list[Visit]:
    """Those of the pods of that name, and of the pods that they replaced under other names."""
    own = of_namespace(visits, namespace)
    found = [each for each in own if each.stay and each.stay.pod == f"{namespace}/{name}"]
    while found and (before := _replaced_by(found[0], own)):
        found.insert(0, before)
    return found


def _replaced_by(visit: Visit, others: Sequence[Visit]) -> Visit | None:
    owner = visit.stay.owner if visit.stay else ""
    gaps = [
        (abs(each.until - visit.since), number)
        for number, each in enumerate(others)
        if owner and each.stay and each.stay.owner == owner and each.until and each.since < visit.since
    ]
    return others[min(gaps)[1]] if gaps and min(gaps)[0] < HANDOVER else None


def of_hypervisor(past: Past, hypervisor: str, pools: Sequence[str]) -> Iterator[Visit]:
    """The times that VMs spent on it. It need have none now."""
    for node in past.nodes:
        arrived = None
        for entry in past.entries(node.name).get(node.pool, ()):
            if GAP in entry.faults or not entry.hypervisor:
                continue
            if same_host(entry.hypervisor, hypervisor):
                arrived = arrived or entry.at
            elif arrived:
                yield Visit(node, pools, arrived, entry.at)
                arrived = None
        if arrived:
            yield Visit(node, pools, arrived)


def of_node(past: Past, node: Node, pools: Sequence[str]) -> Visit:
    """From the beginning of its record."""
    starts = (entries[0].at for entries in past.entries(node.name, pools).values() if entries)
    return Visit(node, pools, min(starts, default=EARLIEST))
