"""Drive the agent's core with real probes and the real clock. `probe` and `run` share this."""

import queue
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from random import Random
from typing import NamedTuple

from agent.config.schema import Config
from agent.node import identity
from agent.node.schedule.core import AgentCore, PoolStart
from agent.node.schedule.evidence import EvidenceStore
from agent.node.schedule.fleet import WatchedPeers
from agent.node.schedule.tasks import AnyTask
from agent.node.supervisor import Directory, ProbeSupervisor
from agent.rules.inputs import Override, Rules
from agent.rules.state import State
from probes.ceph.access import Access
from probes.ceph.osdmap import OsdHost
from probes.ceph.session import Session
from probes.hypervisors.source import Machine
from probes.network import links
from probes.results import HypervisorReport

Inbox = queue.SimpleQueue[Callable[[], object]]


def waker(inbox: Inbox) -> Callable[[], None]:
    return lambda: inbox.put(lambda: None)


class PoolSetup(NamedTuple):
    """What the engine needs for one pool: access to Ceph, the rules, and the state to start from."""

    access: Access
    rules: Rules
    state: State
    directory: Directory | None = None
    fixed_hosts: tuple[OsdHost, ...] = ()


class Engine:
    """Starts the tasks that the core asks for, and feeds their results back to it.

    Only the main thread touches the core. Other threads put a function in the inbox for it to call.
    """

    def __init__(
        self,
        config: Config,
        setups: Mapping[str, PoolSetup],
        inbox: Inbox,
        machine: Callable[[], Machine],
        observe: Callable[[str, AnyTask, object], None] = lambda *_: None,
    ) -> None:
        """`observe` is called on the main thread with the pool, the task and the result of each task."""
        node, sources = machine().name, tuple(dict.fromkeys(config.identity.sources))
        starts = {
            pool: PoolStart(
                EvidenceStore(node, sources, not each.fixed_hosts, each.rules), each.state, each.rules
            )
            for pool, each in setups.items()
        }
        in_fleet = any(each.directory for each in setups.values())
        self.core = AgentCore(node, starts, config.probe_intervals(), in_fleet, Random(), time.monotonic())
        self._inbox, self._deadline, self._observe = inbox, 0.0, observe
        session = Session()
        self._supervisors = {
            pool: ProbeSupervisor(
                each.access, session, each.fixed_hosts, each.directory, partial(self._finished, pool)
            )
            for pool, each in setups.items()
        }
        self._pollers = [
            identity.IdentityPoller(name, config.identity.build(name), machine, self._reported)
            for name in sources
        ]
        self.unasked = set(sources)

    def start(self) -> None:
        for job in (self._follow_links, *(poller.run for poller in self._pollers)):
            threading.Thread(target=job, name=job.__qualname__, daemon=True).start()

    def _finished(self, pool: str, task: AnyTask, result: object) -> None:
        now = time.monotonic()

        def take_in() -> None:
            self.core.finish(pool, task, result, now)
            self._observe(pool, task, result)

        self._inbox.put(take_in)

    def _reported(self, hypervisor_report: HypervisorReport) -> None:
        def note() -> None:
            self.core.note_hypervisor_report(hypervisor_report)
            self.unasked.discard(hypervisor_report.source)

        self._inbox.put(note)

    def _follow_links(self) -> None:
        for _ in links.changes():
            for poller in self._pollers:
                poller.prompt()
            self._inbox.put(partial(self.core.link_changed, time.monotonic()))

    def step(self, watched: Callable[[str], WatchedPeers], overrides: Mapping[str, Override]) -> None:
        for pool, pool_monitor in self.core.pool_monitors.items():
            pool_monitor.view.see(watched(pool))
        now = time.monotonic()
        batches = self.core.step(overrides, now, time.time() - now)
        for pool, batch in batches.items():
            for task in batch.start:
                self._supervisors[pool].start(task)
            for task in batch.cancel:
                self._supervisors[pool].cancel(task)
        self._deadline = min(batch.deadline for batch in batches.values())

    def wait(self, longest: float) -> None:
        """Sleep until something arrives or the next deadline, and take in all that has arrived."""
        with suppress(queue.Empty):
            self._inbox.get(timeout=max(0.0, min(longest, self._deadline - time.monotonic())))()
            while True:
                self._inbox.get_nowait()()
