"""Storage pods that run on a remote node."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from agent.kube.api import Api, Json
from agent.kube.node import Node
from agent.policy.inputs import Tier


@dataclass(frozen=True)
class Stranded:
    namespace: str
    name: str
    uid: str
    node: str


def storage_classes(api: Api) -> dict[str, bool]:
    """Whether each class is Ceph's. Ceph CSI's provisioners end in csi.ceph.com."""
    classes = api.items("/apis/storage.k8s.io/v1/storageclasses")
    return {each["metadata"]["name"]: "ceph" in each["provisioner"] for each in classes}


def find(api: Api, nodes: Iterable[Node], selectors: Sequence[str]) -> list[Stranded]:
    """Pods that carry a storage pod's labels, or mount a claim of a Ceph class."""
    remote = [node.name for node in nodes if node.tier is Tier.REMOTE]
    if not remote:
        return []
    classes = storage_classes(api)
    claims = {
        (claim["metadata"]["namespace"], claim["metadata"]["name"])
        for claim in api.items("/api/v1/persistentvolumeclaims")
        if classes.get(claim["spec"].get("storageClassName"))
    }
    found = []
    for node in remote:
        running = f"spec.nodeName={node},status.phase!=Failed,status.phase!=Succeeded"
        for pod in api.items("/api/v1/pods", fieldSelector=running):
            metadata = pod["metadata"]
            if any(owner["kind"] in ("DaemonSet", "Node") for owner in metadata.get("ownerReferences", [])):
                continue  # it cannot be moved
            labelled = any(_matches(selector, metadata.get("labels", {})) for selector in selectors)
            if labelled or any((metadata["namespace"], claim) in claims for claim in _claims(pod)):
                found.append(Stranded(metadata["namespace"], metadata["name"], metadata["uid"], node))
    return found


def _matches(selector: str, labels: Mapping[str, str]) -> bool:
    tests = (part.partition("=") for part in selector.split(","))
    return all(key in labels and value in ("", labels[key]) for key, _, value in tests)


def _claims(pod: Json) -> Iterator[str]:
    for volume in pod["spec"].get("volumes", []):
        if "persistentVolumeClaim" in volume:
            yield volume["persistentVolumeClaim"]["claimName"]
        elif "ephemeral" in volume:
            yield f"{pod['metadata']['name']}-{volume['name']}"
