"""Pods and volumes for the steering tests."""

from itertools import count

from lab.sandbox import LabError, wait_for

CEPH, OTHER = "beta3", "local-path"
numbers = count()


def add_storage_classes(kube):
    for name, provisioner in ((CEPH, "rook-ceph.rbd.csi.ceph.com"), (OTHER, "example.com/local")):
        body = {"metadata": {"name": name}, "provisioner": provisioner}
        kube.request("POST", "/apis/storage.k8s.io/v1/storageclasses", body)


def claim_spec(storage_class):
    return {
        "storageClassName": storage_class,
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    }


def pod_spec(cpu="400m", **extra):
    container = {"name": "app", "image": "app", "resources": {"requests": {"cpu": cpu}}}
    return {"terminationGracePeriodSeconds": 0, "containers": [container], **extra}


def mount(claim):
    return {"name": claim, "persistentVolumeClaim": {"claimName": claim}}


class Tenant:
    def __init__(self, kube):
        self.kube, self.name = kube, f"tenant{next(numbers)}"
        self.api = f"/api/v1/namespaces/{self.name}"
        kube.request("POST", "/api/v1/namespaces", {"metadata": {"name": self.name}})
        wait_for("a service account", lambda: kube.get(f"{self.api}/serviceaccounts/default"))

    def volume(self, claim, storage_class=CEPH):
        """What a provisioner would make for that claim."""
        name = f"{self.name}-{claim}"
        spec = {
            "storageClassName": storage_class,
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Gi"},
            "claimRef": {"namespace": self.name, "name": claim},
            "csi": {"driver": "lab.example.com", "volumeHandle": name},
        }
        self.kube.request("POST", "/api/v1/persistentvolumes", {"metadata": {"name": name}, "spec": spec})

    def claim(self, name, storage_class=CEPH, provisioned=True):
        if provisioned:
            self.volume(name, storage_class)
        body = {"metadata": {"name": name}, "spec": claim_spec(storage_class)}
        self.kube.request("POST", f"{self.api}/persistentvolumeclaims", body)

    def pod(self, name, metadata=None, dry_run=False, **spec):
        body = {"metadata": {"name": name, **(metadata or {})}, "spec": pod_spec(**spec)}
        return self.kube.request("POST", f"{self.api}/pods{'?dryRun=All' * dry_run}", body)

    def akash_service(self, name, persistent, storage_class=CEPH, provisioned=True):
        """As Akash builds them: a StatefulSet if it has storage, else a Deployment; no tolerations."""
        labels = {
            "akash.network": "true",
            "akash.network/manifest-service": name,
            "akash.network/namespace": self.name,
        }
        managed = {"matchExpressions": [{"key": "akash.network", "operator": "In", "values": ["true"]}]}
        affinity = {
            "nodeAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [managed]}
            }
        }
        template = {
            "metadata": {"labels": labels},
            "spec": pod_spec(affinity=affinity, automountServiceAccountToken=False),
        }
        spec = {"replicas": 1, "selector": {"matchLabels": labels}, "template": template}
        if persistent and provisioned:
            self.volume(f"data-{name}-0", storage_class)
        if persistent:
            spec["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim_spec(storage_class)}]
        kind = "statefulsets" if persistent else "deployments"
        body = {"metadata": {"name": name, "labels": labels}, "spec": spec}
        self.kube.request("POST", f"/apis/apps/v1/namespaces/{self.name}/{kind}", body)

    def scheduled(self, total):
        """Wait for that many pods to be bound, and return each one's node."""

        def check():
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

    def remove(self):
        for kind in ("statefulsets", "deployments", "replicasets"):
            self.kube.request("DELETE", f"/apis/apps/v1/namespaces/{self.name}/{kind}")
        # A controller may make one more pod before it learns that it is gone.
        wait_for(
            "the pods to go",
            lambda: not self.kube.request("DELETE", f"{self.api}/pods?gracePeriodSeconds=0")["items"],
        )
