"""`run`: publish the engine's verdicts on this node."""

import logging
import time
from functools import partial

from agent.config.schema import Config
from agent.daemon.board import Board
from agent.daemon.collector import Surroundings
from agent.daemon.engine import Engine
from agent.daemon.metrics import AgentMetrics
from agent.daemon.turns import Turns
from agent.kube import keys, memory, record, rook
from agent.kube.api import NODES, Api
from agent.kube.fleet import FleetWatcher
from agent.kube.mirror import Mirror
from agent.kube.node import Node
from agent.kube.publisher import Desired, Publisher
from agent.serving import Endpoints

log = logging.getLogger(__name__)


class Service:
    def __init__(self, config: Config, api: Api, name: str, dry_run: bool) -> None:
        self._config, self._api, self._name = config, api, name
        self._board = Board(name, config.identity.sources, has_key=True)
        wake = self._board.changed.set
        self._metrics = AgentMetrics(name)
        self._endpoints = Endpoints(config.metrics.listen, self._metrics)
        self._own = Mirror(api, "this node", NODES, {"fieldSelector": f"metadata.name={name}"}, Node.of, wake)
        self._fleet = FleetWatcher(api, name, wake)
        self._publisher = Publisher(api, self._node, config.intervals.heartbeat, dry_run)

    def _node(self) -> Node | None:
        return next(iter(self._own.values()), None)

    def _await_cluster(self) -> Node:
        """A restart starts from what the Node says, so nothing is decided before it has been read."""
        warned = False
        while True:
            self._endpoints.beat()
            self._board.changed.clear()
            node = self._node()
            if node and self._fleet.synced():
                return node
            if self._own.synced.is_set() and not node and not warned:
                log.warning(
                    "node %s does not exist, waiting for it; check --node-name or NODE_NAME", self._name
                )
                warned = True
            self._board.changed.wait(5)

    def run(self) -> None:
        config = self._config
        node = self._await_cluster()
        state = memory.recall(node, time.monotonic())
        namespace = config.ceph.rook_namespace
        around = Surroundings(
            machine=lambda: node.machine(),  # `node` follows the Node
            turns=Turns(self._name, self._fleet.names, config.intervals.turn),
            rook=partial(rook.osds, self._api, namespace, self._name) if namespace else None,
            own_hosts=state.own,
        )
        engine = Engine(config, self._board, around, self._fleet.fleet, state)
        self._publisher.start(node)
        self._endpoints.ready = True
        log.info("watching node %s, whose tier is %s", self._name, state.tier or "not known yet")
        while True:
            node = self._node() or node
            override = node.override()
            verdict, evidence = engine.step(override)
            self._publisher.submit(
                Desired.of(verdict, memory.remember(verdict, evidence, override, engine.rules))
            )
            trouble = verdict.state.trouble
            reason = (trouble and trouble.id, verdict.tier, self._fleet.complaints())
            self._fleet.need_roster(reason if verdict.plan.roster else None)
            self._metrics.update(verdict, node, self._publisher, engine.collector.reader)
            self._endpoints.beat()
            holds = filter(None, map(node.hold, (keys.PIN, keys.PAUSE)))
            engine.wait(min([(hold.until - record.now()).total_seconds() for hold in holds], default=3600))
