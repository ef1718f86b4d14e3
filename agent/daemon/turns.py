"""Take turns at fio with the other agents, so that they starve neither each other nor the tenants.

Each node owns a slot of a repeating cycle on the wall clock, by its place among the nodes' names. That
needs no lock and no write. Clocks that disagree cost only some overlap, and overlap can make a path look
slow once, never fast; a slow figure is always confirmed.
"""

import logging
import time
from collections.abc import Callable

from agent.kube.errors import ApiError

log = logging.getLogger(__name__)
HOSTS_PER_TURN = 3


class Turns:
    def __init__(self, node: str, names: Callable[[], list[str]], run_time: float) -> None:
        self._node, self._names, self._run_time = node, names, run_time
        self._rank, self._count = 0, 1
        self._listed_until = 0.0

    def delay(self, hosts: int) -> float:
        """Seconds until this node may start a run."""
        slot = self._run_time * min(max(hosts, 1), HOSTS_PER_TURN)
        if time.monotonic() > self._listed_until:
            try:
                names = sorted({*self._names(), self._node})
                self._rank, self._count = names.index(self._node), len(names)
            except ApiError as error:
                log.debug("keeping the last order of turns: %s", error)
            self._listed_until = time.monotonic() + max(30, 2 * slot * self._count)
        if self._count == 1:
            return 0.0
        cycle = slot * self._count
        into = (time.time() - self._rank * slot) % cycle
        return 0.0 if into < slot - self._run_time / 2 else cycle - into
