"""The controllers that make a pod again from a template, and the pod that each would make."""

from dataclasses import dataclass

from agent.api.owner import Owner
from agent.kube import selectors
from agent.kube.api import Api, Json
from agent.kube.pods import Pod
from agent.kube.selectors import Selector

# Not a Job's, which would lose its work.
PATHS = {
    ("apps/v1", "StatefulSet"): "/apis/apps/v1/namespaces/{}/statefulsets/{}",
    ("apps/v1", "ReplicaSet"): "/apis/apps/v1/namespaces/{}/replicasets/{}",
    ("v1", "ReplicationController"): "/api/v1/namespaces/{}/replicationcontrollers/{}",
}
REVISION = "controller-revision-hash"
STATEFUL_LABELS = (REVISION, "statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index")


@dataclass(frozen=True)
class Controller:
    """A StatefulSet, ReplicaSet or ReplicationController."""

    owner: Owner
    raw: Json

    @property
    def replicas(self) -> int:
        return int(self.raw["spec"].get("replicas", 1))

    @property
    def selector(self) -> Selector:
        chosen = self.raw["spec"]["selector"]
        is_plain = self.owner.kind == "ReplicationController"
        return selectors.of_labels(chosen) if is_plain else selectors.of_raw(chosen)

    @property
    def _first_ordinal(self) -> int:
        return int((self.raw["spec"].get("ordinals") or {}).get("start", 0))

    def _position(self, name: str) -> int:
        """Among a StatefulSet's pods, counted from 0."""
        ordinal = name.rpartition("-")[2]
        return int(ordinal) - self._first_ordinal if ordinal.isdecimal() else -1

    def wants(self, name: str, others: int) -> bool:
        """Whether it would make the pod of that name again, beside so many others."""
        if self.owner.kind == "StatefulSet" and not 0 <= self._position(name) < self.replicas:
            return False
        return others < self.replicas

    def must_be_ready_before(self, pod: Pod) -> range:
        """The ordinals that a StatefulSet waits for before it makes that pod."""
        ordered = self.raw["spec"].get("podManagementPolicy") == "OrderedReady"
        return (
            range(self._first_ordinal, self._first_ordinal + self._position(pod.name))
            if ordered
            else range(0)
        )

    def is_revision_of(self, pod: Pod) -> bool:
        """Whether a StatefulSet made that pod from today's template, and would use the same again."""
        if self.owner.kind != "StatefulSet":
            return True
        spec, status = self.raw["spec"], self.raw.get("status") or {}
        partition = ((spec.get("updateStrategy") or {}).get("rollingUpdate") or {}).get("partition", 0)
        next_revision = status.get(
            "currentRevision" if self._position(pod.name) < partition else "updateRevision"
        )
        is_seen = status.get("observedGeneration") == self.raw["metadata"].get("generation")
        return is_seen and pod.labels.get(REVISION) == status.get("updateRevision") == next_revision

    def replacement(self, pod: Pod) -> Json:
        """What it would ask the API server for. The name differs, since the pod still has its own."""
        template = self.raw["spec"]["template"]
        given, spec = template.get("metadata") or {}, dict(template["spec"])
        labels = dict(given.get("labels") or {})
        if self.owner.kind == "StatefulSet":
            labels |= {key: pod.labels[key] for key in STATEFUL_LABELS if key in pod.labels}
            claimed = [
                each["metadata"]["name"] for each in self.raw["spec"].get("volumeClaimTemplates") or ()
            ]
            volumes = [
                {"name": n, "persistentVolumeClaim": {"claimName": f"{n}-{pod.name}"}} for n in claimed
            ]
            volumes += [each for each in spec.get("volumes") or () if each["name"] not in claimed]
            spec |= {
                "volumes": volumes,
                "hostname": pod.name,
                "subdomain": self.raw["spec"].get("serviceName", ""),
            }
        owner = {"apiVersion": self.owner.api_version, "kind": self.owner.kind, "name": self.owner.name}
        metadata = {
            "name": f"{pod.name[:50].rstrip('.-')}-{pod.uid[:8]}",
            "namespace": pod.namespace,
            "labels": labels,
            "annotations": given.get("annotations") or {},
            "ownerReferences": [owner | {"uid": self.owner.uid, "controller": True}],
        }
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def fetch(api: Api, namespace: str, owner: Owner) -> Controller | None:
    """None if it is gone, or going."""
    raw = api.find(PATHS[owner.api_version, owner.kind].format(namespace, owner.name))
    if raw is None or raw["metadata"]["uid"] != owner.uid or "deletionTimestamp" in raw["metadata"]:
        return None
    return Controller(owner, raw)
