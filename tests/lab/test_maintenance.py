"""The maintenance runbook as written: on two real libvirt daemons, and on VMware's simulator of vCenter."""

import pytest
from pyVim.task import WaitForTask
from pyVmomi import vim

from lab import image
from lab.libvirt import Libvirt
from lab.network import CONTROL_ADDRESS
from lab.provider import Provider
from lab.sandbox import LabError
from lab.vcenter import PASSWORD, USER, Vcenter
from tests.lab.helpers import guide, paste

pytestmark = pytest.mark.long
FORESEE, _, EVACUATE, RETURN = guide("operations", "Hypervisor maintenance")


def follow(lab, steps, **variables):
    return paste(lab, f"cd {lab.box.dir}\n{steps}", **variables)


def test_a_real_guest_leaves_its_libvirt_host_and_comes_back():
    image.build()
    with Provider() as lab:
        lab.start({"storage": "pve1"}, osds=["storage"], interval=1)
        hosts = Libvirt(lab, [lab.hypervisors["pve1"], lab.hypervisors["pve2"]])
        hosts.start_guest("guest", "pve2", image.disk(lab.box.dir / "root.ext4"))
        lab.wait("guest", lambda view: view.tier == "network" and view.evidence.get("guest"), timeout=300)
        variables = {"HYPERVISOR": "pve2", "SSH": hosts.ssh, "TIMEOUT": "200"}
        assert "guest from pve2 to pve1" in follow(lab, FORESEE, **variables)
        for steps, here, there, tier in (
            (EVACUATE, "pve1", "pve2", "local"),
            (RETURN, "pve2", "pve1", "network"),
        ):
            assert "Every move went as planned." in follow(lab, steps, **variables)
            assert (lab.node("guest").hypervisor, lab.node("guest").tier) == (here, tier)
            assert "running" in hosts.virsh(here, "domstate guest")
            assert "guest" not in hosts.virsh(there, "list --all")


def test_the_vsphere_script_moves_vms_there_and_back_and_stops_at_a_surprise():
    """vCenter is simulated, so a VM's port stays where it is. The agents are real, and ask vCenter."""
    with Provider() as lab:
        lab.build({"storage": "pve1", "a": "pve2", "b": "pve2"}, osds=["storage"])
        lab.prepare()
        lab.grant_agents()
        vcenter = Vcenter(lab.box, lab.kube.core.spawn, CONTROL_ADDRESS)
        password = lab.box.write("password", PASSWORD)
        login = {"url": vcenter.url, "user": USER, "passwordFile": str(password), "caFile": str(vcenter.cert)}
        with lab.kube.core.entered():
            admin = vcenter.connect()
            find = admin.content.searchIndex.FindByInventoryPath
            first, second, _ = find("DC0/host/DC0_C0").host
            vms = {"storage": "DC0_H0_VM0", "a": "DC0_C0_RP0_VM0", "b": "DC0_C0_RP0_VM1"}
            vms = {name: find(f"DC0/vm/{each}") for name, each in vms.items()}
            for name, vm in vms.items():
                WaitForTask(
                    vm.Relocate(vim.vm.RelocateSpec(host=first if name == "storage" else second)), si=admin
                )
            uuids = {name: vm.config.uuid for name, vm in vms.items()}
        for name, uuid in uuids.items():
            lab.kube.add_node(name)
            lab.kube.merge(f"/api/v1/nodes/{name}/status", {"status": {"nodeInfo": {"systemUUID": uuid}}})
            lab.start_agent(
                name, {"identity": {"sources": ["vsphere"], "vsphere": login | {"interval": "1s"}}}
            )
        lab.wait_tiers({"storage": "enabled", "a": "network", "b": "network"})

        def hosts():
            with lab.kube.core.entered():
                return [vms[name].runtime.host.name for name in "ab"]

        variables = {"HYPERVISOR": "DC0_C0_H1", **vcenter.govc_env()}
        follow(lab, EVACUATE, **variables)
        assert hosts() == ["DC0_C0_H0"] * 2 and lab.node("b").tier == "local"
        follow(lab, RETURN, **variables)
        assert hosts() == ["DC0_C0_H1"] * 2 and lab.node("b").tier == "network"

        follow(lab, "kubectl proximity plan evacuate $HYPERVISOR --script > again.sh", **variables)
        lab.agents["a"].kill()
        with pytest.raises(
            LabError, match=r"(?s)a is on dc0_c0_h1, and not on dc0_c0_h0.*Stopped at: Move 1"
        ):
            follow(lab, "sh again.sh", TIMEOUT="3", **variables)
        assert hosts() == ["DC0_C0_H0", "DC0_C0_H1"]
