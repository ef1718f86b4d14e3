"""`run`: publish the engine's verdicts on this node."""

import logging
import queue
import time
from contextlib import suppress

from agent.config.load import ConfigError
from agent.config.schema import Config
from agent.daemon.engine import Engine, Inbox, waker
from agent.daemon.metrics import AgentMetrics
from agent.kube import checkpoint, keys, record
from agent.kube.api import NODES, Api
from agent.kube.fleet import FleetWatcher
from agent.kube.informer import Informer
from agent.kube.node import Node
from agent.kube.publisher import Desired, Publisher
from agent.serving import Endpoints

log = logging.getLogger(__name__)
LONGEST_SLEEP = 20.0  # well within the time after which /healthz calls the loop stalled


class Service:
    def __init__(self, config: Config, api: Api, name: str, dry_run: bool) -> None:
        self._config, self._name = config, name
        self._inbox = Inbox()
        wake = waker(self._inbox)
        self._metrics = AgentMetrics(name)
        self._endpoints = Endpoints(config.metrics.listen, self._metrics)
        self._own = Informer(
            api, "this node", NODES, {"fieldSelector": f"metadata.name={name}"}, Node.of, wake
        )
        self._fleet = FleetWatcher(api, name, config.ceph.rook_namespace, wake)
        self._publisher = Publisher(api, self._node, config.intervals.heartbeat, dry_run)

    def _node(self) -> Node | None:
        return next(iter(self._own.values()), None)

    def _await_cluster(self) -> Node:
        """A restart starts from what the Node says, so nothing is decided before it has been read."""
        warned = False
        while True:
            self._endpoints.beat()
            node = self._node()
            if node and self._fleet.synced():
                return node
            if refusal := self._fleet.pods_refused():
                raise ConfigError(f"cannot list Rook's OSD pods: {refusal}")
            if self._own.synced.is_set() and not node and not warned:
                log.warning(
                    "node %s does not exist, waiting for it; check --node-name or NODE_NAME", self._name
                )
                warned = True
            with suppress(queue.Empty):
                self._inbox.get(timeout=5)

    def run(self) -> None:
        self._own.start()
        self._fleet.start()
        node = self._await_cluster()
        state, rules = checkpoint.recall(node, time.monotonic()), self._config.rules()
        # `node` follows the Node, and so does what the identity sources are told of it.
        engine = Engine(self._config, rules, self._inbox, lambda: node.machine(), state, self._fleet)
        engine.start()
        self._publisher.start(node)
        self._endpoints.ready = True
        log.info(
            "watching node %s, whose tier is %s", self._name, state.pool.placement.tier or "not known yet"
        )
        loop, shown, shown_on = engine.loop, None, None
        while True:
            node = self._node() or node
            override = node.override()
            engine.step(self._fleet.watched(), override)
            verdict = loop.verdict
            if verdict and (verdict is not shown or node is not shown_on):
                shown, shown_on = verdict, node
                saved = checkpoint.remember(verdict, loop.evidence, override, rules, time.monotonic())
                self._publisher.submit(Desired.of(verdict, saved))
                self._metrics.update(verdict, node, self._publisher, loop.fio)
            self._endpoints.beat()
            holds = filter(None, map(node.hold, (keys.PIN, keys.PAUSE)))
            engine.wait(
                min([LONGEST_SLEEP, *((hold.until - record.now()).total_seconds() for hold in holds)])
            )
