import pytest

from agent.kube.classes import StorageClass
from agent.rook import discovery
from agent.rook.blockpools import BlockPool, Placement
from agent.rook.rook_cluster import CephCluster

CLUSTER = CephCluster.of({"metadata": {"name": "c", "namespace": "rook"}})
SSD, HDD, UNPLACED = Placement(3, device_class="ssd"), Placement(2, device_class="hdd"), Placement(0)
POOLS = [
    BlockPool("fast", SSD),
    BlockPool("bulk", HDD),
    BlockPool("unused", Placement(2, crush_root="cold")),
    BlockPool("storage-proximity", SSD, ours=True),
]
BACKING = {"beta3": POOLS[0], "beta1": POOLS[1]}


def storage_class(name, default=False, provisioner="rook.rbd.csi.ceph.com", **parameters):
    notes = {"storageclass.kubernetes.io/is-default-class": str(default).lower()}
    metadata = {"name": name, "annotations": notes}
    return StorageClass.of({"metadata": metadata, "provisioner": provisioner, "parameters": parameters})


def test_a_class_is_backed_by_the_pool_of_its_data_in_this_cluster():
    classes = [
        storage_class("coded", pool="fast", dataPool="bulk"),
        storage_class("usual", default=True, pool="fast", clusterID="rook"),
        storage_class("elsewhere", pool="fast", clusterID="other"),
        storage_class("files", provisioner="rook.cephfs.csi.ceph.com", pool="fast"),
        storage_class("typo", pool="fsat"),
    ]
    found = discovery.behind(classes, POOLS, CLUSTER)
    assert [(name, pool.name) for name, pool in found.items()] == [("usual", "fast"), ("coded", "bulk")]


@pytest.mark.parametrize(
    ("name", "standing", "additional", "backing", "expected"),
    [
        ("default", UNPLACED, {}, {}, "fast bulk unused"),
        ("default", UNPLACED, {}, BACKING, "fast bulk"),
        ("default", HDD, {}, BACKING, "bulk"),
        ("default", UNPLACED, {"hdd": ["beta1"]}, BACKING, "fast"),
        ("default", HDD, {"hdd": ["beta1"]}, BACKING, "fast"),
        ("hdd", UNPLACED, {"hdd": ["beta1", "gone"]}, BACKING, "bulk"),
        ("hdd", HDD, {"hdd": ["gone"]}, BACKING, ""),
    ],
)
def test_each_probe_pool_may_copy_only_its_own_tenants(name, standing, additional, backing, expected):
    found = discovery.candidates(name, standing, additional, backing, POOLS, CLUSTER)
    assert [pool.name for pool in found] == expected.split()


@pytest.mark.parametrize(
    ("other", "sole", "called"),
    [
        (HDD, "", "hdd"),
        (Placement(2, device_class="ssd", crush_root="default"), "", None),
        (Placement(2), "", "all"),
        (Placement(2), "ssd", None),
        (Placement(2, crush_root="Rack_2", hybrid=("ssd", "hdd")), "", "rack-2-ssd-hdd"),
    ],
)
def test_a_further_pool_is_called_after_its_osds(other, sole, called):
    backing = {"beta3": POOLS[0], "beta1": BlockPool("other", other)}
    osds = [{"device-class": kind} for kind in ("ssd", sole or "hdd")]
    assert discovery.uncovered(SSD, {}, backing, CLUSTER, osds) == ({called: ["beta1"]} if called else {})
    assert discovery.uncovered(SSD, {"mine": ["beta1"]}, backing, CLUSTER, osds) == {}
