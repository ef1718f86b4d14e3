from dataclasses import replace

import pytest

from agent.rook.blockpools import BlockPool, Placement, PoolChange, Request
from agent.rook.placement import AmbiguousTenantPool, Unplaceable, choose, next_change
from agent.rook.rook_cluster import CephCluster
from probes.ceph.layout import Layout, Steps

CLUSTER = CephCluster.of({"metadata": {"name": "c", "namespace": "n"}})
SSD, HDD = Placement(3, device_class="ssd"), Placement(2, device_class="hdd")


def pools(**placements):
    return [BlockPool(name, placement) for name, placement in placements.items()]


def layout(hosts, osds_each=1, groups=0, leaders=None, others=0, take="default", splitting=False):
    """A flat cluster; with `groups`, the probe pool exists. `others` are the tenants' groups."""
    osds = range(hosts * osds_each)
    items = [[{"id": osd, "weight": 1} for osd in osds if osd // osds_each == host] for host in range(hosts)]
    buckets = [
        {"id": -3 - n, "name": f"h{n}", "type_name": "host", "items": each} for n, each in enumerate(items)
    ]
    children = [{"id": bucket["id"], "weight": 1} for bucket in buckets]
    buckets += [
        {"id": -1 - n, "name": name, "type_name": "root", "items": children}
        for n, name in enumerate(("default", "cold"))
    ]

    def rule(number, name):
        first = {"op": "take", "item": -1 - (name == "cold"), "item_name": name}
        return {
            "rule_id": number,
            "rule_name": f"rule{number}",
            "steps": [first, {"op": "chooseleaf_firstn", "type": "host"}],
        }

    def pool(name, number, count):
        counts = dict.fromkeys(("pg_num", "pg_num_target", "pg_placement_num_target"), count)
        return {
            "pool_name": name,
            "type": 1,
            "size": 3,
            "crush_rule": number,
            "pg_placement_num": count - splitting,
            **counts,
        }

    state = {"in": 1, "up": 1, "primary_affinity": 1, "public_addrs": {"addrvec": []}}
    dump = {
        "osds": [{"osd": osd, **state} for osd in osds],
        "pools": [pool("tenants", 0, others), *([pool("probe", 1, groups)] if groups else [])],
    }
    crush = {"buckets": buckets, "rules": [rule(0, "default"), rule(1, take)]}
    return Layout(dump, crush, list(osds if leaders is None else range(leaders)), "probe")


def chosen(found, hosts=3, osds_each=1, now=None, **request):
    return choose(Request(**request), found, CLUSTER, now, layout(hosts, osds_each).count)


@pytest.mark.parametrize(
    ("hosts", "osds_each", "placement"),
    [(1, 1, Placement(1, "osd")), (1, 4, Placement(3, "osd")), (2, 4, Placement(2)), (9, 1, Placement(3))],
)
def test_with_no_pool_to_copy_it_fits_the_cluster(hosts, osds_each, placement):
    assert chosen([], hosts, osds_each) == placement


@pytest.mark.parametrize(
    "replicated",
    [
        {"size": 4, "replicasPerFailureDomain": 2, "subFailureDomain": "osd"},
        {"size": 3, "hybridStorage": {"primaryDeviceClass": "ssd", "secondaryDeviceClass": "hdd"}},
    ],
)
def test_a_special_rule_is_copied_whole(replicated):
    spec = {"replicated": replicated, "parameters": {"min_size": "1", "compression_mode": "force"}}
    patch = chosen(pools(a=Placement.of(spec))).patch(crush_updates=False)
    assert {key: value for key, value in patch["replicated"].items() if value} == replicated
    assert patch["parameters"] == {"min_size": "1"}


def test_of_pools_on_the_same_osds_the_sturdiest_is_copied():
    found = pools(a=Placement(1), b=Placement(3, "osd"), c=Placement(2, crush_root="default"))
    assert chosen(found) == found[2].placement


def test_built_in_and_leaving_pools_and_our_own_are_no_tenants():
    others = [BlockPool("x", HDD, **{flag: True}) for flag in ("built_in", "terminating", "ours")]
    assert chosen([*others, *pools(a=SSD)]) == SSD


def test_it_will_not_guess_between_pools_but_a_later_one_does_not_unsettle_it():
    both = pools(fast=SSD, archive=HDD)
    with pytest.raises(AmbiguousTenantPool, match=r"archive, fast use different OSDs; list all but one"):
        chosen(both)
    assert chosen(both, tenant_pool="archive") == chosen(both, device_class="hdd") == HDD
    assert chosen(both, now=Steps(("default~ssd",), ("host",))) == SSD
    with pytest.raises(Unplaceable, match="there is no CephBlockPool typo"):
        chosen(both, tenant_pool="typo")


def step(found, **state):
    pool = BlockPool("probe", Placement(3), ours=True, ready=True, placed=True, groups=32)
    return next_change(replace(pool, **state), [], CLUSTER, found)


def test_more_replicas_than_hosts_are_never_asked_of_rook():
    with pytest.raises(Unplaceable, match="needs 3 of failure domain host under default, and Ceph has 2"):
        step(layout(2), placement=Placement(0), request=Request(replicas=3))


def test_the_first_change_places_the_pool_with_a_power_of_two():
    new = {"placement": Placement(0), "placed": False, "groups": 0, "request": Request(placement_groups=40)}
    assert step(layout(2), **new) == PoolChange(Placement(2), crush_updates=True, groups=64, rule="")


def test_a_placement_that_the_operator_wrote_is_left_alone():
    assert step(layout(3, groups=32), placement=Placement(2), placed=False) is None


@pytest.mark.parametrize(
    ("found", "groups"),
    [
        (layout(10, groups=32, leaders=9), 64),
        (layout(10, groups=32), None),
        (layout(10, groups=32, leaders=9, splitting=True), None),
        (layout(10, groups=32, leaders=9, others=620), None),
        (layout(3, groups=64, leaders=2), 64),  # it only notes what Ceph has: 128 would crowd three OSDs
    ],
)
def test_groups_double_while_a_host_leads_none_and_ceph_has_room(found, groups):
    assert step(found) == (groups and PoolChange(groups=groups))


def test_a_rule_that_rook_will_not_change_is_replaced_by_one_that_exists():
    assert step(layout(3, groups=32, take="cold")) == PoolChange(rule="rule0")
    assert step(layout(3, groups=32, take="cold"), ready=False, rule="rule0") is None
    assert step(layout(3, groups=32), rule="gone") == PoolChange(rule="")
    moved = step(layout(3, groups=32, take="cold"), placement=Placement(1, crush_root="cold"))
    assert moved == PoolChange(Placement(3), crush_updates=True, groups=32, rule="rule0")
    with pytest.raises(Unplaceable, match=r"from default to cold; set config\.ceph\.pool to a new name"):
        step(layout(3, groups=32), placement=Placement(3, crush_root="cold"), placed=False)
