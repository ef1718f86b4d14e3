"""One round of `prepare --keep`: have Rook shape the pool, then fill the image."""

import logging

from agent.kube import blockpools, rook
from agent.kube.api import Api
from agent.kube.blockpools import BlockPool, Change
from agent.provisioning import placement
from agent.provisioning.placement import Unplaceable
from probes.ceph import image, layout
from probes.ceph.access import Access
from probes.ceph.client import NotOurs
from probes.results import Cause, ProbeError

log = logging.getLogger(__name__)


def prepare(access: Access, api: Api, namespace: str) -> image.Prepared:
    pool = _shaped(access, api, namespace)
    try:
        done = image.prepare(access)
    except NotOurs:
        # Otherwise an uninstall would have Rook destroy that data.
        if pool.force_deletion:
            blockpools.alter(api, namespace, pool, Change(force_deletion=False))
        raise
    if not pool.force_deletion:
        blockpools.alter(api, namespace, pool, Change(force_deletion=True))
    return done


def _waiting(what: str) -> ProbeError:
    return ProbeError(Cause.POOL_MISSING, f"{what}; if this lasts, see the log of Rook's operator")


def _shaped(access: Access, api: Api, namespace: str) -> BlockPool:
    pools, clusters = blockpools.fetch_all(api, namespace), rook.clusters(api, namespace)
    pool = next((each for each in pools if each.name == access.pool), None)
    if not pool or pool.leaving or not clusters:
        missing = f"CephBlockPool {access.pool}" if clusters else "CephCluster"
        raise _waiting(f"namespace {namespace} has no {missing}")
    if not pool.ours:
        raise Unplaceable(f"CephBlockPool {pool.name} is not ours", "set config.ceph.pool to a new name")
    # Read after the pools, so that it shows whatever Rook had applied by then.
    found = layout.read(access)
    if change := placement.next_change(pool, pools, clusters[0], found):
        blockpools.alter(api, namespace, pool, change)
        log.info("asked Rook for %s", _described(change))
    if change or not pool.ready:
        raise _waiting(f"Rook has not applied CephBlockPool {pool.name} yet")
    return pool


def _described(change: Change) -> str:
    if change.placement:
        return placement.described(change.placement)
    return (
        f"{change.groups} placement groups" if change.groups else f"CRUSH rule {change.rule or 'of its own'}"
    )
