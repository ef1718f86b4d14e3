"""Does this pod fit near its storage? The scheduler's filters, worked out here. Where unsure, it says no."""

import copy
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from enum import IntEnum
from functools import cached_property

from agent.api import keys
from agent.controller.cluster import Cluster
from agent.kube import resources, selectors
from agent.kube.node import Node
from agent.kube.pods import Pod, PodTerm, Spread
from agent.kube.volumes import Volume

FENCED = "a fence keeps it off"
CORDON = "node.kubernetes.io/unschedulable"
Domain = tuple[str, str]  # a topology key and its value


class Waive(IntEnum):
    """What does not count against a node, since a binding goes past it."""

    NOTHING = 0
    OUR_CLOSURES = 1  # our fences, and our taints for far nodes
    EVERY_CLOSURE = 2  # those, a cordon, and anyone's NoSchedule taint


class NodeFit:
    """The room on each node. `place` adds to it, so that several pods can be tried in turn."""

    def __init__(self, cluster: Cluster, without: Collection[str] = ()) -> None:
        """`without` holds the uids of pods that are to count as gone."""
        self.cluster, self.gone = cluster, frozenset(without)
        self.free = {node.name: Counter(node.allocatable) for node in cluster.nodes}
        self.placed: list[tuple[Pod, Node]] = []
        self.repellers: list[tuple[Pod, Node]] = []
        for pod in cluster.pods:
            if pod.uid not in without and (node := cluster.node.get(pod.node or pod.nominated)):
                self.place(pod, node)

    def place(self, pod: Pod, node: Node) -> None:
        self.free[node.name].subtract(pod.requests)
        self.placed.append((pod, node))
        if pod.anti_affinity:
            self.repellers.append((pod, node))

    def copy(self) -> "NodeFit":
        other = copy.copy(self)
        other.free = {name: free.copy() for name, free in self.free.items()}
        other.placed, other.repellers = list(self.placed), list(self.repellers)
        return other

    def without(self, pod: Pod) -> "NodeFit":
        """A view in which a pod that runs, or is nominated, is gone. Place nothing in it."""
        other = copy.copy(self)
        other.gone = self.gone | {pod.uid}
        if (node := pod.node or pod.nominated) in self.free:
            other.free = {**self.free, node: self.free[node].copy()}
            other.free[node].update(pod.requests)
        other.placed = [each for each in self.placed if each[0] is not pod]
        other.repellers = [each for each in self.repellers if each[0] is not pod]
        return other

    def roomiest_first(self, nodes: Iterable[Node]) -> list[Node]:
        """The order in which the scheduler likes them, other things being equal."""

        def free_share(node: Node) -> float:
            kinds = resources.CPU, resources.MEMORY
            return sum(self.free[node.name][kind] / (node.allocatable.get(kind) or 1) for kind in kinds)

        return sorted(nodes, key=lambda node: (-free_share(node), node.name))

    def first(self, pod: Pod, nodes: Iterable[Node], waive: Waive = Waive.NOTHING) -> Node | None:
        trial = PodFit(self, pod, waive)
        return next((node for node in self.roomiest_first(nodes) if not trial.obstacle(node)), None)

    def every(self, pod: Pod, nodes: Iterable[Node], waive: Waive = Waive.NOTHING) -> list[Node]:
        trial = PodFit(self, pod, waive)
        return [node for node in nodes if not trial.obstacle(node)]

    def near(self, pod: Pod, pools: Collection[str]) -> Node | None:
        return self.first(pod, self.cluster.near(pools))


class PodFit:
    """Tries one pod against any node, and says why it does not fit there."""

    def __init__(self, fit: NodeFit, pod: Pod, waive: Waive = Waive.NOTHING) -> None:
        self._fit, self._cluster, self._pod, self._waive = fit, fit.cluster, pod, waive

    def obstacle(self, node: Node) -> str:
        """Why the pod does not fit there now, or nothing."""
        pod = self._pod
        if pod.unsupported_reason:
            return pod.unsupported_reason
        if reason := self._unusable_claim or self.barrier(node) or self._cannot_attach(node):
            return reason
        if lacking := list(self.missing(node)):
            return (
                "no pod slot is free" if lacking == [resources.PODS] else f"too little {min(lacking)} is free"
            )
        if node.name in self._ports_taken:
            return "a host port is taken"
        if _within(node, self._repelled):
            return "pod anti-affinity forbids it"
        if not self._attracts(node):
            return "its pod affinity is not met"
        return "" if all(_evenly(node, *each) for each in self._spread) else "it would spread unevenly"

    def missing(self, node: Node) -> dict[str, int]:
        """How much more of each resource would have to be free there."""
        free, requests = self._fit.free[node.name], self._pod.requests
        return {kind: amount - free[kind] for kind, amount in requests.items() if amount > max(free[kind], 0)}

    def barrier(self, node: Node) -> str:
        """Why the pod cannot go there however much room there is, or nothing."""
        if not node.ready:
            return "it is not Ready"
        if node.cordoned and self._waive is not Waive.EVERY_CLOSURE:
            return "it is cordoned"
        return self._rule_against(node)

    def is_kept_off(self, node: Node) -> bool:
        """Whether the scheduler is sure to pass that node over. It lets a pod tolerate a cordon."""
        minds_cordon = not selectors.tolerates(self._pod.tolerations, CORDON, "", "NoSchedule")
        return (node.cordoned and minds_cordon) or bool(self._rule_against(node))

    def _rule_against(self, node: Node) -> str:
        if key := self._untolerated(node):
            return f"it has the taint {key}"
        if not self._selects(node):
            return "the pod's node selector or affinity rules it out"
        if not all(selectors.admits(each.node_terms, node.name, node.labels) for each in self._volumes):
            return "a volume cannot be mounted there"
        return FENCED if _within(node, self._fenced) else ""

    def lacks_driver(self, node: Node) -> str | None:
        """A CSI driver that the pod needs and the node has not. The scheduler does not look at this."""
        needed = {each.driver for each in self._volumes if each.driver}.union(
            self._pod.volumes.inline_drivers
        )
        return min(needed - self._cluster.storage.drivers.get(node.name, {}).keys(), default=None)

    def _cannot_attach(self, node: Node) -> str:
        if missing := self.lacks_driver(node):
            return f"the CSI driver {missing} is not installed"
        for driver in sorted({each.driver for each in self._volumes if each.driver}):
            limit = self._cluster.storage.drivers[node.name][driver]
            if limit is not None and self._disks_with_ours(node, driver) > limit:
                return f"the CSI driver {driver} can attach no more volumes"
        if elsewhere := self._attached_to - {node.name}:
            return f"a volume is in use on {min(elsewhere)}"
        return ""

    def _disks_with_ours(self, node: Node, driver: str) -> int:
        pods = [self._pod, *(pod for pod, host in self._fit.placed if host.name == node.name)]
        volumes = (volume for pod in pods for volume in self._cluster.storage.volumes_of(pod.volumes))
        return len({volume.disk for volume in volumes if volume.driver == driver})

    @cached_property
    def _volumes(self) -> list[Volume]:
        return self._cluster.storage.volumes_of(self._pod.volumes)

    @cached_property
    def _attached_to(self) -> set[str]:
        """The nodes where other pods have a volume of this one that only one node can attach."""
        users = (self._cluster.users.get(each.disk, ()) for each in self._volumes if not each.shared)
        others = (pod for pods in users for pod in pods if pod.uid != self._pod.uid)
        return {pod.node for pod in others if pod.node and pod.uid not in self._fit.gone}

    @cached_property
    def _unusable_claim(self) -> str:
        storage = self._cluster.storage
        for name in self._pod.volumes.claims:
            if name not in storage.bound:
                return "a claim has no volume"
            if storage.claims[name].terminating or storage.bound[name].terminating:
                return "a claim or its volume is being deleted"
        return ""

    def _untolerated(self, node: Node) -> str:
        for taint in node.raw_taints:
            key, effect = str(taint["key"]), taint["effect"]
            if effect == "PreferNoSchedule" or (self._waive and key in (keys.REMOTE, keys.DEGRADED)):
                continue
            if effect == "NoSchedule" and self._waive is Waive.EVERY_CLOSURE:
                continue
            if not selectors.tolerates(self._pod.tolerations, key, taint.get("value", ""), effect):
                return key
        return ""

    def _selects(self, node: Node) -> bool:
        pod = self._pod
        return selectors.matches(pod.node_selector, node.labels) and selectors.admits(
            pod.node_terms, node.name, node.labels
        )

    def _takes(self, term: PodTerm, pod: Pod) -> bool:
        return selectors.matches(term.selector, pod.labels) and (
            pod.namespace in term.namespaces
            or selectors.matches(
                term.namespace_selector, self._cluster.namespace_labels.get(pod.namespace, {})
            )
        )

    def _closed_by(self, repellers: Iterable[tuple[Pod, Node]]) -> Iterator[Domain]:
        for other, node in repellers:
            for term in other.anti_affinity:
                if term.topology in node.labels and self._takes(term, self._pod):
                    yield term.topology, node.labels[term.topology]

    def _is_fence(self, pod: Pod) -> bool:
        return self._cluster.is_ours(pod, "fence")

    @cached_property
    def _fenced(self) -> set[Domain]:
        standing = (
            each for each in self._fit.repellers if self._is_fence(each[0]) and not each[0].terminating
        )
        return set() if self._waive else set(self._closed_by(standing))

    @cached_property
    def _repelled(self) -> set[Domain]:
        others = (each for each in self._fit.repellers if not self._is_fence(each[0]))
        return set(self._closed_by(others)) | {
            (term.topology, node.labels[term.topology])
            for term in self._pod.anti_affinity
            for other, node in self._fit.placed
            if term.topology in node.labels and self._takes(term, other)
        }

    @cached_property
    def _ports_taken(self) -> set[str]:
        ports = self._pod.host_ports
        return {node.name for other, node in self._fit.placed if other.host_ports & ports} if ports else set()

    @cached_property
    def _companions(self) -> list[tuple[Pod, Node]]:
        """The scheduler counts only pods that match every term."""
        return [each for each in self._fit.placed if all(self._takes(t, each[0]) for t in self._pod.affinity)]

    def _attracts(self, node: Node) -> bool:
        terms = self._pod.affinity
        if not terms or any(term.topology not in node.labels for term in terms):
            return not terms
        if not self._companions:  # the first of a group that keeps together may go anywhere
            return all(self._takes(term, self._pod) for term in terms)
        staying = [host for other, host in self._companions if not other.terminating]
        return all(
            any(host.labels.get(term.topology) == node.labels[term.topology] for host in staying)
            for term in terms
        )

    @cached_property
    def _spread(self) -> list[tuple[Spread, dict[str, int]]]:
        """For each constraint, the skew that the pod would make in each domain."""
        pod, found = self._pod, []
        keyed = [
            n for n in self._cluster.nodes if pod.spread and all(s.topology in n.labels for s in pod.spread)
        ]
        for spread in pod.spread:
            domains = {
                node.name: node.labels[spread.topology]
                for node in keyed
                if not (spread.heeds_affinity and not self._selects(node))
                and not (spread.heeds_taints and self._untolerated(node))
            }
            counts: dict[str, int] = defaultdict(int, dict.fromkeys(domains.values(), 0))
            for other, node in self._fit.placed:
                alike = other.namespace == pod.namespace and selectors.matches(spread.selector, other.labels)
                if alike and node.name in domains and not other.terminating:
                    counts[domains[node.name]] += 1
            least = min(counts.values()) if len(counts) >= spread.min_domains else 0
            itself = selectors.matches(spread.selector, pod.labels)
            found.append((spread, {domain: count + itself - least for domain, count in counts.items()}))
        return found


def _within(node: Node, domains: set[Domain]) -> bool:
    return bool(domains) and not domains.isdisjoint(node.labels.items())


def _evenly(node: Node, spread: Spread, skews: dict[str, int]) -> bool:
    domain = node.labels.get(spread.topology)
    return domain in skews and skews[domain] <= spread.max_skew
