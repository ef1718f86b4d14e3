"""Hypervisors, machines and the links between them.

Every machine has two NICs: eth0 on the storage network, behind its hypervisor's bridge and uplink, and
eth1 on a management network that carries Kubernetes, so that a cut storage path leaves the API reachable.
"""

from collections.abc import Iterable
from itertools import count

from lab.sandbox import Namespace, Process, Sandbox, run

# Scaled down so that two shared cores can tell them apart with a wide margin.
FAST, SLOW, THRESHOLD = "1000mbit", "100mbit", "300Mbit/s"
# Token buckets: the least that a shaper needs for a fast link, that of Proxmox's `rate=`, and next to none.
SHAPER, PROXMOX, WIRE = "128k", "1m", "16k"
CONTROL_ADDRESS = "198.19.0.1"


def shape(namespace: Namespace, device: str, rate: str | None, bucket: str = SHAPER) -> None:
    discipline = ["tbf", "rate", rate, "burst", bucket, "latency", "50ms"] if rate else ["pfifo"]
    run("tc", "-n", namespace.netns, "qdisc", "replace", "dev", device, "root", *discipline)


def _bridge(name: str, number: int) -> list[str]:
    # A bridge takes the lowest MAC among its ports unless pinned, which would stall traffic on a move.
    return [f"link add {name} address 02:00:00:ff:00:{number:02x} type bridge", f"link set {name} up"]


class Network:
    def __init__(self, box: Sandbox) -> None:
        self.box = box
        self.numbers = count(10)
        self.core = Namespace(box, "core")
        self.core.ip(*_bridge("switch", 1), *_bridge("mgmt", 2), f"addr add {CONTROL_ADDRESS}/24 dev mgmt")


class Hypervisor(Namespace):
    def __init__(self, network: Network, name: str, rate: str | None, interval: int = 2) -> None:
        super().__init__(network.box, name)
        self.core, self.interval = network.core, interval
        self.number = next(network.numbers)
        self.port = f"hv{self.number}"
        self.ip(
            *_bridge("vmbr0", self.number),
            f"link add uplink type veth peer name {self.port} netns {self.core.netns}",
            "link set uplink master vmbr0 up",
        )
        self.core.ip(f"link set {self.port} master switch up")
        self.set_rate(rate)
        self.lldpd = self.start_lldpd()

    def set_rate(self, rate: str | None, bucket: str = SHAPER) -> None:
        shape(self, "uplink", rate, bucket)
        shape(self.core, self.port, rate, bucket)

    def start_lldpd(self) -> Process:
        settings = f"configure system hostname {self.name}\nconfigure lldp tx-interval {self.interval}\n"
        conf = self.box.write(f"lldpd-{self.name}.conf", settings)
        socket = self.box.dir / f"lldpd-{self.name}.sock"
        # lldpd changes user, which clears the signal that ends it with the lab; a PID namespace does not.
        return self.spawn(
            f"lldpd-{self.name}", "unshare", "--pid", "--fork", "--kill-child",
            "sh", "-c", '"$@" & wait', "sh", "lldpd", "-d", "-u", socket, "-O", conf, "-C", "uplink",
        )  # fmt: skip


class Machine(Namespace):
    """A VM on `hypervisor`, or without one a bare-metal machine on the switch."""

    def __init__(self, network: Network, name: str, hypervisor: Hypervisor | None = None) -> None:
        super().__init__(network.box, name)
        number = next(network.numbers)
        self.address, self.address6 = f"198.18.0.{number}", f"fd00:198:18::{number}"
        self.management, self.overlay_address = f"198.19.0.{number}", f"198.18.1.{number}"
        self.port = f"tap{number}i0" if hypervisor else f"port{number}"
        self.host: Namespace = hypervisor or network.core
        self.run("sysctl", "-qw", "net.ipv4.conf.default.arp_notify=1", "net.ipv6.conf.default.accept_dad=0")
        self.ip(
            f"link add eth0 type veth peer name {self.port} netns {self.host.netns}",
            f"link add eth1 type veth peer name mgmt{number} netns {network.core.netns}",
            f"addr add {self.address}/24 dev eth0",
            f"addr add {self.address6}/64 dev eth0",
            f"addr add {self.management}/24 dev eth1",
            "link set eth0 up",
            "link set eth1 up",
        )
        network.core.ip(f"link set mgmt{number} master mgmt up")
        self.host.ip(f"link set {self.port} master {'vmbr0' if hypervisor else 'switch'} up")

    def move(self, hypervisor: Hypervisor) -> None:
        """What the network sees of a live migration: the VM's port leaves one bridge and joins another."""
        self.host.ip(f"link set {self.port} netns {hypervisor.netns}")
        hypervisor.ip(f"link set {self.port} master vmbr0 up")
        self.host = hypervisor

    def join_overlay(self, peers: "Iterable[Machine]") -> None:
        """Add a VXLAN over eth0, as a CNI does, with `overlay_address` on it."""
        self.ip(
            f"link add vxlan0 type vxlan id 1 dstport 4789 local {self.address} dev eth0",
            f"addr add {self.overlay_address}/24 dev vxlan0",
            "link set vxlan0 up",
        )
        for peer in peers:
            if peer is not self:
                self.run("bridge", "fdb", "append", "00:00:00:00:00:00", "dev", "vxlan0", "dst", peer.address)

    def set_rate(self, rate: str | None) -> None:
        shape(self, "eth0", rate)
        shape(self.host, self.port, rate)

    def drop(self, match: str = "") -> None:
        """Drop the arriving storage-network packets that fit an nftables `match`; by default all."""
        chain = f"chain in {{ type filter hook ingress device eth0 priority 0; {match} drop; }}"
        self.run("nft", "-f", "-", stdin=f"table netdev fault {{ {chain}; }}\n")

    def heal(self) -> None:
        self.run("nft", "flush", "ruleset")
