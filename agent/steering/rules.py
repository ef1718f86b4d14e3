"""Which nodes get a fence, and which are reserved. Pure, so that every copy of `steer` agrees."""

import math
from collections.abc import Sequence

from agent.kube import keys
from agent.kube.node import Node
from agent.policy import safety
from agent.policy.inputs import MAIN_POOL, Effect, Tier

# Storage nodes come last, as their taint can only be soft.
RESERVE_ORDER = [Tier.LOCAL, Tier.NETWORK, Tier.ENABLED]


def closed_pools(nodes: Sequence[Node], pools: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """For each node that has any, the pools whose tenants the rules allow to be kept off it for certain."""
    closed = {pool: safety.may_be_closed(node.for_pool(pool).peer() for node in nodes) for pool in pools}
    found = {node.name: tuple(pool for pool in pools if node.name in closed[pool]) for node in nodes}
    return {name: each for name, each in found.items() if each}


def reserve(nodes: Sequence[Node], size: str, pools: Sequence[str] = (MAIN_POOL,)) -> dict[str, Effect]:
    """The taint for each reserved node. `size` is a count for each pool, or a share of its eligible nodes."""
    by_pool = [_reserve_for([node.for_pool(pool) for node in nodes], size) for pool in pools]
    # The pools choose in turn, and other pods must keep somewhere to run.
    ranked = sorted(
        ((place, name) for names in by_pool for place, name in enumerate(names)), key=lambda e: e[0]
    )
    room = max(0, sum(node.peer().schedulable for node in nodes) - 1)
    chosen = list(dict.fromkeys(name for _, name in ranked))[:room]
    return {
        node.name: Effect.SOFT
        if any(safety.why_soft(node.for_pool(pool).tier, any_eligible=True) for pool in pools)
        else Effect.HARD
        for node in nodes
        if node.name in chosen
    }


def _reserve_for(nodes: Sequence[Node], size: str) -> list[str]:
    near = [node for node in nodes if node.peer().eligible]
    count = math.ceil(len(near) * float(size[:-1]) / 100 - 1e-9) if size.endswith("%") else int(size)
    # Those already reserved stay.
    near.sort(
        key=lambda n: (keys.RESERVED not in n.taints, RESERVE_ORDER.index(n.tier or Tier.ENABLED), n.name)
    )
    return [node.name for node in near[:count]]
