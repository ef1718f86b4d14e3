"""Routes, interfaces and their changes, from netlink."""

import errno
import socket
import struct
from collections.abc import Iterable, Iterator
from typing import Any

import psutil
from pyroute2 import IPRoute, NetlinkError

from probes.results import Link

RTN_LOCAL, RT_SCOPE_UNIVERSE, ARPHRD_ETHER = 2, 0, 1
RTMGRP_LINK, RTMGRP_ADDRESSES, RTM_NEWLINK, RTM_DELLINK = 0x1, 0x110, 16, 17
TUNNELS = ("vxlan", "geneve", "ipip", "ip6tnl", "sit", "gre", "gretap", "ip6gre", "wireguard", "tun")
MOST_LAYERS = 6


def routes(addresses: Iterable[str]) -> dict[str, Link]:
    """The link to each address that has a route."""
    stats, found = psutil.net_if_stats(), {}
    with IPRoute() as netlink:
        devices = _Devices(netlink)
        for address in addresses:
            try:
                route = netlink.route("get", dst=address)[0]
                interface = socket.if_indextoname(route.get("oif"))
                mtu, megabits = stats[interface].mtu, stats[interface].speed
            except (NetlinkError, OSError, KeyError):
                continue
            speed = megabits * 10**6 if 0 < megabits != 0xFFFF else None
            if route["type"] == RTN_LOCAL:
                found[address] = Link(interface, mtu, speed, True, (interface,), leaves_machine=False)
                continue
            beneath, tunnelled = devices.beneath(route.get("oif"))
            # Beneath a tunnel or eBPF any NIC may be on the way, and the speed checks show which is.
            names = tuple(sorted(beneath or devices.nics.values()))
            found[address] = Link(interface, mtu, speed, False, names, bool(beneath) or tunnelled)
    return found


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
        for _ in range(MOST_LAYERS):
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
    """Yields whenever one of this machine's NICs comes, goes or reports a change, as when a VM resumes."""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as events:
        events.bind((0, RTMGRP_LINK | RTMGRP_ADDRESSES))
        watched = nics()
        most = len(watched)
        while True:
            try:
                message = events.recv(16384)
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise
                watched = nics()
                yield  # events were dropped, and one may have been ours
                continue
            # Pods come and go all day, so only the header is decoded, and their veths cause no listing.
            kind, index = struct.unpack_from("=4xH14xi", message)
            ours = index in watched and kind in (RTM_NEWLINK, RTM_DELLINK)
            may_be_new = len(watched) < most or (kind == RTM_NEWLINK and b"veth\0" not in message)
            before, watched = watched, nics() if ours or may_be_new else watched
            most = max(most, len(watched))
            if ours or watched != before:
                yield
