"""A history's lines: one sentence for each change. Pure."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from agent.api.history import GAP, Entry
from agent.cli.history.causes import TROUBLES, Past, troubles
from agent.cli.history.visits import Visit
from agent.cli.shared import times
from agent.rules import units
from agent.rules.nearness import Tier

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


def _figures(new: Entry, with_path: bool) -> Iterator[str]:
    rates = {"The path carries": new.throughput} if with_path else {}
    rates |= {"A volume reads at": new.read, "It writes at": new.write}
    yield from (f"{words} {units.rate(rate * 1e6)}." for words, rate in rates.items() if rate)


def _for_operator(old: Entry, new: Entry) -> Iterator[str]:
    if new.merged and new.seen and new.settled:
        count = f"{new.merged + 1} changes until {times.local(new.settled)}"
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
    before, after = ([*each.faults, *filter(None, [each.storage])] for each in (old, new))
    yield from (f"Fault: {each}." for each in after if each not in before or new.seen)
    yield from (f"Over: {each}." for each in before if each not in (GAP, *after))
    if new.held != old.held:
        yield f"The verdict is {new.held} by the operator." if new.held else f"No longer {old.held}."
    yield from _figures(new, with_path=True)


def _distance(entry: Entry) -> str:
    if not entry.tier:
        return "The distance from storage is not known."
    return "Far from storage, behind a slow network." if entry.tier == Tier.REMOTE else "Near storage."


def _for_tenant(old: Entry, new: Entry) -> Iterator[str]:
    """Only what a volume can feel, and no name of ours."""
    if new.merged and new.seen and new.settled:
        yield f"Several short changes until {times.local(new.settled)}. Then:"
    if _distance(new) != _distance(old) or new.seen:
        yield _distance(new)
    yield from (TROUBLES[each] for each in troubles(new) if each not in troubles(old) or new.seen)
    if new.tier and troubles(old) and not troubles(new):
        yield "That trouble is over."
    if (new.read, new.write) != (old.read, old.write):
        yield from _figures(new, with_path=False)


def _of_node(past: Past, visit: Visit, since: datetime, until: datetime) -> Iterator[Line]:
    """It begins with how things stood at `since`, where that is known."""
    name = visit.node.name
    for pool, entries in past.entries(name, visit.pools).items():
        earlier = [each for each in entries if each.at <= since][-1:]
        old = Entry(at=since)
        for new in (*earlier, *(each for each in entries if since < each.at <= until)):
            sentences = [*(_for_tenant if past.for_tenant else _for_operator)(old, new)]
            has_changed = _distance(new) != _distance(old) if past.for_tenant else new.tier != old.tier
            move = past.move_behind(name, pool, new) if has_changed and new.at > since else None
            if move and (move.node != name or past.for_tenant):
                sentences.insert(0, past.told(move, name))
            if sentences or not past.for_tenant:
                yield Line(max(new.at, since), name, pool, " ".join(sentences) or "No change.", new)
            old = new


def lines_of(past: Past, visits: Sequence[Visit], since: datetime, until: datetime) -> list[Line]:
    """The oldest first. What several pods went through on one node stands once."""
    lines, stays = [], [each.stay for each in visits if each.stay]
    has_several = len({each.pod for each in stays}) > 1
    for visit in visits:
        start, end = max(visit.since, since), min(visit.until or until, until)
        if start > end:
            continue
        node, changes = visit.node.name, sorted(_of_node(past, visit, start, end), key=lambda each: each.at)
        if visit.stay is None:
            lines += changes
            continue
        pod = f"Pod {visit.stay.pod.partition('/')[2]}" if has_several else "The pod"
        verb = "starts" if visit.since >= since else "runs"
        where = "" if past.for_tenant else f" on {node}"
        count = visit.stay.restarts
        restarts = f" It is restarted there {units.counted(count, 'time')}." if count else ""
        lines += [Line(start, node, "", f"{pod} {verb}{where}.{restarts}"), *changes]
        if visit.until and visit.until <= until:
            lines.append(Line(end, node, "", f"{pod} {'stops' if past.for_tenant else f'has left {node}'}."))
    once = {line[:4] if line.entry else number: line for number, line in enumerate(lines)}
    return sorted(once.values(), key=lambda each: each.at)
