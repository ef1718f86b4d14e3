"""Routes, interfaces and their changes, from netlink."""

import errno
import importlib.util
import socket
import struct
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import psutil

from probes.results import Link

RTN_LOCAL, RT_SCOPE_UNIVERSE, ARPHRD_ETHER, RTMGRP_LINK, RTM_NEWLINK = 2, 0, 1, 1, 16

# pyroute2's package imports every netlink family it knows, which takes 6 MiB of the agent's 60.
# Registering the package without running it lets us load the routing module alone.
if "pyroute2" not in sys.modules and (_spec := importlib.util.find_spec("pyroute2")):
    sys.modules["pyroute2"] = importlib.util.module_from_spec(_spec)

from pyroute2.iproute.linux import IPRoute  # noqa: E402
from pyroute2.netlink.exceptions import NetlinkError  # noqa: E402


def routes(addresses: Iterable[str]) -> dict[str, Link]:
    """The link to each address that has a route."""
    stats = psutil.net_if_stats()
    found = {}
    with IPRoute() as netlink:
        for address in addresses:
            try:
                route = netlink.route("get", dst=address)[0]
                interface = socket.if_indextoname(route.get("oif"))
                mtu, megabits = stats[interface].mtu, stats[interface].speed
            except (NetlinkError, OSError, KeyError):
                continue
            speed = megabits * 10**6 if 0 < megabits != 0xFFFF else None
            found[address] = Link(interface, mtu, speed, local=route["type"] == RTN_LOCAL)
    return found


def nics() -> dict[int, str]:
    """This machine's own Ethernet ports by index: never a pod's veth, whose frames a tenant controls.

    Inside a container there is no hardware, and the veths that hold an address stand in for it.
    """
    with IPRoute() as netlink:
        links: list[Any] = [link for link in netlink.get_links() if link["ifi_type"] == ARPHRD_ETHER]
        addressed = {a["index"] for a in netlink.get_addr() if a["scope"] == RT_SCOPE_UNIVERSE}
    kinds = [(link, link.get(("linkinfo", "kind"))) for link in links]
    hardware = [link for link, kind in kinds if kind is None]
    veths = [link for link, kind in kinds if kind == "veth" and link["index"] in addressed]
    return {link["index"]: link.get("ifname") for link in hardware or veths}


def changes() -> Iterator[None]:
    """Yields whenever one of this machine's NICs reports a change, as it does when a VM resumes."""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as events:
        events.bind((0, RTMGRP_LINK))
        watched = nics()
        while True:
            try:
                message = events.recv(16384)
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise
                yield  # events were dropped, and one may have been ours
                continue
            # Pods come and go all day, so only the header is decoded.
            kind, index = struct.unpack_from("=4xH14xi", message)
            if kind == RTM_NEWLINK and index in watched:
                yield
