"""Large pings: a tripwire for a path whose speed has changed, and a train to find its ceiling."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from random import Random

from agent.policy import speed
from agent.policy.clock import NEVER
from agent.policy.inputs import Path, Rules
from agent.policy.outputs import Plan
from agent.schedule.agenda import Agenda, aim
from agent.schedule.evidence import EvidenceStore
from agent.schedule.orders import Pace, Train, Tripwire, Wire
from probes.results import BandwidthCeiling

# Three in a row outlast a shaper's bucket of 128 KiB, even when each goes to a different host.
TRIPWIRE_PINGS = 3
PING_BYTES = 124_000  # one large ping and its reply, with the headers of their fragments
BUDGET_SHARE = 0.53
RECOVERY_INTERVAL = 10.0
# What disturbs a train may be our own fio or another agent's train, and both soon end.
PERSISTENCE, LONGEST_RETRY = 3.0, 0.6
# A wire that trips every time and never shows a change must not eat the budget.
ALARMS_PER_TRAIN = 32


@dataclass
class _Train:
    host: str
    why: str
    give_up_at: float
    only_if_fast: bool = False
    retry_at: float = NEVER


class BandwidthScheduler:
    def __init__(
        self, store: EvidenceStore, rules: Rules, pace: Pace, random: Random, phase: float, now: float
    ) -> None:
        """`phase` is the share of the first interval that counts as gone."""
        self._store, self._rules, self._random = store, rules, random
        self._interval = max(pace.speed, TRIPWIRE_PINGS * PING_BYTES / (pace.budget * BUDGET_SHARE) * 3600)
        self._sounded_at = now - phase * self._interval
        self._turn = random.randrange(1000)
        self._running: Train | Tripwire | None = None
        self._train: _Train | None = None
        self.tripped: list[str] = []
        self._rechecked: dict[str, float] = {}
        self._alarms = 0

    def step(self, plan: Plan, may_sound: bool, agenda: Agenda) -> None:
        if self._running:
            return
        paths = {name: path for name, path in self._store.paths.items() if path.up}
        if self._train is None or self._train.host not in paths:
            self._train = self._next_train(plan, paths, agenda.now)
        groups = [
            [paths[name] for name in names if name in paths and name not in plan.own_hosts]
            for names in (plan.judged, plan.links)
        ]
        if self._train:
            if agenda.is_due(self._train.retry_at):
                self._running = Train(self._train.why, *aim(paths[self._train.host], self._rules))
        elif may_sound and any(groups):
            recovering = any(
                name in paths and speed.is_capped(paths[name], self._rules) for name in plan.reads
            )
            interval = min(self._interval, RECOVERY_INTERVAL) if recovering else self._interval
            if agenda.is_due(self._sounded_at + interval):
                self._sounded_at = agenda.now
                self._running = Tripwire("routine", self._wires([group for group in groups if group], plan))
        if self._running:
            agenda.start.append(self._running)

    def _next_train(self, plan: Plan, paths: dict[str, Path], now: float) -> _Train | None:
        for name, request in plan.trains.items():
            if name in paths:
                return _Train(name, request.why, now + PERSISTENCE)
        while self.tripped:
            if (name := self.tripped.pop()) in paths:
                return _Train(name, "the tripwire tripped", now + PERSISTENCE)
        for name, path in paths.items():
            # If it was slow only for a moment, the old ceiling must not hide the next slowdown.
            # If large pings are always slow here, it stays, and keeps the tripwire quiet.
            if (
                path.ceiling
                and path.ceiling.at > self._rechecked.get(name, NEVER)
                and speed.is_refuted(path, self._rules)
            ):
                self._rechecked = {host: at for host, at in self._rechecked.items() if host in paths} | {
                    name: now
                }
                return _Train(
                    name, "fio found it faster than large pings did", now + PERSISTENCE, only_if_fast=True
                )
        return None

    def _wires(self, groups: list[list[Path]], plan: Plan) -> tuple[Wire, ...]:
        """The groups take turns, so that a slow link between OSD hosts does not draw every ping."""
        rules = self._rules
        self._turn += 1
        turn, group = divmod(self._turn, len(groups))
        paths = groups[group]
        if slow := [path for path in paths if self._awaits_repair(path, plan)]:
            path = slow[turn % len(slow)]
            return (Wire(path.host, path.address, speed.repair_level(path, rules), rising=True),)
        chosen = [paths[(turn * TRIPWIRE_PINGS + number) % len(paths)] for number in range(TRIPWIRE_PINGS)]
        return tuple(
            Wire(path.host, path.address, speed.trip_level(path, rules), rising=False) for path in chosen
        )

    def _awaits_repair(self, path: Path, plan: Plan) -> bool:
        proven = path.host in plan.slow and path.ceiling is not None and path.ceiling.rate < math.inf
        return proven or (speed.is_capped(path, self._rules) and not speed.is_refuted(path, self._rules))

    def finish_tripwire(self, tripped: tuple[str, ...]) -> None:
        self._running, self._alarms = None, self._alarms + 1 if tripped else 0
        is_power_of_two = self._alarms.bit_count() == 1
        if is_power_of_two or self._alarms % ALARMS_PER_TRAIN == 0:
            self.suspect(tripped)

    def suspect(self, hosts: Iterable[str]) -> None:
        """Have a train sent to each of these that is this pool's."""
        self.tripped = list(dict.fromkeys([*self.tripped, *hosts]))

    def finish_train(self, ceiling: BandwidthCeiling, now: float) -> None:
        train, self._running = self._train, None
        if train is None or (path := self._store.paths.get(train.host)) is None:
            return
        slow = speed.shows_slow(ceiling, path, self._rules)
        if ceiling.disturbed and not slow and ceiling.at < train.give_up_at:
            train.retry_at = now + self._random.uniform(0, LONGEST_RETRY)
            return
        self._train = None
        if slow != speed.is_capped(path, self._rules):
            self._alarms = 0
        if not (slow and train.only_if_fast):
            self._store.note_ceiling(train.host, ceiling)
