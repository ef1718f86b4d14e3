"""Keep a fence on each node that the rules allow to be closed to storage pods."""

from collections.abc import Iterator, Sequence
from functools import partial

from prometheus_client import Metric

from agent.controller.cluster import Cluster
from agent.controller.fences.fence_pods import Fences
from agent.controller.reconciler import Environment, Reconciler
from agent.kube import writes
from agent.kube.errors import ApiError
from agent.kube.node import Node
from agent.rules import safety
from agent.rules.inputs import MAIN_POOL
from agent.serving import family

# The kubelet fails a fence on a node that is full, and making it again at once would be a hot loop.
REBUILD_PAUSE = 10.0


def closed_pools(nodes: Sequence[Node], pools: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """For each node that has any, the pools whose tenants the rules allow to be kept off it for certain."""
    closed = {pool: safety.may_be_closed(node.for_pool(pool).peer() for node in nodes) for pool in pools}
    found = {node.name: tuple(pool for pool in pools if node.name in closed[pool]) for node in nodes}
    return {name: each for name, each in found.items() if each}


class FenceKeeper(Reconciler):
    """Keeps one up-to-date fence on each node that may be closed, and reports any that is missing."""

    nodes_only, least_pause = True, 0.05

    def __init__(self, env: Environment) -> None:
        super().__init__(env)
        self._pools = list(env.config.accesses())
        self._fences = Fences(self.api, self.settings, self._pools, self.wake.set, self.clock)
        self.informers.append(self._fences.informer)
        self._fenced: dict[str, tuple[str, ...]] = {}
        self._missing: list[str] = []
        self._built_at: dict[str, float] = {}

    def step(self, cluster: Cluster, now: float) -> None:
        wanted = closed_pools(cluster.nodes, self._pools) if self.settings.fence.enabled else {}
        fences = self._fences.informer.values()
        standing = {fence.name for fence in fences if not fence.ended and not fence.terminating}
        taken = {fence.name for fence in fences}
        names = {node: self._fences.name(node, closed) for node, closed in wanted.items()}
        for node in cluster.nodes:
            if node.name in wanted and not node.cordoned and names[node.name] not in taken:
                self._built_at[node.name] = now
                self.attempt(f"fence {node.name}", partial(self._build, node.name, wanted[node.name]))
        for fence in fences:
            current = names.get(fence.node)
            # An outdated fence goes only once its replacement stands.
            replaced = fence.name != current and current in standing
            failed = fence.ended and now - self._built_at.get(fence.node, 0) > REBUILD_PAUSE
            if fence.node not in wanted or replaced or failed or fence.terminating:
                self.attempt(f"remove fence {fence.name}", partial(self._fences.delete, fence))
        self._built_at = {name: at for name, at in self._built_at.items() if name in wanted}
        self._fenced = {f.node: wanted.get(f.node, (MAIN_POOL,)) for f in fences if f.name in standing}
        self._missing = [
            node for node in wanted if node not in self._fenced and not cluster.node[node].cordoned
        ]
        for fence in fences:
            if fence.ended and fence.node in self._missing:
                self._report(fence.node, fence.message or "its pod has ended")

    def _build(self, node: str, closed: Sequence[str]) -> bool:
        try:
            return self._fences.create(node, closed)
        except ApiError as error:
            if error.is_refusal:
                self._report(node, error.reason)
            raise

    def _report(self, node: str, reason: str) -> None:
        message = f"Its fence cannot be made, so storage pods may land here: {reason}"
        self.tell(writes.node_subject(node), "FenceMissing", message, warning=True)

    def metrics(self) -> Iterator[Metric]:
        missing = [({"node": node}, 1) for node in self._missing]
        yield family("fence_missing", "1 for each node that should be fenced and is not.", missing)
        closed = [(node, pool) for node, pools in self._fenced.items() for pool in pools]
        yield family(
            "fence", "1 for each fenced node.", [({"node": n}, 1) for n, p in closed if p == MAIN_POOL]
        )
        if len(self._pools) > 1:
            rows = [({"node": node, "pool": pool}, 1) for node, pool in closed if pool != MAIN_POOL]
            yield family("pool_fence", "1 for each fenced node.", rows)
