"""Take turns at fio with the other agents, so that they starve neither each other nor the tenants.

Each node owns a slot of a repeating cycle on the wall clock, by its place among the nodes' names. That
needs no lock and no write. Clocks that disagree cost only some overlap, and overlap can make a path look
slow once, never fast; a slow figure is always confirmed.
"""

import math

from agent.node.schedule.batch import TaskBatch
from agent.node.schedule.tasks import ListNames
from agent.rules.deadlines import NEVER

HOSTS_PER_SLOT = 3
# The order of turns is fetched again after two cycles, or this long.
MIN_LIFETIME = 30.0


def _turns(hosts: int) -> int:
    return min(max(hosts, 1), HOSTS_PER_SLOT)


class FioSlots:
    """Tells when this node's turn at fio comes. All its pools share the one turn."""

    def __init__(self, name: str, turn: float) -> None:
        self._name, self._turn = name, turn
        self._rank, self.count = 0, 1
        self._listed_at = NEVER
        self._listing = False

    def cycle(self, hosts: int) -> float:
        """How long it takes until every node has had a slot for reads."""
        return self._turn * _turns(hosts) * self.count

    def opens_at(self, hosts: int, batch: TaskBatch, wall_offset: float) -> float:
        """When this node may start a read from one of so many hosts."""
        return self._opens(_turns(hosts), 1, batch, wall_offset)

    def opens_for(self, turns: int, batch: TaskBatch, wall_offset: float) -> float:
        """When it may start one run that takes so many turns. Such runs have a cycle of their own."""
        return self._opens(turns, turns, batch, wall_offset)

    def _opens(self, turns: int, needed: int, batch: TaskBatch, wall_offset: float) -> float:
        slot = self._turn * turns
        cycle = slot * self.count
        if not self._listing and batch.now > self._listed_at + max(MIN_LIFETIME, 2 * cycle):
            self._listing = True
            batch.start.append(ListNames("to know this node's turn at fio"))
        if self._listing:
            return math.inf
        # The tolerance keeps rounding from putting a step that was timed for the slot just before it.
        into = (batch.now + wall_offset - self._rank * slot + 1e-3) % cycle
        in_time = into < slot - self._turn * (needed - 0.5)
        return batch.now if self.count == 1 or in_time else batch.now + cycle - into + 1e-3

    def finish(self, names: list[str] | None, now: float) -> None:
        """Without an answer, the last order of turns stands."""
        self._listing, self._listed_at = False, now
        if names is not None:
            ordered = sorted({*names, self._name})
            self._rank, self.count = ordered.index(self._name), len(ordered)
