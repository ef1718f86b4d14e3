import pytest

from agent.kube.classes import Needs, StorageClass, Volumes

CLASSES = [StorageClass("beta3", True), StorageClass("beta1", True), StorageClass("local-path", False)]
CLAIMS = {
    "fast": "beta3",
    "bulk": "beta1",
    "db-scratch": "beta1",
    "disk": "local-path",
    "static": "",
    "new": None,
}
NEEDS = Needs(CLASSES, [(("tenant", name), kind) for name, kind in CLAIMS.items()], {"hdd": ["beta1"]})


def claim(name):
    return {"name": "data", "persistentVolumeClaim": {"claimName": name}}


@pytest.mark.parametrize(
    ("volumes", "pools"),
    [
        ([], {"default"}),
        ([claim("fast")], {"default"}),
        ([claim("bulk"), claim("disk"), {"name": "tmp", "emptyDir": {}}], {"hdd"}),
        ([claim("bulk"), claim("fast")], {"default", "hdd"}),
        ([claim("bulk"), claim("static")], {"default", "hdd"}),
        ([claim("bulk"), {"name": "inline", "csi": {"driver": "cephfs.csi.ceph.com"}}], {"default", "hdd"}),
        ([{"name": "scratch", "ephemeral": {}}], {"hdd"}),
        ([claim("bulk"), claim("new")], None),
        ([claim("bulk"), claim("missing")], None),
    ],
)
def test_a_pod_needs_the_pool_of_each_ceph_volume_and_an_unknown_class_decides_nothing(volumes, pools):
    pod = {"metadata": {"namespace": "tenant", "name": "db"}, "spec": {"volumes": volumes}}
    assert NEEDS.pools(Volumes.of(pod)) == pools
