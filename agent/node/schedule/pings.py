"""Watch the paths: a ping each second, a check now and then, a burst on any change."""

import math
from dataclasses import dataclass
from random import Random

from agent.config.intervals import ProbeIntervals
from agent.node.schedule.batch import TaskBatch, aim
from agent.node.schedule.evidence import EvidenceStore
from agent.node.schedule.tasks import ContinuousPing, PingAlarm, ReachabilityProbe
from agent.rules import reach
from agent.rules.deadlines import NEVER
from agent.rules.inputs import Path, Rules
from agent.rules.outputs import Plan, ProbeRequest
from agent.rules.reach import Signature
from probes.results import Banner, Check, Endpoint

WATCHED = 3
# Bursts follow each other without a gap while a taint may hang on them, then make room.
EAGER_FOR, SLOWEST_BURSTS, BURST_SLOWDOWN = 15.0, 5.0, 1 / 30
MIN_TIMEOUT, TIMEOUT_ROUND_TRIPS = 0.2, 4
# As shares of intervals.check: the gap after an OSD that did not greet, and after a change of round trip.
UNGREETED_GAP = CHANGE_GAP = 0.25
HEALTHY = Signature()


@dataclass
class _Host:
    endpoint: Endpoint
    last: Check | None = None
    running: ReachabilityProbe | ContinuousPing | None = None
    served: ProbeRequest | None = None
    burst_for: str = ""
    confirming: bool = False
    changed_at: float = NEVER
    next_check: float = NEVER
    next_burst: float = NEVER


class PingScheduler:
    """Decides which OSD hosts are pinged, and when a change calls for a burst."""

    def __init__(self, store: EvidenceStore, rules: Rules, intervals: ProbeIntervals, random: Random) -> None:
        self._store, self._rules, self._intervals, self._random = store, rules, intervals, random
        self._hosts: dict[str, _Host] = {}
        self._phase = random.randrange(1000)
        self.map_prompt = ""

    def busy(self) -> bool:
        return any(host.confirming or host.burst_for or host.last is None for host in self._hosts.values())

    def healthy(self) -> frozenset[str]:
        """The hosts that are being pinged, and on which all is well."""
        return frozenset(
            name
            for name, host in self._hosts.items()
            if isinstance(host.running, ContinuousPing)
            and host.last
            and reach.signature(host.last, self._rules) == HEALTHY
        )

    def step(self, plan: Plan, pinged: frozenset[str], batch: TaskBatch) -> None:
        """Another pool pings the `pinged` hosts. For as long as it does, these get only their checks."""
        paths = self._store.paths
        chosen = self._chosen(plan, batch)
        for name in [name for name in self._hosts if name not in chosen]:
            self._stop(self._hosts.pop(name), batch)
        for name in chosen:
            path, host = paths[name], self._hosts.get(name)
            if host is None or host.endpoint not in path.known:
                if host:
                    self._stop(host, batch)
                host = self._hosts[name] = _Host(self._random.choice(path.endpoints))
            if isinstance(host.running, ContinuousPing) and not host.running.pings and name not in pinged:
                self._stop(host, batch)
            request = plan.checks.get(name)
            if request and request != host.served and not isinstance(host.running, ReachabilityProbe):
                self._stop(host, batch)
                self._serve(host, path, request, batch)
            elif host.running is None:
                self._go_on(host, path, name in pinged, batch)

    def _chosen(self, plan: Plan, batch: TaskBatch) -> list[str]:
        """Those that the plan names or that are in mid-change, and the rest in turn."""
        up = [name for name, path in self._store.paths.items() if path.up]
        if len(up) <= WATCHED:
            return up
        unsettled = [
            name
            for name, host in self._hosts.items()
            if host.confirming or host.burst_for or isinstance(host.running, ReachabilityProbe)
        ]
        chosen = [name for name in dict.fromkeys([*plan.watch, *unsettled]) if name in up]
        if rest := [name for name in up if name not in chosen]:
            room = min(max(WATCHED - len(plan.watch), 1), len(rest))
            turn = math.floor(batch.now / self._intervals.check + 1e-9)
            batch.is_due((turn + 1) * self._intervals.check)
            # By place among all, so that a host does not lose its turn when another needs attention.
            turns = [up[((turn + self._phase) * room + number) % len(up)] for number in range(room)]
            chosen += [name for name in turns if name not in chosen]
        return chosen

    def _stop(self, host: _Host, batch: TaskBatch) -> None:
        if host.running:
            batch.cancel.append(host.running)
            host.running = None

    def _serve(self, host: _Host, path: Path, request: ProbeRequest, batch: TaskBatch) -> None:
        host.served = request
        if request.endpoint in path.known and request.endpoint:
            host.endpoint = request.endpoint
        elif request.endpoint:
            self.map_prompt = f"a peer knows {request.endpoint}, and our map does not"
        self._look(host, path, request.why, request.thorough or bool(host.burst_for), batch)

    def _look(self, host: _Host, path: Path, why: str, thorough: bool, batch: TaskBatch) -> None:
        host.burst_for = ""
        host.running = ReachabilityProbe(why, *aim(path, self._rules, host.endpoint), thorough)
        batch.start.append(host.running)

    def _go_on(self, host: _Host, path: Path, pinged: bool, batch: TaskBatch) -> None:
        last = host.last
        if host.burst_for or last is None:
            return self._look(
                host, path, host.burst_for or "it is newly watched", bool(host.burst_for), batch
            )
        seen = reach.signature(last, self._rules)
        if host.confirming or seen.lossy or seen.banner is Banner.NO_ANSWER:
            if batch.is_due(host.next_burst):
                self._look(
                    host,
                    path,
                    "to confirm a change" if host.confirming else "the path is failing",
                    True,
                    batch,
                )
            return None
        if seen == HEALTHY and host.endpoint in path.endpoints:
            host.endpoint = path.endpoints[(path.endpoints.index(host.endpoint) + 1) % len(path.endpoints)]
        host.running = ContinuousPing(
            "routine",
            *aim(path, self._rules, host.endpoint),
            seconds=max(0.0, host.next_check - batch.now),
            pings=not pinged or seen != HEALTHY,
            interval=self._intervals.ping,
            by_tcp=last.loss is None,
            timeout=max(MIN_TIMEOUT, TIMEOUT_ROUND_TRIPS * (last.rtt or 0)),
            minds_loss=last.banner is not Banner.REFUSED or last.loss is not None,
            late_above=self._rules.max_latency,
            was_late=seen.late,
            # Under load the round trip swings all the time, and says nothing.
            minds_change_after=math.inf
            if last.busy
            else host.changed_at + CHANGE_GAP * self._intervals.check - batch.now,
        )
        return batch.start.append(host.running)

    def finish(self, task: ReachabilityProbe | ContinuousPing, result: Check | PingAlarm, now: float) -> None:
        host, path = self._hosts.get(task.host), self._store.paths.get(task.host)
        if host is None or host.running is not task or path is None:
            return None
        host.running = None
        before = reach.signature(path.checks[-1], self._rules) if path.checks else HEALTHY
        if isinstance(result, PingAlarm):
            host.burst_for = "a ping was lost, or the round trip changed"
            return self._note_silence(path, result.at) if result.silent else None
        after = reach.signature(result, self._rules)
        silent = after.banner is Banner.NO_ANSWER
        if silent:
            self._note_silence(path, result.at)
        # Only a burst may report a change, for better or worse, or that there is no answer.
        if not result.thorough and (after != before or silent):
            host.burst_for = "a quick check saw a change"
            return None
        if after != before:
            host.changed_at = now
        if after.banner != before.banner and not silent:
            self.map_prompt = f"{path.host} went from {before.banner.value} to {after.banner.value}"
        host.last, host.confirming = result, after not in (before, HEALTHY)
        troubled_for = now - host.changed_at
        host.next_burst = now + (
            0 if troubled_for < EAGER_FOR else min(troubled_for * BURST_SLOWDOWN, SLOWEST_BURSTS)
        )
        host.next_check = now + self._intervals.check * (
            1 if after.banner is Banner.ANSWERED else UNGREETED_GAP
        )
        return self._store.note_check(path.host, result)

    def _note_silence(self, path: Path, at: float) -> None:
        if path.silent_since is None:
            self._store.note_silence(path.host, at)
            self.map_prompt = f"{path.host} fell silent, and may have a new address"
