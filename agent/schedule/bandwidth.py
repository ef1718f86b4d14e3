"""Speed checks and a tripwire for a path that has changed, and a train to find its ceiling."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from random import Random

from agent.policy import reach, speed
from agent.policy.clock import NEVER
from agent.policy.inputs import Path, Rules
from agent.policy.means import Means
from agent.policy.outputs import Plan
from agent.schedule import budget
from agent.schedule.agenda import Agenda, aim
from agent.schedule.budget import PING_BYTES, TRIPWIRE_PINGS
from agent.schedule.evidence import EvidenceStore
from agent.schedule.hints import HintLimiter
from agent.schedule.orders import Ballast, Calibrate, Pace, Train, Tripwire, Wire
from agent.schedule.speed_checks import SpeedChecker
from probes.results import BandwidthCeiling, Calibration

TRAIN_BYTES = 12 * PING_BYTES
# The tripwire, which alone sees both directions through a bucket, waits this long at most for its budget.
LONGEST_SAVING = 900.0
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
    alarmed: bool = False
    retry_at: float = NEVER


class BandwidthScheduler:
    def __init__(
        self, store: EvidenceStore, rules: Rules, pace: Pace, random: Random, phase: float, now: float
    ) -> None:
        """`phase` is the share of the first interval that counts as gone."""
        self._store, self._rules, self._random = store, rules, random
        self._pace, self._account = pace, budget.Account(now)
        self.checker, self._hints = SpeedChecker(rules, pace), HintLimiter(store, rules)
        self._wired_at = now - phase * pace.speed
        self._checked_at = now - phase * self.checker.gap
        self._turn = random.randrange(1000)
        self._running: Train | Tripwire | Ballast | Calibrate | None = None
        self._train: _Train | None = None
        self.tripped: list[str] = []
        self._rechecked: dict[str, float] = {}
        self._alarms = 0

    @property
    def busy(self) -> bool:
        """With more traffic than a run over a volume should share the path with."""
        return isinstance(self._running, Calibrate)

    def step(self, plan: Plan, may_check: bool, agenda: Agenda) -> None:
        if self._running:
            return
        self._hints.step(agenda)
        paths = {name: path for name, path in self._store.paths.items() if path.up}
        if self._train is None or self._train.host not in paths:
            self._train = self._next_train(plan, paths, agenda.now)
        if self._train:
            if agenda.is_due(self._train.retry_at):
                self._running = Train(self._train.why, *aim(paths[self._train.host], self._rules))
        elif may_check:
            self._running = self._routine(plan, paths, agenda)
        if self._running:
            agenda.start.append(self._running)

    def _routine(
        self, plan: Plan, paths: dict[str, Path], agenda: Agenda
    ) -> Tripwire | Ballast | Calibrate | None:
        now, account, checker = agenda.now, self._account, self.checker
        groups = [
            group
            for names in (plan.judged, plan.links)
            if (group := [paths[name] for name in names if name in paths and name not in plan.own_hosts])
        ]
        recovering = any(name in paths and speed.is_capped(paths[name], self._rules) for name in plan.reads)
        if groups and recovering and agenda.is_due(self._wired_at + min(self._pace.speed, RECOVERY_INTERVAL)):
            self._wired_at = now
            return Tripwire("routine", self._wires(groups, plan))
        if not groups or not agenda.is_due(account.open_at):
            return None
        checked = [
            paths[name] for name in plan.speed_checked if name in paths and self._is_well(paths[name], plan)
        ]
        affordable = min(account.clear_at, self._wired_at + LONGEST_SAVING) if checked else NEVER
        if checker.fragments is not False and agenda.is_due(
            max(self._wired_at + self._pace.speed, affordable)
        ):
            self._wired_at = now
            self._spend(TRIPWIRE_PINGS * PING_BYTES, now)
            return Tripwire("routine", self._wires(groups, plan))
        if not checked or not agenda.is_due(self._checked_at + checker.gap):
            return None
        if not plan.reads and (calibrating := checker.calibrating(checked, plan.cohosted, now)):
            return calibrating
        self._checked_at, order = now, checker.check(checked)
        if isinstance(order, Tripwire):
            self._spend(PING_BYTES, now)
        return order

    def _spend(self, size: int, now: float) -> None:
        pace = self._pace
        extra = (pace.deep_budget - pace.budget) / 3600 if self.checker.means is Means.DEEP_BALLAST else 0
        self._account.spend(size / (budget.shares(pace).speed + extra), now)

    def _next_train(self, plan: Plan, paths: dict[str, Path], now: float) -> _Train | None:
        for name, request in plan.trains.items():
            if name in paths:
                return _Train(name, request.why, now + PERSISTENCE)
        while self.tripped:
            if (name := self.tripped.pop()) in paths:
                self._spend(TRAIN_BYTES, now)
                return _Train(name, "the tripwire tripped", now + PERSISTENCE, alarmed=True)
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

    def _is_well(self, path: Path, plan: Plan) -> bool:
        fallen = speed.last_read_fell(path, self._rules) and path.host in plan.reads
        return not (fallen or reach.in_doubt(path, self._rules) or self._awaits_repair(path, plan))

    def _awaits_repair(self, path: Path, plan: Plan) -> bool:
        proven = path.host in plan.slow and path.ceiling is not None and path.ceiling.rate < math.inf
        return proven or (speed.is_capped(path, self._rules) and not speed.is_refuted(path, self._rules))

    def finish_tripwire(self, tripped: tuple[str, ...]) -> None:
        self._running, self._alarms = None, self._alarms + 1 if tripped else 0
        is_power_of_two = self._alarms.bit_count() == 1
        if is_power_of_two or self._alarms % ALARMS_PER_TRAIN == 0:
            self.suspect(tripped)

    def finish_calibration(self, calibration: Calibration | None, now: float) -> None:
        self._running = None
        self.checker.finish_calibration(calibration, now)
        if calibration is None:
            self._checked_at = now

    def finish_ballast(self, order: Ballast, delay: float | None, now: float) -> None:
        self._running = None
        tripped = delay is not None and self.checker.finish_ballast(order, delay)
        deep = self.checker.means is Means.DEEP_BALLAST
        self._spend((budget.DEEP_BALLAST_BYTES if deep else budget.BALLAST_BYTES) * (1 + tripped), now)
        if tripped and (deep or self.checker.fragments is False):
            self._hints.hear(order.host)
        elif tripped:
            self.suspect([order.host])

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
        if train.alarmed and ceiling.rtt is None and not ceiling.disturbed:  # no large ping came back
            self._hints.hear(train.host)
        if train.alarmed and speed.has_risen(ceiling, path, self._rules):
            self._store.note_hint(train.host, now)
        if slow != speed.is_capped(path, self._rules):
            self._alarms = 0
        if not (slow and train.only_if_fast):
            self._store.note_ceiling(train.host, ceiling)
