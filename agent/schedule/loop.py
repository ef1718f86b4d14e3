"""All that an agent does for one pool: results in, and a verdict and orders out."""

from dataclasses import replace
from random import Random
from typing import Any, NamedTuple

from agent.policy import reach
from agent.policy.decide import decide
from agent.policy.inputs import Evidence, Fleet, Override, Rules
from agent.policy.means import Means
from agent.policy.outputs import PeerRequest, Plan, Verdict
from agent.policy.state import State
from agent.policy.unpaused import foresee
from agent.schedule import orders
from agent.schedule.agenda import Agenda
from agent.schedule.bandwidth import BandwidthScheduler
from agent.schedule.evidence import EvidenceStore
from agent.schedule.fio import FioScheduler
from agent.schedule.fleet import FleetView
from agent.schedule.maps import MapScheduler
from agent.schedule.orders import Order, Pace
from agent.schedule.pings import PingScheduler
from agent.schedule.siblings import SiblingScheduler
from agent.schedule.slots import FioSlots
from agent.schedule.tenants import TenantScheduler
from agent.schedule.volume import VolumeScheduler


class Others(NamedTuple):
    """What the agent's other pools have and do."""

    hosts: int
    pinged: frozenset[str]
    reading: bool  # from one host
    sizing: bool  # a volume


class Loop:
    def __init__(
        self,
        store: EvidenceStore,
        state: State,
        rules: Rules,
        pace: Pace,
        slots: FioSlots | None,
        random: Random,
        phase: float,
        now: float,
    ) -> None:
        """Without `slots`, this node is in no fleet."""
        self.store, self.rules, self._state = store, rules, state
        node = store.evidence().node
        self.view = FleetView(node, slots is not None, pace.crowd)
        self._siblings = SiblingScheduler(node, slots, pace, random) if slots else None
        self._slots = slots
        self.maps = MapScheduler(store, pace, random)
        self.pings = PingScheduler(store, rules, pace, random)
        self.bandwidth = BandwidthScheduler(store, rules, pace, random, phase, now)
        self.fio = FioScheduler(store, rules, pace, self._siblings, random)
        self.tenants = TenantScheduler(store, rules, pace)
        self.volume = VolumeScheduler(store, pace, slots)
        self._fleet, self._override = Fleet(), Override()
        self.verdict: Verdict | None = None
        self.unpaused: Verdict | None = None  # during a pause, what the verdict would be
        self.evidence: Evidence = store.evidence()

    def step(self, override: Override, now: float, wall_offset: float, others: Others) -> Agenda:
        """Decide again if anything has changed. `wall_offset` turns `now` into the time of day."""
        agenda = Agenda(now)
        if self.view.ready:
            verdict, fleet = self._decide(override, now)
            agenda.is_due(verdict.next_deadline)
            self._measure(self._shared(verdict.plan, fleet, agenda), others, agenda, wall_offset)
            for scheduler in (self.pings, self.fio, self.volume):
                if scheduler.map_prompt:
                    self.maps.prompt(scheduler.map_prompt, now)
                    scheduler.map_prompt = ""
            self.maps.step(fleet, agenda)
        self.view.step(self.verdict.plan.peer_request if self.verdict else PeerRequest(), agenda)
        return agenda

    def _shared(self, plan: Plan, fleet: Fleet, agenda: Agenda) -> Plan:
        """Follow the siblings, and return what is left to do now."""
        if self._siblings is None:
            return plan
        self._siblings.step(plan.peer_request.shared_read, fleet.nodes, agenda)
        if self.view.see_siblings(self._siblings.siblings):
            agenda.again()
        return plan if agenda.is_due(self._siblings.trains_from) else replace(plan, trains={})

    def _measure(self, plan: Plan, others: Others, agenda: Agenda, wall_offset: float) -> None:
        hosts, sizing = len(self.store.paths) + others.hosts, others.sizing or bool(self.volume.running)
        self.pings.step(plan, others.pinged, agenda)
        self.bandwidth.step(plan, not sizing, agenda)
        self.tenants.step(plan, agenda)
        if not others.reading:
            self.fio.step(plan, hosts, sizing, agenda, wall_offset)
        free = not (others.reading or others.sizing or self.fio.running or plan.trains or self.bandwidth.busy)
        self.volume.step(plan.volume, hosts, free, agenda, wall_offset)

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
            if verdict.state.node.last_hypervisor != self._state.node.last_hypervisor:
                self.bandwidth.checker.forget()
            self._state, self.unpaused = verdict.state, None
            if override.paused:
                self.unpaused = verdict = foresee(earlier, self.evidence, fleet, override, self.rules, now)
        return verdict, fleet

    def finish(self, order: Order, result: Any, now: float) -> None:
        """Take in what an order gave."""
        match order:
            case orders.Look() | orders.Watch():
                self.pings.finish(order, result, now)
            case orders.Tripwire():
                self.bandwidth.finish_tripwire(result)
            case orders.Ballast():
                self.bandwidth.finish_ballast(order, result, now)
            case orders.Calibrate():
                self.bandwidth.finish_calibration(result, now)
            case orders.Train():
                self.bandwidth.finish_train(result, now)
            case orders.Fio():
                self.fio.finish(order, result, now)
            case orders.VolumeFio():
                self.volume.finish(order, result, now)
            case orders.ReadMap():
                self.maps.finish(result, now)
            case orders.FindRoutes():
                self.maps.finish_routes()
                # A map that came meanwhile may have addresses that were not looked up.
                kept = {a: link for a, link in self.store.routes.items() if a not in order.addresses}
                self.store.note_routes(kept | result, now)
            case orders.Listen():
                self.tenants.finish(order, result)
            case _:
                self._hear(order, result, now)

    def _hear(self, order: Order, result: Any, now: float) -> None:
        """The same, from the API server."""
        match order:
            case orders.ListPeers():
                self.view.finish(result, now)
            case orders.ListSiblings() | orders.AwaitSibling() if self._siblings:
                self._siblings.finish(order, result, now)
                self.view.see_siblings(self._siblings.siblings)
            case orders.ListNames(by_hypervisor=True) if self._siblings:
                self._siblings.finish_names(result, now)
            case orders.ListNames() if self._slots:
                self._slots.finish(result, now)

    def means(self) -> tuple[Means, ...]:
        """By which a slowdown would be noticed. There are none on a node that none concerns."""
        paths = [
            self.store.paths.get(name) for name in (self.verdict.plan.speed_checked if self.verdict else ())
        ]
        if not paths:
            return ()
        by_tcp = [Means.TCP] * any(path and reach.is_unpingable(path) for path in paths)
        return self.bandwidth.checker.means, *by_tcp, *[Means.TENANTS] * self.tenants.works

    def idle(self) -> bool:
        """Whether everything that can be measured without waiting has been."""
        plan = self.verdict and self.verdict.plan
        reading = self.fio.running or self.fio.wanted or self.volume.running or self.volume.wanted
        return bool(
            plan and not (plan.checks or plan.trains or self.pings.busy() or self.maps.running or reading)
        )
