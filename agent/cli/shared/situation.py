"""The cluster as a command finds it: nodes, pods, fences, the rescue in hand and how `steer` is set up."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import TypeVar

from agent.cli.shared import installation
from agent.config import load
from agent.config.presets import AKASH_STORAGE_PODS
from agent.config.schema import Config
from agent.config.steering import SteeringConfig
from agent.controller import cluster
from agent.controller.cluster import Cluster
from agent.controller.fences import fence_pods
from agent.controller.locality import outdated
from agent.controller.redundancy.exposure import MONITOR_PODS, Daemons, monitor_nodes
from agent.controller.rescue import rescue_lease
from agent.controller.rescue.rescue_lease import Lease
from agent.kube import leadership
from agent.kube.api import AT_ONCE, Api, dig
from agent.kube.errors import ApiError
from agent.kube.node import Node, classes_by_pool
from agent.kube.pods import UNFINISHED, Pod

T = TypeVar("T")


@dataclass(frozen=True)
class Situation:
    """The cluster as a command has read it. `sees_pods` is false if the user may list only nodes."""

    cluster: Cluster
    steering: SteeringConfig = field(default_factory=SteeringConfig)
    fences: Sequence[Pod] = ()
    lease: Lease = field(default_factory=Lease)
    sees_pods: bool = True
    rook_monitors: Mapping[str, str] = field(default_factory=dict)  # The node of each.
    leader_seen_at: datetime | None = None  # When a copy of `steer` last renewed its lead.

    def by_pool(self) -> list[tuple[str, list[Node]]]:
        """The nodes as they stand to each pool, with the words that name it if there are several."""
        several = bool(self.cluster.additional)
        return [(f"Pool {pool}: " if several else "", nodes) for pool, nodes in self.cluster.views.items()]

    @cached_property
    def unpaused(self) -> Cluster:
        """With the tiers that the nodes really have, where a pause holds others."""
        if not any(node.record and node.record.unpaused for node in self.cluster.nodes):
            return self.cluster
        return replace(self.cluster, nodes=[_unpaused(node) for node in self.cluster.nodes])

    @cached_property
    def daemons(self) -> Daemons:
        return Daemons(self.cluster.nodes, self.rook_monitors)

    @cached_property
    def fenced(self) -> dict[str, list[str]]:
        """For each fenced node, the pools whose tenants are kept off it."""
        return {
            pod.node: fence_pods.closes(pod, self.cluster.pools) for pod in self.fences if not pod.terminating
        }

    @cached_property
    def _stranded(self) -> dict[str, list[tuple[Pod, set[str]]]]:
        found: dict[str, list[tuple[Pod, set[str]]]] = {}
        for pod, pools in self.unpaused.stranded:
            found.setdefault(pod.node, []).append((pod, pools))
        return found

    def stranded_on(self, node: Node) -> list[Pod]:
        """Those that are far from that node's pool."""
        return [pod for pod, pools in self._stranded.get(node.name, ()) if node.pool in pools]

    def is_fenced(self, node: Node) -> bool:
        return node.pool in self.fenced.get(node.name, ())


def _unpaused(node: Node) -> Node:
    if node.record is None:
        return node
    records = {
        pool: each.model_copy(update={"tier": each.actual_tier, "pinned": None})
        for pool, each in node.record.by_pool().items()
    }
    return replace(node, record=node.record.of_pools(records))


def _leader_seen_at(api: Api, namespace: str) -> datetime | None:
    lease = api.find(f"{rescue_lease.leases(namespace)}/{leadership.LEASE}")
    renewed = dig(lease, "spec").get("renewTime")
    return datetime.fromisoformat(renewed) if renewed else None


def _if_allowed(read: Callable[[], T]) -> T | None:
    """Someone who may read only nodes still gets the rest."""
    try:
        return read()
    except ApiError as error:
        if error.status != 403:
            raise
        return None


def _steering(api: Api, config: Config) -> SteeringConfig:
    for namespace in installation.installed_in(api):
        release = installation.release(api, namespace)
        with suppress(load.ConfigError):  # a later release's
            if release and "steer.yaml" in release.files:
                return load.parse(release.files["steer.yaml"], "steer.yaml").steering
        return config.steering.model_copy(update={"namespace": namespace})
    return config.steering


def of_nodes(api: Api, config: Config, nodes: Sequence[Node]) -> Situation:
    """The nodes, the pools that their agents report, and how `steer` is set up. It has no pods yet."""
    steering = _if_allowed(lambda: _steering(api, config)) or config.steering
    chosen = list(dict.fromkeys((*steering.storage_pods, *config.steering.storage_pods, AKASH_STORAGE_PODS)))
    bare = replace(Cluster.empty(steering, classes_by_pool(nodes)), nodes=nodes, storage_pods=chosen)
    return Situation(bare, steering, sees_pods=False)


def look(api: Api, config: Config, nodes: Sequence[Node], whole: bool = False) -> Situation:
    """Without `whole`, it has only the pods that wait, or may be stranded or read from afar."""
    without_pods = of_nodes(api, config, nodes)
    bare, steering = without_pods.cluster, without_pods.steering
    also = [node.name for node in nodes if outdated.may_have_pods(node)]
    also += [name for far in without_pods.unpaused.far.values() for name in far]
    found = cluster.whole(api, bare) if whole else _if_allowed(lambda: cluster.with_far_pods(api, bare, also))
    if found is None:
        return without_pods

    def own_pods(selector: str) -> list[Pod]:
        query = {"labelSelector": selector, "fieldSelector": UNFINISHED, "limit": AT_ONCE}
        pages = api.pages(f"/api/v1/namespaces/{steering.namespace}/pods", query)
        return [Pod.of(raw) for page in pages for raw in page["items"]]

    lease = _if_allowed(lambda: rescue_lease.fetch(api, steering.namespace))
    monitors = monitor_nodes(own_pods(MONITOR_PODS), steering.namespace)
    return Situation(
        cluster=found,
        steering=steering,
        fences=own_pods(fence_pods.SELECTOR),
        lease=lease or Lease(),
        rook_monitors=monitors,
        leader_seen_at=_if_allowed(lambda: _leader_seen_at(api, steering.namespace)),
    )
