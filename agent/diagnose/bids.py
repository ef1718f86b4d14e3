"""Make an Akash provider's storage bids match the tiers."""

import re
from collections.abc import Iterator, Sequence

from agent.kube.errors import ApiError
from agent.kube.installation import Inventory
from agent.kube.node import Node
from agent.policy.inputs import Tier


def exclusions(nodes: Sequence[Node], classes: Sequence[str]) -> list[dict[str, object]]:
    """The value of exclude.node_storage. Akash searches with its filters, so each is anchored."""
    remote = sorted(node.name for node in nodes if node.tier is Tier.REMOTE)
    return [
        {"node_filter": "^" + name.replace(".", r"\.") + "$", "classes": list(classes)} for name in remote
    ]


def drift(nodes: Sequence[Node], classes: Sequence[str], live: Inventory) -> Iterator[str]:
    for node in nodes:
        try:
            excluded = {
                name for pattern, names in live.excluded if re.search(pattern, node.name) for name in names
            }
        except re.error as error:
            raise ApiError(
                0, f"a node_filter in {live.name} cannot be read ({error}); simplify it"
            ) from error
        if node.tier is Tier.REMOTE and (offered := [name for name in classes if name not in excluded]):
            yield f"{node.name} is remote, but Akash bids its {', '.join(offered)} storage"
        elif node.tier not in (None, Tier.REMOTE) and (
            withheld := [name for name in classes if name in excluded]
        ):
            yield f"{node.name} is {node.tier}, but Akash does not bid its {', '.join(withheld)} storage"
