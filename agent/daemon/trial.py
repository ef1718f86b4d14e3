"""`probe`: run the engine with no Node to write to, until there is nothing more to learn."""

import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from agent.config.schema import Config
from agent.daemon.board import Board
from agent.daemon.collector import Surroundings
from agent.daemon.engine import Engine
from agent.kube.errors import ApiError
from agent.policy.inputs import Evidence, Fleet, Override
from agent.policy.outputs import State, Verdict
from probes.ceph.osdmap import OsdHost
from probes.identity.source import Machine

if TYPE_CHECKING:
    from agent.kube.api import Api

# Enough for a few runs of fio to time out on each of several hosts.
DEADLINE = 180.0


def _this_machine(name: str | None) -> Machine:
    uuid = ""
    with suppress(OSError):
        uuid = Path("/sys/class/dmi/id/product_uuid").read_text().strip()
    return Machine(name or os.environ.get("NODE_NAME") or socket.gethostname(), uuid)


def start(config: Config, hosts: tuple[OsdHost, ...], api: "Api | None", node_name: str | None) -> Engine:
    machine = _this_machine(node_name)
    board = Board(machine.name, config.identity.sources, has_key=not hosts)
    if api is None:
        return Engine(
            config, board, Surroundings(lambda: machine, fixed_hosts=hosts), lambda _: Fleet(), State()
        )

    from agent.kube import fleet, node, rook

    try:
        machine = node.fetch(api, machine.name).machine()
    except ApiError as error:
        if error.status != 404:  # a machine that is not a node can still learn where storage is
            raise
    storage = fleet.storage_nodes(api, board.changed.set)
    if not storage.synced.wait(20):
        raise ApiError(
            0, "cannot list the storage nodes; check that these credentials may list and watch nodes"
        )
    namespace = config.ceph.rook_namespace
    osds = partial(rook.osds, api, namespace, machine.name) if namespace and not hosts else None

    def peers(now: float) -> Fleet:
        return Fleet(tuple(peer for peer in storage.values() if peer.name != machine.name))

    if hosts:
        # Storage nodes know their OSD hosts by Ceph's names, not by what was typed.
        names = fleet.osd_host_names(api)
        hosts = tuple(replace(h, name=names.get(h.osds[0].endpoints[0].address, h.name)) for h in hosts)
    return Engine(config, board, Surroundings(lambda: machine, rook=osds, fixed_hosts=hosts), peers, State())


def verdicts(
    engine: Engine, listen_for: float, progress: Callable[[str], None]
) -> Iterator[tuple[Verdict, Evidence]]:
    """The first settled verdict, and then one for each further step."""
    started, settled, reading = time.monotonic(), False, None
    while True:
        verdict, evidence = engine.step(Override())
        elapsed = time.monotonic() - started
        if reading != (reading := engine.collector.reader.reading) and reading:
            progress(f"fio is reading from {reading}")
        state = verdict.state
        wait = listen_for if state.identity.hypervisor is None and evidence.paths else 0
        rates = [figure.throughput or figure.at_most for figure in state.figures]
        if state.tier is None and any(rate and rate < engine.rules.min_throughput for rate in rates):
            wait = max(wait, engine.rules.identity_wait + 1)  # policy is giving identity its time
        settled = settled or elapsed > DEADLINE or (elapsed >= wait and engine.collector.idle())
        if settled:
            yield verdict, evidence
        engine.wait(1.0 if settled else 0.1)
