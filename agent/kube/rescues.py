"""The rescues in hand and those that have failed. A Lease keeps them, so that a new leader can carry on."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from agent.config.schema import Steering
from agent.kube import keys, record, sleepers
from agent.kube.api import MERGE, Api, Json
from agent.kube.pods import Owner
from agent.kube.record import Moment, Stored

LEASE = "storage-proximity-rescue"
EARLIER = "storage.node/earlier-rescues"  # the annotation for all but the newest


class Rescue(Stored):
    """The move of one pod. The newest is the Lease's annotation storage.node/rescue."""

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
    workload: str = ""  # such as StatefulSet/db
    tenant: str = ""  # who owns the namespace
    closed: tuple[str, ...] = ()  # the nodes that holds keep the replacement off
    failed_at: Moment | None = None
    failures: int = 1  # of this workload's rescues, one after another
    settled: bool = False  # after the failure, no replacement is left to look after
    forgiven: bool = False  # another rescue has succeeded since the failure

    @property
    def failed(self) -> bool:
        return self.phase == "failed"

    @property
    def whose(self) -> tuple[str, str]:
        """Its namespace and workload. A record of 0.2.0 names only the controller."""
        return self.namespace, self.workload or f"{self.owner.kind}/{self.owner.name}"

    def subject(self) -> dict[str, str]:
        return {"kind": "Pod", "namespace": self.namespace, "name": self.pod, "uid": self.uid}


class EarlierRescues(Stored):
    schema_version: Literal[1]
    rescues: tuple[Rescue, ...] = ()


class Lease(NamedTuple):
    version: str = ""  # empty if there is no Lease
    rescues: tuple[Rescue, ...] = ()  # the oldest first
    unreadable: bool = False

    @classmethod
    def of(cls, raw: Json | None) -> "Lease":
        if raw is None:
            return cls()
        version, notes = raw["metadata"]["resourceVersion"], raw["metadata"].get("annotations") or {}
        newest = Rescue.parse(notes.get(keys.RESCUE))
        earlier = EarlierRescues.parse(notes.get(EARLIER, '{"schemaVersion":1}'))
        if newest is None or earlier is None:
            return cls(version, unreadable=True)
        return cls(version, (*earlier.rescues, newest))

    @property
    def in_hand(self) -> list[Rescue]:
        return [each for each in self.rescues if not each.failed]

    @property
    def failed(self) -> list[Rescue]:
        return [each for each in self.rescues if each.failed]


def leases(namespace: str) -> str:
    return f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"


def fetch(api: Api, namespace: str) -> Lease:
    return Lease.of(api.find(f"{leases(namespace)}/{LEASE}"))


def save(api: Api, settings: Steering, lease: Lease, rescues: Sequence[Rescue]) -> Lease:
    """It fails with 409 if the Lease has changed since it was read. With no rescues, the Lease goes."""
    path = f"{leases(settings.namespace)}/{LEASE}"
    if not rescues:
        api.unless({404}, "DELETE", path, {"preconditions": {"resourceVersion": lease.version}})
        return Lease()
    notes = {keys.RESCUE: rescues[-1].text(), EARLIER: _earlier(list(rescues[:-1]))}
    if lease.version:
        metadata = {"resourceVersion": lease.version, "annotations": notes}
        return Lease.of(api.call("PATCH", path, {"metadata": metadata}, content_type=MERGE))
    new = {"name": LEASE, "annotations": notes, "ownerReferences": [sleepers.owner(api, settings)]}
    return Lease.of(api.call("POST", leases(settings.namespace), {"metadata": new}))


def _earlier(rescues: list[Rescue]) -> str:
    """The oldest failures make way where an annotation cannot hold them all."""
    while len(text := EarlierRescues(schema_version=1, rescues=tuple(rescues)).text()) > record.LARGEST:
        rescues.remove(next(each for each in rescues if each.failed))
    return text
