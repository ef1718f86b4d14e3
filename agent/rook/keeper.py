"""One round of `prepare --keep`: have Rook shape the pool, then fill the image."""

import logging
from dataclasses import replace

from agent.kube.api import Api
from agent.rook import blockpools, discovery, placement, rook_cluster, tenants
from agent.rook.blockpools import BlockPool, ClassPools, PoolChange, Request
from agent.rook.discovery import Additional
from agent.rook.placement import Unplaceable
from agent.rook.tenants import Shape, Tenants
from agent.rules.inputs import MAIN_POOL
from probes.ceph import image, layout
from probes.ceph.access import Access
from probes.ceph.client import NotOurs
from probes.ceph.layout import Layout
from probes.results import Cause, ProbeError

log = logging.getLogger(__name__)


def prepare(name: str, access: Access, additional: Additional, api: Api, namespace: str) -> image.Prepared:
    pool = _shaped(name, access, additional, api, namespace)
    try:
        done = image.prepare(access)
    except NotOurs:
        # Otherwise an uninstall would have Rook destroy that data.
        if pool.force_deletion:
            blockpools.alter(api, namespace, pool, PoolChange(force_deletion=False))
        raise
    if not pool.force_deletion:
        blockpools.alter(api, namespace, pool, PoolChange(force_deletion=True))
    return done


def _waiting(what: str) -> ProbeError:
    return ProbeError(Cause.POOL_MISSING, f"{what}; if this lasts, see the log of Rook's operator")


def _shaped(name: str, access: Access, additional: Additional, api: Api, namespace: str) -> BlockPool:
    pools, clusters = blockpools.fetch_all(api, namespace), rook_cluster.clusters(api, namespace)
    pool = next((each for each in pools if each.name == access.pool), None)
    if not pool or pool.terminating or not clusters:
        missing = f"CephBlockPool {access.pool}" if clusters else "CephCluster"
        raise _waiting(f"namespace {namespace} has no {missing}")
    if not pool.ours:
        raise Unplaceable(f"CephBlockPool {pool.name} is not ours", "set config.ceph.pool to a new name")
    asked = tenants.fetch(api, clusters[0], pools)
    # Read after the pools, so that it shows whatever Rook had applied by then.
    in_ceph = layout.read(access)
    theirs = tenants.as_in_ceph(asked, in_ceph)

    wanted = _wanted(name, pool, additional, theirs, in_ceph)
    if wanted is None:
        # The operator wrote its placement, or its tenants' pool has gone. It stays as it is.
        pool = replace(pool, placed=False)
        steps = in_ceph.steps_of(pool.rule) or pool.placement.steps(theirs.cluster.crush_root)
        wanted = Shape(pool.placement, steps)
    if change := placement.next_change(pool, wanted, theirs, in_ceph):
        blockpools.alter(api, namespace, pool, change)
        log.info("asked Rook for %s in %s", _described(change), pool.name)
    if change or not pool.ready:
        raise _waiting(f"Rook has not applied CephBlockPool {pool.name} yet")

    class_pools = ClassPools(
        schema_version=1, pools=discovery.pools_by_class(theirs, wanted.steps, additional)
    )
    if name == MAIN_POOL and class_pools != pool.class_pools:
        return blockpools.alter(api, namespace, pool, PoolChange(class_pools=class_pools))
    return pool


def _wanted(
    name: str, pool: BlockPool, additional: Additional, theirs: Tenants, in_ceph: Layout
) -> Shape | None:
    has_placement = pool.placement.replicas > 0
    if has_placement and not pool.placed:
        return None
    if name == MAIN_POOL:
        standing = in_ceph.pool.steps if in_ceph.pool else None
        return placement.of_first_pool(pool.request or Request(), theirs, additional, standing, in_ceph.count)
    shape = placement.of_additional_pool(additional[name], theirs)
    if shape is None and not has_placement:
        raise Unplaceable(
            f"no pool of this Ceph is behind the storage classes of {name}", "correct config.pools"
        )
    return shape


def _described(change: PoolChange) -> str:
    if change.placement:
        return placement.described(change.placement, change.rule or "")
    return (
        f"{change.groups} placement groups" if change.groups else f"CRUSH rule {change.rule or 'of its own'}"
    )
