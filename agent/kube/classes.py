"""Storage classes, and which of our pools a pod's volumes need."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from agent.kube.api import Api, Json
from agent.policy.inputs import MAIN_POOL

CLASSES, CLAIMS = "/apis/storage.k8s.io/v1/storageclasses", "/api/v1/persistentvolumeclaims"
DEFAULT = "storageclass.kubernetes.io/is-default-class"
INLINE = ("rbd", "cephfs")


class StorageClass(NamedTuple):
    name: str
    is_ceph: bool
    rbd_pools: tuple[str, ...] = ()  # the one that holds the data comes first
    cluster: str = ""  # with Rook, its namespace
    is_default: bool = False

    @classmethod
    def of(cls, raw: Json) -> "StorageClass":
        metadata, provisioner, parameters = raw["metadata"], raw["provisioner"], raw.get("parameters") or {}
        named = (parameters.get("dataPool"), parameters.get("pool"))
        return cls(
            metadata["name"],
            "ceph" in provisioner,
            tuple(filter(None, named)) if provisioner.endswith("rbd.csi.ceph.com") else (),
            parameters.get("clusterID", ""),
            (metadata.get("annotations") or {}).get(DEFAULT) == "true",
        )


def fetch_all(api: Api) -> list[StorageClass]:
    return [StorageClass.of(raw) for raw in api.items(CLASSES)]


Claim = tuple[str, str]  # its namespace and name


def class_of_claim(raw: Json) -> tuple[Claim, str | None]:
    """None while the claim waits for a default class."""
    return (raw["metadata"]["namespace"], raw["metadata"]["name"]), raw["spec"].get("storageClassName")


class Volumes(NamedTuple):
    claims: tuple[Claim, ...]
    inline_ceph: bool

    @classmethod
    def of(cls, pod: Json) -> "Volumes":
        metadata, volumes = pod["metadata"], pod["spec"].get("volumes") or []
        names = [
            each["persistentVolumeClaim"]["claimName"] for each in volumes if "persistentVolumeClaim" in each
        ]
        names += [f"{metadata['name']}-{each['name']}" for each in volumes if "ephemeral" in each]
        inline = any(
            any(kind in each for kind in INLINE)
            or each.get("csi", {}).get("driver", "").endswith("csi.ceph.com")
            for each in volumes
        )
        return cls(tuple((metadata["namespace"], name) for name in names), inline)


class Needs:
    def __init__(
        self,
        classes: Iterable[StorageClass],
        claims: Iterable[tuple[Claim, str | None]],
        further: Mapping[str, Iterable[str]],
    ) -> None:
        """`further` gives each further pool's storage classes."""
        self._is_ceph, self._claims = {each.name: each.is_ceph for each in classes}, dict(claims)
        self._pools = {name: pool for pool, names in further.items() for name in names}

    def pool_of(self, storage_class: str) -> str:
        return self._pools.get(storage_class, MAIN_POOL)

    def mounts_ceph(self, volumes: Volumes) -> bool:
        return any(self._is_ceph.get(self._claims.get(claim) or "") for claim in volumes.claims)

    def classes(self, volumes: Volumes) -> set[str]:
        return {name for claim in volumes.claims if (name := self._claims.get(claim))}

    def pools(self, volumes: Volumes) -> set[str] | None:
        """Those that a storage pod must be near, or None while the class of some claim is not known."""
        names = [name for claim in volumes.claims if (name := self._claims.get(claim)) is not None]
        if len(names) < len(volumes.claims):
            return None
        found = {self.pool_of(name) for name in names if self._is_ceph.get(name, True)}
        return found | {MAIN_POOL} if volumes.inline_ceph or not found else found
