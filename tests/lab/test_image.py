"""The image against the older Ceph releases, and its build against an older base."""

import json

import pytest
import yaml

from lab import image
from lab.ceph import PROBE_POOL
from lab.install import REPO
from lab.provider import Provider
from lab.sandbox import LabError
from probes.ceph.image import agent_caps


@pytest.mark.parametrize("release", [16, 18])
def test_the_image_prepares_and_probes(release):
    image.build()
    with Provider(ceph=release) as lab:
        lab.build({"storage": "pve1", "worker": "pve2"}, osds=["storage"])
        assert lab.ceph.version[0] == release
        lab.ceph.add_pool(PROBE_POOL)
        worker, program = lab.machines["worker"], image.command(lab.box.dir / "image")
        admin = lab.box.write(
            "admin.yaml", yaml.safe_dump({"ceph": {"conf": str(lab.ceph.conf), "user": "admin"}})
        )
        assert "64 MiB written now" in worker.run(*program, "prepare", "--config", admin)
        lab.keyring = lab.ceph.add_client("storage-proximity", **agent_caps(PROBE_POOL))
        found = json.loads(worker.run(*program, "probe", "-o", "json", "--config", lab.config("worker")))
        assert (found["tier"], found["hypervisor"]) == ("network", "pve2")


@pytest.mark.long
def test_the_build_fails_on_a_base_whose_client_is_too_old():
    with pytest.raises(LabError, match=r"This base has Ceph client 16\.2\S+, older than 20\.2\.4"):
        image.bud(REPO, f"--build-arg=BASE={image.base('bookworm')}")
