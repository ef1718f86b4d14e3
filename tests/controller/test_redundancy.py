"""Which hypervisors' loss would stop I/O. tests/lab/test_redundancy.py holds this against real Ceph."""

from itertools import combinations, product

import pytest

from agent.cli.plan import hypervisor_rules
from agent.cli.plan.planner import Planner
from agent.cli.shared import attention
from agent.cli.shared.situation import Situation
from agent.controller.redundancy.exposure import Daemons
from agent.kube.node import Node
from agent.rules import copies
from lab.kube import NAMESPACE
from lab.tenants import pod_spec
from lab.verdicts import patch_for
from probes.ceph.osdmap import durability_of
from probes.ceph.worker import durability
from tests.controller.given import cluster, node
from tests.fake.bed import FakeBed

BY_HOST = [("chooseleaf_firstn", 0, "host")]
RACKS = {"a": {"s1": [0, 1], "s2": [2]}, "b": {"s3": [3], "s4": [4]}, "c": {"s5": [5]}}


def pools(size, min_size, steps=BY_HOST, racks=RACKS, out=(), down=(), name="tenants", application="rbd"):
    """What the worker makes of Ceph's maps."""
    buckets = []

    def bucket(kind, title, items):
        weighted = [{"id": each, "weight": 1} for each in items]
        buckets.append({"id": -1 - len(buckets), "name": title, "type_name": kind, "items": weighted})
        return buckets[-1]["id"]

    tops = [
        bucket("rack", r, [bucket("host", *host) for host in hosts.items()]) for r, hosts in racks.items()
    ]
    chosen = [{"op": op, "num": number, "type": kind} for op, number, kind in steps]
    rule = {
        "rule_id": 0,
        "steps": [{"op": "take", "item": bucket("root", "default", tops)}, *chosen, {"op": "emit"}],
    }
    pool = {"pool_name": name, "size": size, "min_size": min_size, "crush_rule": 0}
    dump = {
        "pools": [pool | {"application_metadata": {application: {}}}],
        "osds": [{"osd": osd, "in": osd not in out, "up": osd not in down} for osd in range(6)],
    }
    return durability.pools(dump, {"buckets": buckets, "rules": [rule]}, "probes")


def placings(size, kind):
    """Every way in which CRUSH could place one group, as the host of each copy."""
    osds = [(rack, host, osd) for rack, hosts in RACKS.items() for host, ids in hosts.items() for osd in ids]
    for chosen in combinations(osds, size):
        racks, hosts, _ = zip(*chosen, strict=True)
        fits = {
            "osd": True,
            "host": len(set(hosts)) == size,
            "rack": len(set(racks)) == size,
            "two in a rack": len(set(hosts)) == size and set(racks) == {"a", "b"},
        }
        if fits[kind]:
            yield hosts


@pytest.mark.parametrize(
    ("kind", "steps", "sizes"),
    [
        ("osd", [("choose_firstn", 0, "osd")], (1, 2, 3, 4)),
        ("host", BY_HOST, (1, 2, 3, 5)),
        ("rack", [("chooseleaf_indep", 0, "rack")], (2, 3)),
        ("two in a rack", [("choose_firstn", 2, "rack"), ("chooseleaf_firstn", 2, "host")], (4,)),
    ],
)
def test_a_pool_stops_exactly_if_some_placing_of_a_group_would(kind, steps, sizes):
    racks = {name: RACKS[name] for name in "ab"} if kind == "two in a rack" else RACKS
    every_loss = [lost for count in range(4) for lost in combinations(["s1", "s2", "s3", "s4", "s5"], count)]
    for size, lost in product(sizes, every_loss):
        for min_size in range(1, size + 1):
            (pool,) = durability_of(
                {"pools": pools(size, min_size, steps, racks), "monitors": {}, "versions": []}
            ).pools
            left = min(sum(host not in lost for host in hosts) for hosts in placings(size, kind))
            assert copies.stops_without(pool, lost) == (left < min_size), (size, min_size, lost)


@pytest.mark.parametrize(
    ("steps", "down", "out", "is_blocked"),
    [
        (BY_HOST, (0,), (), False),
        (BY_HOST, (0, 1), (), False),  # Both are on one host.
        ([("choose_firstn", 0, "osd")], (0, 1), (), True),
        (BY_HOST, (0, 2), (), True),
        (BY_HOST, (0, 2), (2,), False),  # Ceph has made that copy again elsewhere.
    ],
)
def test_l3_io_is_blocked_while_a_group_may_have_too_few_copies_up(steps, down, out, is_blocked):
    found = durability_of({"pools": pools(3, 2, steps, out=out, down=down), "monitors": {}, "versions": []})
    assert copies.blocked_pools(found) == (("tenants",) if is_blocked else ())


@pytest.mark.parametrize("options", [{"name": "probes-hdd"}, {"name": ".mgr", "application": "mgr"}])
def test_only_the_tenants_pools_count(options):
    assert pools(1, 1, **options) == []


THREE = {"r": {"s1": [0], "s2": [1], "s3": [2]}}


def report(hypervisor, name, size=3, min_size=2, monitors=(), **more):
    facts = {
        "pools": pools(size, min_size, racks=THREE),
        "monitors": dict.fromkeys(monitors, "10.0.0.1"),
        "versions": [],
    }
    hosts = [name] if name.startswith("s") else []
    where = {"hypervisor": {"name": hypervisor}} if hypervisor else {}
    return {"osdHosts": hosts, "localOsdHosts": hosts, "durability": facts, **where, **more}


class Fleet:
    def __init__(self, **facts):
        self.bed, self.facts = FakeBed(rescue={}), facts
        self.bed.start_steer()

    def place(self, **homes):
        for name, hypervisor in homes.items():
            if not self.bed.kube.find("nodes", None, name):
                self.bed.kube.add_node(name)
            tier = "enabled" if name.startswith("s") else "local"
            verdict = patch_for(tier, **report(hypervisor, name, **self.facts))
            self.bed.kube.request("PATCH", f"/api/v1/nodes/{name}/status", verdict)
            self.bed.run(2)
        return self

    def conditions(self):
        nodes = map(Node.of, self.bed.kube.all("nodes"))
        return {each.name: each.shared_hypervisor for each in nodes if each.shared_hypervisor}

    def reasons(self):
        return [each.reason for each in self.conditions().values()]

    def warnings(self):
        return [
            (e["involvedObject"]["name"], e["reason"])
            for e in self.bed.kube.all("events")
            if e["type"] == "Warning"
        ]


def test_k4_vms_that_meet_page_until_they_part_even_if_the_third_joins_them():
    fleet = Fleet().place(s1="pve1", s2="pve2", s3="pve3", w="pve2")
    assert (fleet.reasons(), fleet.warnings()) == (["ReplicasApart"] * 3, [])
    assert fleet.place(s2="PVE1.example.com").reasons() == ["SharedHypervisor"] * 2 + ["ReplicasApart"]
    assert fleet.conditions()["s1"].message.endswith(("Move s1 to pve2.", "Move s2 to pve2."))
    assert fleet.warnings() == [("s1", "SharedHypervisor"), ("s2", "SharedHypervisor")]
    assert fleet.place(s3="pve1").reasons() == ["SharedHypervisor"] * 3
    assert fleet.place(s2="pve2", s3="pve3").reasons() == ["ReplicasApart"] * 3
    assert fleet.bed.metric("shared_hypervisor") == 0


@pytest.mark.parametrize(
    ("facts", "homes", "told"),
    [
        ({}, {"w": "pve2", "x": "pve3", "s1": "pve1", "s2": "pve1", "s3": "pve1"}, ["s1", "s2", "s3"]),
        ({}, {"s1": "pve1", "s2": "pve1", "s3": "pve2"}, ["s1", "s2"]),
        ({"size": 2, "min_size": 2}, {"s1": "pve1", "s2": "pve2", "s3": "pve3"}, ["s1", "s2", "s3"]),
    ],
    ids=["on one hypervisor", "on two", "with no copy to spare"],
)
def test_a_cluster_that_was_built_so_is_told_once_and_not_paged(facts, homes, told):
    fleet = Fleet(**facts).place(**homes)
    fleet.bed.start_steer()
    fleet.bed.run(3600, each=20)
    assert sorted(fleet.warnings()) == [(name, "NoRedundancy") for name in told]
    assert [name for name, each in fleet.conditions().items() if each.status == "True"] == told


def test_monitors_on_workers_count_and_a_node_that_knows_no_hypervisor_has_no_condition():
    fleet = Fleet(monitors="abc")
    for monitor, on in zip("abc", ("s1", "w", "s3"), strict=True):
        metadata = {"name": monitor, "labels": {"app": "rook-ceph-mon", "ceph_daemon_id": monitor}}
        fleet.bed.kube.add_node(on)
        fleet.bed.kube.create("pods", NAMESPACE, {"metadata": metadata, "spec": pod_spec(nodeName=on)})
    fleet.place(s1="pve1", s2="pve2", s3="pve3", w="pve2").place(w="pve1")
    assert "without monitor a, b, there would be no quorum. Move" in fleet.conditions()["s1"].message
    assert {name: each.reason for name, each in fleet.place(w="pve2", s2=None).conditions().items()} == {
        "s1": "NotAllPlaced",
        "s3": "NotAllPlaced",
    }


def situation(guest="proxmox:1{}", pods=(), **homes):
    nodes = [
        node(
            name, "enabled" if name.startswith("s") else "local", **report(home, name, guest=guest.format(n))
        )
        for n, (name, home) in enumerate(homes.items())
    ]
    return Situation(cluster(*nodes, *pods))


def test_hosts_that_a_node_only_may_be_beside_raise_no_alarm():
    guessing = report("pve1", "w") | {"localOsdHosts": ["s1", "s2", "s3"], "localUnsure": True}
    assert Daemons([node("w", **guessing)], {}).exposures() == []


def test_status_leads_with_it_and_an_evacuation_avoids_it_or_else_shows_it():
    stacked = situation(s1="pve1", s2="pve1", s3="pve3", w="pve2")
    first = attention.concerns(stacked)[0]
    assert (first.topic, first.level, first.cure) == (
        "redundancy",
        "error",
        "kubectl proximity plan move s1 pve2",
    )

    apart = situation(s1="pve1", s2="pve2", s3="pve3", w="pve4")
    assert Planner(apart).evacuation({"s2"}, {"pve1", "pve3", "pve4"}) == {"s2": "pve4"}
    forced = Planner(apart).evacuation({"s2"}, {"pve1"})
    assert [each.hypervisor for each in apart.daemons.new_exposures(forced)] == ["pve1"]


def rules(found):
    document = hypervisor_rules.document_of(found, Planner(found))
    return [each.commands[-1].partition(" rules add ")[2] for each in document.rules], document.warnings


def test_proxmox_gets_a_negative_rule_only_where_a_hypervisor_is_to_spare():
    assert rules(situation(s1="pve1", s2="pve2", s3="pve3", w="pve4")) == (
        ["resource-affinity storage-proximity-apart-1 --resources vm:10,vm:11,vm:12 --affinity negative"],
        [],
    )
    commands, (warning,) = rules(situation(s1="pve1", s2="pve2", s3="pve3"))
    assert (
        commands[2]
        == "node-affinity storage-proximity-storage-1-pve3 --resources vm:12 --nodes pve3 --strict 0"
    )
    assert "would stop I/O" in warning
