"""Fence pods: their required anti-affinity keeps the scheduler from putting storage pods on their node."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from agent.api import keys
from agent.config.steering import SteeringConfig
from agent.controller import placeholder_pods
from agent.kube import selectors
from agent.kube.api import Api, Json
from agent.kube.clock import Clock
from agent.kube.informer import Informer
from agent.kube.pods import REQUIRED, Pod

LABELS = placeholder_pods.labels("fence")
SELECTOR = ",".join(f"{key}={value}" for key, value in LABELS.items())
# Cluster Autoscaler then removes a fenced node as it would any other.
ANNOTATIONS = {"cluster-autoscaler.kubernetes.io/daemonset-pod": "true", **placeholder_pods.NOT_TO_BE_EVICTED}


@dataclass(frozen=True)
class Fence:
    """A fence pod, as the watch shows it."""

    name: str
    node: str
    ended: bool  # the scheduler ignores a pod that has failed
    terminating: bool
    message: str  # the kubelet's, if it has refused the pod


def _fence(raw: Json) -> Fence:
    ended = raw.get("status", {}).get("phase") in ("Failed", "Succeeded")
    return Fence(
        raw["metadata"]["name"],
        raw["spec"].get("nodeName", ""),
        ended,
        "deletionTimestamp" in raw["metadata"],
        raw.get("status", {}).get("message", ""),
    )


def _term(selector: str, pool: str | None) -> Json:
    tests = [each.raw() for each in selectors.of_text(selector)]
    # This also fits where the label is absent, since the class is not known yet.
    needing = [{"key": keys.NEEDS_POOL + pool, "operator": "NotIn", "values": ["false"]}] if pool else []
    return {
        "labelSelector": {"matchExpressions": tests + needing},
        "namespaceSelector": {"matchExpressions": needing} if pool else {},
        "topologyKey": "kubernetes.io/hostname",
    }


def closes(fence: Pod, pools: Sequence[str]) -> list[str]:
    """Those of the pools whose tenants a fence keeps off its node."""
    named = {each.key for term in fence.anti_affinity for each in term.selector}
    return [pool for pool in pools if keys.NEEDS_POOL + pool in named] or list(pools)


class Fences:
    """Watches, names, creates and deletes the fence pods. FenceKeeper decides which there should be."""

    def __init__(
        self,
        api: Api,
        settings: SteeringConfig,
        pools: Sequence[str],
        changed: Callable[[], None],
        clock: Clock,
    ) -> None:
        self._api, self._settings, self._pools = api, settings, set(pools)
        query = {"labelSelector": SELECTOR}
        self.informer = Informer(
            api, "fences", placeholder_pods.path(settings), query, _fence, changed, clock=clock
        )

    def name(self, node: str, closed: Sequence[str]) -> str:
        """It changes when the pod would, which shows that a standing fence is outdated."""
        whole = json.dumps([self._spec(node, closed), ANNOTATIONS])
        digest = hashlib.sha256(whole.encode()).hexdigest()[:8]
        return f"storage-fence-{node[:40].replace('.', '-')}-{digest}"

    def create(self, node: str, closed: Sequence[str]) -> bool:
        """Against the tenants of the `closed` pools."""
        return placeholder_pods.create(
            self._api, self._settings, self.name(node, closed), self._spec(node, closed), ANNOTATIONS
        )

    def delete(self, fence: Fence) -> bool:
        return placeholder_pods.delete(self._api, self._settings, fence.name)

    def _spec(self, node: str, closed: Sequence[str]) -> Json:
        pools = [None] if set(closed) == self._pools else closed
        terms = [_term(selector, pool) for selector in self._settings.storage_pods for pool in pools]
        affinity = {"podAntiAffinity": {REQUIRED: terms}}
        return placeholder_pods.spec(self._settings, "fence", node) | {"affinity": affinity}
