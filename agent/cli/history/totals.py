"""The summary that a history opens with: the time near, far and on slow storage, and each cause. Pure."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from agent.api.history import Experience
from agent.api.output.history import CauseOutput, SummaryOutput
from agent.api.timestamps import LATEST
from agent.cli.history.causes import Past
from agent.cli.history.visits import Visit

WORST_FIRST = (Experience.FAR, Experience.SLOW_STORAGE, Experience.UNKNOWN, Experience.NEAR)
SHORT_CHANGES = "There were many short changes, of which only the totals are kept."


class Period(NamedTuple):
    """A time during which a node's volumes of one pool met the same thing, for the same cause."""

    since: datetime
    until: datetime
    experience: Experience
    cause: str
    latency: float | None = None  # In milliseconds.


def _of_pool(past: Past, visit: Visit, pool: str) -> Iterator[Period]:
    node, entries = visit.node, past.entries(visit.node.name)[pool]
    last_end = node.record.time if node.silent and node.record else LATEST
    for index, entry in enumerate(entries):
        # Of entries that were merged, the order is lost. So their totals are laid end to end.
        at, settled = entry.at, entry.settled or entry.at
        for experience in Experience:
            seconds = min(entry.earlier_seconds.get(experience, 0), (settled - at).total_seconds())
            if seconds > 0:
                cause = "" if experience is Experience.NEAR else SHORT_CHANGES
                yield Period(
                    at, at := at + timedelta(seconds=seconds), experience, cause, entry.earlier_latency
                )
        until = entries[index + 1].at if index + 1 < len(entries) else last_end
        yield Period(settled, until, entry.experience, past.cause(node.name, pool, index), entry.latency)


def _periods(past: Past, visit: Visit, since: datetime, until: datetime) -> Iterator[Period]:
    """They cover the time without a gap. At each moment, a pod fares as its worst pool does."""
    pools = past.entries(visit.node.name, visit.pools)
    known = [each for pool in pools for each in _of_pool(past, visit, pool)]
    edges = {edge for each in known for edge in each[:2] if since < edge < until}
    for start, end in pairwise(sorted({since, until, *edges})):
        during = [each for each in known if each.since <= start and end <= each.until]
        unknown = Period(start, end, Experience.UNKNOWN, "Nothing was reported.")
        worst = min(during, key=lambda each: WORST_FIRST.index(each.experience), default=unknown)
        latency = max(filter(None, (each.latency for each in during)), default=None)
        yield worst._replace(since=start, until=end, latency=latency)


def summary_of(past: Past, visits: Sequence[Visit], since: datetime, until: datetime) -> SummaryOutput:
    """The times of several pods, or of several VMs, add up."""
    seconds, by_cause = Counter[Experience](), Counter[tuple[Experience, str]]()
    first_at: dict[tuple[Experience, str], datetime] = {}
    latencies = []
    for visit in visits:
        start, end = max(visit.since, since), min(visit.until or until, until)
        for period in _periods(past, visit, start, end) if start < end else ():
            length = int((period.until - period.since).total_seconds())
            seconds[period.experience] += length
            latencies += [period.latency / 1000] if period.latency else []
            if period.experience in (Experience.FAR, Experience.SLOW_STORAGE):
                key = period.experience, period.cause
                by_cause[key] += length
                first_at[key] = min(first_at.get(key, period.since), period.since)
    return SummaryOutput(
        near_seconds=seconds[Experience.NEAR],
        far_seconds=seconds[Experience.FAR],
        slow_storage_seconds=seconds[Experience.SLOW_STORAGE],
        unknown_seconds=seconds[Experience.UNKNOWN],
        worst_read_latency_seconds=max(latencies, default=None),
        causes=[CauseOutput(*key, length, first_at[key]) for key, length in by_cause.most_common()],
    )
