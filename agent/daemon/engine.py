"""Drive the loop with real probes and the real clock: all that `probe` and `run` share."""

import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from random import Random

from agent.config.schema import Config
from agent.daemon import identity
from agent.daemon.supervisor import Directory, ProbeSupervisor
from agent.policy.inputs import Override, Rules
from agent.policy.state import State
from agent.schedule.evidence import EvidenceStore
from agent.schedule.fleet import Watched
from agent.schedule.loop import Loop
from agent.schedule.orders import Order
from probes.ceph.osdmap import OsdHost
from probes.identity.source import Machine
from probes.network import links
from probes.results import Sighting

# Other threads never touch the loop. They queue a function for the main thread to call.
Inbox = queue.SimpleQueue[Callable[[], object]]


def waker(inbox: Inbox) -> Callable[[], None]:
    return lambda: inbox.put(lambda: None)


class Engine:
    def __init__(
        self,
        config: Config,
        rules: Rules,
        inbox: Inbox,
        machine: Callable[[], Machine],
        state: State,
        directory: Directory | None = None,
        fixed_hosts: tuple[OsdHost, ...] = (),
    ) -> None:
        sources = tuple(dict.fromkeys(config.identity.sources))
        store = EvidenceStore(machine().name, sources, not fixed_hosts, rules)
        self.loop = Loop(
            store, state, rules, config.pace(), directory is not None, Random(), time.monotonic()
        )
        self._inbox, self._deadline = inbox, 0.0
        self._supervisor = ProbeSupervisor(config.ceph.access(), fixed_hosts, directory, self._finished)
        self._pollers = [
            identity.IdentityPoller(name, identity.build(name, config.identity), machine, self._sighted)
            for name in sources
        ]
        self.unasked = set(sources)

    def start(self) -> None:
        for job in (self._follow_links, *(poller.run for poller in self._pollers)):
            threading.Thread(target=job, name=job.__qualname__, daemon=True).start()

    def _finished(self, order: Order, result: object) -> None:
        self._inbox.put(partial(self.loop.finish, order, result, time.monotonic()))

    def _sighted(self, sighting: Sighting) -> None:
        def note() -> None:
            self.loop.store.note_sighting(sighting)
            self.unasked.discard(sighting.source)

        self._inbox.put(note)

    def _follow_links(self) -> None:
        for _ in links.changes():
            for poller in self._pollers:
                poller.prompt()
            self._inbox.put(self.loop.maps.link_changed)

    def step(self, watched: Watched, override: Override) -> None:
        self.loop.view.see(watched)
        now = time.monotonic()
        agenda = self.loop.step(override, now, time.time() - now)
        for order in agenda.cancel:
            self._supervisor.cancel(order)
        for order in agenda.start:
            self._supervisor.start(order)
        self._deadline = agenda.deadline

    def wait(self, longest: float) -> None:
        """Sleep until something arrives or the next deadline, and take in all that has arrived."""
        with suppress(queue.Empty):
            self._inbox.get(timeout=max(0.0, min(longest, self._deadline - time.monotonic())))()
            while True:
                self._inbox.get_nowait()()
