"""Does this pod fit near its storage? The scheduler's filters, worked out here. Where unsure, it says no."""

import copy
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from agent.kube import fences, keys, resources, selectors
from agent.kube.cluster import Cluster
from agent.kube.node import Node
from agent.kube.pods import Pod, PodTerm, Spread

FENCED = "a fence keeps it off"
Domain = tuple[str, str]  # a topology key and its value


def is_fence(pod: Pod) -> bool:
    return fences.LABELS.items() <= pod.labels.items()


class NodeFit:
    """The room on each node. `place` adds to it, so that several pods can be tried in turn."""

    def __init__(self, cluster: Cluster, without: Collection[str] = ()) -> None:
        """`without` holds the uids of pods that are to count as gone."""
        self.cluster = cluster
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
        """A view in which a pod that runs is gone. Place nothing in it."""
        other = copy.copy(self)
        other.free = {**self.free, pod.node: self.free[pod.node].copy()}
        other.free[pod.node].update(pod.requests)
        other.placed = [each for each in self.placed if each[0] is not pod]
        other.repellers = [each for each in self.repellers if each[0] is not pod]
        return other

    def roomiest_first(self, nodes: Iterable[Node]) -> list[Node]:
        """The order in which the scheduler likes them, other things being equal."""

        def free_share(node: Node) -> float:
            kinds = resources.CPU, resources.MEMORY
            return sum(self.free[node.name][kind] / (node.allocatable.get(kind) or 1) for kind in kinds)

        return sorted(nodes, key=lambda node: (-free_share(node), node.name))

    def first(self, pod: Pod, nodes: Iterable[Node], past_fences: bool = False) -> Node | None:
        trial = Trial(self, pod, past_fences)
        return next((node for node in self.roomiest_first(nodes) if not trial.obstacle(node)), None)

    def near(self, pod: Pod, pools: Collection[str]) -> Node | None:
        return self.first(pod, self.cluster.near(pools))


class Trial:
    """One pod against any node."""

    def __init__(self, fit: NodeFit, pod: Pod, past_fences: bool = False) -> None:
        """With `past_fences`, our fences and our taint for remote nodes do not count."""
        self._fit, self._cluster, self._pod, self._past_fences = fit, fit.cluster, pod, past_fences

    def obstacle(self, node: Node) -> str:
        """Why the pod does not fit there now, or nothing."""
        pod, free = self._pod, self._fit.free[node.name]
        if pod.puzzle:
            return pod.puzzle
        if any(claim not in self._cluster.reach for claim in pod.volumes.claims):
            return "a claim has no volume"
        if barrier := self.barrier(node):
            return barrier
        if lacking := [kind for kind, amount in pod.requests.items() if amount > max(free[kind], 0)]:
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

    def barrier(self, node: Node) -> str:
        """Why the pod cannot go there however much room there is, or nothing."""
        if not node.ready or node.cordoned:
            return "it is cordoned" if node.ready else "it is not Ready"
        if key := self._untolerated(node):
            return f"it has the taint {key}"
        if not self._selects(node):
            return "the pod's node selector or affinity rules it out"
        reaches = (self._cluster.reach.get(claim, ()) for claim in self._pod.volumes.claims)
        if not all(selectors.admits(terms, node.name, node.labels) for terms in reaches):
            return "a volume cannot be mounted there"
        return FENCED if _within(node, self._fenced) else ""

    def _untolerated(self, node: Node) -> str:
        for taint in node.raw_taints:
            key, effect = str(taint["key"]), taint["effect"]
            waived = effect == "PreferNoSchedule" or (self._past_fences and key == keys.REMOTE)
            if not waived and not selectors.tolerates(
                self._pod.tolerations, key, taint.get("value", ""), effect
            ):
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

    @cached_property
    def _fenced(self) -> set[Domain]:
        standing = (each for each in self._fit.repellers if is_fence(each[0]) and not each[0].leaving)
        return set() if self._past_fences else set(self._closed_by(standing))

    @cached_property
    def _repelled(self) -> set[Domain]:
        others = (each for each in self._fit.repellers if not is_fence(each[0]))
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
        staying = [host for other, host in self._companions if not other.leaving]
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
                if alike and node.name in domains and not other.leaving:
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
