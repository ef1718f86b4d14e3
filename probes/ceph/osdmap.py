"""The pool's OSD hosts, and the part of the probe image that each one serves."""

from dataclasses import dataclass
from typing import Any

from probes.ceph import client
from probes.ceph.access import Access
from probes.results import CrushTake, Durability, Endpoint, PoolCopies, ProbeError

DEADLINE = 25


@dataclass(frozen=True)
class Osd:
    """One OSD, as Ceph's map lists it."""

    id: int
    up: bool
    endpoints: tuple[Endpoint, ...]  # one per address family; a down OSD keeps its last


@dataclass(frozen=True)
class Extent:
    """A part of the probe image that one object holds, so that a read of it goes to one known OSD."""

    offset: int
    size: int
    object: str


@dataclass(frozen=True)
class OsdHost:
    """One CRUSH host that the pool can use, with its OSDs."""

    name: str
    osds: tuple[Osd, ...]
    extent: Extent | None = None
    uncovered: bool = False  # it should hold a primary copy of some object, and holds none


@dataclass(frozen=True)
class OsdMap:
    """What one attempt to read Ceph's map gave. There may be both hosts and an error."""

    hosts: tuple[OsdHost, ...] | None  # None when the monitors did not give the map
    error: ProbeError | None
    up_but_out: tuple[Osd, ...] = ()  # up, under the pool's rule, and marked out
    running: frozenset[int] = frozenset()  # every OSD that is up, in any pool
    write_error: ProbeError | None = None  # why the scratch image cannot be written
    cluster_network: bool = False  # replication has addresses of its own, which we do not measure
    durability: Durability | None = None


def read(access: Access) -> OsdMap:
    try:
        found, error = client.call(access, "inspect", DEADLINE)
        return of_findings(access, found, error)
    except ProbeError as refusal:
        return OsdMap(None, refusal)


def of_findings(access: Access, found: dict[str, Any], error: ProbeError | None) -> OsdMap:
    try:
        return _understood(access, found, error)
    except (ValueError, LookupError, TypeError, AttributeError) as odd:
        return OsdMap(None, client.not_understood(type(odd).__name__))


def _understood(access: Access, found: dict[str, Any], error: ProbeError | None) -> OsdMap:
    if found.get("full"):
        error = client.pool_full(access)
    elif found.get("sparse"):
        error = client.image_sparse(access)
    if "osds" not in found:
        return OsdMap(None, error)
    up_but_out = tuple(Osd(osd["id"], True, _endpoints(osd["addrs"])) for osd in found["up_but_out"])
    write_error = client.cannot_write(access, found["scratch"]) if found.get("scratch") else None
    return OsdMap(
        hosts_of(found),
        error,
        up_but_out,
        frozenset(found["running"]),
        write_error,
        found["apart"],
        durability_of(found["durability"]) if "durability" in found else None,
    )


def durability_of(raw: dict[str, Any]) -> Durability:
    def take(each: dict[str, Any]) -> CrushTake:
        domains = tuple(tuple(map(tuple, parts)) for parts in each["domains"])
        return CrushTake(each["count"], each["per_domain"], domains, tuple(each["down"]))

    pools = (
        PoolCopies(tuple(each["names"]), each["size"], each["min_size"], tuple(map(take, each["takes"])))
        for each in raw["pools"]
    )
    return Durability(tuple(pools), raw["monitors"], tuple(raw["versions"]))


def hosts_of(found: dict[str, Any]) -> tuple[OsdHost, ...]:
    by_host: dict[str, list[dict[str, Any]]] = {}
    for osd in found["osds"]:
        if osd["addrs"]:  # an OSD that never booted has none
            by_host.setdefault(osd["host"], []).append(osd)
    hosts, prefix = [], found.get("prefix")
    for name, osds in sorted(by_host.items()):
        number, size = found.get("objects", {}).get(name), found.get("object_size", 0)
        leads = any(osd["up"] and osd["leads"] for osd in osds)
        hosts.append(
            OsdHost(
                name,
                tuple(Osd(osd["id"], osd["up"], _endpoints(osd["addrs"])) for osd in osds),
                extent=None if number is None else Extent(number * size, size, f"{prefix}.{number:016x}"),
                uncovered="objects" in found and leads and number is None,
            )
        )
    return tuple(hosts)


def _endpoints(addrs: list[dict[str, str]]) -> tuple[Endpoint, ...]:
    ports: dict[str, int] = {}
    for entry in sorted(addrs, key=lambda entry: entry["type"] != "v2"):
        address, _, port = entry["addr"].rpartition(":")
        ports.setdefault(address.strip("[]"), int(port))
    return tuple(Endpoint(*item) for item in ports.items())
