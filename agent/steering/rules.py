"""Which nodes get a fence, and which are reserved. Pure, so that every copy of `steer` agrees."""

import math
from collections.abc import Sequence

from agent.kube import keys
from agent.kube.node import Node
from agent.policy.inputs import Effect, Tier


def hard_taintable(nodes: Sequence[Node]) -> set[str]:
    """The nodes on which the rules allow a hard taint, whatever taints.effect is."""
    if not any(node.peer().eligible for node in nodes):
        return set()
    return {
        node.name
        for node in nodes
        if node.tier is Tier.REMOTE
        or (
            node.tier is not Tier.ENABLED
            and node.record
            and node.record.degraded
            and node.record.degraded.confirmed
        )
    }


def reserve(nodes: Sequence[Node], size: str) -> dict[str, Effect]:
    """The taint for each reserved node. `size` is a count, or a share of the eligible nodes."""
    near = [node for node in nodes if node.peer().eligible]
    count = math.ceil(len(near) * float(size[:-1]) / 100 - 1e-9) if size.endswith("%") else int(size)
    # Other pods must keep somewhere to run.
    count = max(0, min(count, sum(node.peer().schedulable for node in nodes) - 1))
    # Those already reserved stay. Storage nodes come last, as their taint can only be soft.
    order = [Tier.LOCAL, Tier.NETWORK, Tier.ENABLED]
    near.sort(
        key=lambda node: (keys.RESERVED not in node.taints, order.index(node.tier or Tier.ENABLED), node.name)
    )
    return {node.name: Effect.SOFT if node.tier is Tier.ENABLED else Effect.HARD for node in near[:count]}
