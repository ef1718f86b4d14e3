"""One agent's whole behaviour, with no thread and no clock: results go in, and verdicts and tasks come out.

Each pool has a monitor of its own. They share the pings, the byte budget and the node's turn at fio. The
engine drives this with real probes, and the simulator with made-up ones.
"""

from collections.abc import Mapping
from random import Random
from typing import NamedTuple

from agent.config.intervals import ProbeIntervals
from agent.node.schedule.batch import TaskBatch
from agent.node.schedule.evidence import EvidenceStore
from agent.node.schedule.pool_monitor import OtherPools, PoolMonitor
from agent.node.schedule.slots import FioSlots
from agent.node.schedule.tasks import AnyTask, RoutineSpeedCheck
from agent.rules import speed
from agent.rules.inputs import Override, Rules
from agent.rules.outputs import Verdict
from agent.rules.state import State
from probes.results import HypervisorReport


class PoolStart(NamedTuple):
    """What one pool's monitor starts from."""

    store: EvidenceStore
    state: State
    rules: Rules


class AgentCore:
    """The monitors of all pools, stepped together so that their measurements do not spoil each other."""

    def __init__(
        self,
        node: str,
        starts: Mapping[str, PoolStart],
        intervals: ProbeIntervals,
        in_fleet: bool,
        random: Random,
        now: float,
    ) -> None:
        """A node that is `in_fleet` takes turns at fio, and asks for a sample of its peers."""
        slots = FioSlots(node, intervals.turn) if in_fleet else None
        count = len(starts)
        share = intervals._replace(
            speed=intervals.speed * count, budget=intervals.budget / count, pools=count
        )
        # Agents that start together must not make speed checks together, and pools take turns at them.
        phase = random.uniform(0, 0.5)
        self.pool_monitors = {
            name: PoolMonitor(*start, share, slots, random, (phase + number) / count, now)
            for number, (name, start) in enumerate(starts.items())
        }

    def verdicts(self) -> dict[str, Verdict] | None:
        """None until every pool has one."""
        found = {
            name: pool_monitor.verdict
            for name, pool_monitor in self.pool_monitors.items()
            if pool_monitor.verdict
        }
        return found if len(found) == len(self.pool_monitors) else None

    def step(self, overrides: Mapping[str, Override], now: float, wall_offset: float) -> dict[str, TaskBatch]:
        batches, pinged = {}, frozenset[str]()
        for name, pool_monitor in self.pool_monitors.items():
            rest = [other for other in self.pool_monitors.values() if other is not pool_monitor]
            others = OtherPools(
                hosts=sum(len(other.store.paths) for other in rest),
                pinged=pinged,
                measuring=any(other.measuring for other in rest),
                checks_wanted=any(other.speed.wanted for other in rest),
            )
            batches[name] = pool_monitor.step(overrides[name], now, wall_offset, others)
            pinged |= pool_monitor.pings.healthy()
        # fio would spoil a speed check, and a verdict may hang on that check, so fio gives way.
        if any(each.speed.running for each in self.pool_monitors.values()):
            for name, pool_monitor in self.pool_monitors.items():
                pool_monitor.fio.stop(batches[name])
                pool_monitor.volume.stop(batches[name])
        return batches

    def finish(self, pool: str, task: AnyTask, result: object, now: float) -> None:
        pool_monitor = self.pool_monitors[pool]
        pool_monitor.finish(task, result, now)
        if (
            isinstance(task, RoutineSpeedCheck)
            and isinstance(result, float)
            and speed.hints_slow(result, pool_monitor.rules)
        ):
            # The pools take turns at routine checks, and may share the link that has slowed.
            for other in self.pool_monitors.values():
                other.store.note_slow_glance(task.host, now)

    def note_hypervisor_report(self, hypervisor_report: HypervisorReport) -> None:
        for pool_monitor in self.pool_monitors.values():
            pool_monitor.store.note_hypervisor_report(hypervisor_report)

    def link_changed(self, now: float) -> None:
        for pool_monitor in self.pool_monitors.values():
            pool_monitor.store.note_link_event(now)
            pool_monitor.maps.link_changed()
