"""Where a tenant's bytes go, and which of our objects lie on each host."""

from __future__ import annotations

from typing import Any

from probes.ceph.worker import maps

# Each is a question to a monitor.
MAX_GROUPS, MAX_OBJECTS = 256, 128


def replicas(cluster: Any, probe: Any, dump: Any, crush: Any) -> list[list[str]]:
    """For each placement group of the tenants' pools, the hosts of its replicas, the primary's first.

    Those are the other RBD pools with the probe pool's OSDs and size. Without any, it stands for them.
    """

    def hosts(pool: Any) -> dict[int, str]:
        return {osd["id"]: osd["host"] for osd in maps.osds_of(pool, dump, crush)}

    ours = hosts(probe)
    alike = [
        pool
        for pool in dump["pools"]
        if pool is not probe
        and "rbd" in pool["application_metadata"]
        and (pool["type"], pool["size"], hosts(pool)) == (maps.REPLICATED, probe["size"], ours)
    ]
    groups = [f"{pool['pool']}.{group:x}" for pool in alike or [probe] for group in range(pool["pg_num"])]
    found = []
    for group in groups[:: -(-len(groups) // MAX_GROUPS)]:
        acting = maps.ask(cluster, "pg map", pgid=group)["acting"]
        found.append([ours[osd] for osd in acting if osd in ours])
    return [each for each in found if each]


def objects_by_host(cluster: Any, pool: str, prefix: str, count: int, osds: Any) -> dict[str, list[int]]:
    hosts = {osd["id"]: osd["host"] for osd in osds}
    found: dict[str, list[int]] = {}
    for number in range(min(count, MAX_OBJECTS)):
        primary = maps.ask(cluster, "osd map", pool=pool, object=f"{prefix}.{number:016x}")["acting_primary"]
        if primary in hosts:
            found.setdefault(hosts[primary], []).append(number)
    return found
