"""The exclusions that would make an Akash provider's inventory match the fences."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agent.kube.cluster import Cluster, is_far
from agent.kube.errors import ApiError
from agent.kube.installation import Inventory
from agent.kube.pods import Pod
from agent.policy.inputs import Tier
from agent.policy.units import listed
from agent.steering.orders import CLASS_LABEL, MANAGED


class Standing(NamedTuple):
    """Of one node to one class."""

    word: str  # its tier, or "degraded"; empty if it has neither
    far: bool
    # Akash would take the class's label off an excluded node, and the kubelet's next start then fails these.
    tenants: list[str]

    @property
    def to_exclude(self) -> bool:
        return self.far and not self.tenants


def _classes_of(pod: Pod, cluster: Cluster) -> set[str]:
    required = (each.key for term in pod.node_terms for each in term.labels)
    named = {key.removeprefix(CLASS_LABEL) for key in required if key.startswith(CLASS_LABEL)}
    return named | (cluster.storage.class_names(pod.volumes) if MANAGED in pod.labels else set())


def standings(cluster: Cluster, classes: Sequence[str]) -> dict[str, dict[str, Standing]]:
    """By node and class."""
    found: dict[str, dict[str, Standing]] = {}
    for node in sorted(cluster.nodes, key=lambda node: node.name):
        pods = [(pod.title, _classes_of(pod, cluster)) for pod in cluster.pods if pod.node == node.name]
        for name in classes:
            view = node.for_pool(cluster.storage.pool_of(name))
            word = "degraded" if is_far(view) and view.tier is not Tier.REMOTE else view.tier or ""
            tenants = [title for title, used in pods if name in used]
            found.setdefault(node.name, {})[name] = Standing(word, is_far(view), tenants)
    return found


def exclusions(nodes: dict[str, dict[str, Standing]]) -> list[dict[str, object]]:
    """The value of exclude.node_storage. Akash searches with its filters, so each is anchored."""
    return [
        {"node_filter": "^" + node.replace(".", r"\.") + "$", "classes": far}
        for node, classes in nodes.items()
        if (far := [name for name, standing in classes.items() if standing.to_exclude])
    ]


def spared(nodes: dict[str, dict[str, Standing]]) -> Iterator[str]:
    for node, classes in nodes.items():
        if tenants := sorted({title for each in classes.values() if each.far for title in each.tenants}):
            yield f"{node} is not excluded, since a restart of its kubelet would then fail {listed(tenants)}"


def drift(nodes: dict[str, dict[str, Standing]], live: Inventory) -> Iterator[str]:
    for node, classes in nodes.items():
        try:
            excluded = {
                name for pattern, names in live.excluded if re.search(pattern, node) for name in names
            }
        except re.error as error:
            raise ApiError(
                0, f"a node_filter in {live.name} cannot be read ({error}); simplify it"
            ) from error
        wrong: dict[str, list[str]] = {}
        for name, standing in classes.items():
            if standing.word and (name in excluded) != standing.to_exclude:
                state = standing.word + " and runs storage pods" * (standing.far and name in excluded)
                does = "does not bid" if name in excluded else "bids"
                wrong.setdefault(f"{node} is {state}, but Akash {does}", []).append(name)
        yield from (f"{text} its {', '.join(names)} storage" for text, names in wrong.items())
