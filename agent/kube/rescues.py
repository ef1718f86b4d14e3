"""The rescue in progress, which a Lease holds so that there is only one, and the calls that move a pod."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from agent.config.schema import Steering
from agent.kube import keys, resources, sleepers
from agent.kube.api import MERGE, Api, Json
from agent.kube.errors import ApiError
from agent.kube.informer import Informer
from agent.kube.pods import Owner, Pod
from agent.kube.record import Stored

LEASE = "storage-proximity-rescue"
MARK = {"storage.node/moved-by": "steer"}  # the chart's admission policies find our requests by it
# Those that make a pod again from a template, and lose no work by it as a Job would.
CONTROLLERS = {
    ("apps/v1", "StatefulSet"): "/apis/apps/v1/namespaces/{}/statefulsets/{}",
    ("apps/v1", "ReplicaSet"): "/apis/apps/v1/namespaces/{}/replicasets/{}",
    ("v1", "ReplicationController"): "/api/v1/namespaces/{}/replicationcontrollers/{}",
}
# How long a hold outlives the pod's grace period. Then the kubelet ends it, whether or not `steer` is there.
HOLD_OUTLIVES = 60


class Rescue(Stored):
    """The Lease's annotation storage.node/rescue."""

    schema_version: Literal[1]
    id: str
    phase: Literal["holding", "evicting", "failed"]
    namespace: str
    pod: str
    uid: str
    owner: Owner
    source: str
    target: str
    grace: int
    was_ready: bool
    siblings: tuple[str, ...] = ()  # the uids of the controller's other pods, to tell the replacement by
    replacement: str = ""  # its uid, once the rescue has failed
    failure: str = ""

    @property
    def hold(self) -> str:
        return f"storage-hold-{self.id}"

    def subject(self) -> dict[str, str]:
        return {"kind": "Pod", "namespace": self.namespace, "name": self.pod, "uid": self.uid}


class Lease(NamedTuple):
    version: str
    rescue: Rescue | None  # None if it cannot be read, which stops rescues as a failure does

    @classmethod
    def of(cls, raw: Json) -> "Lease":
        metadata = raw["metadata"]
        return cls(
            metadata["resourceVersion"], Rescue.parse((metadata.get("annotations") or {}).get(keys.RESCUE))
        )


class Controller(NamedTuple):
    replicas: int  # how many it wants
    template: Pod
    revision: str = ""  # a StatefulSet's, for the pods that it makes from now on
    ordered: bool = False  # it makes no pod until those before it are Ready


def is_hold(pod: Pod) -> bool:
    return sleepers.labels("hold").items() <= pod.labels.items()


def leases(namespace: str) -> str:
    return f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"


def controller(api: Api, namespace: str, owner: Owner) -> Controller | None:
    """None if it is gone, or going."""
    raw = api.find(CONTROLLERS[owner.api_version, owner.kind].format(namespace, owner.name))
    if raw is None or raw["metadata"]["uid"] != owner.uid or "deletionTimestamp" in raw["metadata"]:
        return None
    spec, template = raw["spec"], raw["spec"]["template"]
    metadata = {**(template.get("metadata") or {}), "namespace": namespace, "name": owner.name, "uid": ""}
    return Controller(
        spec.get("replicas", 1),
        Pod.of({"metadata": metadata, "spec": template["spec"]}),
        (raw.get("status") or {}).get("updateRevision", ""),
        spec.get("podManagementPolicy") == "OrderedReady",
    )


def evict(api: Api, pod: Pod, dry_run: bool) -> str:
    """Why it was refused, or nothing."""
    body = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace, "labels": MARK},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    }
    try:
        api.call("POST", f"{pod.path}/eviction", body, query={"dryRun": "All"} if dry_run else None)
    except ApiError as error:
        if error.status == 0 or (error.status >= 500 and not dry_run):
            raise  # it may have happened all the same
        return "a disruption budget forbids it" if error.status == 429 else str(error).partition(";")[0]
    return ""


def nominate(api: Api, pod: Pod, node: str) -> None:
    """The scheduler then keeps that much room on the node from every pod of no higher priority."""
    body = {"metadata": {"uid": pod.uid}, "status": {"nominatedNodeName": node}}
    api.unless({404, 409}, "PATCH", f"{pod.path}/status", body)


def bind(api: Api, pod: Pod, node: str) -> bool:
    """Past the scheduler, and so past our fences and taints."""
    body = {
        "metadata": {"name": pod.name, "uid": pod.uid, "labels": MARK},
        "target": {"kind": "Node", "name": node},
    }
    return api.unless({404, 409}, "POST", f"{pod.path}/binding", body)


class Rescues:
    """Each change of the Lease names the version that it rests on, and fails with 409 if that is outdated."""

    def __init__(self, api: Api, settings: Steering, changed: Callable[[], None]) -> None:
        self._api, self._settings = api, settings
        self._path = f"{leases(settings.namespace)}/{LEASE}"
        query = {"fieldSelector": f"metadata.name={LEASE}"}
        self.informer = Informer(api, "the rescue", leases(settings.namespace), query, Lease.of, changed)

    def fetch(self) -> Lease | None:
        raw = self._api.find(self._path)
        return Lease.of(raw) if raw else None

    def begin(self, rescue: Rescue) -> None:
        metadata = {
            "name": LEASE,
            "annotations": {keys.RESCUE: rescue.text()},
            "ownerReferences": [sleepers.owner(self._api, self._settings)],
        }
        self._api.call("POST", leases(self._settings.namespace), {"metadata": metadata})

    def save(self, lease: Lease, rescue: Rescue) -> Lease:
        metadata = {"resourceVersion": lease.version, "annotations": {keys.RESCUE: rescue.text()}}
        return Lease.of(self._api.call("PATCH", self._path, {"metadata": metadata}, content_type=MERGE))

    def end(self, lease: Lease) -> bool:
        return self._api.unless(
            {404}, "DELETE", self._path, {"preconditions": {"resourceVersion": lease.version}}
        )

    def hold(self, rescue: Rescue, pod: Pod) -> None:
        """Take up the room that the pod needs on the target."""
        requests = resources.quantities({k: v for k, v in pod.requests.items() if k != resources.PODS})
        # The API server wants a limit for whatever cannot be overcommitted.
        limits = {
            k: v for k, v in requests.items() if k not in (resources.CPU, resources.MEMORY, resources.DISK)
        }
        if any(name.startswith("hugepages-") for name in limits):
            requests.setdefault(resources.CPU, "1m")
        spec = sleepers.spec(
            self._settings, "hold", rescue.target, resources={"requests": requests, "limits": limits}
        )
        spec["activeDeadlineSeconds"] = min(rescue.grace + HOLD_OUTLIVES, 2**31 - 1)
        sleepers.create(self._api, self._settings, rescue.hold, spec)

    def release(self, hold: str) -> None:
        sleepers.delete(self._api, self._settings, hold)
