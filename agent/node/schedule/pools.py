"""One agent's whole behaviour, with no thread and no clock: results in, and verdicts and orders out.

Each pool has a loop of its own. They share the pings, the byte budget and the node's turn at fio. The daemon
drives this with real probes, and the simulator with made-up ones.
"""

from collections.abc import Mapping
from random import Random
from typing import Any, NamedTuple

from agent.config.intervals import Pace
from agent.node.schedule.agenda import Agenda
from agent.node.schedule.evidence import EvidenceStore
from agent.node.schedule.loop import Loop, Others
from agent.node.schedule.orders import Glance, Order
from agent.node.schedule.slots import FioSlots
from agent.rules import speed
from agent.rules.inputs import Override, Rules
from agent.rules.outputs import Verdict
from agent.rules.state import State
from probes.results import Sighting


class Start(NamedTuple):
    store: EvidenceStore
    state: State
    rules: Rules


class Pools:
    def __init__(
        self, node: str, starts: Mapping[str, Start], pace: Pace, in_fleet: bool, random: Random, now: float
    ) -> None:
        """A node that is `in_fleet` takes turns at fio, and asks for the roster."""
        slots = FioSlots(node, pace.turn) if in_fleet else None
        count = len(starts)
        share = pace._replace(speed=pace.speed * count, budget=pace.budget / count, pools=count)
        # Agents that start together must not make speed checks together, and pools take turns at them.
        phase = random.uniform(0, 0.5)
        self.loops = {
            name: Loop(*start, share, slots, random, (phase + number) / count, now)
            for number, (name, start) in enumerate(starts.items())
        }

    def verdicts(self) -> dict[str, Verdict] | None:
        """None until every pool has one."""
        found = {name: loop.verdict for name, loop in self.loops.items() if loop.verdict}
        return found if len(found) == len(self.loops) else None

    def step(self, overrides: Mapping[str, Override], now: float, wall_offset: float) -> dict[str, Agenda]:
        agendas, pinged = {}, frozenset[str]()
        for name, loop in self.loops.items():
            rest = [other for other in self.loops.values() if other is not loop]
            others = Others(
                hosts=sum(len(other.store.paths) for other in rest),
                pinged=pinged,
                measuring=any(other.measuring for other in rest),
                checks_wanted=any(other.speed.wanted for other in rest),
            )
            agendas[name] = loop.step(overrides[name], now, wall_offset, others)
            pinged |= loop.pings.healthy()
        if any(loop.speed.running for loop in self.loops.values()):  # a verdict would not wait
            for name, loop in self.loops.items():
                loop.fio.stop(agendas[name])
                loop.volume.stop(agendas[name])
        return agendas

    def finish(self, pool: str, order: Order, result: Any, now: float) -> None:
        loop = self.loops[pool]
        loop.finish(order, result, now)
        if isinstance(order, Glance) and isinstance(result, float) and speed.hints_slow(result, loop.rules):
            # The pools take turns at routine checks, and may share the link that has slowed.
            for other in self.loops.values():
                other.store.note_slow_glance(order.host, now)

    def note_sighting(self, sighting: Sighting) -> None:
        for loop in self.loops.values():
            loop.store.note_sighting(sighting)

    def link_changed(self, now: float) -> None:
        for loop in self.loops.values():
            loop.store.note_link_event(now)
            loop.maps.link_changed()
