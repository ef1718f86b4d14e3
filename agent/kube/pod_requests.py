"""The requests that move a pod, and the dry runs that show beforehand whether they would work."""

from collections.abc import Iterator
from typing import NamedTuple

from agent.kube.api import DRY_RUN, Api, Json
from agent.kube.errors import ApiError
from agent.kube.pods import Pod, containers

MARK = {"storage.node/moved-by": "steer"}  # the chart's admission policies find our requests by it
ROOT_CA = "kube-root-ca.crt"  # Kubernetes makes this ConfigMap again by itself


class Reference(NamedTuple):
    """An object without which a pod cannot start."""

    kind: str  # ConfigMap or Secret
    namespace: str
    name: str


def admitted(api: Api, manifest: Json) -> Json:
    """The pod as admission would leave it. Nothing is created."""
    return api.call("POST", f"/api/v1/namespaces/{manifest['metadata']['namespace']}/pods", manifest, DRY_RUN)


def references(pod: Json) -> Iterator[Reference]:
    volumes = pod["spec"].get("volumes") or []
    sources = [each for volume in volumes for each in (volume.get("projected") or {}).get("sources") or ()]
    sources += [*volumes, *(volume["csi"] for volume in volumes if "csi" in volume)]
    for container in containers(pod["spec"]):
        sources += container.get("envFrom") or ()
        sources += (variable.get("valueFrom") or {} for variable in container.get("env") or ())
    for source in sources:
        for key, named in source.items():
            if key in ("configMap", "configMapRef", "configMapKeyRef"):
                kind = "ConfigMap"
            elif key in ("secret", "secretRef", "secretKeyRef", "nodePublishSecretRef"):
                kind = "Secret"
            else:
                continue
            name = named.get("secretName") or named.get("name", "")
            if not named.get("optional") and (kind, name) != ("ConfigMap", ROOT_CA):
                yield Reference(kind, pod["metadata"]["namespace"], name)


def exists(api: Api, reference: Reference) -> bool:
    """A dry run of its creation tells, so that we need no right to read any Secret."""
    path = f"/api/v1/namespaces/{reference.namespace}/{reference.kind.lower()}s"
    try:
        api.call("POST", path, {"metadata": {"name": reference.name}}, DRY_RUN)
    except ApiError as error:
        if error.status != 409:
            raise
        return True
    return False


def evict(api: Api, pod: Pod, dry_run: bool = False) -> None:
    """A disruption budget refuses it with 429."""
    body = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace, "labels": MARK},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    }
    api.call("POST", f"{pod.path}/eviction", body, DRY_RUN if dry_run else None)


def nominate(api: Api, path: str, node: str, uid: str | None = None) -> None:
    """The scheduler then keeps a waiting pod's room on that node from every pod of no higher priority."""
    body = {"metadata": {"uid": uid} if uid else {}, "status": {"nominatedNodeName": node}}
    api.unless({404, 409}, "PATCH", f"{path}/status", body)


def bind(api: Api, pod: Pod, node: str, dry_run: bool = False) -> bool:
    """Past the scheduler, and so past our fences and taints. False if the pod has a node, or is gone."""
    body = {
        "metadata": {"name": pod.name, "uid": pod.uid, "labels": MARK},
        "target": {"kind": "Node", "name": node},
    }
    try:
        api.call("POST", f"{pod.path}/binding", body, DRY_RUN if dry_run else None)
    except ApiError as error:
        if error.status not in (404, 409):
            raise
        return False
    return True
