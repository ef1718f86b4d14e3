from dataclasses import replace

import pytest

from agent.rook import tenants
from agent.rook.blockpools import BlockPool, Placement, PoolChange, Request
from agent.rook.placement import (
    AmbiguousTenantPool,
    Unplaceable,
    next_change,
    of_additional_pool,
    of_first_pool,
)
from agent.rook.tenants import Shape
from probes.ceph.layout import Steps
from tests.rook import given
from tests.rook.given import CLUSTER, HDD, SSD, asked_for, ceph_pool, pools, storage_class


def layout(hosts, osds_each=1, groups=0, leaders=None, others=0, take="default", splitting=False):
    """With `groups`, the probe pool exists. `others` are the tenants' groups."""
    ours = {"probe": ceph_pool(take, groups=groups, splitting=splitting)} if groups else {}
    return given.layout(hosts, osds_each, leaders, tenants=ceph_pool("default", groups=others), **ours)


def chosen(found, hosts=3, osds_each=1, now=None, **request):
    return of_first_pool(
        Request(**request), asked_for(found), {}, now, layout(hosts, osds_each).count
    ).placement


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


def test_an_additional_pool_copies_the_sturdiest_pool_on_the_osds_of_its_first_class():
    found = pools(a=HDD, b=replace(HDD, replicas=3), c=SSD)
    theirs = asked_for(found, *(storage_class(each.name, pool=each.name) for each in found))
    assert of_additional_pool(["c", "b", "a", "gone"], theirs).placement == found[1].placement
    assert of_additional_pool(["gone"], theirs) is None


def step(found, theirs=None, **state):
    pool = replace(BlockPool("probe", Placement(3), ours=True, ready=True, placed=True, groups=32), **state)
    theirs = tenants.as_in_ceph(theirs or asked_for(), found)
    if pool.placed or not pool.placement.replicas:
        wanted = of_first_pool(
            pool.request or Request(), theirs, {}, found.pool and found.pool.steps, found.count
        )
    else:
        wanted = Shape.of(pool.placement, CLUSTER)
    return next_change(pool, wanted, theirs, found)


def test_i7_the_probe_pool_follows_a_rule_that_was_set_in_the_toolbox():
    found = given.layout(volumes=ceph_pool("default~ssd"), probe=ceph_pool("default", groups=32))
    change = step(found, asked_for(pools(volumes=Placement(3))))
    assert change == PoolChange(SSD, crush_updates=True, groups=32, rule="")


def test_a_rule_that_rook_cannot_make_is_borrowed_from_the_first_step_on():
    theirs, custom = asked_for(pools(volumes=Placement(3))), ("default~ssd", "cold")
    first = step(given.layout(volumes=ceph_pool(*custom)), theirs, placement=Placement(0), placed=False)
    assert first == PoolChange(SSD, crush_updates=False, groups=32, rule="volumes-rule")
    made = given.layout(volumes=ceph_pool(*custom), probe=ceph_pool(*custom, groups=32))
    assert step(made, theirs, placement=SSD, rule="volumes-rule") is None


def test_a_pool_whose_parameters_name_a_rule_is_copied_only_once_it_exists():
    theirs = asked_for([BlockPool("volumes", Placement(3), rule="fast")])
    assert step(given.layout(), theirs, placement=Placement(0), placed=False) is None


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
    assert step(layout(3, groups=32, take="cold")) == PoolChange(rule="tenants-rule")
    assert step(layout(3, groups=32, take="cold"), ready=False, rule="tenants-rule") is None
    assert step(layout(3, groups=32), rule="gone") == PoolChange(rule="")
    moved = step(layout(3, groups=32, take="cold"), placement=Placement(1, crush_root="cold"))
    assert moved == PoolChange(Placement(3), crush_updates=True, groups=32, rule="tenants-rule")
    with pytest.raises(Unplaceable, match=r"from default to cold; set config\.ceph\.pool to a new name"):
        step(layout(3, groups=32), placement=Placement(3, crush_root="cold"), placed=False)
