"""Storage classes, and how a Ceph driver is told from another."""

from typing import NamedTuple

from agent.kube.api import Api, Json

CLASSES = "/apis/storage.k8s.io/v1/storageclasses"
DEFAULT = "storageclass.kubernetes.io/is-default-class"


def is_ceph_driver(name: str) -> bool:
    """Of a CSI driver, a provisioner, or one of Kubernetes' built-in kinds of volume."""
    return "ceph" in name or name in ("rbd", "kubernetes.io/rbd")


class StorageClass(NamedTuple):
    """A StorageClass, reduced to what tells whether its volumes are Ceph's, and in which pool."""

    name: str
    is_ceph: bool
    rbd_pools: tuple[str, ...] = ()  # the one that holds the data comes first
    cluster: str = ""  # with Rook, its namespace
    is_default: bool = False
    waits_for_scheduler: bool = False  # a volume is made only once the scheduler has chosen a node

    @classmethod
    def of(cls, raw: Json) -> "StorageClass":
        metadata, provisioner, parameters = raw["metadata"], raw["provisioner"], raw.get("parameters") or {}
        named = (parameters.get("dataPool"), parameters.get("pool"))
        return cls(
            metadata["name"],
            is_ceph_driver(provisioner),
            tuple(filter(None, named)) if provisioner.endswith("rbd.csi.ceph.com") else (),
            parameters.get("clusterID", ""),
            (metadata.get("annotations") or {}).get(DEFAULT) == "true",
            raw.get("volumeBindingMode") == "WaitForFirstConsumer",
        )


def fetch_all(api: Api) -> list[StorageClass]:
    return [StorageClass.of(raw) for raw in api.items(CLASSES)]
