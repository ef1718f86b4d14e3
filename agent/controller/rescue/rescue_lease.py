"""The Lease that keeps the rescues in hand and those that have failed, so that a new leader can carry on."""

from collections.abc import Sequence
from typing import NamedTuple

from agent.api import keys, migrations
from agent.api.rescues import EARLIER, EarlierRescues, Rescue
from agent.api.stored import MAX_ANNOTATION_SIZE
from agent.config.steering import SteeringConfig
from agent.controller import placeholder_pods
from agent.kube.api import MERGE, Api, Json

LEASE = "storage-proximity-rescue"


class Lease(NamedTuple):
    """The Lease as it was read. Its version makes a write fail if another leader has written since."""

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
        return cls(version, tuple(map(migrations.rescue, (*earlier.rescues, newest))))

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


def save(api: Api, settings: SteeringConfig, lease: Lease, rescues: Sequence[Rescue]) -> Lease:
    """It fails with 409 if the Lease has changed since it was read. With no rescues, the Lease goes."""
    path = f"{leases(settings.namespace)}/{LEASE}"
    if not rescues:
        api.unless({404}, "DELETE", path, {"preconditions": {"resourceVersion": lease.version}})
        return Lease()
    notes = {keys.RESCUE: rescues[-1].text(), EARLIER: _earlier(list(rescues[:-1]))}
    if lease.version:
        metadata = {"resourceVersion": lease.version, "annotations": notes}
        return Lease.of(api.call("PATCH", path, {"metadata": metadata}, content_type=MERGE))
    new = {"name": LEASE, "annotations": notes, "ownerReferences": [placeholder_pods.owner(api, settings)]}
    return Lease.of(api.call("POST", leases(settings.namespace), {"metadata": new}))


def _earlier(rescues: list[Rescue]) -> str:
    """The oldest failures make way where an annotation cannot hold them all."""
    while len(text := EarlierRescues(schema_version=1, rescues=tuple(rescues)).text()) > MAX_ANNOTATION_SIZE:
        rescues.remove(next(each for each in rescues if each.failed))
    return text
