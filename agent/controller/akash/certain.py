"""Is a pod sure to find room, wherever the scheduler puts the rest of its order first? Pure.

The pod finds none only if the others crowd it out of every node that fits it now. Two bounds each show that
they cannot. Both may miss a case in which it would fit, and neither passes one in which it might not.
"""

import math
from collections.abc import Collection, Sequence
from itertools import accumulate
from typing import NamedTuple

from agent.kube.resources import Amounts


class Rivals(NamedTuple):
    """Pods that are all alike."""

    requests: Amounts
    replicas: int
    nodes: Collection[str]  # those on which one of them fits


def has_room(requests: Amounts, free: dict[str, Amounts], rivals: Sequence[Rivals]) -> bool:
    """`free` is what is left on each node that fits the pod."""
    # The least of one resource that others must take on each node to crowd the pod out.
    to_crowd_out = {
        node: {kind: left.get(kind, 0) - amount + 1 for kind, amount in requests.items() if amount}
        for node, left in free.items()
    }
    return _too_few(to_crowd_out, rivals) or _too_small(to_crowd_out, rivals)


def _too_few(to_crowd_out: dict[str, dict[str, int]], rivals: Sequence[Rivals]) -> bool:
    """Even if the largest went to every node, all the nodes together would take more pods than there are."""
    needed = 0.0
    available = sum(each.replicas for each in rivals if any(node in each.nodes for node in to_crowd_out))
    for node, amounts in to_crowd_out.items():
        there = [each for each in rivals if node in each.nodes]
        needed += min(_fewest(there, kind, amount) for kind, amount in amounts.items())
        if needed > available:
            return True
    return False


def _fewest(rivals: Sequence[Rivals], kind: str, amount: int) -> float:
    """How many of them it takes to use that much."""
    sizes = sorted(
        (each.requests.get(kind, 0) for each in rivals for _ in range(each.replicas)), reverse=True
    )
    return next((count for count, total in enumerate(accumulate(sizes), 1) if total >= amount), math.inf)


def _too_small(to_crowd_out: dict[str, dict[str, int]], rivals: Sequence[Rivals]) -> bool:
    """Each rival does some share of crowding the pod out of one node, and the shares fall short."""

    def share(rival: Rivals, node: str) -> float:
        shares = (rival.requests.get(kind, 0) / amount for kind, amount in to_crowd_out[node].items())
        return min(max(shares), 1) if node in rival.nodes else 0

    shares = [[share(rival, node) for rival in rivals] for node in to_crowd_out]
    largest = [0.0] * len(rivals)
    # One group of nodes that cannot all be filled is enough, so the hardest to fill are tried first.
    for nodes, on_node in enumerate(sorted(shares, key=sum), 1):
        largest = [max(pair) for pair in zip(largest, on_node, strict=True)]
        if sum(part * rival.replicas for part, rival in zip(largest, rivals, strict=True)) < nodes - 1e-9:
            return True
    return False
