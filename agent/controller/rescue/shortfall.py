"""Which near node is closest to having room for a stranded pod, and which pods are in its way? Pure."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import reduce
from itertools import combinations
from typing import NamedTuple

from agent.controller.admission.treatment import SYSTEM_NAMESPACE, successor
from agent.controller.cluster import Cluster
from agent.controller.fit import NodeFit, PodFit
from agent.controller.rescue import movable, route
from agent.controller.rescue.route import NoRoom
from agent.kube import resources
from agent.kube.node import Node
from agent.kube.pods import Pod
from agent.kube.resources import Amounts
from agent.rules.units import counted, listed

MAX_MOVED = 5  # for one stranded pod
# Several pods to move are chosen among this many of a node's largest.
MAX_COMBINED = 12
MAX_TRIES = 20  # choices that turn out not to work


class Shortfall(NamedTuple):
    """What one near node lacks, and the fewest pods without storage whose move would make up for that."""

    node: Node
    missing: Amounts
    in_the_way: Sequence[Pod]  # Its pods without storage that hold some of what is missing.
    moves: Sequence[tuple[Pod, Node]] = ()  # Each with its new node. There are none if no moves would do.


def _has_no_storage(pod: Pod, cluster: Cluster) -> bool:
    """Nor is it one of the cluster's own, or of ours."""
    is_infrastructure = pod.tied_to_its_node or pod.namespace in (cluster.own_namespace, SYSTEM_NAMESPACE)
    return not (is_infrastructure or pod.terminating or pod.volumes.claims or cluster.pools_of(pod))


def _fewest(missing: Amounts, pods: Sequence[Pod]) -> Sequence[Pod]:
    """Of as few as will do, the smallest. There are none if MAX_MOVED will not do."""

    def suffice(group: Sequence[Pod]) -> bool:
        return all(sum(pod.requests.get(kind, 0) for pod in group) >= missing[kind] for kind in missing)

    def shares(pod: Pod) -> list[float]:
        return [pod.requests.get(kind, 0) / amount for kind, amount in missing.items()]

    if not suffice(pods):
        return ()
    largest = sorted(pods, key=lambda pod: (-sum(min(each, 1) for each in shares(pod)), pod.title))
    for count in range(1, MAX_MOVED + 1):
        groups = combinations(largest if count == 1 else largest[:MAX_COMBINED], count)
        if enough := [group for group in groups if suffice(group)]:
            return min(enough, key=lambda group: sum(sum(shares(pod)) for pod in group))
    return ()


def _new_node(pod: Pod, fit: NodeFit) -> Node | None:
    """A far node if one fits, since near room is scarce."""
    cluster = fit.cluster
    others = [node for node in route.targets(cluster, (), pod.node) if node.name != pod.node]
    far = [node for node in others if node.nearness.is_far]
    replacement, without = successor(pod, cluster), fit.without(pod)
    return without.first(replacement, far) or without.first(replacement, others)


def find(stranded: Pod, doubt: NoRoom, excluded: Collection[str] = ()) -> Shortfall | None:
    """None if no near node lacks only room. The pods whose uids are `excluded` must stay."""
    fit, cluster = doubt.fit, doubt.fit.cluster
    trial, residents = PodFit(fit, doubt.replacement), defaultdict(list)
    for pod, node in fit.placed:
        if pod.node and _has_no_storage(pod, cluster):
            residents[node.name].append(pod)
    options = [
        Shortfall(node, missing, [pod for pod in residents[node.name] if any(map(pod.requests.get, missing))])
        for node in doubt.near
        if (missing := trial.missing(node)) and not trial.barrier(node) and not trial.lacks_driver(node)
    ]
    options.sort(key=lambda each: (_share(each.missing, doubt.replacement), each.node.name))
    staying = set(excluded) | {
        pod.uid
        for each in options
        for pod in each.in_the_way
        if pod.priority > stranded.priority or not movable.is_movable(pod, cluster)
    }

    def choose(option: Shortfall) -> Sequence[Pod]:
        return _fewest(option.missing, [pod for pod in option.in_the_way if pod.uid not in staying])

    chosen = {number: choose(each) for number, each in enumerate(options)}
    for _ in range(MAX_TRIES):
        best = min(
            (number for number in chosen if chosen[number]), key=lambda n: len(chosen[n]), default=None
        )
        if best is None:
            break
        option, pods = options[best], chosen.pop(best)
        if PodFit(reduce(NodeFit.without, pods, fit), doubt.replacement).obstacle(option.node):
            continue  # Something besides room is in the way there.
        moves = _placed(pods, stranded, fit)
        if len(moves) == len(pods):
            return option._replace(moves=moves)
        staying.add(pods[len(moves)].uid)
        chosen[best] = choose(option)
    return options[0] if options else None


def _share(missing: Amounts, replacement: Pod) -> float:
    return sum(amount / replacement.requests[kind] for kind, amount in missing.items())


def _placed(pods: Sequence[Pod], stranded: Pod, fit: NodeFit) -> list[tuple[Pod, Node]]:
    """Up to the first that fits nowhere. They move while the stranded pod still has its own room."""
    fit, moves = fit.copy(), []
    fit.place(stranded, fit.cluster.node[stranded.node])
    for pod in pods:
        if (node := _new_node(pod, fit)) is None:
            break
        fit.place(pod, node)
        moves.append((pod, node))
    return moves


def named(pods: Sequence[Pod], reader: str | None) -> str:
    """`reader` is the namespace of a tenant, who is told no other tenant's names. The operator is None."""
    names = [pod.title for pod in pods if reader in (None, pod.namespace)]
    others = len(pods) - len(names)
    parts = listed(names, MAX_MOVED), f"{counted(others, 'pod')} in other namespaces" if others else ""
    return " and ".join(filter(None, parts))


def told(doubt: NoRoom, found: Shortfall | None, reader: str | None) -> str:
    if found is None:
        return str(doubt)
    if not found.in_the_way:
        return doubt.on(found.node)
    held = {kind: sum(pod.requests.get(kind, 0) for pod in found.in_the_way) for kind in found.missing}
    holding = f"{doubt.on(found.node)}. Pods without storage hold {resources.in_words(held)} there"
    if found.moves:
        return f"{holding}, and moving {named([pod for pod, _ in found.moves], reader)} would make room"
    return f"{holding} ({named(found.in_the_way, reader)}), and too few of them can be moved"
