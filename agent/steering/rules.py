"""Which nodes get a fence, and which are reserved. Pure, so that every copy of `steer` agrees."""

import math
from collections.abc import Sequence

from agent.kube import keys
from agent.kube.node import Node
from agent.policy import safety
from agent.policy.inputs import Effect, Tier


def hard_taintable(nodes: Sequence[Node]) -> set[str]:
    """The nodes on which the rules allow a hard taint, whatever taints.effect is."""
    return safety.may_be_closed(node.peer() for node in nodes)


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
    return {
        node.name: Effect.SOFT if safety.why_soft(node.tier, any_eligible=True) else Effect.HARD
        for node in near[:count]
    }
