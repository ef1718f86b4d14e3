"""Against VMware's own simulator, built from Debian's govmomi."""

import re
import ssl
import uuid

import pytest
from pyVim.connect import SmartConnect
from pyVim.task import WaitForTask
from pyVmomi import vim

from lab.install import CACHE, REPO
from lab.kube import make_certificate
from lab.sandbox import ENV, Sandbox, run, wait_for
from probes.hypervisors.source import Machine, NoAnswer
from probes.hypervisors.vsphere import Vsphere


@pytest.fixture(scope="module")
def vcenter():
    box = Sandbox()
    try:
        go = ENV | {
            "GO111MODULE": "off",
            "GOPATH": "/usr/share/gocode",
            "GOCACHE": str(CACHE / "go"),
            "CGO_ENABLED": "0",
        }
        run(
            "go",
            "build",
            "-gcflags=all=-N -l",
            "-o",
            box.dir / "vcsim",
            REPO / "lab/vcsim.go",
            env=go,
            timeout=900,
        )
        box.cert = box.dir / "cert"
        make_certificate(box.cert, box.dir / "key", "IP:127.0.0.1")
        server = box.spawn("vcsim", box.dir / "vcsim", box.cert, box.dir / "key")
        box.port = int(wait_for("vcsim", lambda: re.search(r"listening on .*:(\d+)", server.output()))[1])
        context = ssl.create_default_context(cafile=box.cert)
        box.admin = SmartConnect(
            host="127.0.0.1", port=box.port, user="reader", pwd="lab-password", sslContext=context
        )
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
