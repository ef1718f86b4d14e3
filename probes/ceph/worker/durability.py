"""How many copies each tenants' pool has and needs, where CRUSH may put them, and where the monitors are."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from probes.ceph.worker import maps

TENANTS_APPLICATIONS = {"rbd", "cephfs", "rgw"}


def read(cluster: Any, dump: Any, crush: Any, probe_pool: str) -> dict[str, Any]:
    monitors = {
        each["name"]: each["public_addrs"]["addrvec"][0]["addr"].rpartition(":")[0].strip("[]")
        for each in maps.ask(cluster, "mon dump")["mons"]
    }
    running = " ".join(maps.ask(cluster, "versions").get("osd", ()))
    versions = sorted(set(re.findall(r"ceph version (\d+\.\d+\.\d+)", running)))
    return {"pools": pools(dump, crush, probe_pool), "monitors": monitors, "versions": versions}


def pools(dump: Any, crush: Any, probe_pool: str) -> list[dict[str, Any]]:
    """Pools that are placed alike share one entry."""
    rules = {rule["rule_id"]: rule for rule in crush["rules"]}
    marked_in = {osd["osd"] for osd in dump["osds"] if osd["in"]}
    down = {osd["osd"] for osd in dump["osds"] if osd["in"] and not osd["up"]}
    found: dict[str, dict[str, Any]] = {}
    for pool in dump["pools"]:
        is_ours = pool["pool_name"].startswith((probe_pool, "storage-proximity"))
        if is_ours or TENANTS_APPLICATIONS.isdisjoint(pool["application_metadata"]):
            continue
        takes = list(_takes(rules[pool["crush_rule"]], pool["size"], crush, marked_in, down))
        placed = {"size": pool["size"], "min_size": pool["min_size"], "takes": takes}
        found.setdefault(json.dumps(placed), {**placed, "names": []})["names"].append(pool["pool_name"])
    return list(found.values())


def _takes(rule: Any, size: int, crush: Any, marked_in: set[int], down: set[int]) -> Iterator[dict[str, Any]]:
    top = 0
    levels: list[tuple[int, str]] = []
    for step in rule["steps"]:
        if step["op"] == "take":
            top, levels = step["item"], []
        elif step["op"].startswith("choose"):
            # A number of 0 or less counts back from the pool's size.
            levels.append((step["num"] if step["num"] > 0 else size + step["num"], step["type"]))
        elif step["op"] == "emit" and levels:
            yield _take(crush, top, levels, marked_in, down)


def _take(
    crush: Any, top: int, levels: list[tuple[int, str]], marked_in: set[int], down: set[int]
) -> dict[str, Any]:
    """A rule picks some failure domains, and may then pick several smaller ones within each."""
    count, outer = levels[0]
    per_domain, inner = levels[1] if len(levels) > 1 else (1, outer)

    def holders(kind: str) -> dict[int, str]:
        return {osd: holder or f"osd.{osd}" for osd, holder in maps.beneath(crush, top, kind)}

    outers, inners, hosts = holders(outer), holders(inner), holders("host")
    domains: dict[str, dict[str, set[str]]] = {}
    for osd in sorted(marked_in.intersection(hosts)):
        domains.setdefault(outers[osd], {}).setdefault(inners[osd], set()).add(hosts[osd])
    listed = sorted([sorted(each) for each in parts.values()] for parts in domains.values())
    # Where each OSD is a domain, no host can give more of them than are picked.
    kept = [each for number, each in enumerate(listed) if listed[:number].count(each) < count]
    stricken = {(outers[osd], inners[osd]) for osd in down.intersection(hosts)}
    parts_down = sorted(Counter(domain for domain, _ in stricken).values())
    return {"count": count, "per_domain": per_domain, "domains": kept, "down": parts_down}
