"""`run`: publish the engine's verdicts on this node."""

import logging
import operator
import queue
import time
from contextlib import suppress
from dataclasses import replace

from agent.api import keys, timestamps
from agent.config.load import ConfigError
from agent.config.schema import Config
from agent.kube.api import NODES, Api
from agent.kube.informer import Informer
from agent.kube.node import Node
from agent.node import checkpoint
from agent.node.engine import Engine, Inbox, PoolSetup, waker
from agent.node.metrics import AgentMetrics
from agent.node.peers import FleetWatcher
from agent.node.publisher import Desired, Publisher
from agent.node.recall import recall
from agent.rules.inputs import MAIN_POOL
from agent.serving import Endpoints
from probes.hypervisors import platform

log = logging.getLogger(__name__)
MAX_SLEEP = 20.0  # well within the time after which /healthz calls the loop stalled


class AgentService:
    """The running agent. It joins the engine to the watches, the publisher and the metrics."""

    def __init__(self, config: Config, api: Api, name: str, dry_run: bool) -> None:
        self._config, self._name = config, name
        self._inbox = Inbox()
        wake = waker(self._inbox)
        self._metrics = AgentMetrics(name, config.classes())
        self._endpoints = Endpoints(config.metrics.listen, self._metrics)
        self._own = Informer(
            api, "this node", NODES, {"fieldSelector": f"metadata.name={name}"}, Node.of, wake
        )
        rook, crowd = config.ceph.rook_namespace, config.probe_intervals().crowd
        self._fleet = FleetWatcher(api, name, config.accesses(), rook, crowd, wake)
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
        config, now = self._config, time.monotonic()
        setups = {
            pool: PoolSetup(
                access,
                config.rules(pool),
                recall(node.for_pool(pool), now),
                self._fleet.peers[pool],
            )
            for pool, access in config.accesses().items()
        }
        # `node` follows the Node, and so does what the identity sources are told of it.
        engine = Engine(config, setups, self._inbox, lambda: node.machine(), self._metrics.latencies.observe)
        engine.start()
        self._publisher.start(node)
        self._endpoints.ready = True
        tier = setups[MAIN_POOL].state.pool.tier_state.tier
        log.info("watching node %s, whose tier is %s", self._name, tier or "not known yet")
        is_bare_metal = platform.detect() is None
        shown: list[object] = []
        ignored: list[str] = []
        while True:
            node = self._node() or node
            if ignored != (ignored := node.ignored_holds()) and ignored:
                log.warning("ignoring annotation %s; `status` says what it must hold", " and ".join(ignored))
            overrides = {pool: replace(node, pool=pool).override() for pool in setups}
            engine.step(self._fleet.watched, overrides)
            for pool, pool_monitor in engine.core.pool_monitors.items():
                self._fleet.hear_all(pool, pool_monitor.view.hears_all)
            verdicts = engine.core.verdicts()
            if verdicts and not (shown and all(map(operator.is_, shown, [node, *verdicts.values()]))):
                shown = [node, *verdicts.values()]
                saved = checkpoint.remember(
                    engine.core.pool_monitors, overrides, config.classes(), time.monotonic()
                )
                saved = saved.model_copy(update={"bare_metal": is_bare_metal})
                self._publisher.submit(Desired.of(verdicts, saved))
                self._metrics.update(verdicts, node, self._publisher, engine.core)
            self._endpoints.beat()
            holds = (replace(node, pool=pool).hold(key) for pool in setups for key in (keys.PIN, keys.PAUSE))
            ends = [(hold.until - timestamps.now()).total_seconds() for hold in holds if hold]
            engine.wait(min([MAX_SLEEP, *ends]))
