"""A node's or a pod's past, in sentences that can be handed to a tenant. They name no other tenant."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from agent.api import timestamps
from agent.api.history import GAP, Entry, History
from agent.api.stays import Stay, Stays
from agent.kube.node import Node
from agent.rules import units

HANDOVER = timedelta(minutes=10)
TIERS = {
    "enabled": "Runs storage itself (enabled)",
    "local": "On the same hypervisor as storage (local)",
    "network": "Near storage, on a fast network (network)",
    "remote": "Far from storage, behind a slow network (remote)",
}


class Line(NamedTuple):
    """One sentence of a history, with its time."""

    at: datetime
    node: str
    pool: str  # empty if it is not about one
    message: str
    entry: Entry | None = None


def _changes(old: Entry, new: Entry) -> Iterator[str]:
    if new.merged and new.seen and new.settled:
        count = f"{new.merged + 1} changes until {timestamps.stamp(new.settled)}"
        yield f"{count}, by way of {', '.join(new.seen)}. Then:"
    if GAP in new.faults:
        yield "The node stops reporting."
        return
    if GAP in old.faults:
        yield "The node reports again."
    if new.hypervisor and old.hypervisor not in ("", new.hypervisor):
        yield f"Moved from {old.hypervisor} to {new.hypervisor}."
    elif new.hypervisor and not old.hypervisor:
        yield f"On hypervisor {new.hypervisor}."
    if new.tier != old.tier or new.seen:
        yield f"{TIERS.get(new.tier, new.tier or 'Its distance from storage is not known')}."
    yield from (f"Fault: {each}." for each in new.faults if each not in old.faults or new.seen)
    yield from (f"Over: {each}." for each in old.faults if each not in (GAP, *new.faults))
    if new.held != old.held:
        yield f"The verdict is {new.held} by the operator." if new.held else f"No longer {old.held}."
    rates = {"The path carries": new.throughput, "A volume reads at": new.read, "It writes at": new.write}
    yield from (f"{words} {units.rate(rate * 1e6)}." for words, rate in rates.items() if rate)


def of_node(node: Node, pools: Sequence[str], since: datetime, until: datetime | None = None) -> list[Line]:
    """It begins with how things stood at `since`, where that is known."""
    moments = []
    for pool, entries in History.of(node.name, node.annotations).pools.items():
        earlier = [each for each in entries if each.at <= since][-1:]
        later = [each for each in entries if each.at > since and (until is None or each.at <= until)]
        old = Entry(at=since)
        for new in earlier + later if not pools or pool in pools else ():
            told = " ".join(_changes(old, new)) or "No change."
            moments.append(Line(max(new.at, since), node.name, pool, told, new))
            old = new
    return sorted(moments, key=lambda each: each.at)


def earlier_stays(nodes: Sequence[Node], title: str, present: Stay | None) -> list[tuple[Node, Stay]]:
    """Where pods of that name were stranded, or the one that the present pod replaced."""
    found = [
        (node, each)
        for node in nodes
        for each in Stays.on(node.name, node.annotations)
        if not present or each.uid != present.uid
    ]
    named = [each for each in found if each[1].pod == title]
    if named or not present or not present.owner:
        return named
    # A ReplicaSet makes the replacement as the old pod begins to stop.
    akin = [
        (abs(stay.until - present.since), number)
        for number, (_, stay) in enumerate(found)
        if stay.owner == present.owner and stay.until and stay.since < present.since
    ]
    return [found[min(akin)[1]]] if akin and min(akin)[0] < HANDOVER else []


def of_pod(places: Sequence[tuple[Node, Stay]], since: datetime) -> list[Line]:
    moments = []
    places = sorted(places, key=lambda each: each[1].since)
    for number, (node, stay) in enumerate(places):
        # `steer` notes an end a moment late, or much later if it was down.
        ends = [stay.until, *(later.since for _, later in places[number + 1 : number + 2])]
        stay = stay.model_copy(update={"until": min(filter(None, ends), default=None)})
        if stay.until is None or stay.until >= since:
            began = max(stay.since, since)
            verb = "starts" if stay.since >= since else "runs"
            moments.append(Line(began, node.name, "", f"The pod {verb} on {node.name}."))
            moments += of_node(node, stay.pools, began, stay.until)
            if stay.until:
                moments.append(Line(stay.until, node.name, "", f"The pod has left {node.name}."))
    return moments
