"""Watch the path to one OSD host: a ping each second, a check now and then, a burst on any change."""

import random
import threading
import time
from collections.abc import Callable
from dataclasses import replace

from agent.config.schema import Intervals
from agent.daemon.board import Board, interface_of, load_limit
from agent.policy.inputs import Path, Rules
from agent.policy.outputs import Want
from probes.network import reach
from probes.network.counters import Load
from probes.results import Banner, Check, Endpoint

CHECKS_KEPT = 3
# Bursts follow each other without a gap while a taint may hang on them, then make room.
EAGER_FOR, SLOWEST_BURSTS = 15.0, 5.0
HEALTHY = (Banner.ANSWERED, False, False, False)


class Watcher:
    def __init__(
        self, board: Board, path: Path, rules: Rules, intervals: Intervals, prompt_map: Callable[[], None]
    ) -> None:
        self._board, self._host, self._rules, self._intervals = board, path.host, rules, intervals
        self._prompt_map = prompt_map
        self._load = Load(interface_of(path), rules.min_throughput)
        self._endpoint = Endpoint(path.address, 0)
        self._last: Check | None = None
        self._served: Want | None = None
        self._ticks: list[float] = []
        self._changed_at = self._next_check = self._next_burst = 0.0
        self._wake = threading.Event()
        self._stopped = False
        self.confirming = False
        threading.Thread(target=self._run, name=f"watch {path.host}", daemon=True).start()

    def stop(self) -> None:
        self._stopped = True
        self._wake.set()

    def nudge(self) -> None:
        if self._want():
            self._wake.set()

    def _want(self) -> Want | None:
        want = self._board.plan.checks.get(self._host)
        return want if want != self._served else None

    def _run(self) -> None:
        while not self._stopped:
            self._wake.clear()
            path, target = self._board.paths.get(self._host), self._board.targets.get(self._host)
            if path is None or target is None or not target.endpoints:
                self._last = None
                self._wake.wait(self._intervals.ping)
                continue
            if self._load.interface != interface_of(path):
                self._load = Load(interface_of(path), 0)
            self._load.limit = load_limit(path, self._rules.min_throughput)
            if self._endpoint not in target.known or not path.checks:
                self._endpoint, self._last = random.choice(target.endpoints), None
            self._wake.wait(self._step(target.endpoints, target.known))

    def _step(self, endpoints: tuple[Endpoint, ...], known: frozenset[Endpoint]) -> float:
        """Do the one thing that is due, and return how long to wait."""
        now, last = time.monotonic(), self._last
        if want := self._want():
            self._served = want
            if want.endpoint in known:
                self._endpoint = want.endpoint
            elif want.endpoint:
                self._prompt_map()  # a peer knows an address that our map does not have
            self._check(want.thorough)
        elif last is None:
            self._check(thorough=False)
        elif self.confirming or self._failing(last):
            if now < self._next_burst:
                return self._next_burst - now
            self._check(thorough=True)
        elif now >= self._next_check:
            if self._signature(last) == HEALTHY and self._endpoint in endpoints:
                self._endpoint = endpoints[(endpoints.index(self._endpoint) + 1) % len(endpoints)]
            self._check(thorough=False, least=min(self._ticks, default=None))
        elif self._tick(last):
            self._check(thorough=True)
        else:
            return max(0.0, now + self._intervals.ping - time.monotonic())
        return 0.0

    def _tick(self, last: Check) -> bool:
        """One ping. Returns whether it calls for a burst."""
        rtt = reach.tick(self._endpoint, last.loss is None, max(reach.PATIENCE, 4 * (last.rtt or 0)))
        if rtt is None:
            return last.banner is not Banner.REFUSED or last.loss is not None
        self._ticks.append(rtt)
        limit, was_high = self._rules.max_latency, self._signature(last)[2]
        flipped = len(self._ticks) >= 3 and all((tick > limit) != was_high for tick in self._ticks[-3:])
        # Under load the round trip swings all the time, and says nothing.
        return flipped and not last.busy and time.monotonic() - self._changed_at > self._intervals.check / 4

    def _signature(self, check: Check) -> tuple[Banner, bool, bool, bool]:
        lossy = not check.busy and (check.loss or 0) > self._rules.max_loss / 2
        high = not check.busy and (check.rtt or 0) > self._rules.max_latency
        return check.banner, lossy, high, check.full_size is False

    def _failing(self, check: Check) -> bool:
        return check.banner is Banner.NO_ANSWER or self._signature(check)[1]

    def _check(self, thorough: bool, least: float | None = None) -> None:
        before = self._signature(self._last) if self._last else HEALTHY
        check = None if thorough else reach.quick(self._endpoint, self._load)
        if check and check.rtt and least:
            check = replace(check, rtt=min(check.rtt, least))
        # Only a burst may report a change, for better or worse, or that there is no answer.
        if check is None or self._signature(check) != before or check.banner is Banner.NO_ANSWER:
            check = reach.thorough(self._endpoint, self._load)
        now, after = time.monotonic(), self._signature(check)
        if after != before:
            self._changed_at = now
        if after[0] != before[0]:
            self._prompt_map()
        self.confirming = after not in (before, HEALTHY)
        self._last, self._ticks = check, []
        troubled_for = now - self._changed_at
        self._next_burst = now + (0 if troubled_for < EAGER_FOR else min(troubled_for / 30, SLOWEST_BURSTS))
        self._next_check = now + self._intervals.check * (1 if check.banner is Banner.ANSWERED else 0.25)
        self._board.amend(self._host, lambda path: self._record(path, check))

    def _record(self, path: Path, check: Check) -> Path:
        if check.endpoint not in self._board.targets[self._host].known:
            return path  # the map moved on while the check ran
        lost_at = path.full_size_lost_at
        if check.full_size is not None:
            lost_at = None if check.full_size else lost_at or check.at
        return replace(path, checks=(*path.checks, check)[-CHECKS_KEPT:], full_size_lost_at=lost_at)
