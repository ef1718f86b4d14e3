"""The loop of `steer`. Every step is safe to repeat, so two copies need no leader."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from prometheus_client import Metric
from prometheus_client.registry import Collector

from agent.config.schema import Config
from agent.kube import keys, stranded, writes
from agent.kube.api import NODES, Api
from agent.kube.errors import ApiError
from agent.kube.fences import Fences
from agent.kube.informer import Informer
from agent.kube.labeller import Labeller
from agent.kube.node import Node
from agent.policy.inputs import MAIN_POOL
from agent.policy.outputs import CONDITION_TYPES, Condition, Status
from agent.serving import Endpoints, family
from agent.steering import rules

log = logging.getLogger(__name__)
SILENT_BEATS = 3
LONGEST_PAUSE, STRANDED_INTERVAL = 5.0, 30.0
# The kubelet fails a fence on a node that is full, and making it again at once would be a hot loop.
REBUILD_PAUSE = 10.0


class Controller(Collector):
    def __init__(self, config: Config, api: Api) -> None:
        self._api, self._settings = api, config.steering
        self._silent_after = SILENT_BEATS * config.intervals.heartbeat
        self._wake, self._nodes_changed = threading.Event(), threading.Event()
        self._pools = list(config.accesses())
        self._fenced: dict[str, tuple[str, ...]] = {}
        self._stranded: list[stranded.Stranded] = []
        self._heard: dict[str, tuple[object, float]] = {}
        self._built_at: dict[str, float] = {}
        self._errors: dict[str, str] = {}
        self._endpoints = Endpoints(config.metrics.listen, self)
        self._nodes = Informer(api, "nodes", NODES, {}, Node.of, self._wake.set)
        self._fences = Fences(api, self._settings, self._pools, self._wake.set)
        self._labeller, self._needs_changed = None, threading.Event()
        if config.pools and self._settings.fence.enabled:
            self._labeller = Labeller(
                api, self._settings.storage_pods, config.classes(), self._needs_changed.set
            )

    def run(self) -> None:
        self._nodes.start()
        self._fences.informer.start()
        if self._labeller:
            self._labeller.start()
            threading.Thread(target=self._label, args=(self._labeller,), name="labels", daemon=True).start()
        while not (self._nodes.synced.wait(5) and self._fences.informer.synced.wait(5)):
            self._endpoints.beat()
        self._endpoints.ready = True
        threading.Thread(target=self._follow_stranded, name="stranded", daemon=True).start()
        remote: dict[str, set[str]] = {}
        while True:
            self._wake.clear()
            nodes = self._nodes.values()
            self._keep_fences(nodes)
            self._keep_reserve(nodes)
            self._mark_silent(nodes)
            if remote != (remote := stranded.remote_pools(nodes)):
                self._nodes_changed.set()
            self._endpoints.beat()
            self._wake.wait(min(LONGEST_PAUSE, self._silent_after / 3))
            time.sleep(0.05)  # lets a wave of changes arrive together

    def _attempt(self, task: str, action: Callable[[], object]) -> None:
        """One node's failure must not stop the work on the others. The next pass tries again."""
        self._endpoints.beat()
        try:
            if action():
                log.info("%s", task)
            self._errors.pop(task, None)
        except ApiError as error:
            if error.status != 409 and self._errors.get(task) != str(error):
                self._errors[task] = str(error)
                log.warning("cannot %s: %s", task, error)

    def _keep_fences(self, nodes: Sequence[Node]) -> None:
        wanted = rules.closed_pools(nodes, self._pools) if self._settings.fence.enabled else {}
        fences, now = self._fences.informer.values(), time.monotonic()
        standing = {fence.name for fence in fences if not fence.ended and not fence.leaving}
        taken = {fence.name for fence in fences}
        names = {node: self._fences.name(node, closed) for node, closed in wanted.items()}
        for node in nodes:
            if node.name in wanted and not node.cordoned and names[node.name] not in taken:
                self._built_at[node.name] = now
                self._attempt(
                    f"fence {node.name}", partial(self._fences.create, node.name, wanted[node.name])
                )
        for fence in fences:
            current = names.get(fence.node)
            # An outdated fence goes only once its replacement stands.
            replaced = fence.name != current and current in standing
            failed = fence.ended and now - self._built_at.get(fence.node, 0) > REBUILD_PAUSE
            if fence.node not in wanted or replaced or failed or fence.leaving:
                self._attempt(f"remove fence {fence.name}", partial(self._fences.delete, fence))
        self._built_at = {name: at for name, at in self._built_at.items() if name in wanted}
        self._fenced = {f.node: wanted.get(f.node, (MAIN_POOL,)) for f in fences if f.name in standing}

    def _label(self, labeller: Labeller) -> None:
        """With no pause, since the label must be there before the pod's volume is."""
        while True:
            self._needs_changed.clear()
            for subject, labels in labeller.mislabelled(time.monotonic()):
                self._attempt("label a pod or lease with its pools", partial(labeller.label, subject, labels))
            self._needs_changed.wait(LONGEST_PAUSE)

    def _keep_reserve(self, nodes: Sequence[Node]) -> None:
        chosen = rules.reserve(nodes, self._settings.reserve, self._pools)
        for node in sorted(nodes, key=lambda node: node.name not in chosen):
            if change := writes.pending(node.taints, {keys.RESERVED: chosen.get(node.name)}):
                task = f"{'reserve' if node.name in chosen else 'release'} {node.name}"
                self._attempt(task, partial(writes.patch, self._api, node, taints=change))

    def _mark_silent(self, nodes: Sequence[Node]) -> None:
        """Silence is timed on our own clock, so a node whose clock is wrong is not taken for dead."""
        now, heard = time.monotonic(), {}
        for node in nodes:
            if node.conditions and not node.silent:
                last = self._heard.get(node.name)
                heard[node.name] = last if last and last[0] == node.heartbeat else (node.heartbeat, now)
                if now - heard[node.name][1] > self._silent_after:
                    message = "This node's agent has stopped reporting; its labels and taints are its last."
                    unknown = [
                        Condition(kind, Status.UNKNOWN, keys.SILENT, message) for kind in CONDITION_TYPES
                    ]
                    mark = partial(writes.set_conditions, self._api, node, unknown, None)
                    self._attempt(f"mark {node.name} silent", mark)
        self._heard = heard

    def _follow_stranded(self) -> None:
        while True:
            self._nodes_changed.clear()
            self._attempt("look for stranded pods", self._find_stranded)
            self._nodes_changed.wait(STRANDED_INTERVAL)

    def _find_stranded(self) -> None:
        found = stranded.find(self._api, self._nodes.values(), self._settings.storage_pods)
        known, self._stranded = {pod.uid for pod in self._stranded}, found
        for pod in found:
            if pod.uid not in known:
                subject = {"kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid}
                message = (
                    f"Node {pod.node} is far from this pod's storage. Nothing evicts it; move it when safe."
                )
                event = partial(
                    writes.emit, self._api, subject, "Stranded", message, True, f"stranded.{pod.uid}"
                )
                log.warning("pod %s/%s is stranded on %s", pod.namespace, pod.name, pod.node)
                self._attempt("record a stranded pod", event)

    def collect(self) -> Iterator[Metric]:
        pods = [
            ({"node": p.node, "pod_namespace": p.namespace, "pod_name": p.name}, 1) for p in self._stranded
        ]
        yield family("stranded_pod", "1 for each storage pod on a remote node.", pods)
        closed = [(node, pool) for node, pools in self._fenced.items() for pool in pools]
        yield family(
            "fence", "1 for each fenced node.", [({"node": n}, 1) for n, p in closed if p == MAIN_POOL]
        )
        if len(self._pools) > 1:
            rows = [({"node": node, "pool": pool}, 1) for node, pool in closed if pool != MAIN_POOL]
            yield family("pool_fence", "1 for each fenced node.", rows)
