"""Against VMware's own simulator, built from Debian's govmomi."""

import uuid

import pytest
from pyVim.task import WaitForTask
from pyVmomi import vim

from lab.sandbox import Sandbox
from lab.vcenter import Vcenter
from probes.hypervisors.source import Machine, NoAnswer
from probes.hypervisors.vsphere import Vsphere


@pytest.fixture(scope="module")
def vcenter():
    box = Sandbox()
    try:
        server = Vcenter(box, box.spawn)
        box.cert, box.port, box.admin = server.cert, server.port, server.connect()
        box.cluster = box.admin.content.searchIndex.FindByInventoryPath("DC0/host/DC0_C0")
        box.vm = box.admin.content.searchIndex.FindByInventoryPath("DC0/vm/DC0_C0_RP0_VM0")
        box.machine = Machine("worker", box.vm.config.uuid)
        yield box
    finally:
        box.close()


def source(vcenter, password="lab-password\n", trusted=True):
    path = vcenter.write("password", password)
    return Vsphere(
        f"https://127.0.0.1:{vcenter.port}", "reader", str(path), str(vcenter.cert) if trusted else None, 60
    )


def sessions(vcenter):
    return vcenter.admin.content.sessionManager.sessionList


def test_follows_a_vmotion_on_one_session(vcenter):
    watcher, before = source(vcenter), len(sessions(vcenter))
    for host in vcenter.cluster.host[:2]:
        WaitForTask(vcenter.vm.Relocate(vim.vm.RelocateSpec(host=host)), si=vcenter.admin)
        assert watcher.look(vcenter.machine).name == host.name.lower()
    assert len(sessions(vcenter)) == before + 1


def test_a_byte_swapped_uuid_and_an_ended_session(vcenter):
    swapped = Machine("worker", str(uuid.UUID(bytes=uuid.UUID(vcenter.machine.uuid).bytes_le)))
    watcher, manager = source(vcenter), vcenter.admin.content.sessionManager
    assert watcher.look(swapped).name == vcenter.vm.runtime.host.name.lower()
    manager.TerminateSession([s.key for s in sessions(vcenter) if s.key != manager.currentSession.key])
    assert watcher.look(swapped).name == vcenter.vm.runtime.host.name.lower()


def test_errors_name_the_cure_and_never_the_password(vcenter):
    with pytest.raises(NoAnswer, match="passwordFile") as caught:
        source(vcenter, password="hunter2").look(vcenter.machine)
    assert "hunter2" not in str(caught.value)
    with pytest.raises(NoAnswer, match="set caFile"):
        source(vcenter, trusted=False).look(vcenter.machine)
    with pytest.raises(NoAnswer, match="Read-only"):
        source(vcenter).look(Machine("worker", str(uuid.UUID(int=7))))
