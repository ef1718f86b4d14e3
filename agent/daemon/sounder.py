"""Large pings: a tripwire for a path whose speed has changed, and a train to bound that speed."""

import math
import random
import threading
import time
from dataclasses import replace
from itertools import count

from agent.daemon.board import Board, interface_of, load_limit
from agent.policy.inputs import Path, Rules
from agent.policy.speed import BOUND_MARGIN, DEAD_BAND, SHAPER_FACTOR
from probes.network import bound
from probes.network.counters import Load
from probes.results import Bound

# Three in a row outlast a shaper's bucket of 128 KiB, even when each goes to a different host.
TRIPWIRE_PINGS = 3
TRIPWIRE_BYTES = TRIPWIRE_PINGS * bound.WIRE_BYTES
RECOVERY_INTERVAL = 10.0
PERSISTENCE = 3.0


class Sounder:
    def __init__(self, board: Board, rules: Rules, interval: float) -> None:
        self._board, self._rules, self._interval = board, rules, interval
        self._slow = rules.min_throughput * BOUND_MARGIN
        self._rotation = count(random.randrange(1000))
        self._rechecked_at = -math.inf
        self._alarms = 0
        self._wake = threading.Event()

    def nudge(self) -> None:
        if self._board.plan.trains or self._board.plan.reads or self._newly_refuted():
            self._wake.set()

    def run(self) -> None:
        # A random phase, so that agents that start together do not sound together.
        last = time.monotonic() - random.uniform(0, self._interval / 2)
        while True:
            self._board.await_plan()
            self._wake.clear()
            plan, paths = self._board.plan, self._board.paths
            recovering = any(self._bounded(paths[host]) for host in plan.reads if host in paths)
            due = last + (min(self._interval, RECOVERY_INTERVAL) if recovering else self._interval)
            if wanted := [paths[host] for host in plan.trains if host in paths]:
                self._post(wanted[0], self._train(wanted[0]))
            elif refuted := self._newly_refuted():
                # If it was slow only for a moment, the old bound must not hide the next slowdown.
                # If large pings are always slow here, it stays, and keeps the tripwire quiet.
                self._rechecked_at = time.monotonic()
                for path in refuted:
                    if (found := self._train(path)).rate >= self._slow:
                        self._post(path, found)
            elif time.monotonic() >= due:
                last = time.monotonic()
                self._sound([paths[h] for h in plan.judged if h in paths and not paths[h].own])
            else:
                self._wake.wait(due - time.monotonic())

    def _sound(self, paths: list[Path]) -> None:
        tripped = self._tripped(paths)
        self._alarms = self._alarms + 1 if tripped else 0
        # A wire that trips every time and never shows a change must not eat the budget.
        if self._alarms in (1, 2, 4, 8, 16) or self._alarms % 32 == 0:
            for path in tripped:
                found = self._train(path)
                if (found.rate < self._slow) != self._bounded(path):
                    self._alarms = 0
                self._post(path, found)

    def _bounded(self, path: Path) -> bool:
        return path.bound is not None and path.bound.rate < self._slow

    def _refuted(self, path: Path) -> bool:
        if not (path.bound and path.reads and self._bounded(path)):
            return False
        read = path.reads[-1]
        return read.at > path.bound.at and read.total >= self._rules.min_throughput * (1 - DEAD_BAND)

    def _newly_refuted(self) -> list[Path]:
        paths = list(self._board.paths.values())
        return [p for p in paths if p.bound and p.bound.at > self._rechecked_at and self._refuted(p)]

    def _tripped(self, paths: list[Path]) -> list[Path]:
        if not paths:
            return []
        turn = next(self._rotation)
        if slow := [path for path in paths if self._bounded(path) and not self._refuted(path)]:
            path = slow[turn % len(slow)]
            return [path] if bound.estimate(path.address, TRIPWIRE_PINGS).rate >= self._slow else []
        tripped = {}
        for number in range(TRIPWIRE_PINGS):
            path = paths[(turn * TRIPWIRE_PINGS + number) % len(paths)]
            level = self._trip_level(path)
            # A second ping is much cheaper than a train, and weeds out a stray delay.
            if all(bound.estimate(path.address, 1).rate < level for _ in range(2)):
                tripped[path.host] = path
        return list(tripped.values())

    def _trip_level(self, path: Path) -> float:
        """Below the threshold, or far below the last bound and low enough to be a shaper's doing."""
        fallen = min(
            0.4 * path.bound.rate if path.bound else math.inf, SHAPER_FACTOR * self._rules.min_throughput
        )
        return fallen if self._bounded(path) else max(fallen, self._slow)

    def _train(self, path: Path) -> Bound:
        load = Load(interface_of(path), load_limit(path, self._rules.min_throughput))
        deadline = time.monotonic() + PERSISTENCE
        while True:
            load.restart()
            time.sleep(0.05)
            start, found = time.monotonic(), None if load.busy() else bound.train(path.address)
            if (found and (found.rate < self._slow or not found.disturbed)) or start > deadline:
                return Bound(start, found.rate if found else math.inf)
            # What is in the way may be our own fio or another agent's train, and both soon end.
            time.sleep(random.uniform(0, 0.6 if found else 0.05))

    def _post(self, path: Path, found: Bound) -> None:
        self._board.amend(path.host, lambda current: replace(current, bound=found))
