"""All that an agent does for one pool: results go in, and a verdict and tasks come out."""

from random import Random
from typing import NamedTuple, assert_never

from agent.config.intervals import ProbeIntervals
from agent.node.schedule import budget, tasks
from agent.node.schedule.batch import TaskBatch
from agent.node.schedule.evidence import EvidenceStore
from agent.node.schedule.fio import FioScheduler
from agent.node.schedule.fleet import FleetView
from agent.node.schedule.maps import MapScheduler
from agent.node.schedule.pings import PingScheduler
from agent.node.schedule.slots import FioSlots
from agent.node.schedule.speed_checks import SpeedScheduler
from agent.node.schedule.tasks import AnyTask
from agent.node.schedule.timings import TimingScheduler
from agent.node.schedule.volume import VolumeScheduler
from agent.rules.decide import decide
from agent.rules.inputs import Evidence, Fleet, Override, Rules
from agent.rules.outputs import PeerRequest, Plan, Verdict
from agent.rules.state import State
from agent.rules.unpaused import foresee


class OtherPools(NamedTuple):
    """What the agent's other pools have and do."""

    hosts: int
    pinged: frozenset[str]
    measuring: bool  # by fio or a speed check, which one of ours would spoil
    checks_wanted: bool


class PoolMonitor:
    """One pool's evidence, rules and schedulers. It lets only one transfer run at a time."""

    def __init__(
        self,
        store: EvidenceStore,
        state: State,
        rules: Rules,
        intervals: ProbeIntervals,
        slots: FioSlots | None,
        random: Random,
        phase: float,
        now: float,
    ) -> None:
        """Without `slots`, this node is in no fleet."""
        self.store, self.rules, self._state = store, rules, state
        node = store.evidence().node
        self.view = FleetView(node, slots is not None, intervals.crowd)
        self._slots, self._intervals = slots, intervals
        self.maps = MapScheduler(store, intervals, random)
        self.pings = PingScheduler(store, rules, intervals, random)
        self.speed = SpeedScheduler(store, rules, intervals, random, phase, now)
        self.fio = FioScheduler(store, rules, intervals, slots, random)
        self.timings = TimingScheduler(store, intervals)
        self.volume = VolumeScheduler(store, intervals, slots)
        self._fleet, self._override = Fleet(), Override()
        self.verdict: Verdict | None = None
        self.unpaused: Verdict | None = None  # during a pause, what the verdict would be
        self.evidence: Evidence = store.evidence()

    def step(self, override: Override, now: float, wall_offset: float, others: OtherPools) -> TaskBatch:
        """Decide again if anything has changed. `wall_offset` turns `now` into the time of day."""
        batch = TaskBatch(now)
        if self.view.ready:
            verdict, fleet = self._decide(override, now)
            batch.is_due(verdict.next_deadline)
            self._measure(verdict.plan, fleet, others, batch, wall_offset)
            for scheduler in (self.pings, self.speed, self.fio, self.volume):
                if scheduler.map_prompt:
                    self.maps.prompt(scheduler.map_prompt, now)
                    scheduler.map_prompt = ""
            self.maps.read_after(verdict.plan.map_after, "as a witness that the monitors answer")
            self.maps.step(fleet, batch)
        self.view.step(self.verdict.plan.peer_request if self.verdict else PeerRequest(), batch)
        return batch

    @property
    def measuring(self) -> bool:
        return bool(self.speed.running or self.fio.running or self.volume.running)

    def _measure(
        self, plan: Plan, fleet: Fleet, others: OtherPools, batch: TaskBatch, wall_offset: float
    ) -> None:
        """One transfer at a time. Speed checks go first, then fio for one host, and then for a volume."""
        hosts = len(self.store.paths) + others.hosts
        nodes = max(fleet.nodes, self._slots.count if self._slots else 1)

        def is_free() -> bool:
            return not (self.measuring or others.measuring)

        self.pings.step(plan, others.pinged, batch)
        self.speed.step(plan, nodes, is_free(), batch)
        self.timings.step(plan, is_free(), batch)
        no_verdict_waits = not (self.speed.wanted or others.checks_wanted)
        self.fio.crowded_until = self.speed.crowded_until
        self.fio.step(plan, nodes, hosts, no_verdict_waits and is_free(), batch, wall_offset)
        allowance = budget.bytes_per_second(self._intervals, self.rules, nodes, len(self.store.paths))
        self.volume.step(plan.volume, allowance, hosts, no_verdict_waits and is_free(), batch, wall_offset)

    def _decide(self, override: Override, now: float) -> tuple[Verdict, Fleet]:
        """Returns the verdict to measure for."""
        fleet, store, verdict = self.view.fleet(now), self.store, self.unpaused or self.verdict
        if fleet is not self._fleet and store.note_pods(self._fleet.osd_pods, fleet.osd_pods, now):
            self.maps.prompt("an OSD's pod was replaced", now)
        if override.reassess != self._override.reassess and verdict:
            self.maps.prompt("a reassessment was asked for", now)
        stale = store.changed or fleet is not self._fleet or override != self._override
        if verdict is None or stale or now >= verdict.next_deadline:
            self.maps.hear(fleet, now)
            self._fleet, self._override, store.changed = fleet, override, False
            self.evidence = store.evidence()
            self.verdict = verdict = decide(self._state, self.evidence, fleet, override, self.rules, now)
            earlier = self.unpaused.state if self.unpaused else self._state
            self._state, self.unpaused = verdict.state, None
            if override.paused:
                self.unpaused = verdict = foresee(earlier, self.evidence, fleet, override, self.rules, now)
        return verdict, fleet

    def finish(self, task: AnyTask, result: object, now: float) -> None:
        """Take in what a task gave."""
        match task:
            case tasks.ReachabilityProbe() | tasks.ContinuousPing():
                self.pings.finish(task, task.gave(result), now)
            case tasks.RoutineSpeedCheck() | tasks.FullSpeedCheck():
                self.speed.finish(task, task.gave(result), now)
            case tasks.TimeRead() | tasks.TimeWrite():
                self.timings.finish(task, task.gave(result), now)
            case tasks.HostFio():
                self.fio.finish(task, task.gave(result), now)
            case tasks.VolumeFio():
                self.volume.finish(task, task.gave(result), now)
            case tasks.ReadMap():
                self.maps.finish(task.gave(result), now)
            case tasks.FindRoutes():
                self.maps.finish_routes()
                # A map that came meanwhile may have addresses that were not looked up.
                kept = {a: link for a, link in self.store.routes.items() if a not in task.addresses}
                self.store.note_routes(kept | task.gave(result), now)
            case tasks.ListPeers():
                self.view.finish(task.gave(result), now)
            case tasks.ListNames():
                if self._slots:
                    self._slots.finish(task.gave(result), now)
            case _:
                assert_never(task)

    def idle(self) -> bool:
        """Whether everything that can be measured without waiting has been."""
        plan = self.verdict and self.verdict.plan
        wanted = self.speed.wanted or self.fio.wanted or self.volume.wanted
        return bool(
            plan and not (plan.checks or self.pings.busy() or self.maps.running or self.measuring or wanted)
        )
