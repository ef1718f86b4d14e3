"""Routes, interfaces and their changes, from netlink."""

import errno
import socket
from collections.abc import Iterable, Iterator
from typing import Any

import psutil
from pyroute2 import IPRoute, NetlinkError
from pyroute2.netlink.rtnl import RTMGRP_IPV4_IFADDR, RTMGRP_IPV6_IFADDR, RTMGRP_LINK

from probes.results import Link

RTN_LOCAL, RT_SCOPE_UNIVERSE, ARPHRD_ETHER = 2, 0, 1
TUNNELS = ("vxlan", "geneve", "ipip", "ip6tnl", "sit", "gre", "gretap", "ip6gre", "wireguard", "tun")
MAX_LAYERS = 6


def routes(addresses: Iterable[str]) -> dict[str, Link]:
    """The link to each address that has a route."""
    stats, found = psutil.net_if_stats(), {}
    with IPRoute() as netlink:
        devices = _Devices(netlink)
        for address in addresses:
            try:
                route = netlink.route("get", dst=address)[0]
                interface = socket.if_indextoname(route.get("oif"))
                mtu, speed = stats[interface].mtu, _speed(stats[interface].speed)
            except (NetlinkError, OSError, KeyError):
                continue
            if route["type"] == RTN_LOCAL:
                found[address] = Link(interface, mtu, speed, True, (interface,), leaves_machine=False)
                continue
            beneath, tunnelled = devices.beneath(route.get("oif"))
            # Beneath a tunnel or eBPF any NIC may be on the way, and the speed checks show which is.
            names = tuple(sorted(beneath or devices.nics.values()))
            unused = sorted(name for name in devices.nics.values() if name in stats and name not in names)
            others = tuple((name, _speed(stats[name].speed)) for name in unused if stats[name].isup)
            found[address] = Link(interface, mtu, speed, False, names, bool(beneath) or tunnelled, others)
    return found


def _speed(megabits: int) -> int | None:
    return megabits * 10**6 if 0 < megabits != 0xFFFF else None


class _Devices:
    def __init__(self, netlink: Any) -> None:
        self._links = {link["index"]: link for link in netlink.get_links()}
        addresses = [a for a in netlink.get_addr() if a["scope"] == RT_SCOPE_UNIVERSE]
        ethernet = {
            index: _kind(link) for index, link in self._links.items() if link["ifi_type"] == ARPHRD_ETHER
        }
        hardware = [index for index, kind in ethernet.items() if kind is None]
        # Inside a container there is no hardware, and the veths that hold an address stand in for it.
        # Cilium has such a veth too, but both its ends are here.
        veths = [
            index
            for index in (address["index"] for address in addresses)
            if ethernet.get(index) == "veth" and self._links[index].get("link_netnsid") is not None
        ]
        self.nics: dict[int, str] = {index: self._links[index].get("ifname") for index in hardware or veths}

    def beneath(self, top: int) -> tuple[set[str], bool]:
        """The NICs that a device is known to go out by, and whether it leads into a tunnel."""
        layer, names, tunnelled = {top}, set(), False
        for _ in range(MAX_LAYERS):
            links = [self._links[index] for index in layer if index in self._links and index not in self.nics]
            names |= {self.nics[index] for index in layer if index in self.nics}
            tunnelled = tunnelled or any(_kind(link) in TUNNELS for link in links)
            layer = {lower for link in links for lower in self._lower(link)} - layer
        return names, tunnelled

    def _lower(self, link: Any) -> list[int]:
        if _kind(link) in ("vlan", "macvlan", "macvtap", "ipvlan"):
            return [link.get("link")]
        return [index for index, port in self._links.items() if port.get("master") == link["index"]]


def _kind(link: Any) -> str | None:
    kind: str | None = link.get(("linkinfo", "kind"))
    return kind


def nics() -> dict[int, str]:
    """This machine's own Ethernet ports by index: never a pod's veth, whose frames a tenant controls."""
    with IPRoute() as netlink:
        return _Devices(netlink).nics


def changes() -> Iterator[None]:
    """Yield whenever one of this machine's NICs comes, goes or reports a change, as when a VM resumes."""
    with IPRoute() as netlink:
        netlink.bind(RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR)
        watched = nics()
        usual_count = len(watched)
        while True:
            try:
                messages = list(netlink.get())
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise
                watched = nics()
                yield  # The kernel dropped some events, and one of them may have been about a NIC.
                continue
            links = [each for each in messages if each["event"] in ("RTM_NEWLINK", "RTM_DELLINK")]
            concerns_a_nic = any(link["index"] in watched for link in links)
            # Pods come and go all day, so an event about a veth is no reason to list the NICs again.
            may_be_a_new_nic = len(watched) < usual_count or any(_kind(link) != "veth" for link in links)
            before = watched
            if concerns_a_nic or may_be_a_new_nic:
                watched = nics()
                usual_count = max(usual_count, len(watched))
            if concerns_a_nic or watched != before:
                yield
