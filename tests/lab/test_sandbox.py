import signal
import subprocess
import sys

import psutil

from lab.install import REPO
from lab.network import Hypervisor, Machine, Network
from lab.sandbox import LABS, NAMESPACES, Sandbox, wait_for

CRASHING = """
import signal
from lab.network import Hypervisor, Network
from lab.sandbox import Sandbox
box = Sandbox()
print(box.id, Hypervisor(Network(box), "pve1", None).lldpd.popen.pid, flush=True)
signal.pause()
"""


def test_no_namespace_has_a_route_out():
    box = Sandbox()
    try:
        network = Network(box)
        hypervisor = Hypervisor(network, "pve1", None)
        for namespace in (network.core, hypervisor, Machine(network, "vm", hypervisor)):
            assert "default" not in namespace.run("ip", "route") + namespace.run("ip", "-6", "route")
    finally:
        box.close()
    assert not box.dir.exists() and not list(NAMESPACES.glob(f"{box.id}-*"))


def test_a_crashed_lab_leaves_nothing_running_and_the_next_removes_the_rest():
    with subprocess.Popen(
        [sys.executable, "-c", CRASHING], stdout=subprocess.PIPE, text=True, cwd=REPO
    ) as owner:
        name, pid = owner.stdout.readline().split()
        daemons = wait_for(
            "lldpd", lambda: len(found := psutil.Process(int(pid)).children(recursive=True)) >= 3 and found
        )
        Sandbox().close()
        assert (LABS / name).exists()  # a live lab is left alone
        owner.send_signal(signal.SIGKILL)

    def running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    wait_for("its daemons to die", lambda: not any(map(running, daemons)))
    Sandbox().close()
    assert not (LABS / name).exists() and not list(NAMESPACES.glob(f"{name}-*"))
