"""`probe`: run the engine with no Node to write to, until there is nothing more to learn."""

import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from agent.config.schema import Config
from agent.kube.errors import ApiError
from agent.node.engine import Engine, Inbox, PoolSetup, waker
from agent.node.schedule.fleet import WatchedPeers
from agent.node.schedule.pool_monitor import PoolMonitor
from agent.node.schedule.tasks import FullSpeedCheck
from agent.rules.inputs import MAIN_POOL, Evidence, Override
from agent.rules.outputs import Verdict
from agent.rules.state import SpeedClass, State
from probes.ceph.osdmap import OsdHost
from probes.hypervisors.source import Machine

if TYPE_CHECKING:
    from agent.kube.api import Api

# Enough for a few runs of fio to time out on each of several hosts.
DEADLINE = 180.0
# In place of taints.slowFor, since a person is waiting.
MAX_QUEUE_WAIT = 15.0
SYNC_TIMEOUT = 20.0


class Found(NamedTuple):
    """One pool's verdict, with the evidence that it rests on."""

    verdict: Verdict
    evidence: Evidence


def _this_machine(name: str | None) -> Machine:
    uuid = ""
    with suppress(OSError):
        uuid = Path("/sys/class/dmi/id/product_uuid").read_text().strip()
    return Machine(name or os.environ.get("NODE_NAME") or socket.gethostname(), uuid)


class OneShot:
    """An agent that runs once for `probe`. With a client it reads the storage nodes, and it never writes."""

    def __init__(
        self, config: Config, hosts: tuple[OsdHost, ...], api: "Api | None", node_name: str | None
    ) -> None:
        machine, inbox = _this_machine(node_name), Inbox()
        # --osd names the hosts of one pool.
        accesses = {pool: each for pool, each in config.accesses().items() if pool == MAIN_POOL or not hosts}
        self._watched: Callable[[str], WatchedPeers] = lambda _: WatchedPeers()
        if api:
            from agent.kube import node
            from agent.node import peers

            try:
                machine = node.fetch(api, machine.name).machine()
            except ApiError as error:
                if error.status != 404:  # a machine that is not a node can still learn where storage is
                    raise
            rook = None if hosts else config.ceph.rook_namespace
            watcher = peers.FleetWatcher(
                api, machine.name, accesses, rook, config.probe_intervals().crowd, waker(inbox)
            )
            watcher.start()
            _await(watcher.synced)
            # It is nobody's witness.
            self._watched = lambda pool: watcher.watched(pool)._replace(complaints={}, overflowed=False)
            if hosts:
                # Storage nodes know their OSD hosts by Ceph's names, not by what was typed.
                names = peers.osd_host_names(api)
                hosts = tuple(
                    replace(h, name=names.get(h.osds[0].endpoints[0].address, h.name)) for h in hosts
                )
        slow_for = min(config.taints.slow_for, MAX_QUEUE_WAIT)
        setups = {
            pool: PoolSetup(
                access, replace(config.rules(pool), slow_for=slow_for), State(), fixed_hosts=hosts
            )
            for pool, access in accesses.items()
        }
        self._engine = Engine(config, setups, inbox, lambda: machine)

    def findings(self, listen_for: float, progress: Callable[[str], None]) -> Iterator[dict[str, Found]]:
        """For each pool, the first settled verdict, and then one for each further step."""
        engine, pool_monitors = self._engine, self._engine.core.pool_monitors
        engine.start()
        started, settled, doing = time.monotonic(), False, ""
        while True:
            engine.step(self._watched, dict.fromkeys(pool_monitors, Override()))
            if doing != (doing := "".join(map(_activity, pool_monitors.values()))) and doing:
                progress(doing)
            if verdicts := engine.core.verdicts():
                elapsed = time.monotonic() - started
                found = {
                    pool: Found(verdict, pool_monitors[pool].evidence) for pool, verdict in verdicts.items()
                }
                nameless = verdicts[MAIN_POOL].state.node.identity.hypervisor is None
                listening = nameless and any(e.paths for _, e in found.values()) and elapsed < listen_for
                waiting = listening or engine.unasked or any(_is_timing(*each) for each in found.values())
                settled = (
                    settled
                    or elapsed > DEADLINE
                    or (not waiting and all(map(PoolMonitor.idle, pool_monitors.values())))
                )
                if settled:
                    yield found
            engine.wait(1.0 if settled else 0.1)


def _activity(pool_monitor: PoolMonitor) -> str:
    if isinstance(pool_monitor.speed.running, FullSpeedCheck):
        return f"checking the speed to {pool_monitor.speed.running.host}"
    if pool_monitor.fio.running:
        return f"fio is reading from {pool_monitor.fio.running.host}"
    return "fio is measuring a volume" if pool_monitor.volume.running else ""


def _is_timing(verdict: Verdict, evidence: Evidence) -> bool:
    """Whether the rules are giving identity, a queue or Ceph's map some time that will soon be over."""
    speeds = verdict.state.pool.tier_state.speeds.values()
    unplaced = verdict.tier is None and any(
        p.speed_class is SpeedClass.SLOW or p.clouded_since is not None for p in speeds
    )
    unexplained = any(path.silent_since is not None for path in evidence.paths) and not verdict.degraded
    if verdict.plan.retimed and not verdict.state.pool.storage.is_stalling:
        return True
    return unplaced or (unexplained and verdict.state.pool.storage.fault is None)


def _await(synced: Callable[[], bool]) -> None:
    deadline = time.monotonic() + SYNC_TIMEOUT
    while not synced():
        if time.monotonic() > deadline:
            cure = "check that these credentials may list and watch nodes, and the pods in ceph.rookNamespace"
            raise ApiError(0, f"cannot list the storage nodes; {cure}")
        time.sleep(0.02)
