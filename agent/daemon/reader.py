"""Run fio, one host at a time: when the plan asks, and otherwise as often as the byte budget allows."""

import math
import random
import threading
import time
from collections.abc import Callable
from dataclasses import replace

from agent.daemon.board import Board, interface_of
from agent.daemon.turns import Turns
from agent.policy import reach
from agent.policy.inputs import Path, Rules
from agent.policy.outputs import Want
from probes.ceph import fio
from probes.ceph.access import Access
from probes.ceph.fio import MIB
from probes.ceph.osdmap import Extent
from probes.results import ProbeError, Read

READS_KEPT = 4
URGENT_REPEATS = 2  # enough to confirm a slow figure; any more wait for a turn
FREE_REPEATS, FIRST_PAUSE, LONGEST_PAUSE = 3, 4.0, 900.0
# The warming read, the 4k reads, headers, acknowledgements and Ceph's maps.
OVERHEAD = 1.8 * MIB


def precise_size(rate: float) -> int:
    """Connecting and fio's millisecond clock add about 2 ms to a run, so it should last about 70."""
    return min(max(int(rate / 8 * 0.07 / MIB), 8), 24) * MIB


def transfer_size(path: Path, min_throughput: float) -> int:
    if path.bound and path.bound.rate < 50e6:
        return 2 * MIB
    # A high threshold needs a long run even to be reached, and a near miss is tried again at greater length.
    size = max(8, int(min_throughput / 8 * 0.04 / MIB)) * MIB
    near_misses = 0
    for read in path.reads:
        near_misses = near_misses + 1 if min_throughput / 2 < read.total < min_throughput else 0
    return max(size << min(near_misses, 2), precise_size(path.reads[-1].own) if path.reads else 0)


class Reader:
    def __init__(
        self,
        board: Board,
        access: Access,
        rules: Rules,
        bytes_per_hour: float,
        turns: Turns | None,
        prompt_map: Callable[[], None],
    ) -> None:
        self._board, self._access, self._rules, self._turns = board, access, rules, turns
        self._bytes_per_hour, self._prompt_map = bytes_per_hour, prompt_map
        self._tried: dict[str, tuple[float, float]] = {}  # when the last run began and ended
        self._repeats: dict[str, int] = {}
        self._routine_at = math.inf
        self._wake = threading.Event()
        self.reading: str | None = None
        self.runs = self.bytes = 0

    def nudge(self) -> None:
        if self._board.plan.reads or self._repeats:
            self._wake.set()

    def pending(self) -> bool:
        """Whether a run is under way, or wanted without a pause."""
        wants = self._board.plan.reads.items()
        return bool(self.reading) or any(self._due(host, want) <= time.monotonic() for host, want in wants)

    def run(self) -> None:
        while True:
            self._board.await_plan()
            self._wake.clear()
            host, wait = self._next()
            if host and wait <= 0:
                self._read(host)
            else:
                self._wake.wait(min(wait, LONGEST_PAUSE))

    def _is_repeat(self, host: str, want: Want) -> bool:
        return host in self._tried and self._tried[host][0] >= want.after

    def _due(self, host: str, want: Want) -> float:
        if not self._is_repeat(host, want):
            return want.after
        repeats = self._repeats.get(host, 0) - FREE_REPEATS
        return self._tried[host][1] + (
            min(FIRST_PAUSE * 2 ** min(repeats, 20), LONGEST_PAUSE) if repeats >= 0 else 0
        )

    def _next(self) -> tuple[str | None, float]:
        plan, now = self._board.plan, time.monotonic()
        self._repeats = {host: count for host, count in self._repeats.items() if host in plan.reads}
        self._tried = {host: times for host, times in self._tried.items() if host in self._board.paths}
        options: list[tuple[float, bool, float, str]] = []
        for host, want in plan.reads.items():
            wait = max(0.0, self._due(host, want) - now)
            repeats = self._repeats.get(host, 0) if self._is_repeat(host, want) else 0
            if not wait and self._turns and not (want.urgent and repeats < URGENT_REPEATS):
                wait = self._turns.delay(len(self._board.paths))
            # One slow host decides a tier, so an urgent doubt is settled before the next host is tried.
            tried = self._last_tried(host)
            options.append((wait, host not in plan.judged, -tried if want.urgent else tried, host))
        evidence, _ = self._board.snapshot()
        if idle := [p.host for p in evidence.paths if p.up and reach.can_read(evidence, p)]:
            # Every other routine run goes to a host that the verdict rests on.
            pool = [host for host in idle if host in plan.judged and self.runs % 2] or idle
            host = min(pool, key=self._last_tried)
            options.append((max(0.0, self._routine_at - now), True, math.inf, host))
        wait, _, _, chosen = min(options, default=(LONGEST_PAUSE, True, 0.0, ""))
        return chosen or None, wait

    def _last_tried(self, host: str) -> float:
        return self._tried.get(host, (-math.inf,))[0]

    def _measure(self, path: Path, extent: Extent, size: int, cold: bool) -> Read:
        def run(size: int, cold: bool) -> Read:
            self.bytes += size
            return fio.measure(self._access, extent, size, path.address, interface_of(path), cold)

        if cold and (read := run(size, cold=True)).own >= self._rules.min_throughput:
            return read
        read = run(size, cold=False)
        if precise_size(read.own) >= 2 * size:  # far faster than expected, and the cache is warm now
            longer = run(precise_size(read.own), cold=True)
            return replace(read, own=max(read.own, longer.own), total=max(read.total, longer.total))
        return read

    def _read(self, host: str) -> None:
        path, target = self._board.paths.get(host), self._board.targets.get(host)
        want, started = self._board.plan.reads.get(host), time.monotonic()
        if path is None or target is None or target.extent is None:
            return
        self.reading = host
        self._repeats[host] = self._repeats.get(host, 0) + 1 if want and self._is_repeat(host, want) else 0
        size = transfer_size(path, self._rules.min_throughput)
        try:
            read = self._measure(path, target.extent, size, cold=bool(want and want.cold))
            self._board.amend(
                host, lambda p: replace(p, reads=(*p.reads, read)[-READS_KEPT:], failed_reads=())
            )
        except ProbeError as error:
            fault = error.fault(started)
            self._board.amend(host, lambda p: replace(p, failed_reads=(*p.failed_reads, fault)[-2:]))
            self._prompt_map()  # fio's errors all look alike, and the map knows the cause
        now = time.monotonic()
        self._tried[host] = (started, now)
        self.runs += 1
        self._routine_at = now + (size + OVERHEAD) / self._bytes_per_hour * 3600 * random.uniform(1, 1.1)
        self.reading = None
        self._board.changed.set()
