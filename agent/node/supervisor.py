"""Run each order on a thread of its own, so that fio never delays a ping, and queue what it gives."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Protocol

from agent.node import probers
from agent.node.schedule import orders
from agent.node.schedule.orders import Order, Roster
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

    def roster(self, count: bool) -> Roster | None: ...


def _name(order: Order) -> str:
    return type(order).__name__ + (f" of {order.host}" if isinstance(order, orders.PathOrder) else "")


class ProbeSupervisor:
    def __init__(
        self,
        access: Access,
        session: Session,
        fixed_hosts: tuple[OsdHost, ...],
        directory: Directory | None,
        finished: Callable[[Order, object], None],
    ) -> None:
        """`fixed_hosts`, from --osd, stand in for Ceph's map."""
        self._access, self._session, self._fixed_hosts = access, session, fixed_hosts
        self._directory, self._finished = directory, finished
        self._running: dict[Order, tuple[threading.Event, threading.Thread]] = {}

    def start(self, order: Order) -> None:
        what = _name(order)
        log.debug("%s: %s", what, order.why)
        cancelled = threading.Event()
        thread = threading.Thread(target=self._run, args=(order, cancelled), name=what, daemon=True)
        self._running[order] = cancelled, thread
        thread.start()

    def cancel(self, order: Order) -> None:
        if running := self._running.get(order):
            cancelled, thread = running
            cancelled.set()
            child.interrupt(thread)

    def _run(self, order: Order, cancelled: threading.Event) -> None:
        started = time.monotonic()
        try:
            result = self._carry_out(order, cancelled)
        except ProbeError as error:
            result = error.fault(started)
        del self._running[order]
        if not cancelled.is_set():
            if isinstance(order, orders.PathOrder | orders.VolumeFio):
                log.debug("%s gave %s", _name(order), result)
            self._finished(order, result)

    def _carry_out(self, order: Order, cancelled: threading.Event) -> object:
        match order:
            case orders.Watch():
                return probers.watch(order, cancelled)
            case orders.Look():
                return probers.look(order)
            case orders.TimeRead():
                return probers.time_read(order, self._access, self._session)
            case orders.TimeWrite():
                return probers.time_write(order, self._access, self._session)
            case orders.Glance():
                return probers.glance(order, self._access, self._session)
            case orders.SpeedCheck():
                return probers.check_speed(order, self._access, self._session)
            case orders.Fio():
                return probers.read(order, self._access, self._session)
            case orders.VolumeFio():
                return probers.measure_volume(order, self._access, self._session)
            case orders.ReadMap():
                return probers.read_map(self._access, self._fixed_hosts)
            case orders.FindRoutes():
                return links.routes(order.addresses)
            case orders.ListNames() if self._directory:
                return self._directory.names()
            case orders.ListPeers() if self._directory:
                return self._directory.roster(order.count)
        raise NotImplementedError(order)
