"""Run fio in this node's turn, one host at a time: when the plan asks, and as the budget allows."""

import math
from dataclasses import dataclass
from random import Random

from agent.config.intervals import ProbeIntervals
from agent.node.schedule import budget
from agent.node.schedule.batch import TaskBatch
from agent.node.schedule.evidence import EvidenceStore
from agent.node.schedule.slots import FioSlots
from agent.node.schedule.tasks import HostFio
from agent.rules import reach
from agent.rules.backoff import Backoff
from agent.rules.deadlines import NEVER
from agent.rules.inputs import Rules
from agent.rules.outputs import Plan, ProbeRequest
from probes.results import Fault, Read

MIB = 1 << 20
# A run is repeated so many times at once, and then after ever longer pauses.
FREE_REPEATS, REPEAT_BACKOFF = 2, Backoff(first=4.0, longest=900.0)
# The warming read, the 4k reads and Ceph's maps.
OVERHEAD = 1.8 * MIB
# In seconds. Connecting and fio's millisecond clock add a few thousandths to a run.
RUN = 0.25
# In MiB. The first is for a path so slow that a usual run would take seconds.
MIN_SIZE, USUAL_SIZE, MAX_SIZE, VERY_SLOW = 2, 8, 64, 50e6
# The session is connected already, so an upload is so many times shorter, or so long at the threshold.
UPLOAD_SHARE, UPLOAD_RUN = 4, 0.1
MIN_UPLOAD = 4  # MiB, of which a bucket may let one through at any speed


def transfer_size(rate: float | None) -> int:
    """For a path whose last read, if it has had one, got that rate."""
    if rate is not None and rate < VERY_SLOW:
        return MIN_SIZE * MIB
    return int(min(max((rate or 0) / 8 * RUN / MIB, USUAL_SIZE), MAX_SIZE)) * MIB


@dataclass
class _Past:
    started: float | None = None
    ended: float = NEVER
    repeats: int = 0


class FioScheduler:
    """Decides when fio reads from which OSD host, and how much."""

    def __init__(
        self,
        store: EvidenceStore,
        rules: Rules,
        intervals: ProbeIntervals,
        slots: FioSlots | None,
        random: Random,
    ) -> None:
        self._store, self._rules, self._intervals = store, rules, intervals
        self._slots, self._random = slots, random
        self._past: dict[str, _Past] = {}
        self._last_ended, self._last_cost = math.inf, 0.0  # its bytes, and a little more at random
        self._started_at = NEVER
        self.running: HostFio | None = None
        self.wanted = False  # a run that the plan asks for is due
        self.crowded_until = NEVER  # a run that would spoil other nodes' speed checks waits until then
        self.runs = self.bytes = 0
        self.map_prompt = ""

    def step(
        self, plan: Plan, nodes: int, hosts: int, may_start: bool, batch: TaskBatch, wall_offset: float
    ) -> None:
        """`hosts` counts those of every pool."""
        if self.running:
            return
        self._past = {name: self._past.get(name) or _Past() for name in self._store.paths}
        due = [name for name, request in plan.reads.items() if batch.is_due(self._due(name, request))]
        self.wanted = bool(due)
        name = min(due, key=lambda n: (n not in plan.judged, self._past[n].ended), default=None)
        name = name or self._routine(plan, nodes, batch)
        if name is None or not may_start:
            return
        if self._slots is None or batch.is_due(self._slots.opens_at(hosts, batch, wall_offset)):
            self._start(name, plan.reads[name] if due else ProbeRequest("routine", batch.now), batch)

    def _due(self, name: str, request: ProbeRequest) -> float:
        past = self._past[name]
        if past.started is None or past.started < request.after or past.repeats < FREE_REPEATS:
            return max(request.after, self.crowded_until) if request.shared else request.after
        return past.ended + REPEAT_BACKOFF.pause(past.repeats - FREE_REPEATS)

    def _routine(self, plan: Plan, nodes: int, batch: TaskBatch) -> str | None:
        rate = budget.FIO * budget.bytes_per_second(
            self._intervals, self._rules, nodes, len(self._store.paths)
        )
        if not batch.is_due(self._last_ended + self._last_cost / rate):
            return None
        evidence = self._store.evidence()
        idle = [path.host for path in evidence.paths if reach.may_read(evidence, path)]
        # Every other routine run goes to a host that the verdict rests on.
        among = [name for name in idle if name in plan.judged and self.runs % 2] or idle
        return min(among, key=lambda name: self._past[name].ended, default=None)

    def _start(self, name: str, request: ProbeRequest, batch: TaskBatch) -> None:
        past, reads = self._past[name], self._store.paths[name].reads
        rested = batch.now > past.ended + 2 * REPEAT_BACKOFF.longest
        past.repeats = (
            0 if rested or past.started is None or past.started < request.after else past.repeats + 1
        )
        size = transfer_size(reads[-1].download.total if reads else None)
        # Behind a queue, a short upload would be over before it had shown the threshold.
        upload_size = max(
            size // UPLOAD_SHARE, int(self._rules.min_throughput / 8 * UPLOAD_RUN), MIN_UPLOAD * MIB
        )
        self._started_at = batch.now
        self.running = HostFio(request.why, *self._store.target(name), size, upload_size)
        self.bytes += size
        batch.start.append(self.running)

    def stop(self, batch: TaskBatch) -> None:
        """A verdict waits for a speed check, which fio would spoil."""
        batch.cancel += filter(None, [self.running])
        self.running = None

    def finish(self, task: HostFio, result: Read | Fault | None, now: float) -> None:
        if task is not self.running:
            return
        self.running = None
        if result is None:
            self.map_prompt = f"another host now serves what was to be read from {task.host}"
        elif isinstance(result, Fault):
            self.map_prompt = "fio failed, and its errors all look alike"
        self._store.note_read(task.host, result)
        past = self._past.setdefault(task.host, _Past())
        past.started, past.ended = self._started_at, now
        self.runs += 1
        self._last_ended = now
        cost = (task.size + task.upload_size) * budget.HEADERS + OVERHEAD
        self._last_cost = cost * self._random.uniform(1, 1.1)
