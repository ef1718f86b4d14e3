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
    rbd_pools: tuple[str, ...] = ()  # The one that holds the data comes first.
    cluster_id: str = ""  # With Rook: its namespace, or the id of a RADOS namespace or subvolume group.
    is_default: bool = False
    waits_for_scheduler: bool = False  # A volume is made only once the scheduler has chosen a node.
    filesystem: str = ""  # Of a CephFS class.
    filesystem_pool: str = ""  # If it names none, its files go to the filesystem's first data pool.

    @classmethod
    def of(cls, raw: Json) -> "StorageClass":
        metadata, provisioner, parameters = raw["metadata"], raw["provisioner"], raw.get("parameters") or {}
        named = (parameters.get("dataPool"), parameters.get("pool"))
        is_cephfs = provisioner.endswith("cephfs.csi.ceph.com")
        return cls(
            name=metadata["name"],
            is_ceph=is_ceph_driver(provisioner),
            rbd_pools=tuple(filter(None, named)) if provisioner.endswith("rbd.csi.ceph.com") else (),
            cluster_id=parameters.get("clusterID", ""),
            is_default=(metadata.get("annotations") or {}).get(DEFAULT) == "true",
            waits_for_scheduler=raw.get("volumeBindingMode") == "WaitForFirstConsumer",
            filesystem=parameters.get("fsName", "") if is_cephfs else "",
            filesystem_pool=parameters.get("pool", "") if is_cephfs else "",
        )


def fetch_all(api: Api) -> list[StorageClass]:
    return [StorageClass.of(raw) for raw in api.items(CLASSES)]
