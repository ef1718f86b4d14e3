"""Keep the list of OSD hosts current: Ceph's map is read rarely, and on failure."""

import random
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import replace

from agent.daemon.board import Board, Target
from agent.kube.errors import ApiError
from agent.policy.inputs import Path
from probes.ceph import fio
from probes.ceph.osdmap import OsdHost, OsdMap
from probes.identity.names import same_host
from probes.network import links
from probes.results import Banner, Cause, Fault, ProbeError

RookOsds = Callable[[bool], set[int]]
FIRST_RETRY, SLOWEST_RETRY = 2.0, 60.0


class Mapper:
    def __init__(
        self,
        board: Board,
        node: str,
        read_map: Callable[[], OsdMap],
        interval: float,
        needs_fio: bool,
        rook: RookOsds | None,
        own: Iterable[str],
    ) -> None:
        self._board, self._node, self._read_map, self._interval = board, node, read_map, interval
        self._needs_fio, self._rook = needs_fio, rook
        self._own = set(own)
        self._hosts: tuple[OsdHost, ...] = ()
        self._fault: Fault | None = None
        self._prompt = threading.Event()
        self._lock = threading.Lock()

    def prompt(self) -> None:
        self._prompt.set()

    def run(self) -> None:
        retry = FIRST_RETRY
        while True:
            self._prompt.clear()
            self._refresh()
            steady = self._interval * random.uniform(0.9, 1.1)
            time.sleep(min(FIRST_RETRY / 2, steady))
            if self._prompt.wait(min(retry, steady) if self._troubled() else steady) or not self._troubled():
                retry = FIRST_RETRY
            else:
                retry = min(retry * 1.5, SLOWEST_RETRY)

    def _troubled(self) -> bool:
        return self._fault is not None or any(
            path.down or path.uncovered or (path.checks and path.checks[-1].banner is not Banner.ANSWERED)
            for path in list(self._board.paths.values())
        )

    def _refresh(self) -> None:
        started = time.monotonic()
        found = self._read_map()
        error = found.error
        try:
            if found.hosts is not None:
                self._ask_rook(found.hosts)
                self._hosts = self._with_last_extents(found.hosts) if error else found.hosts
                if not found.hosts:
                    raise ProbeError(
                        Cause.OSD_DOWN, "the pool has no OSD that it can use; see `ceph osd tree`"
                    )
            if self._needs_fio:
                fio.require()
        except ProbeError as problem:
            error = problem
        self._fault = error.fault(started) if error else None
        self.reroute()

    def _with_last_extents(self, hosts: tuple[OsdHost, ...]) -> tuple[OsdHost, ...]:
        last = {host.name: host.extent for host in self._hosts}
        return tuple(replace(host, extent=host.extent or last.get(host.name)) for host in hosts)

    def _ask_rook(self, hosts: tuple[OsdHost, ...]) -> None:
        if self._rook is None:
            return
        try:
            here = self._rook(True)
            own = {host.name for host in hosts if here & {osd.id for osd in host.osds}}
            # A pod that is being replaced is nowhere for a moment. Its host is ours until it is elsewhere.
            if missing := [host for host in hosts if host.name in self._own - own]:
                elsewhere = self._rook(False)
                own |= {host.name for host in missing if not elsewhere & {osd.id for osd in host.osds}}
            self._own = own
        except ApiError as error:
            # With no earlier answer to go by, a storage node could pass for any other.
            if error.status == 403 or not self._hosts:
                raise ProbeError(Cause.CONFIG_INVALID, f"cannot list Rook's OSD pods: {error}") from error

    def reroute(self) -> None:
        """Look up the route to each host again, and post the map."""
        with self._lock:
            hosts = self._hosts
            routes = links.routes({e.address for host in hosts for osd in host.osds for e in osd.endpoints})
            paths, targets = [], {}
            for host in hosts:
                # Of a dual-stack OSD's addresses, the first that has a route.
                chosen = {osd: min(osd.endpoints, key=lambda e: e.address not in routes) for osd in host.osds}
                running = tuple(endpoint for osd, endpoint in chosen.items() if osd.up)
                address = (running or tuple(chosen.values()))[0].address
                here = any(routes[e.address].local for e in chosen.values() if e.address in routes)
                # Rook names a CRUSH host after its node, with dashes for dots.
                named = host.name == self._node.replace(".", "-") or same_host(host.name, self._node)
                paths.append(
                    Path(
                        host.name,
                        address,
                        own=here or named or host.name in self._own,
                        up=bool(running),
                        down=tuple(osd.id for osd in host.osds if not osd.up),
                        readable=host.extent is not None,
                        uncovered=host.uncovered,
                        link=routes.get(address),
                    )
                )
                known = frozenset(e for osd in host.osds if osd.up for e in osd.endpoints)
                targets[host.name] = Target(running, known, host.extent)
            self._board.post_map(paths, targets, self._fault)
