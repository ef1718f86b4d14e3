"""Add the present to a node's history. The history rides on writes that the agent makes anyway.

There is a new entry only when something has changed. When there are too many, close ones are merged, so a
node that flaps loses detail and no days.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import pairwise

from agent.api.history import GAP, IO_BLOCKED, KEPT, SLOW_LINK, Entry, History
from agent.api.record import Record, VolumeFigures
from agent.kube.node import Node

MAX_ENTRIES, MAX_SEEN, MAX_NAME_LENGTH = 48, 6, 63  # the first is for each pool
NOTABLE = 1.25  # a figure must change by this factor to earn an entry
FIGURES = ("throughput", "read", "write")


def present(saved: Record, at: datetime) -> Entry:
    def megabits(rate: float | None) -> float | None:
        return float(f"{rate / 1e6:.3g}") if rate else None

    if saved.unpaused:  # The history shows what was really so.
        tier, degraded, held = saved.unpaused.tier, saved.unpaused.degraded, "paused"
    else:
        tier, held = saved.pinned or saved.tier, "pinned" if saved.pinned else ""
        degraded = saved.degraded.reason if saved.degraded else ""
    volume = saved.volume or VolumeFigures()
    rates = [path.throughput_bits_per_second for path in saved.deciding_paths()]
    latency = _worst(saved.stall_seconds, *(path.read_latency_seconds for path in saved.paths))
    return Entry(
        at=at,
        hypervisor=saved.place[:MAX_NAME_LENGTH],
        tier=tier or "",
        faults=tuple(filter(None, (degraded, saved.fault.reason if saved.fault else ""))),
        held=held,
        storage=_storage_trouble(saved),
        latency=float(f"{latency * 1000:.2g}") if latency else None,
        throughput=megabits(min(filter(None, rates), default=None)),
        read=megabits(volume.read_bits_per_second),
        write=megabits(volume.write_bits_per_second),
    )


def _storage_trouble(saved: Record) -> str:
    if saved.blocked_pools:
        return IO_BLOCKED
    return SLOW_LINK if saved.spans_a_slow_link else ""


def _worst(*latencies: float | None) -> float | None:
    return max(filter(None, latencies), default=None)


def extended(node: Node, saved: Record, now: datetime, longest_silence: float) -> History:
    """The node's history, with `saved` as the present."""
    history, pools = History.of(node.name, node.annotations), {}
    last_write = node.record.time if node.record else now
    for pool, record in saved.by_pool().items():
        entries = list(history.pools.get(pool, ()))
        if entries and (now - last_write).total_seconds() > longest_silence:
            entries.append(Entry(at=last_write, faults=(GAP,)))
        # When a pause ends, the tier that it held stands until it is measured again, and is no news.
        is_left_over = entries and entries[-1].held == "paused" and record.placing and not record.unpaused
        pools[pool] = _trimmed(entries if is_left_over else _with(entries, present(record, now)), now)
    return history.model_copy(update={"pools": pools})


def _with(entries: list[Entry], new: Entry) -> list[Entry]:
    if not entries:
        return [new] if any(new.standing) else []
    last = entries[-1]
    pairs = {name: (getattr(last, name), getattr(new, name)) for name in FIGURES}
    shifted = any(old and now and max(old / now, now / old) > NOTABLE for old, now in pairs.values())
    if shifted or last.standing != new.standing:
        # A clock that was set back must not reorder the past.
        return [*entries, new.model_copy(update={"at": max(new.at, last.settled or last.at)})]
    # Figures come a little after the change that calls for them.
    figures = {name: old or now for name, (old, now) in pairs.items()}
    return [*entries[:-1], last.model_copy(update=figures | {"latency": _worst(last.latency, new.latency)})]


def _trimmed(entries: list[Entry], now: datetime) -> tuple[Entry, ...]:
    while len(entries) > 1 and entries[1].at < now - KEPT:
        del entries[0]
    del entries[: -2 * MAX_ENTRIES]  # only another writer can have left so many
    while len(entries) > MAX_ENTRIES:
        index = min(_merge_costs(entries, now))[-1]
        entries[index : index + 2] = [_merged(*entries[index : index + 2])]
    return tuple(entries)


def _merge_costs(entries: Sequence[Entry], now: datetime) -> Iterator[tuple[bool, float, int]]:
    """Mere figures go first. Then the pair that blurs the least time, for its age."""
    for index, (first, second) in enumerate(pairwise(entries)):
        blurred = (second.settled or second.at) - first.at
        age = max(now - second.at, timedelta(hours=1))
        yield first.standing != second.standing or bool(second.seen), blurred / age, index


def _merged(first: Entry, second: Entry) -> Entry:
    earlier = (*first.seen, *first.standing, *second.seen)
    seen = [word for word in dict.fromkeys(earlier) if word and word not in second.standing]
    seconds = Counter(first.earlier_seconds) + Counter(second.earlier_seconds)
    seconds[first.experience] += int((second.at - (first.settled or first.at)).total_seconds())
    return second.model_copy(
        update={
            "at": first.at,
            "merged": first.merged + second.merged + 1,
            "settled": second.settled or second.at,
            "seen": tuple(seen[:MAX_SEEN]),
            "earlier_seconds": dict(+seconds),
            "earlier_latency": _worst(first.earlier_latency, first.latency, second.earlier_latency),
        }
    )
