"""In a crowd, a turn for each node would take too long after storage has moved. Each hypervisor gets one.

Its first node by name takes it, and the others listen to that node. All keep their own turns, for later.
"""

from random import Random

from agent.policy.clock import NEVER
from agent.policy.inputs import Sibling
from agent.policy.outputs import SharedRead
from agent.schedule.agenda import Agenda
from agent.schedule.orders import AwaitSibling, ListSiblings, Pace
from agent.schedule.slots import FioSlots
from probes.identity.names import label_value

# The hypervisors' turns are shortened to fit into the first. After the second, the nodes' own begin again,
# and a hypervisor with no answer yet tries its next node.
CYCLE, ROUND = 45.0, 60.0
RETRY = 3.0
# Large pings from a whole fleet at once would measure each other. They are spread by this much for each node.
TRAIN_SPREAD = 0.01


class SiblingScheduler:
    def __init__(self, node: str, slots: FioSlots, pace: Pace, random: Random) -> None:
        self._node, self._slots, self._pace, self._random = node, slots, pace, random
        self._shared_read: SharedRead | None = None
        self._turns = FioSlots(node, pace.turn, CYCLE)
        self._running: ListSiblings | AwaitSibling | None = None
        self._listed_in: int | None = None  # the round
        self._failed_at = self._held_until = NEVER
        self._leading = self._has_turn = False
        self.siblings: tuple[Sibling, ...] = ()
        self.trains_from = NEVER

    def step(self, shared_read: SharedRead | None, nodes: int, agenda: Agenda) -> None:
        nodes, last = max(nodes, self._slots.count), self._shared_read
        self._shared_read = shared_read = shared_read if nodes > self._pace.crowd else None
        if last and not (shared_read and shared_read.since == last.since):
            self._want(None, agenda)
            self._listed_in, self._leading, self.siblings, last = None, False, (), None
        if shared_read is None:
            return
        if last is None:
            name = label_value(shared_read.hypervisor) if shared_read.hypervisor else self._node
            self._turns = FioSlots(name, self._pace.turn, CYCLE)
            self._has_turn = shared_read.alone
            self._held_until = agenda.now + min(ROUND, nodes * self._pace.turn)
            self.trains_from = agenda.now + self._random.uniform(0, nodes * TRAIN_SPREAD)
        rounds = int((agenda.now - shared_read.since) / ROUND + 1e-9)
        agenda.is_due(shared_read.since + (rounds + 1) * ROUND)
        if not agenda.is_due(self._failed_at + RETRY):
            return
        if shared_read.hypervisor and self._listed_in != rounds:
            self._listed_in = rounds
            self._want(
                ListSiblings("to know who measures for this hypervisor", shared_read.hypervisor), agenda
            )
        elif not isinstance(self._running, ListSiblings):
            names = sorted({*shared_read.measuring, self._node})
            self._follow(names[rounds % len(names)], agenda)

    def _follow(self, leader: str, agenda: Agenda) -> None:
        self._leading = leader == self._node
        known = next((each for each in self.siblings if each.name == leader), None)
        if not (isinstance(self._running, AwaitSibling) and self._running.known == known):
            self._want(known and AwaitSibling(f"{leader} measures for this hypervisor", known), agenda)

    def _want(self, order: ListSiblings | AwaitSibling | None, agenda: Agenda) -> None:
        agenda.cancel += filter(None, [self._running])
        agenda.start += filter(None, [order])
        self._running = order

    def opens_at(self, hosts: int, agenda: Agenda, wall_offset: float) -> float:
        """When this node may start a read from one of so many hosts."""
        if self._shared_read and self._leading:
            # The reads that confirm a slow one follow it at once.
            at = agenda.now if self._has_turn else self._turns.opens_at(1, agenda, wall_offset)
            self._has_turn = at <= agenda.now
            return at
        if agenda.now < self._held_until:
            return self._held_until
        return self._slots.opens_at(hosts, agenda, wall_offset)

    def finish_names(self, names: list[str] | None, now: float) -> None:
        self._turns.finish(names, now)

    def finish(
        self, order: ListSiblings | AwaitSibling, found: list[Sibling] | Sibling | None, now: float
    ) -> None:
        if order is not self._running:
            return
        self._running = None
        if found is None:
            self._failed_at, self._listed_in = now, None
        elif isinstance(found, Sibling):
            self.siblings = tuple(found if each.name == found.name else each for each in self.siblings)
        else:
            self.siblings = tuple(each for each in found if each.name != self._node)
