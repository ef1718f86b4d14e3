"""Rook's CephFilesystems, and the parts of a cluster that a storage class names by an id of their own."""

from collections.abc import Mapping
from typing import NamedTuple

from agent.kube.api import Api, Json, dig
from agent.rook.rook_cluster import listed

# Each of these has a clusterID, which is a hash unless the operator chose one.
PARTS = ("cephblockpoolradosnamespaces", "cephfilesystemsubvolumegroups")


class Filesystem(NamedTuple):
    """A CephFilesystem."""

    name: str
    data_pools: Mapping[str, Json]  # Each spec by the pool's name in Ceph, the default pool first.

    @classmethod
    def of(cls, raw: Json) -> "Filesystem":
        name, spec = raw["metadata"]["name"], dig(raw, "spec")
        data_pools = {}
        for number, pool in enumerate(spec.get("dataPools") or ()):
            if pool.get("name") and spec.get("preservePoolNames"):
                data_pools[pool["name"]] = pool
            else:
                data_pools[f"{name}-{pool.get('name') or f'data{number}'}"] = pool
        return cls(name, data_pools)


def fetch_all(api: Api, namespace: str) -> list[Filesystem]:
    return [Filesystem.of(raw) for raw in listed(api, "cephfilesystems", namespace)]


def part_ids(api: Api, namespace: str) -> dict[str, str]:
    """The clusterID of each RADOS namespace and subvolume group, with the data pool that a group may name."""
    return {
        cluster_id: dig(raw, "spec").get("dataPoolName", "")
        for plural in PARTS
        for raw in listed(api, plural, namespace)
        if (cluster_id := dig(raw, "status", "info").get("clusterID"))
    }
