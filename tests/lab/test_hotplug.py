"""Which of a machine's interfaces are its NICs, as those come and go and a CNI adds its own."""

import itertools
import sys

from lab.network import Hypervisor, Machine, Network
from lab.sandbox import Sandbox, wait_for
from probes.network import links
from tests.lab.helpers import frozen

LISTENING = """
import threading
from agent.node.identity import IdentityPoller
from probes.hypervisors.lldp import Lldp
from probes.hypervisors.source import Machine
from probes.network import links
source = Lldp((), ("tap*",))
poller = IdentityPoller("lldp", source, lambda: Machine("vm"), lambda seen: print(seen, flush=True))
threading.Thread(target=poller.run, daemon=True).start()
for _ in links.changes():
    poller.prompt()
"""


def test_h11_lldp_is_heard_on_a_nic_that_was_removed_and_added_again():
    box = Sandbox()
    try:
        network = Network(box)
        first, second = (Hypervisor(network, name, None, interval=1) for name in ("pve1", "pve2"))
        vm = Machine(network, "vm", first)
        listener = vm.spawn("listener", sys.executable, "-c", LISTENING)
        wait_for("the first host", lambda: "pve1" in listener.output())
        vm.ip(
            "link del eth0",
            f"link add eth0 type veth peer name {vm.port} netns {second.netns}",
            "link set eth0 up",
            f"addr add {vm.address}/24 dev eth0",
        )
        second.ip(f"link set {vm.port} master vmbr0 up")
        wait_for("the second host", lambda: "pve2" in listener.output(), 30)
    finally:
        box.close()


COUNTING = """
from probes.network import links
for _ in links.changes():
    print("changed", flush=True)
"""


def test_link_events_go_on_after_the_kernel_has_dropped_some():
    box = Sandbox()
    try:
        vm = Machine(Network(box), "vm")
        listener = vm.spawn("listener", sys.executable, "-c", COUNTING)
        tries = itertools.count()

        def hears_a_change():
            heard = listener.output().count("changed")

            def is_heard():
                vm.ip(f"link set eth0 mtu {1400 + next(tries) % 2}")
                return listener.output().count("changed") > heard

            wait_for("a change", is_heard)

        hears_a_change()
        vm.ip("link add pod type veth peer name peer", "link set pod up")
        with frozen(listener):
            vm.ip(*(f"link set pod mtu {1000 + number % 2}" for number in range(2000)))
            heard = listener.output().count("changed")
        wait_for("the news of dropped events", lambda: listener.output().count("changed") > heard)
        hears_a_change()
    finally:
        box.close()


def test_h12_the_nics_beneath_are_found_where_the_route_names_no_tunnel():
    """Cilium routes pods to one end of a veth pair, and its eBPF takes them from there to its tunnel."""
    box = Sandbox()
    try:
        vm = Machine(Network(box), "vm")
        vm.ip(
            "link add cilium_host type veth peer name cilium_net",
            "link set cilium_net up",
            "link set cilium_host up",
            "addr add 198.18.2.1/32 dev cilium_host",
            "route add 198.18.3.0/24 dev cilium_host",
        )
        with vm.entered():
            link = links.routes(["198.18.3.7"])["198.18.3.7"]
        assert (link.interface, link.nics) == ("cilium_host", ("eth0", "eth1"))
    finally:
        box.close()
