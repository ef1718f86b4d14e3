"""The agent's image in a real QEMU guest that is live-migrated, against the real API server."""

import pytest

from lab import image
from lab.history import History
from lab.provider import Provider
from lab.qemu import Guest, agent_files


@pytest.fixture(scope="module")
def lab():
    image.build()
    with Provider() as lab:
        lab.start({"storage": "pve1"}, osds=["storage"], interval=1)
        lab.hypervisors["pve3"].set_rate("5mbit")
        lab.disk = image.disk(lab.box.dir / "root.ext4")
        yield lab


@pytest.mark.parametrize("source", ["lldp", pytest.param("fw-cfg", marks=pytest.mark.long)])
def test_tier_and_taint_follow_a_live_migration_there_and_back(lab, source):
    name = f"guest-{source}"
    lab.kube.add_node(name)
    guest = Guest(name, lab.hypervisors["pve1"], lab.disk, agent_files(lab, name, source))
    lab.agents[name] = guest.process
    try:
        lab.wait(name, lambda view: view.tier == "local", timeout=240)
        history = History(lab.kube)
        for hypervisor, tier, taints in (
            ("pve3", "remote", {"remote": "PreferNoSchedule"}),
            ("pve1", "local", {}),
        ):
            guest.migrate(lab.hypervisors[hypervisor])
            view = lab.wait(name, lambda view, tier=tier: view.tier == tier, timeout=240)
            assert (view.hypervisor, view.taints, view.evidence["source"]) == (hypervisor, taints, source)
        assert not any("degraded" in view.taints for view in history.of(name))
        history.close()
    finally:
        guest.process.kill()
