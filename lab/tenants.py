"""Tenants' pods and volumes."""

from itertools import count
from typing import Any

from lab.kube import CEPH_DRIVER, Kube
from lab.sandbox import LabError, wait_for

CEPH, OTHER = "beta3", "local-path"
OTHER_DRIVER = "local.example.com"
CLASS_LABEL = "akash.network/capabilities.storage.class."
VOLUMES = "/api/v1/persistentvolumes"
Json = dict[str, Any]
numbers = count()


def add_storage_classes(kube: Kube) -> None:
    for name, provisioner in ((CEPH, CEPH_DRIVER), (OTHER, OTHER_DRIVER)):
        body = {"metadata": {"name": name}, "provisioner": provisioner}
        kube.request("POST", "/apis/storage.k8s.io/v1/storageclasses", body)


def claim_spec(storage_class: str | None) -> Json:
    return {
        "storageClassName": storage_class,
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    }


def pod_spec(cpu: str = "400m", gpus: int = 0, **extra: object) -> Json:
    resources = {"requests": {"cpu": cpu}, "limits": {"nvidia.com/gpu": gpus} if gpus else {}}
    container = {"name": "app", "image": "app", "resources": resources}
    return {"terminationGracePeriodSeconds": 0, "containers": [container], **extra}


def requiring(*tests: Json) -> Json:
    """A pod's affinity."""
    terms = {"nodeSelectorTerms": [{"matchExpressions": list(tests)}]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}


def label_for_akash(kube: Kube, *classes: str) -> None:
    """As its inventory operator does."""
    kube.kubectl(
        "label", "nodes", "--all", "akash.network=true", *(f"{CLASS_LABEL}{name}=1" for name in classes)
    )


def mount(claim: str) -> Json:
    return {"name": claim, "persistentVolumeClaim": {"claimName": claim}}


class Tenant:
    def __init__(self, kube: Kube) -> None:
        self.kube, self.name = kube, f"tenant{next(numbers)}"
        self.api = f"/api/v1/namespaces/{self.name}"
        kube.request("POST", "/api/v1/namespaces", {"metadata": {"name": self.name}})
        wait_for("a service account", lambda: kube.get(f"{self.api}/serviceaccounts/default"))

    def volume(self, claim: str, storage_class: str = CEPH, **extra: object) -> None:
        """What a provisioner would make for that claim."""
        name = f"{self.name}-{claim}"
        spec = {
            "storageClassName": storage_class,
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Gi"},
            "claimRef": {"namespace": self.name, "name": claim},
            "csi": {"driver": OTHER_DRIVER if storage_class == OTHER else CEPH_DRIVER, "volumeHandle": name},
            **extra,
        }
        self.kube.request("POST", VOLUMES, {"metadata": {"name": name}, "spec": spec})
        # A claim that the controller sees before its volume stays unbound until the next resync, in 15 s.
        self.kube.wait_for_phase(f"{VOLUMES}/{name}", "Available", "Bound")

    def claim(self, name: str, storage_class: str = CEPH, provisioned: bool = True, **volume: Any) -> None:
        if provisioned:
            self.volume(name, storage_class, **volume)
        spec = claim_spec(storage_class) | {"accessModes": volume.get("accessModes", ["ReadWriteOnce"])}
        body = {"metadata": {"name": name}, "spec": spec}
        self.kube.request("POST", f"{self.api}/persistentvolumeclaims", body)
        if provisioned:
            self.kube.wait_for_phase(f"{self.api}/persistentvolumeclaims/{name}", "Bound")

    def pod(self, name: str, metadata: Json | None = None, dry_run: bool = False, **spec: Any) -> Any:
        body = {"metadata": {"name": name, **(metadata or {})}, "spec": pod_spec(**spec)}
        return self.kube.request("POST", f"{self.api}/pods{'?dryRun=All' * dry_run}", body)

    def workload(
        self, kind: str, name: str, labels: Json, pod: Json, replicas: int = 1, **extra: object
    ) -> None:
        template = {"metadata": {"labels": labels}, "spec": pod}
        spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template, **extra}
        body = {"metadata": {"name": name, "labels": labels}, "spec": spec}
        self.kube.request("POST", f"/apis/apps/v1/namespaces/{self.name}/{kind}", body)

    def database(
        self,
        name: str,
        labels: Json | None = None,
        storage_class: str = CEPH,
        provisioned: bool = True,
        replicas: int = 1,
        template: Json | None = None,
        **spec: Any,
    ) -> None:
        """A StatefulSet with a volume for each pod."""
        for number in range(replicas if provisioned else 0):
            self.volume(f"data-{name}-{number}", storage_class)
        claims = [{"metadata": {"name": "data"}, "spec": claim_spec(storage_class)}]
        labels = {"app": name, **(labels or {})}
        extra = {"volumeClaimTemplates": claims, **({"template": template} if template else {})}
        self.workload("statefulsets", name, labels, pod_spec(**spec), replicas, **extra)

    def akash_service(
        self, name: str, persistent: bool, storage_class: str = CEPH, provisioned: bool = True, **spec: Any
    ) -> None:
        """As Akash builds them: a StatefulSet if it has storage, else a Deployment; no tolerations."""
        labels = {
            "akash.network": "true",
            "akash.network/manifest-service": name,
            "akash.network/namespace": self.name,
        }
        tests = [{"key": "akash.network", "operator": "In", "values": ["true"]}]
        tests += [{"key": CLASS_LABEL + storage_class, "operator": "Gt", "values": ["0"]}] * persistent
        spec |= {"affinity": requiring(*tests), "automountServiceAccountToken": False}
        if persistent:
            self.database(name, labels, storage_class, provisioned, **spec)
        else:
            self.workload("deployments", name, labels, pod_spec(**spec))

    def pods(self) -> dict[str, Any]:
        return {pod["metadata"]["name"]: pod for pod in self.kube.get(f"{self.api}/pods")["items"]}

    def events(self) -> list[tuple[str, str, str]]:
        """Ours, in order: the pod, the reason and the message."""
        found = self.kube.get(f"{self.api}/events?fieldSelector=source=storage-proximity")["items"]
        found.sort(key=lambda each: int(each["metadata"]["resourceVersion"]))
        return [(each["involvedObject"]["name"], each["reason"], each["message"]) for each in found]

    def scheduled(self, total: int) -> dict[str, str | None]:
        """Wait for that many pods to be bound, and return each one's node."""

        def check() -> dict[str, str | None]:
            pods = self.kube.get(f"{self.api}/pods")["items"]
            nodes = {pod["metadata"]["name"]: pod["spec"].get("nodeName") for pod in pods}
            if sum(map(bool, nodes.values())) < total:
                raise LabError(
                    str(
                        [pod["status"].get("conditions") for pod in pods if "nodeName" not in pod["spec"]][:1]
                    )
                )
            return nodes

        return wait_for(f"{total} pods", check, timeout=180, every=0.5)

    def remove(self) -> None:
        for kind in ("statefulsets", "deployments", "replicasets"):
            self.kube.request("DELETE", f"/apis/apps/v1/namespaces/{self.name}/{kind}")
        # A controller may make one more pod before it learns that it is gone.
        wait_for(
            "the pods to go",
            lambda: not self.kube.request("DELETE", f"{self.api}/pods?gracePeriodSeconds=0")["items"],
        )
