"""Create and remove the probe image, and the scratch image with it."""

from dataclasses import dataclass

from probes.ceph import client, osdmap
from probes.ceph.access import Access
from probes.ceph.worker.names import SCRATCH_PREFIX
from probes.results import Cause, ProbeError


@dataclass(frozen=True)
class Prepared:
    """The probe image after `prepare`: its size, the bytes written now, and the OSD hosts that it covers."""

    size: int
    written: int
    hosts: tuple[str, ...]


def agent_caps(*pools: str, writes: bool = False) -> dict[str, str]:
    """The least that fio can work with. Opening an image registers a watch on its header, hence `rw`."""
    grants = ["allow r class-read pool={}", "allow rw class-read pool={} object_prefix rbd_header."]
    if writes:
        grants.append(f"allow rw pool={{}} object_prefix {SCRATCH_PREFIX}.")
    return {"mon": "allow r", "osd": ", ".join(grant.format(pool) for pool in pools for grant in grants)}


def prepare(access: Access) -> Prepared:
    found, error = client.call(access, "prepare", deadline=900)
    if error:
        raise client.pool_full(access) if found.get("full") else error
    if missed := [host.name for host in osdmap.hosts_of(found) if host.uncovered]:
        raise ProbeError(
            Cause.IMAGE_COVERAGE,
            f"no placement group of pool {access.pool} has its primary on {', '.join(missed)}; "
            "raise the pool's pg_num and run `storage-proximity prepare` again",
        )
    return Prepared(found["size"], found["written"], tuple(sorted(found["objects"])))


def remove(access: Access) -> bool:
    """Returns whether there was an image to remove."""
    found, error = client.call(access, "remove", deadline=120)
    if error and error.cause is not Cause.POOL_MISSING:
        raise error
    return bool(found.get("removed"))
