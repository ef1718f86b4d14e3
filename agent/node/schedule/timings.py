"""Time a 4k read every few seconds, from each OSD host in turn, and a 4k write if that is allowed."""

from collections import defaultdict

from agent.config.intervals import ProbeIntervals
from agent.node.schedule.batch import TaskBatch
from agent.node.schedule.evidence import EvidenceStore
from agent.node.schedule.tasks import TimeRead, TimeWrite
from agent.rules import stalls
from agent.rules.backoff import Backoff
from agent.rules.deadlines import NEVER
from agent.rules.outputs import Plan
from probes.results import Fault, Timing

RETIMING = 0.2  # the gap while a verdict may change, as a share of intervals.latency
# Connecting anew after each failure is dear, so the tries get further apart. This counts in intervals.
RETRY_BACKOFF = Backoff(first=1, longest=13)


class TimingScheduler:
    """Decides when to time the next 4k read or write, and against which OSD host."""

    def __init__(self, store: EvidenceStore, intervals: ProbeIntervals) -> None:
        self._store, self._interval = store, intervals.latency
        self._timed_at: dict[str, float] = defaultdict(lambda: NEVER)
        self._routine_at = self._ended = NEVER
        self._failures, self._write_owed = 0, False
        self.running: TimeRead | TimeWrite | None = None

    def step(self, plan: Plan, may_start: bool, batch: TaskBatch) -> None:
        if self.running or not may_start or not plan.timed:
            return
        rest = self._interval * (RETRY_BACKOFF.pause(self._failures) - 1)
        if not batch.is_due(self._ended + rest):
            return
        if self._write_owed and plan.times_writes:
            self._write_owed = False
            self.running = TimeWrite("routine", *self._store.target(plan.timed[0]), stalls.WRITE_ALLOWANCE)
        elif batch.is_due(self._routine_at + self._interval):
            self._routine_at, self._write_owed = batch.now, True
            self.running = self._read(plan.timed, "routine", batch.now)
        elif plan.retimed and batch.is_due(self._ended + RETIMING * self._interval):
            self.running = self._read(plan.retimed, "its latency has changed", batch.now)
        batch.start += filter(None, [self.running])

    def _read(self, hosts: tuple[str, ...], why: str, now: float) -> TimeRead:
        host = min(hosts, key=self._timed_at.__getitem__)
        self._timed_at[host] = now
        return TimeRead(why, *self._store.target(host), stalls.READ_ALLOWANCE)

    def finish(self, task: TimeRead | TimeWrite, result: Timing | Fault, now: float) -> None:
        """A failure is left for the speed checks to report."""
        self.running, self._ended = None, now
        self._failures = self._failures + 1 if isinstance(result, Fault) else 0
        if isinstance(result, Fault):
            return
        if isinstance(task, TimeWrite):
            self._store.note_write_timing(result)
        else:
            self._store.note_timing(task.host, result)
