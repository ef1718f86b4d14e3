"""Talks to Ceph in a short-lived process: `python rados_child.py VERB USER POOL IMAGE`.

Ceph's bindings come with the distribution's Python, may hang, and are large, so they stay out of the
agent. This file imports nothing of ours. It prints one JSON object per finding as it goes, so that what
was learnt before a hang is kept.
"""

import errno
import json
import os
import sys
import time
from typing import Any

import rados
import rbd

OBJECT_ORDER = 20  # 1 MiB objects: many of them make a small image that reaches every host
MIN_OBJECTS, MAX_OBJECTS = 64, 2048
MARK = "storage-proximity"


def say(**finding: object) -> None:
    print(json.dumps(finding), flush=True)


def ask(cluster: Any, prefix: str, **arguments: str) -> Any:
    status, out, text = cluster.mon_command(
        json.dumps({"prefix": prefix, "format": "json", **arguments}), b""
    )
    if status:
        raise OSError(-status, text)
    return json.loads(out)


def usable_hosts(crush: Any, rule_id: int) -> dict[int, str]:
    """The CRUSH host of every OSD that the rule can choose."""
    buckets = {bucket["id"]: bucket for bucket in crush["buckets"]}
    rule = next(rule for rule in crush["rules"] if rule["rule_id"] == rule_id)
    hosts = {}
    pending = [(step["item"], None) for step in rule["steps"] if step["op"] == "take"]
    while pending:
        item, host = pending.pop()
        if item >= 0:
            hosts[item] = host or f"osd.{item}"
            continue
        bucket = buckets[item]
        if bucket["type_name"] == "host":
            host = bucket["name"].partition("~")[0]  # a device class has its own tree: "node1~ssd"
        pending += [(child["id"], host) for child in bucket["items"] if child["weight"]]
    return hosts


def read_map(cluster: Any, pool_name: str) -> list[dict[str, Any]]:
    dump = ask(cluster, "osd dump")
    pool = next((pool for pool in dump["pools"] if pool["pool_name"] == pool_name), None)
    if pool is None:
        raise OSError(errno.ENOENT, pool_name)
    hosts = usable_hosts(ask(cluster, "osd crush dump"), pool["crush_rule"])
    osds = [
        {
            "id": osd["osd"],
            "host": hosts[osd["osd"]],
            "up": bool(osd["up"]),
            "leads": osd["primary_affinity"] > 0,
            "addrs": osd["public_addrs"]["addrvec"],
        }
        for osd in dump["osds"]
        if osd["in"] and osd["osd"] in hosts
    ]
    flags = {*pool["flags_names"].split(","), *dump["flags"].split(",")}
    say(osds=osds, full=bool(flags & {"full", "full_quota"}))
    return osds


def cover(cluster: Any, pool: str, prefix: str, count: int, osds: list[dict[str, Any]]) -> dict[str, int]:
    """For each host, the first object whose primary copy it holds."""
    hosts = {osd["id"]: osd["host"] for osd in osds if osd["up"] and osd["leads"]}
    wanted = set(hosts.values())
    objects: dict[str, int] = {}
    for number in range(count):
        primary = ask(cluster, "osd map", pool=pool, object=f"{prefix}.{number:016x}")["acting_primary"]
        if primary in hosts:
            objects.setdefault(hosts[primary], number)
        if len(objects) == len(wanted):
            break
    return objects


def has_holes(ioctx: Any, prefix: str, numbers: list[int], size: int) -> bool:
    """Whether one of these objects is short or absent. One whose OSD is slow to answer is passed over."""
    sizes: list[int] = []
    for number in numbers:
        ioctx.aio_stat(f"{prefix}.{number:016x}", lambda _, length, mtime: sizes.append(length or 0))
    deadline = time.monotonic() + 1
    while len(sizes) < len(numbers) and time.monotonic() < deadline:
        time.sleep(0.005)
    return any(length < size for length in sizes)


def inspect(cluster: Any, ioctx: Any, pool: str, name: str, osds: list[dict[str, Any]]) -> None:
    with rbd.Image(ioctx, name, read_only=True) as image:
        stat = image.stat()
    prefix, size = stat["block_name_prefix"], stat["obj_size"]
    objects = cover(cluster, pool, prefix, stat["size"] // size, osds)
    say(objects=objects, object_size=size, sparse=has_holes(ioctx, prefix, list(objects.values())[:4], size))


def is_ours(image: Any) -> bool:
    # An empty image is one that an interrupted `prepare` had no time to mark.
    return image.size() == 0 or MARK in dict(image.metadata_list())


def prepare(cluster: Any, ioctx: Any, pool: str, name: str, osds: list[dict[str, Any]]) -> None:
    if name not in rbd.RBD().list(ioctx):
        layering = rbd.RBD_FEATURE_LAYERING
        rbd.RBD().create(ioctx, name, 0, order=OBJECT_ORDER, old_format=False, features=layering)
    with rbd.Image(ioctx, name) as image:
        if not is_ours(image):
            raise OSError(errno.EEXIST, name)
        image.metadata_set(MARK, "1")
        prefix, size = image.block_name_prefix(), 1 << OBJECT_ORDER
        objects = cover(cluster, pool, prefix, MAX_OBJECTS, osds)
        # Spare objects keep every host covered when primaries move.
        needed = max(MIN_OBJECTS, 2 * max(objects.values(), default=0), image.size() // size)
        count = min(needed, MAX_OBJECTS)
        image.resize(count * size)
        written = 0
        for number in range(count):
            if not any(image.read((number + 1) * size - 64, 64)):
                image.write(os.urandom(size), number * size)
                written += size
        image.flush()
    say(objects=objects, size=count * size, written=written)


def remove(cluster: Any, ioctx: Any, pool: str, name: str, osds: list[dict[str, Any]]) -> None:
    present = name in rbd.RBD().list(ioctx)
    if present:
        with rbd.Image(ioctx, name, read_only=True) as image:
            if not is_ours(image):
                raise OSError(errno.EEXIST, name)
        rbd.RBD().remove(ioctx, name)
    say(removed=present)


def main(verb: str, user: str, pool: str, image: str) -> None:
    stage = "connect"
    try:
        cluster = rados.Rados(rados_id=user, conffile=os.environ["CEPH_CONF"])
        cluster.connect()
        stage = "map"
        osds = read_map(cluster, pool)
        stage = "image"
        ioctx = cluster.open_ioctx(pool)
        {"inspect": inspect, "prepare": prepare, "remove": remove}[verb](cluster, ioctx, pool, image, osds)
    except (rados.Error, rbd.Error, OSError) as error:
        say(stage=stage, errno=abs(getattr(error, "errno", None) or 0), error=str(error))
    # An orderly shutdown would wait for requests to OSDs that do not answer.
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
