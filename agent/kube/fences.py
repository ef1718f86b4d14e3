"""Fence pods: their required anti-affinity keeps the scheduler from putting storage pods on their node."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from agent.config.schema import Steering
from agent.kube import keys
from agent.kube.api import Api, Json
from agent.kube.errors import ApiError
from agent.kube.informer import Informer

LABELS = {"app.kubernetes.io/name": "storage-proximity", "app.kubernetes.io/component": "fence"}


@dataclass(frozen=True)
class Fence:
    name: str
    node: str
    ended: bool  # the scheduler ignores a pod that has failed
    leaving: bool


def _fence(raw: Json) -> Fence:
    ended = raw.get("status", {}).get("phase") in ("Failed", "Succeeded")
    return Fence(
        raw["metadata"]["name"],
        raw["spec"].get("nodeName", ""),
        ended,
        "deletionTimestamp" in raw["metadata"],
    )


def _term(selector: str, pool: str | None) -> Json:
    tests = [
        {"key": key, "operator": "In", "values": [value]} if value else {"key": key, "operator": "Exists"}
        for key, _, value in (part.partition("=") for part in selector.split(","))
    ]
    # This also fits where the label is absent, since the class is not known yet.
    needing = [{"key": keys.NEEDS_POOL + pool, "operator": "NotIn", "values": ["false"]}] if pool else []
    return {
        "labelSelector": {"matchExpressions": tests + needing},
        "namespaceSelector": {"matchExpressions": needing} if pool else {},
        "topologyKey": "kubernetes.io/hostname",
    }


class Fences:
    def __init__(
        self, api: Api, settings: Steering, pools: Sequence[str], changed: Callable[[], None]
    ) -> None:
        self._api, self._settings, self._pools = api, settings, set(pools)
        self._pods = f"/api/v1/namespaces/{settings.namespace}/pods"
        selector = ",".join(f"{key}={value}" for key, value in LABELS.items())
        self.informer = Informer(api, "fences", self._pods, {"labelSelector": selector}, _fence, changed)

    def name(self, node: str, closed: Sequence[str]) -> str:
        """The same from every copy of `steer`, and different when the pod would be."""
        digest = hashlib.sha256(json.dumps(self._spec(node, closed)).encode()).hexdigest()[:8]
        return f"storage-fence-{node[:40].replace('.', '-')}-{digest}"

    def create(self, node: str, closed: Sequence[str]) -> bool:
        """Against the tenants of the `closed` pools."""
        settings = self._settings
        owner = self._api.get(
            f"/apis/apps/v1/namespaces/{settings.namespace}/deployments/{settings.deployment}"
        )
        # A controller reference lets `kubectl drain` evict the fence, and removes it with the Deployment.
        reference = {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "name": settings.deployment,
            "controller": True,
        }
        metadata = {
            "name": self.name(node, closed),
            "labels": LABELS,
            "ownerReferences": [reference | {"uid": owner["metadata"]["uid"]}],
        }
        return self._unless(409, "POST", self._pods, {"metadata": metadata, "spec": self._spec(node, closed)})

    def delete(self, fence: Fence) -> bool:
        return self._unless(404, "DELETE", f"{self._pods}/{fence.name}", {"gracePeriodSeconds": 0})

    def _unless(self, already_done: int, method: str, path: str, body: Json) -> bool:
        try:
            self._api.call(method, path, body)
        except ApiError as error:
            if error.status != already_done:
                raise
            return False
        return True

    def _spec(self, node: str, closed: Sequence[str]) -> Json:
        settings = self._settings
        restricted = {
            "runAsUser": 65534,
            "runAsNonRoot": True,
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        }
        container = {"name": "fence", "image": settings.fence.image, "command": ["sleep", "infinity"]}
        pools = [None] if set(closed) == self._pools else closed
        terms = [_term(selector, pool) for selector in settings.storage_pods for pool in pools]
        return {
            # Bound directly, since the scheduler would preempt tenants to satisfy the anti-affinity.
            "nodeName": node,
            "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}},
            "priorityClassName": settings.fence.priority_class,
            "tolerations": [{"operator": "Exists"}],
            "terminationGracePeriodSeconds": 0,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "imagePullSecrets": [{"name": name} for name in settings.fence.image_pull_secrets],
            "containers": [container | {"securityContext": restricted}],
        }
