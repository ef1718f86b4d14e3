from dataclasses import replace

import pytest

from agent.rook import tenants
from agent.rook.blockpools import BlockPool, Placement
from agent.rook.filesystems import Filesystem
from tests.rook.given import CEPHFS, HDD, SSD, asked_for, ceph_pool, layout, pools, storage_class

ON_HDDS = {"deviceClass": "hdd", "replicated": {"size": 2}}
ANYWHERE = {"replicated": {"size": 3}}


def test_a_class_is_backed_by_the_pool_of_its_data_in_this_cluster():
    found = asked_for(
        [*pools(fast=SSD, bulk=HDD), BlockPool("probe", SSD, ours=True)],
        storage_class("coded", pool="fast", dataPool="bulk"),
        storage_class("usual", default=True, pool="fast", clusterID="rook"),
        storage_class("elsewhere", pool="fast", clusterID="other"),
        storage_class("ours", pool="probe"),
        storage_class("disks", provisioner="local.example.com", pool="fast"),
        storage_class("typo", pool="fsat"),
    )
    assert [(name, each.placement) for name, each in found.by_class.items()] == [
        ("usual", SSD),
        ("coded", HDD),
    ]


def test_i8_a_class_in_a_rados_namespace_is_this_clusters():
    tenant = storage_class("tenant", pool="bulk", clusterID="2a74e520")
    assert asked_for(pools(bulk=HDD), tenant).by_class == {}
    assert asked_for(pools(bulk=HDD), tenant, part_ids={"2a74e520": ""}).by_class["tenant"].placement == HDD


@pytest.mark.parametrize(
    ("spec", "parameters", "pool"),
    [
        ({"dataPools": [ON_HDDS, ANYWHERE]}, {}, "fs-data0"),
        ({"dataPools": [ANYWHERE, ON_HDDS]}, {"pool": "fs-data1"}, "fs-data1"),
        ({"dataPools": [ON_HDDS | {"name": "bulk"}]}, {}, "fs-bulk"),
        ({"dataPools": [ON_HDDS | {"name": "bulk"}], "preservePoolNames": True}, {}, "bulk"),
        ({"dataPools": [ANYWHERE, ON_HDDS]}, {"clusterID": "group"}, "fs-data1"),
    ],
)
def test_i9_a_cephfs_class_is_backed_by_its_data_pool(spec, parameters, pool):
    found = asked_for(
        pools(fast=SSD),
        storage_class("a-share", provisioner=CEPHFS, fsName="fs", **parameters),
        storage_class("block", pool="fast"),
        rooks_filesystems=[Filesystem.of({"metadata": {"name": "fs"}, "spec": spec})],
        part_ids={"group": "fs-data1"},
    )
    assert list(found.pool_of_class.items()) == [("block", "fast"), ("a-share", pool)]
    assert (list(found.pools), found.by_class["a-share"].placement) == (["fast", pool], HDD)


@pytest.mark.parametrize(
    ("real", "placement", "rule"),
    [
        (ceph_pool("default"), Placement(3), ""),
        (ceph_pool("default~ssd"), SSD, ""),
        (ceph_pool("default", size=2, min_size=2), Placement(2, min_size="2"), ""),
        (ceph_pool("cold~hdd", domain="rack"), Placement(3, "rack", "cold", "hdd"), ""),
        (ceph_pool("default~hdd", size=6, min_size=5, erasure_coded=True), HDD, ""),
        (ceph_pool("default~ssd", "cold"), SSD, "volumes-rule"),
    ],
)
def test_i7_the_rule_that_ceph_really_uses_wins_over_rooks_spec(real, placement, rule):
    shape = tenants.as_in_ceph(asked_for(pools(volumes=Placement(3))), layout(volumes=real)).pools["volumes"]
    assert (shape.placement, shape.rule) == (placement, rule)


def test_a_spec_that_ceph_follows_is_copied_whole_and_so_is_one_that_rook_has_yet_to_apply():
    hybrid = Placement(3, hybrid=("ssd", "hdd"), min_size="2")
    asked = asked_for(pools(hybrid=hybrid, new=HDD))
    assert (
        tenants.as_in_ceph(asked, layout(hybrid=ceph_pool("default~ssd", "default~hdd"))).pools == asked.pools
    )


def test_a_pool_from_cephs_toolbox_counts_if_a_class_names_it():
    asked = asked_for((), storage_class("made-by-hand", pool="theirs"))
    found = tenants.as_in_ceph(asked, layout(theirs=ceph_pool("default~ssd"), other=ceph_pool("cold")))
    assert {name: each.placement for name, each in found.pools.items()} == {"theirs": SSD}


def test_a_stretched_clusters_one_rule_is_left_to_rook():
    asked = asked_for(pools(volumes=Placement(4)))
    asked = replace(asked, cluster=replace(asked.cluster, stretched=True))
    assert tenants.as_in_ceph(asked, layout(volumes=ceph_pool("a", "b", size=4))).pools == asked.pools
