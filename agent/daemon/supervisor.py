"""Run each order on a thread of its own, so that fio never delays a ping, and queue what it gives."""

import logging
import threading
from collections.abc import Callable
from typing import Protocol

from agent.daemon import probers
from agent.policy.inputs import Sibling
from agent.schedule import orders
from agent.schedule.orders import Order, Roster
from probes import child
from probes.ceph.access import Access
from probes.ceph.osdmap import OsdHost
from probes.network import links

log = logging.getLogger(__name__)


class Directory(Protocol):
    """The Nodes that are not watched. Each gives None if the API server fails."""

    def names(self, by_hypervisor: bool) -> list[str] | None: ...

    def roster(self, count: bool) -> Roster | None: ...

    def siblings(self, hypervisor: str) -> list[Sibling] | None: ...

    def await_sibling(self, known: Sibling, cancelled: threading.Event) -> Sibling | None: ...


def _name(order: Order) -> str:
    return type(order).__name__ + (f" of {order.host}" if isinstance(order, orders.PathOrder) else "")


class ProbeSupervisor:
    def __init__(
        self,
        access: Access,
        fixed_hosts: tuple[OsdHost, ...],
        directory: Directory | None,
        finished: Callable[[Order, object], None],
    ) -> None:
        """`fixed_hosts`, from --osd, stand in for Ceph's map."""
        self._access, self._fixed_hosts, self._directory, self._finished = (
            access,
            fixed_hosts,
            directory,
            finished,
        )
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
        result = self._carry_out(order, cancelled)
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
            case orders.Train():
                return probers.train(order)
            case orders.Tripwire():
                return probers.tripwire(order)
            case orders.Ballast():
                return probers.send_ballast(order)
            case orders.Calibrate():
                return probers.calibrate(order)
            case orders.Listen():
                return probers.listen(order, cancelled)
            case orders.Fio():
                return probers.read(order, self._access)
            case orders.VolumeFio():
                return probers.measure_volume(order, self._access)
            case orders.ReadMap():
                return probers.read_map(self._access, self._fixed_hosts)
            case orders.FindRoutes():
                return links.routes(order.addresses)
        assert self._directory
        return _ask(self._directory, order, cancelled)


def _ask(directory: Directory, order: Order, cancelled: threading.Event) -> object:
    match order:
        case orders.ListNames():
            return directory.names(order.by_hypervisor)
        case orders.ListPeers():
            return directory.roster(order.count)
        case orders.ListSiblings():
            return directory.siblings(order.hypervisor)
        case orders.AwaitSibling():
            return directory.await_sibling(order.known, cancelled)
    raise NotImplementedError(order)
