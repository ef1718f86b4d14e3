"""Run each order on a thread of its own, so that fio never delays a ping, and queue what it gives."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Protocol

from agent.node import probers
from agent.node.schedule import tasks
from agent.node.schedule.tasks import PeerSample, ProbeTask
from probes import child
from probes.ceph.access import Access
from probes.ceph.osdmap import OsdHost
from probes.ceph.session import Session
from probes.network import links
from probes.results import ProbeError

log = logging.getLogger(__name__)


class Directory(Protocol):
    """The Nodes that are not watched. Each gives None if the API server fails."""

    def names(self) -> list[str] | None: ...

    def peer_sample(self, count: bool) -> PeerSample | None: ...


def _name(task: ProbeTask) -> str:
    return type(task).__name__ + (f" of {task.host}" if isinstance(task, tasks.PathTask) else "")


class ProbeSupervisor:
    def __init__(
        self,
        access: Access,
        session: Session,
        fixed_hosts: tuple[OsdHost, ...],
        directory: Directory | None,
        finished: Callable[[ProbeTask, object], None],
    ) -> None:
        """`fixed_hosts`, from --osd, stand in for Ceph's map."""
        self._access, self._session, self._fixed_hosts = access, session, fixed_hosts
        self._directory, self._finished = directory, finished
        self._running: dict[ProbeTask, tuple[threading.Event, threading.Thread]] = {}

    def start(self, task: ProbeTask) -> None:
        what = _name(task)
        log.debug("%s: %s", what, task.why)
        cancelled = threading.Event()
        thread = threading.Thread(target=self._run, args=(task, cancelled), name=what, daemon=True)
        self._running[task] = cancelled, thread
        thread.start()

    def cancel(self, task: ProbeTask) -> None:
        if running := self._running.get(task):
            cancelled, thread = running
            cancelled.set()
            child.interrupt(thread)

    def _run(self, task: ProbeTask, cancelled: threading.Event) -> None:
        started = time.monotonic()
        try:
            result = self._carry_out(task, cancelled)
        except ProbeError as error:
            result = error.fault(started)
        del self._running[task]
        if not cancelled.is_set():
            if isinstance(task, tasks.PathTask | tasks.VolumeFio):
                log.debug("%s gave %s", _name(task), result)
            self._finished(task, result)

    def _carry_out(self, task: ProbeTask, cancelled: threading.Event) -> object:
        match task:
            case tasks.ContinuousPing():
                return probers.watch(task, cancelled)
            case tasks.ReachabilityProbe():
                return probers.look(task)
            case tasks.TimeRead():
                return probers.time_read(task, self._access, self._session)
            case tasks.TimeWrite():
                return probers.time_write(task, self._access, self._session)
            case tasks.RoutineSpeedCheck():
                return probers.glance(task, self._access, self._session)
            case tasks.FullSpeedCheck():
                return probers.check_speed(task, self._access, self._session)
            case tasks.HostFio():
                return probers.read(task, self._access, self._session)
            case tasks.VolumeFio():
                return probers.measure_volume(task, self._access, self._session)
            case tasks.ReadMap():
                return probers.read_map(self._access, self._fixed_hosts)
            case tasks.FindRoutes():
                return links.routes(task.addresses)
            case tasks.ListNames() if self._directory:
                return self._directory.names()
            case tasks.ListPeers() if self._directory:
                return self._directory.peer_sample(task.count)
        raise NotImplementedError(task)
