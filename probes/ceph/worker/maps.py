"""Ceph's maps, as its monitors print them."""

from __future__ import annotations

import errno
import json
import re
from collections.abc import Iterator
from typing import Any

REPLICATED = 1  # a pool's type
# Ceph prints a score that is not finite as C does, which is not JSON. Strings are matched to be passed over.
_STRING_OR_NOT_FINITE = re.compile(r'("(?:[^"\\]|\\.)*")|-?\b(?:inf|nan)\b')


def parse(reply: bytes) -> Any:
    text = reply.decode(errors="replace")
    try:
        return json.loads(text, strict=False)
    except ValueError:
        return json.loads(_STRING_OR_NOT_FINITE.sub(lambda found: found[1] or "null", text), strict=False)


def ask(cluster: Any, prefix: str, **arguments: str) -> Any:
    status, out, text = cluster.mon_command(
        json.dumps({"prefix": prefix, "format": "json", **arguments}), b""
    )
    if status:
        raise OSError(-status, text)
    return parse(out)


def beneath(crush: Any, top: int, kind: str) -> Iterator[tuple[int, str]]:
    """Each OSD that CRUSH can choose under `top`, with the name of the bucket of that kind that holds it."""
    buckets = {bucket["id"]: bucket for bucket in crush["buckets"]}
    pending = [(top, "")]
    while pending:
        item, holder = pending.pop()
        if item >= 0:
            yield item, holder
            continue
        bucket = buckets[item]
        if bucket["type_name"] == kind:
            holder = bucket["name"].partition("~")[0]  # a device class has its own tree: "node1~ssd"
        pending += [(child["id"], holder) for child in bucket["items"] if child["weight"]]


def pool_named(dump: Any, name: str) -> Any:
    for pool in dump["pools"]:
        if pool["pool_name"] == name:
            return pool
    raise OSError(errno.ENOENT, name)


def osds_of(pool: Any, dump: Any, crush: Any, marked_in: bool = True) -> list[dict[str, Any]]:
    """Every OSD that the pool's rule can choose, or could if it were not marked out."""
    (rule,) = [rule for rule in crush["rules"] if rule["rule_id"] == pool["crush_rule"]]
    takes = [dict(beneath(crush, step["item"], "host")) for step in rule["steps"] if step["op"] == "take"]
    hosts = {osd: host for take in takes for osd, host in take.items()}
    return [
        {
            "id": osd["osd"],
            "host": hosts[osd["osd"]] or f"osd.{osd['osd']}",
            "up": bool(osd["up"]),
            # The primary comes from a rule's first choice, so a hybrid pool's slower class has none.
            "leads": osd["primary_affinity"] > 0 and osd["osd"] in takes[0],
            "addrs": osd["public_addrs"]["addrvec"],
        }
        for osd in dump["osds"]
        if bool(osd["in"]) == marked_in and osd["osd"] in hosts
    ]


def has_cluster_network(dump: Any) -> bool:
    def addresses(osd: Any, kind: str) -> set[str]:
        return {entry["addr"].rpartition(":")[0] for entry in osd[kind]["addrvec"]}

    return any(
        addresses(osd, "cluster_addrs") - addresses(osd, "public_addrs") for osd in dump["osds"] if osd["up"]
    )


def leading_hosts(osds: list[dict[str, Any]]) -> dict[int, str]:
    """The host of each OSD that can be a primary now."""
    return {osd["id"]: osd["host"] for osd in osds if osd["up"] and osd["leads"]}


def is_splitting(pool: Any) -> bool:
    return bool(pool["pg_num"] < pool["pg_num_target"]) or bool(
        pool["pg_placement_num"] < pool["pg_placement_num_target"]
    )
