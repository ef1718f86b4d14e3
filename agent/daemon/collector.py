"""Start the probe threads and hand them the plan. Each kind of probe has its own, so none delays another."""

import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from agent.config.schema import Config
from agent.daemon import lookout
from agent.daemon.board import Board
from agent.daemon.mapper import Mapper, RookOsds
from agent.daemon.reader import Reader
from agent.daemon.sounder import TRIPWIRE_BYTES, Sounder
from agent.daemon.turns import Turns
from agent.daemon.watcher import Watcher
from agent.policy.outputs import Plan
from probes.ceph import osdmap
from probes.ceph.osdmap import OsdHost, OsdMap
from probes.identity.source import Machine
from probes.network import links

WATCHED = 3
# Shares of probes.budget. The rest is for small pings, checks and Ceph's map.
TRIPWIRE_SHARE, FIO_SHARE = 0.53, 0.25


@dataclass(frozen=True)
class Surroundings:
    """What the cluster adds to the probes, where there is a cluster."""

    machine: Callable[[], Machine]
    turns: Turns | None = None
    rook: RookOsds | None = None
    own_hosts: tuple[str, ...] = ()
    fixed_hosts: tuple[OsdHost, ...] = field(default=())  # from --osd, in place of Ceph's map


class Collector:
    def __init__(self, config: Config, board: Board, around: Surroundings) -> None:
        self._config, self._board, self._rules = config, board, config.rules()
        access, budget, fixed = config.ceph.access(), config.probes.budget, around.fixed_hosts
        read_map = (lambda: OsdMap(fixed, None)) if fixed else partial(osdmap.read, access)
        node = around.machine().name
        self._mapper = Mapper(
            board, node, read_map, config.intervals.map, not fixed, around.rook, around.own_hosts
        )
        tripwire = max(config.intervals.speed, TRIPWIRE_BYTES / (budget * TRIPWIRE_SHARE) * 3600)
        self._sounder = Sounder(board, self._rules, tripwire)
        self.reader = Reader(
            board, access, self._rules, budget * FIO_SHARE, around.turns, self._mapper.prompt
        )
        self._lookouts = [
            lookout.Lookout(board, name, lookout.build(name, config.identity), around.machine)
            for name in dict.fromkeys(config.identity.sources)
        ]
        self._watchers: dict[str, Watcher] = {}
        self._phase = random.randrange(1000)
        jobs = [self._mapper.run, self._sounder.run, self.reader.run, self._follow_links]
        for job in [*jobs, *(each.run for each in self._lookouts)]:
            threading.Thread(target=job, name=job.__qualname__, daemon=True).start()

    def _follow_links(self) -> None:
        for _ in links.changes():
            for each in self._lookouts:
                each.prompt()
            if self._board.mapped:
                self._mapper.reroute()

    def follow(self, plan: Plan, version: int) -> None:
        self._board.post_plan(plan, version)
        paths = {host: path for host, path in list(self._board.paths.items()) if path.up}
        confirming = [host for host, watcher in self._watchers.items() if watcher.confirming]
        chosen = [host for host in dict.fromkeys([*plan.watch, *confirming]) if host in paths]
        if rest := [host for host in paths if host not in chosen]:
            room = min(max(WATCHED - len(chosen), 1), len(rest))
            first = (int(time.monotonic() / self._config.intervals.check) + self._phase) * room
            chosen += [rest[(first + number) % len(rest)] for number in range(room)]
        for host in [host for host in self._watchers if host not in chosen]:
            self._watchers.pop(host).stop()
        for host in chosen:
            if host not in self._watchers:
                intervals = self._config.intervals
                self._watchers[host] = Watcher(
                    self._board, paths[host], self._rules, intervals, self._mapper.prompt
                )
            self._watchers[host].nudge()
        self._sounder.nudge()
        self.reader.nudge()

    def idle(self) -> bool:
        """Whether everything that can be measured without waiting has been."""
        board = self._board
        confirming = any(watcher.confirming for watcher in self._watchers.values())
        working = board.plan.checks or board.plan.trains or confirming or self.reader.pending()
        return (
            board.mapped and all(each.asked for each in self._lookouts) and not working and board.up_to_date()
        )
