"""Which probe pools the storage classes call for, and which tenants' pools each may copy. Pure.

The chart finds the same where it can read the cluster (templates/_pools.tpl).
"""

import re
from collections.abc import Mapping, Sequence

from agent.kube.classes import StorageClass
from agent.rook.blockpools import BlockPool, Placement
from agent.rook.placement import steps, tenant_pools
from agent.rook.rook_cluster import CephCluster
from agent.rules.inputs import MAIN_POOL

Osds = tuple[str, ...]  # what a CRUSH rule takes


def osds(placement: Placement, cluster: CephCluster) -> Osds:
    return steps(placement, cluster).takes


def behind(
    classes: Sequence[StorageClass], pools: Sequence[BlockPool], cluster: CephCluster
) -> dict[str, BlockPool]:
    """The tenants' pool of each class, the default class first."""
    tenants = {pool.name: pool for pool in tenant_pools(pools)}
    return {
        each.name: tenants[each.rbd_pools[0]]
        for each in sorted(classes, key=lambda each: (not each.is_default, each.name))
        if each.rbd_pools and each.rbd_pools[0] in tenants and each.cluster in ("", cluster.namespace)
    }


def candidates(
    name: str,
    standing: Placement,
    additional: Mapping[str, Sequence[str]],
    backing: Mapping[str, BlockPool],
    pools: Sequence[BlockPool],
    cluster: CephCluster,
) -> list[BlockPool]:
    """The tenants' pools that the probe pool of that name may copy."""
    if name != MAIN_POOL:
        return [backing[each] for each in additional[name] if each in backing]
    taken = {
        osds(backing[each].placement, cluster)
        for names in additional.values()
        for each in names
        if each in backing
    }
    tenants = tenant_pools(pools)
    free = [pool for pool in tenants if osds(pool.placement, cluster) not in taken] or tenants
    # Where it stands already, so that a pool added later does not unsettle it.
    standing_on = {osds(standing, cluster)} if standing.replicas else set()
    for liked in (standing_on, {osds(pool.placement, cluster) for pool in backing.values()}):
        if found := [pool for pool in free if osds(pool.placement, cluster) in liked]:
            return found
    return free


def uncovered(
    main: Placement,
    additional: Mapping[str, Sequence[str]],
    backing: Mapping[str, BlockPool],
    cluster: CephCluster,
    osd_labels: Sequence[Mapping[str, str]],
) -> dict[str, list[str]]:
    """The classes that ceph.pool would serve from other OSDs, by the name of the pool that they call for.

    Where every OSD is of one class, asking for it makes no difference.
    """
    present = {each.get("device-class", "") for each in osd_labels}
    sole_class = present.pop() if len(present) == 1 else ""

    def called(placement: Placement) -> str:
        root = "" if placement.crush_root == cluster.crush_root else placement.crush_root
        kinds = placement.hybrid or (placement.device_class,)
        name = "-".join(filter(None, (root, *(kind for kind in kinds if kind != sole_class))))
        name = re.sub(r"[^a-z0-9]+", "-", name.lower())[:40].strip("-")
        return "all" if name in ("", MAIN_POOL) else name

    listed = {each for names in additional.values() for each in names}
    found: dict[str, list[str]] = {}
    for name, pool in sorted(backing.items()):
        if name not in listed and called(pool.placement) != called(main):
            found.setdefault(called(pool.placement), []).append(name)
    return found
