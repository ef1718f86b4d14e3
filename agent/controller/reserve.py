"""Keep some near nodes for storage pods: a fixed number, or as many as they need."""

import math
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from functools import partial

from prometheus_client import Metric

from agent.api import keys
from agent.config.steering import SteeringConfig
from agent.controller.cluster import Cluster
from agent.controller.fit import NodeFit, PodFit
from agent.controller.reconciler import Environment, Reconciler
from agent.controller.room import as_provisioned
from agent.kube import resources, writes
from agent.kube.node import Node
from agent.kube.pods import Pod
from agent.rules import safety
from agent.rules.inputs import Effect
from agent.rules.nearness import Tier
from agent.serving import family

# Storage nodes come last, as their taint can only be soft.
ORDER = [Tier.LOCAL, Tier.NETWORK, Tier.ENABLED]
GROWING = (resources.CPU, resources.MEMORY, resources.PODS)  # the headroom is of these


def choose(cluster: Cluster, settings: SteeringConfig, lingering: Container[str] = ()) -> dict[str, Effect]:
    """The taint for each reserved node. Those that are `lingering` stay, as far as the maximum allows."""
    by_pool = [_for_pool(cluster, pool, settings, lingering) for pool in cluster.pools]
    # The pools choose in turn, and other pods must keep somewhere to run.
    ranked = sorted((each for names in by_pool for each in enumerate(names)), key=lambda each: each[0])
    room = max(0, sum(node.peer().schedulable for node in cluster.nodes) - 1)
    chosen = list(dict.fromkeys(name for _, name in ranked))[:room]
    views = (node for nodes in cluster.views.values() for node in nodes)
    soft = {
        node.name for node in views if settings.reserve_soft or safety.why_soft(node.tier, any_eligible=True)
    }
    return {name: Effect.SOFT if name in soft else Effect.HARD for name in chosen}


def _count(size: str, nodes: int) -> int:
    return math.ceil(nodes * float(size[:-1]) / 100 - 1e-9) if size.endswith("%") else int(size)


def _for_pool(cluster: Cluster, pool: str, settings: SteeringConfig, lingering: Container[str]) -> list[str]:
    near = [node for node in cluster.views[pool] if node.peer().eligible]
    pods = [pod for pod, pools in cluster.tenants if pool in pools] if settings.reserve_follows_demand else []
    tenants = Counter(pod.node for pod in pods)
    # Those already reserved stay. Next come those where storage pods are, which takes least from the others.
    near.sort(
        key=lambda n: (
            keys.RESERVED not in n.taints,
            -tenants[n.name],
            ORDER.index(n.tier or Tier.ENABLED),
            n.name,
        )
    )
    least = _count(settings.reserve, len(near))
    if not settings.reserve_follows_demand:
        return [node.name for node in near[:least]]
    most = max(least, min(_count(settings.reserve_max, len(near)), max(len(near) - 1, 1)))
    needed = _demanded(cluster, near, pods, settings.reserve_headroom)
    spare = [node.name for node in near if node.name not in needed]
    kept = needed + spare[: max(least - len(needed), 0)]
    return (kept + [name for name in spare if name in lingering and name not in kept])[:most]


def _demanded(cluster: Cluster, near: Sequence[Node], pods: Sequence[Pod], headroom: float) -> list[str]:
    """The first of `near` that would hold these pods and the headroom, beside the other pods on them."""
    fit = NodeFit(cluster, without={pod.uid for pod in pods})
    names, chosen = {node.name for node in near}, dict[str, Node]()
    demand, room = Counter[str](), Counter[str]()
    # A pod that is not there yet needs one node that suits it, and counts for nothing if none ever would.
    for pod in pods:
        if pod.node not in names:
            trial = PodFit(fit, as_provisioned(pod, cluster))
            suitable = (n for n in (*chosen.values(), *near) if not trial.obstacle(n))
            if (node := next(suitable, None)) is None:
                continue
            chosen[node.name] = node
        demand.update(pod.requests)
    wanted = {kind: amount * (1 + headroom) if kind in GROWING else amount for kind, amount in demand.items()}
    for name in chosen:
        room += +fit.free[name]
    for node in near:
        lacking = [kind for kind, amount in wanted.items() if room[kind] < amount]
        if node.name not in chosen and any(fit.free[node.name][kind] > 0 for kind in lacking):
            chosen[node.name] = node
            room += +fit.free[node.name]
    return list(chosen)


class ReserveKeeper(Reconciler):
    """Sets the reserve's taint on the chosen nodes, and removes it from the others."""

    def __init__(self, env: Environment) -> None:
        super().__init__(env)
        self.nodes_only = not self.settings.reserve_follows_demand
        self.least_pause = 0.05 if self.nodes_only else 0.5
        self._needed_at: dict[str, float] = {}
        self._reserved: list[str] = []

    def step(self, cluster: Cluster, now: float) -> None:
        chosen = choose(cluster, self.settings)
        self._reserved = [node.name for node in cluster.nodes if keys.RESERVED in node.taints]
        self._needed_at = {n: now if n in chosen else self._needed_at.get(n, now) for n in self._reserved}
        lingering = {n for n, at in self._needed_at.items() if now < at + self.settings.reserve_cooldown}
        if self.settings.reserve_follows_demand and lingering - chosen.keys():
            chosen = choose(cluster, self.settings, lingering)
        for node in sorted(cluster.nodes, key=lambda node: node.name not in chosen):
            if change := writes.pending(node.taints, {keys.RESERVED: chosen.get(node.name)}):
                task = f"{'reserve' if node.name in chosen else 'release'} {node.name}"
                self.attempt(task, partial(writes.patch, self.api, node, taints=change))

    def metrics(self) -> Iterator[Metric]:
        yield family(
            "reserved", "1 for each reserved node.", [({"node": name}, 1) for name in self._reserved]
        )
