"""What CRUSH offers a pool, and how the probe pool is laid out now."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from probes.ceph import client
from probes.ceph.access import Access
from probes.ceph.worker import maps


class Steps(NamedTuple):
    """What a CRUSH rule does, whatever it is called."""

    takes: tuple[str, ...]  # "default", or "default~ssd" for one device class
    domains: tuple[str, ...]


@dataclass(frozen=True)
class PoolLayout:
    """The probe pool's rule and placement groups, as Ceph has them now."""

    steps: Steps
    groups: int  # the number that it is to have
    splitting: bool
    osds: int
    hosts_without_primary: tuple[str, ...]


class PoolRule(NamedTuple):
    """Where Ceph really puts a pool's data, whatever Rook was asked for."""

    name: str  # Of the CRUSH rule.
    steps: Steps
    is_replicated: bool
    size: int
    min_size: int


class Layout:
    """Ceph's CRUSH map and pools, for deciding where the probe pool fits."""

    def __init__(self, dump: Any, crush: Any, primaries: list[int], pool: str) -> None:
        self._dump, self._crush = dump, crush
        self._in = {osd["osd"] for osd in dump["osds"] if osd["in"]}
        self._rules = {rule["rule_id"]: rule for rule in crush["rules"]}
        entry = next((each for each in dump["pools"] if each["pool_name"] == pool), None)
        self.pool = self._pool(entry, primaries) if entry else None

    def _pool(self, entry: Any, primaries: list[int]) -> PoolLayout:
        osds = maps.osds_of(entry, self._dump, self._crush)
        hosts = maps.leading_hosts(osds)
        missed = set(hosts.values()) - {hosts.get(osd) for osd in primaries}
        steps = _steps(self._rules[entry["crush_rule"]])
        return PoolLayout(
            steps, entry["pg_num_target"], maps.is_splitting(entry), len(osds), tuple(sorted(missed))
        )

    def count(self, take: str, domain: str) -> int:
        """How many failure domains of that kind hold an OSD that is in."""
        tops = [bucket["id"] for bucket in self._crush["buckets"] if bucket["name"] == take]
        held = [
            each for top in tops for each in maps.beneath(self._crush, top, domain) if each[0] in self._in
        ]
        return len({osd if domain == "osd" else holder for osd, holder in held} - {""})

    def groups_per_osd(self, added: int) -> float:
        """Over the whole cluster, with that many more copies of placement groups."""
        copies = sum(pool["pg_num_target"] * pool["size"] for pool in self._dump["pools"])
        return float(copies + added) / max(len(self._in), 1)

    def rule_of(self, pool: str) -> PoolRule | None:
        """None if Ceph has no such pool."""
        for entry in self._dump["pools"]:
            if entry["pool_name"] == pool:
                rule, is_replicated = self._rules[entry["crush_rule"]], entry["type"] == maps.REPLICATED
                return PoolRule(
                    rule["rule_name"], _steps(rule), is_replicated, entry["size"], entry["min_size"]
                )
        return None

    def device_classes(self) -> set[str]:
        return {device.get("class", "") for device in self._crush["devices"] if device["id"] in self._in}

    def steps_of(self, name: str) -> Steps | None:
        return next((_steps(rule) for rule in self._rules.values() if rule["rule_name"] == name), None)

    def rule_in_use(self, steps: Steps) -> str | None:
        """The name of a replicated pool's rule that takes these steps."""
        used = (
            self._rules[pool["crush_rule"]] for pool in self._dump["pools"] if pool["type"] == maps.REPLICATED
        )
        return next((rule["rule_name"] for rule in used if _steps(rule) == steps), None)


def _steps(rule: Any) -> Steps:
    return Steps(
        tuple(step["item_name"] for step in rule["steps"] if step["op"] == "take"),
        tuple(step["type"] for step in rule["steps"] if step["op"].startswith("choose")),
    )


def read(access: Access) -> Layout:
    found, error = client.call(access, "survey", deadline=60)
    if error:
        raise error
    return Layout(found["dump"], found["crush"], found["primaries"], access.pool)
