"""One round of `prepare --keep`: have Rook shape the pool, then fill the image."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

from agent.kube import classes
from agent.kube.api import Api
from agent.rook import blockpools, discovery, placement, rook_cluster
from agent.rook.blockpools import BlockPool, PoolChange
from agent.rook.placement import Unplaceable
from agent.rules.inputs import MAIN_POOL
from probes.ceph import image, layout
from probes.ceph.access import Access
from probes.ceph.client import NotOurs
from probes.results import Cause, ProbeError

log = logging.getLogger(__name__)
Classes = Mapping[str, Sequence[str]]  # of each additional pool


def prepare(name: str, access: Access, additional: Classes, api: Api, namespace: str) -> image.Prepared:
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


def _shaped(name: str, access: Access, additional: Classes, api: Api, namespace: str) -> BlockPool:
    pools, clusters = blockpools.fetch_all(api, namespace), rook_cluster.clusters(api, namespace)
    pool = next((each for each in pools if each.name == access.pool), None)
    if not pool or pool.terminating or not clusters:
        missing = f"CephBlockPool {access.pool}" if clusters else "CephCluster"
        raise _waiting(f"namespace {namespace} has no {missing}")
    if not pool.ours:
        raise Unplaceable(f"CephBlockPool {pool.name} is not ours", "set config.ceph.pool to a new name")
    request = pool.request or blockpools.Request()
    if additional or (len(placement.tenant_pools(pools)) > 1 and not request.tenant_pool):
        backing = discovery.behind(classes.fetch_all(api), pools, clusters[0])
        if not request.names_osds:
            pools = discovery.candidates(name, pool.placement, additional, backing, pools, clusters[0])
    if name != MAIN_POOL and not pools:
        if not pool.placement.replicas:
            raise Unplaceable(
                f"no CephBlockPool is behind the storage classes of {name}", "correct config.pools"
            )
        pool = replace(pool, placed=False)  # it stays where its tenants were
    # Read after the pools, so that it shows whatever Rook had applied by then.
    found = layout.read(access)
    if change := placement.next_change(pool, pools, clusters[0], found):
        blockpools.alter(api, namespace, pool, change)
        log.info("asked Rook for %s in %s", _described(change), pool.name)
    if change or not pool.ready:
        raise _waiting(f"Rook has not applied CephBlockPool {pool.name} yet")
    return pool


def _described(change: PoolChange) -> str:
    if change.placement:
        return placement.described(change.placement)
    return (
        f"{change.groups} placement groups" if change.groups else f"CRUSH rule {change.rule or 'of its own'}"
    )
