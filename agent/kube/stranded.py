"""Storage pods that run on a node which is remote from a pool that they need."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from agent.kube import classes
from agent.kube.api import Api
from agent.kube.classes import Needs, Volumes
from agent.kube.node import Node, classes_by_pool
from agent.policy.inputs import Tier


@dataclass(frozen=True)
class Stranded:
    namespace: str
    name: str
    uid: str
    node: str
    pools: tuple[str, ...]  # those that it is far from


def remote_pools(nodes: Iterable[Node]) -> dict[str, set[str]]:
    """For each node that is remote from some."""
    found = {node.name: {p for p in node.pools if node.for_pool(p).tier is Tier.REMOTE} for node in nodes}
    return {name: pools for name, pools in found.items() if pools}


def find(api: Api, nodes: Sequence[Node], selectors: Sequence[str]) -> list[Stranded]:
    """Pods that carry a storage pod's labels, or mount a claim of a Ceph class."""
    if not (remote := remote_pools(nodes)):
        return []
    claims = map(classes.class_of_claim, api.items(classes.CLAIMS))
    needs, found = Needs(classes.fetch_all(api), claims, classes_by_pool(nodes)), []
    for node, far in remote.items():
        running = f"spec.nodeName={node},status.phase!=Failed,status.phase!=Succeeded"
        for pod in api.items("/api/v1/pods", fieldSelector=running):
            metadata, volumes = pod["metadata"], Volumes.of(pod)
            if any(owner["kind"] in ("DaemonSet", "Node") for owner in metadata.get("ownerReferences", [])):
                continue  # it cannot be moved
            labelled = any(_matches(selector, metadata.get("labels", {})) for selector in selectors)
            if (labelled or needs.mounts_ceph(volumes)) and (missed := far & (needs.pools(volumes) or far)):
                names = metadata["namespace"], metadata["name"], metadata["uid"]
                found.append(Stranded(*names, node, tuple(sorted(missed))))
    return found


def _matches(selector: str, labels: Mapping[str, str]) -> bool:
    tests = (part.partition("=") for part in selector.split(","))
    return all(key in labels and value in ("", labels[key]) for key, _, value in tests)
