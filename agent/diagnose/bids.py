"""Make an Akash provider's storage bids match the tiers."""

import re
from collections.abc import Iterator, Sequence

from agent.kube.errors import ApiError
from agent.kube.installation import Inventory
from agent.kube.node import Node, classes_by_pool
from agent.policy.inputs import MAIN_POOL, Tier


def _tiers(nodes: Sequence[Node], classes: Sequence[str]) -> Iterator[tuple[Node, dict[str, Tier | None]]]:
    """Each node, with its tier for each class."""
    pools = {name: pool for pool, names in classes_by_pool(nodes).items() for name in names}
    for node in sorted(nodes, key=lambda node: node.name):
        yield node, {name: node.for_pool(pools.get(name, MAIN_POOL)).tier for name in classes}


def exclusions(nodes: Sequence[Node], classes: Sequence[str]) -> list[dict[str, object]]:
    """The value of exclude.node_storage. Akash searches with its filters, so each is anchored."""
    return [
        {"node_filter": "^" + node.name.replace(".", r"\.") + "$", "classes": far}
        for node, tiers in _tiers(nodes, classes)
        if (far := [name for name in classes if tiers[name] is Tier.REMOTE])
    ]


def drift(nodes: Sequence[Node], classes: Sequence[str], live: Inventory) -> Iterator[str]:
    for node, tiers in _tiers(nodes, classes):
        try:
            excluded = {
                name for pattern, names in live.excluded if re.search(pattern, node.name) for name in names
            }
        except re.error as error:
            raise ApiError(
                0, f"a node_filter in {live.name} cannot be read ({error}); simplify it"
            ) from error
        for tier in Tier:
            far = tier is Tier.REMOTE
            if wrong := [name for name in classes if tiers[name] is tier and (name in excluded) != far]:
                does = "bids" if far else "does not bid"
                yield f"{node.name} is {tier}, but Akash {does} its {', '.join(wrong)} storage"
