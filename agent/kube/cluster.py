"""The nodes, pods and volumes at one moment, and the watches that keep `steer`'s picture of them current."""

import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from agent.kube import classes, selectors
from agent.kube.api import AT_ONCE, NODES, Api, Json
from agent.kube.classes import Claim, Needs, StorageClass
from agent.kube.informer import Informer
from agent.kube.node import Node, classes_by_pool
from agent.kube.pods import PODS, UNFINISHED, Pod
from agent.kube.selectors import Labels, NodeTerms
from agent.policy.inputs import MAIN_POOL, NEAR, Tier

T = TypeVar("T")
NAMESPACES, VOLUMES = "/api/v1/namespaces", "/api/v1/persistentvolumes"
AKASH_STORAGE_PODS = "akash.network=true,statefulset.kubernetes.io/pod-name"
FEW_NODES = 8  # up to here, a list of pods for each is quicker than one of all


class Namespace(NamedTuple):
    name: str
    uid: str
    labels: Labels

    @classmethod
    def of(cls, raw: Json) -> "Namespace":
        return cls(raw["metadata"]["name"], raw["metadata"]["uid"], raw["metadata"].get("labels") or {})


def _volume(raw: Json) -> tuple[Claim | None, NodeTerms]:
    spec, bound = raw["spec"], (raw.get("status") or {}).get("phase") == "Bound"
    claim = (spec["claimRef"]["namespace"], spec["claimRef"]["name"]) if bound else None
    return claim, selectors.node_terms((spec.get("nodeAffinity") or {}).get("required"))


def is_far(node: Node) -> bool:
    """Remote, or degraded so that it has earned a fence. A storage node earns none."""
    earned = bool(node.record and node.record.degraded and node.record.degraded.confirmed)
    return node.tier is Tier.REMOTE or (earned and node.tier is not Tier.ENABLED)


def _is_near(node: Node) -> bool:
    moved = node.record is not None and node.record.placing == "left"
    return node.tier in NEAR and node.ready and not (node.degraded or node.silent or moved)


@dataclass(frozen=True)
class Cluster:
    nodes: Sequence[Node]
    storage_pods: Sequence[str] = ()  # label selectors
    further: Mapping[str, Sequence[str]] = field(default_factory=dict)  # each further pool's storage classes
    pods: Sequence[Pod] = ()  # the unfinished ones
    classes: Sequence[StorageClass] = ()
    claims: Sequence[tuple[Claim, str | None]] = ()
    namespaces: Sequence[Namespace] = ()
    volumes: Sequence[tuple[Claim | None, NodeTerms]] = ()

    @property
    def pools(self) -> list[str]:
        return [MAIN_POOL, *self.further]

    @cached_property
    def node(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    @cached_property
    def views(self) -> dict[str, list[Node]]:
        """The nodes as they stand to each pool."""
        return {pool: [node.for_pool(pool) for node in self.nodes] for pool in self.pools}

    @cached_property
    def far(self) -> dict[str, set[str]]:
        return {pool: {n.name for n in views if is_far(n)} for pool, views in self.views.items()}

    @cached_property
    def _near(self) -> dict[str, set[str]]:
        return {pool: {n.name for n in views if _is_near(n)} for pool, views in self.views.items()}

    def near(self, pools: Collection[str]) -> list[Node]:
        """The nodes that are known to be near all of those, and well."""
        return [node for node in self.nodes if all(node.name in self._near[pool] for pool in pools)]

    @cached_property
    def needs(self) -> Needs:
        return Needs(self.classes, self.claims, self.further)

    @cached_property
    def namespace_labels(self) -> dict[str, Labels]:
        return {each.name: each.labels for each in self.namespaces}

    @cached_property
    def reach(self) -> dict[Claim | None, NodeTerms]:
        """For each bound claim, the nodes that can mount its volume."""
        return dict(self.volumes)

    @cached_property
    def _selectors(self) -> list[selectors.Selector]:
        return [selectors.of_text(text) for text in self.storage_pods]

    def is_labelled(self, pod: Pod) -> bool:
        return any(selectors.matches(selector, pod.labels) for selector in self._selectors)

    @cached_property
    def tenants(self) -> list[tuple[Pod, set[str]]]:
        """The storage pods, each with the pools that it must be near: all, while a class is not known."""
        return [
            (pod, self.needs.pools(pod.volumes) or set(self.pools))
            for pod in self.pods
            if not pod.tied_to_its_node and (self.is_labelled(pod) or self.needs.mounts_ceph(pod.volumes))
        ]

    @cached_property
    def stranded(self) -> list[tuple[Pod, set[str]]]:
        """The storage pods that run far from a pool that they need, each with those pools."""
        found = ((pod, {p for p in pools if pod.node in self.far[p]}) for pod, pools in self.tenants)
        return [(pod, pools) for pod, pools in found if pools]


def with_far_pods(api: Api, nodes: Sequence[Node], storage_pods: Sequence[str]) -> Cluster:
    """For a command that asks once what is stranded. It holds the pods of far nodes, and those with none."""
    bare = Cluster(nodes, storage_pods, classes_by_pool(nodes))
    places = {""}.union(*bare.far.values())
    fields = [f"spec.nodeName={name}," for name in places] if len(places) <= FEW_NODES else [""]
    found = (
        raw for each in fields for raw in api.items(PODS, limit=AT_ONCE, fieldSelector=each + UNFINISHED)
    )
    pods = [Pod.of(raw) for raw in found if raw["spec"].get("nodeName", "") in places]
    if not pods:
        return bare
    claims = [classes.class_of_claim(raw) for raw in api.items(classes.CLAIMS, limit=AT_ONCE)]
    return Cluster(nodes, storage_pods, bare.further, pods, classes.fetch_all(api), claims)


def fetch(api: Api, nodes: Sequence[Node], storage_pods: Sequence[str]) -> Cluster:
    """All of it, for a command that asks once."""
    return Cluster(
        nodes,
        storage_pods,
        classes_by_pool(nodes),
        [Pod.of(raw) for raw in api.items(PODS, limit=AT_ONCE, fieldSelector=UNFINISHED)],
        classes.fetch_all(api),
        [classes.class_of_claim(raw) for raw in api.items(classes.CLAIMS, limit=AT_ONCE)],
        [Namespace.of(raw) for raw in api.items(NAMESPACES, metadata_only=True, limit=AT_ONCE)],
        [_volume(raw) for raw in api.items(VOLUMES, limit=AT_ONCE)],
    )


class ClusterWatcher:
    def __init__(self, api: Api, storage_pods: Sequence[str], further: Mapping[str, Sequence[str]]) -> None:
        self._storage_pods, self._further = storage_pods, further
        self._of_nodes: list[threading.Event] = []
        self._of_all: list[threading.Event] = []
        self._changes, self._latest = 0, (-1, Cluster(()))

        def watch(what: str, path: str, convert: Callable[[Json], T], **query: str) -> Informer[T]:
            return Informer(api, what, path, query, convert, self._changed, metadata_only=path == NAMESPACES)

        self._nodes = Informer(api, "nodes", NODES, {}, Node.of, self._nodes_changed)
        self._pods = watch("pods", PODS, Pod.of, fieldSelector=UNFINISHED)
        self._classes = watch("storage classes", classes.CLASSES, StorageClass.of)
        self._claims = watch("claims", classes.CLAIMS, classes.class_of_claim)
        self._namespaces = watch("namespaces", NAMESPACES, Namespace.of)
        self._volumes = watch("volumes", VOLUMES, _volume)
        self._running: list[Informer[Any]] = [self._nodes, self._pods, self._classes, self._claims]
        self._running += [self._namespaces, self._volumes]

    def start(self) -> None:
        for informer in self._running:
            informer.start()

    def notify(self, wake: threading.Event, nodes_only: bool) -> None:
        (self._of_nodes if nodes_only else self._of_all).append(wake)

    def synced(self, nodes_only: bool) -> bool:
        return all(each.synced.is_set() for each in ([self._nodes] if nodes_only else self._running))

    def current(self) -> bool:
        """Whether every watch has listed, and none has failed since."""
        return all(each.synced.is_set() and not each.error for each in self._running)

    def _nodes_changed(self) -> None:
        self._changed()
        for wake in self._of_nodes:
            wake.set()

    def _changed(self) -> None:
        self._changes += 1
        for wake in self._of_all:
            wake.set()

    def cluster(self) -> Cluster:
        """The same one until something changes, so that its readers share what they derive from it."""
        changes, (seen, cluster) = self._changes, self._latest
        if changes != seen:
            cluster = Cluster(
                self._nodes.values(),
                self._storage_pods,
                self._further,
                self._pods.values(),
                self._classes.values(),
                self._claims.values(),
                self._namespaces.values(),
                self._volumes.values(),
            )
            self._latest = changes, cluster
        return cluster
