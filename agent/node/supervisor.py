"""Run each task on a thread of its own, so that fio never delays a ping, and pass on its result."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Protocol, assert_never

from agent.node import probers
from agent.node.schedule import tasks
from agent.node.schedule.tasks import AnyTask, PeerSample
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


def _name(task: AnyTask) -> str:
    return type(task).__name__ + (f" of {task.host}" if isinstance(task, tasks.PathTask) else "")


class ProbeSupervisor:
    """Starts and cancels one pool's tasks. The result of a cancelled task is dropped."""

    def __init__(
        self,
        access: Access,
        session: Session,
        fixed_hosts: tuple[OsdHost, ...],
        directory: Directory | None,
        finished: Callable[[AnyTask, object], None],
    ) -> None:
        """`fixed_hosts`, from --osd, stand in for Ceph's map."""
        self._access, self._session, self._fixed_hosts = access, session, fixed_hosts
        self._directory, self._finished = directory, finished
        self._running: dict[AnyTask, tuple[threading.Event, threading.Thread]] = {}

    def start(self, task: AnyTask) -> None:
        what = _name(task)
        log.debug("%s: %s", what, task.why)
        cancelled = threading.Event()
        thread = threading.Thread(target=self._run, args=(task, cancelled), name=what, daemon=True)
        self._running[task] = cancelled, thread
        thread.start()

    def cancel(self, task: AnyTask) -> None:
        if running := self._running.get(task):
            cancelled, thread = running
            cancelled.set()
            child.interrupt(thread)

    def _run(self, task: AnyTask, cancelled: threading.Event) -> None:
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

    def _carry_out(self, task: AnyTask, cancelled: threading.Event) -> object:
        access, session, directory = self._access, self._session, self._directory
        match task:
            case tasks.ContinuousPing():
                result_unless_cancelled = probers.ping_continuously(task, cancelled)
                return result_unless_cancelled and task.gives(result_unless_cancelled)
            case tasks.ReachabilityProbe():
                return task.gives(probers.probe_reachability(task))
            case tasks.TimeRead():
                return task.gives(probers.time_read(task, access, session))
            case tasks.TimeWrite():
                return task.gives(probers.time_write(task, access, session))
            case tasks.RoutineSpeedCheck():
                return task.gives(probers.routine_speed_check(task, access, session))
            case tasks.FullSpeedCheck():
                return task.gives(probers.full_speed_check(task, access, session))
            case tasks.HostFio():
                return task.gives(probers.host_fio(task, access, session))
            case tasks.VolumeFio():
                return task.gives(probers.volume_fio(task, access, session))
            case tasks.ReadMap():
                return task.gives(probers.read_map(access, self._fixed_hosts))
            case tasks.FindRoutes():
                return task.gives(links.routes(task.addresses))
            case tasks.ListNames():
                return task.gives(directory.names() if directory else None)
            case tasks.ListPeers():
                return task.gives(directory.peer_sample(task.count) if directory else None)
            case _:
                assert_never(task)
