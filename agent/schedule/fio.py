"""Run fio, one host at a time: when the plan asks, and otherwise as often as the byte budget allows."""

import math
from dataclasses import dataclass, replace
from random import Random
from typing import NamedTuple, Protocol

from agent.policy import speed
from agent.policy.clock import NEVER
from agent.policy.inputs import Path, Rules
from agent.policy.outputs import Plan, ProbeRequest
from agent.policy.plan import may_read
from agent.schedule import budget
from agent.schedule.agenda import Agenda, aim
from agent.schedule.evidence import EvidenceStore
from agent.schedule.orders import Fio, Pace
from probes.results import Fault, Read

MIB = 1 << 20
URGENT_REPEATS = 2  # enough to confirm a slow figure; any more wait for a turn
FREE_REPEATS, FIRST_PAUSE, LONGEST_PAUSE, PATIENT_PAUSE = 3, 4.0, 900.0, 30.0
# The warming read, the 4k reads, headers, acknowledgements and Ceph's maps.
OVERHEAD = 1.8 * MIB
# In MiB. The least is for a path so slow that a usual run would take seconds.
LEAST_SIZE, USUAL_SIZE, MOST_PRECISE_SIZE, VERY_SLOW = 2, 8, 24, 50e6
# Connecting and fio's millisecond clock add about 2 ms to a run. In seconds, how long it should last for a
# precise figure, and to reach the threshold at all.
PRECISE_RUN, SHORTEST_RUN = 0.07, 0.04
MOST_DOUBLINGS = 2


def precise_size(rate: float) -> int:
    return min(max(int(rate / 8 * PRECISE_RUN / MIB), USUAL_SIZE), MOST_PRECISE_SIZE) * MIB


def _seems_fallen(path: Path, rules: Rules) -> bool:
    """Fast at the last read, and slow by large pings since. The condition waits for the next run."""
    return any(
        speed.proves_fast(last, rules) and speed.is_capped(path, rules, last.at) for last in path.reads[-1:]
    )


def transfer_size(path: Path, rules: Rules, cold: bool = False) -> int:
    if path.ceiling and path.ceiling.rate < VERY_SLOW:
        return LEAST_SIZE * MIB
    shortest = int(rules.min_throughput / 8 * SHORTEST_RUN / MIB)
    if _seems_fallen(path, rules):
        return max(LEAST_SIZE, shortest + 1) * MIB
    size = max(USUAL_SIZE, shortest) * MIB
    if cold:  # a tier waits for it, and any earlier reads are from another place
        return size
    near_misses = 0
    for read in path.reads:  # each is tried again at greater length
        near_misses = near_misses + 1 if speed.is_near_miss(read, rules) else 0
    return max(
        size << min(near_misses, MOST_DOUBLINGS), precise_size(path.reads[-1].own) if path.reads else 0
    )


def _best_of(first: Read, longer: Read) -> Read:
    upload = max(filter(None, (first.upload, longer.upload)), default=None)
    return replace(first, own=max(first.own, longer.own), total=max(first.total, longer.total), upload=upload)


class Turns(Protocol):
    def opens_at(self, hosts: int, agenda: Agenda, wall_offset: float) -> float: ...


@dataclass
class _Past:
    started: float = NEVER
    ended: float = NEVER
    repeats: int = 0


class _Candidate(NamedTuple):
    """In order of precedence."""

    at: float
    can_wait: bool
    staleness: float
    host: str
    request: ProbeRequest


class FioScheduler:
    def __init__(
        self, store: EvidenceStore, rules: Rules, pace: Pace, slots: Turns | None, random: Random
    ) -> None:
        self._store, self._rules, self._slots, self._random = store, rules, slots, random
        self._shares = budget.shares(pace)
        self._past: dict[str, _Past] = {}
        self._last_ended, self._last_cost = math.inf, 0.0  # its bytes, and a little more at random
        self._follow_up: Fio | None = None
        self._first: Read | None = None  # a figure that a longer run is to sharpen
        self.running: Fio | None = None
        self.wanted = False  # a run that the plan asks for is due
        self.runs = self.bytes = 0
        self.map_prompt = ""

    def step(self, plan: Plan, hosts: int, only_urgent: bool, agenda: Agenda, wall_offset: float) -> None:
        """`hosts` counts those of every pool."""
        if self._follow_up:
            self._start(self._follow_up, agenda)
        if self.running:
            return
        self._past = {name: self._past.get(name) or _Past() for name in self._store.paths}
        for name, past in self._past.items():
            past.repeats *= name in plan.reads
        asked = [
            self._asked(name, request, plan, hosts, agenda, wall_offset)
            for name, request in plan.reads.items()
        ]
        self.wanted = any(each.at <= agenda.now for each in asked)
        candidates = [*asked, *self._routine(plan, agenda)]
        allowed = [each for each in candidates if each.request.urgent or not only_urgent]
        chosen = min(allowed, key=lambda each: each[:-1], default=None)
        if chosen and agenda.is_due(chosen.at):
            path, past, request = self._store.paths[chosen.host], self._past[chosen.host], chosen.request
            past.repeats = (
                past.repeats + 1 if chosen.host in plan.reads and past.started >= request.after else 0
            )
            past.started = agenda.now
            extent, size = self._store.extents[chosen.host], transfer_size(path, self._rules, request.cold)
            self._start(
                Fio(request.why, *aim(path, self._rules), extent, path.osds, size, request.cold), agenda
            )

    def _start(self, order: Fio, agenda: Agenda) -> None:
        self.running, self._follow_up = order, None
        self.bytes += order.size
        agenda.start.append(order)

    def _asked(
        self, name: str, request: ProbeRequest, plan: Plan, hosts: int, agenda: Agenda, wall_offset: float
    ) -> _Candidate:
        past = self._past[name]
        repeat = past.started >= request.after
        at = max(request.after, past.ended + PATIENT_PAUSE * request.patient)
        if repeat and past.repeats >= FREE_REPEATS:
            at = past.ended + min(FIRST_PAUSE * 2 ** min(past.repeats - FREE_REPEATS, 20), LONGEST_PAUSE)
            at = min(at, request.by) if request.by is not None and past.started < request.by else at
        jumps_the_queue = request.urgent and not (repeat and past.repeats >= URGENT_REPEATS)
        if at <= agenda.now and self._slots and not jumps_the_queue:
            at = self._slots.opens_at(hosts, agenda, wall_offset)
        # One slow host decides a tier, so an urgent doubt is settled before the next host is tried.
        staleness = -past.started if request.urgent else past.started
        return _Candidate(max(at, agenda.now), name not in plan.judged, staleness, name, request)

    def _routine(self, plan: Plan, agenda: Agenda) -> list[_Candidate]:
        rate = self._shares.fio if plan.speed_checked else self._shares.fio_alone
        if not agenda.is_due(self._last_ended + self._last_cost / rate):
            return []
        evidence = self._store.evidence()
        idle = [path.host for path in evidence.paths if may_read(evidence, path)]
        # Every other routine run goes to a host that the verdict rests on.
        pool = [name for name in idle if name in plan.judged and self.runs % 2] or idle
        oldest = sorted(pool, key=lambda name: self._past[name].started)[:1]
        return [
            _Candidate(agenda.now, True, math.inf, name, ProbeRequest("routine", agenda.now))
            for name in oldest
        ]

    def _was_too_short(self, order: Fio, result: Read) -> bool:
        path, rules = self._store.paths.get(order.host), self._rules
        expected = path and _seems_fallen(path, rules) and speed.has_fallen(result, rules)
        return precise_size(result.own) >= 2 * order.size and not expected

    def finish(self, order: Fio, result: Read | Fault | None, now: float) -> None:
        first, self._first, self.running = self._first, None, None
        if first:
            result = _best_of(first, result) if isinstance(result, Read) else first
        elif isinstance(result, Read) and order.cold and not speed.proves_fast(result, self._rules):
            self._follow_up = replace(order, why="a cold run was slow, which may be the disk", cold=False)
            return
        elif isinstance(result, Read) and not order.cold and self._was_too_short(order, result):
            why = "it is far faster than expected, and the cache is warm now"
            self._first, self._follow_up = (
                result,
                replace(order, why=why, size=precise_size(result.own), cold=True),
            )
            return
        if result is None:
            self.map_prompt = f"another host now serves what was to be read from {order.host}"
        elif isinstance(result, Fault):
            self.map_prompt = "fio failed, and its errors all look alike"
        self._store.note_read(order.host, result)
        self._past.setdefault(order.host, _Past()).ended = now
        self.runs += 1
        self._last_ended = now
        self._last_cost = (order.size + order.upload_size + OVERHEAD) * self._random.uniform(1, 1.1)
