"""Who is a tenant, and of which pools."""

import pytest

from agent.kube.classes import StorageClass
from agent.kube.volumes import Claim, Volume
from tests.controller.given import STORAGE, claim, cluster, mounting, other, volume

EVERY = {"default", "hdd"}
AKASH = {"akash.network": "true", "statefulset.kubernetes.io/pod-name": "db-0"}
CLUSTER = cluster(
    StorageClass("spinning", True, ("hdd-pool",)),
    *(claim("fast"), volume("fast")),
    *(claim("bulk", "beta1"), volume("bulk", "beta1")),
    *(claim("disk", "disk"), volume("disk", "disk")),
    *(claim("static", ""), volume("static", "")),
    *(claim("static-hdd", ""), volume("static-hdd", "", rbd_pool="hdd-pool")),
    *(claim("nfs-in-a-ceph-class"), Volume("nfs-in-a-ceph-class", "nfs", storage_class="beta3")),
    *(claim("ceph-in-another-class", "disk"), volume("ceph-in-another-class", "disk", kind="rbd")),
    *(claim("class-deleted", "gone"), volume("class-deleted", "gone")),
    *(claim("db-scratch", "beta1"), claim("unbound-disk", "disk"), claim("classless", None)),
    additional={"hdd": ["beta1", "spinning"]},
)


@pytest.mark.parametrize(
    ("volumes", "pools"),
    [
        ([], set()),
        (mounting("fast"), {"default"}),
        ([*mounting("bulk", "disk"), {"name": "tmp", "emptyDir": {}}], {"hdd"}),
        (mounting("bulk", "fast"), EVERY),
        (mounting("static"), {"default"}),
        (mounting("static-hdd"), {"hdd"}),
        (mounting("nfs-in-a-ceph-class"), set()),
        (mounting("ceph-in-another-class"), {"default"}),
        (mounting("class-deleted"), {"default"}),
        ([{"name": "inline", "csi": {"driver": "cephfs.csi.ceph.com"}}], {"default"}),
        ([{"name": "scratch", "ephemeral": {}}], {"hdd"}),
        (mounting("unbound-disk"), set()),
        (mounting("bulk", "classless"), EVERY),
        (mounting("bulk", "missing"), EVERY),
        (mounting("missing"), set()),
    ],
)
def test_the_bound_volume_says_so_and_the_class_only_until_then(volumes, pools):
    assert CLUSTER.pools_of(other("db", volumes=volumes)) == pools


@pytest.mark.parametrize(
    ("options", "pools"),
    [
        ({"labels": STORAGE}, {"default"}),
        ({"labels": STORAGE, "volumes": mounting("bulk")}, {"hdd"}),
        (
            {"labels": STORAGE, "volumes": mounting("disk"), "notes": {"storage.node/steered": "storage"}},
            set(),
        ),
        ({"labels": AKASH, "volumes": mounting("disk")}, set()),
        ({"labels": AKASH, "volumes": mounting("missing")}, EVERY),
        ({"labels": STORAGE, "volumes": mounting("fast"), "owner": "DaemonSet"}, set()),
    ],
)
def test_only_a_label_that_someone_chose_makes_a_tenant_without_a_ceph_volume(options, pools):
    assert CLUSTER.pools_of(other("db", **options)) == pools


def test_a_claim_is_bound_only_once_kubernetes_says_so():
    raw = {"metadata": {"namespace": "t", "name": "c"}, "spec": {"volumeName": "v"}}
    phases = ("Pending", "Bound", "Lost")
    assert [Claim.of(raw | {"status": {"phase": phase}}).volume for phase in phases] == ["", "v", ""]
