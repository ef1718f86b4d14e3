"""The kernel's statistics for this host's TCP connections to the OSDs. Reading them sends no packet."""

import socket
import struct
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from probes.results import Endpoint

# From linux/sock_diag.h and linux/inet_diag.h.
NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, DUMP, ESTABLISHED = 4, 20, 0x301, 1 << 1
BYTECODE, INFO, PORT_AT_LEAST, PORT_AT_MOST = 1, 2, 4, 5
HEADER, ATTRIBUTE = struct.Struct("=IHH8x"), struct.Struct("=HH")
# From struct inet_diag_msg: the far address and the socket's cookie.
MESSAGE = struct.Struct("=24x16s4xQ20x")
# From struct tcp_info: delivery_rate_app_limited, bytes_acked and delivery_rate.
TCP_INFO = struct.Struct("=7xB112xQ32xQ")
LEAST_SENT = 256 << 10  # between two looks; an idle connection keeps its last rate


class Flow(NamedTuple):
    address: str
    sent: int
    delivery: float | None  # the rate of its last sending, unless it had too little to send


def read(endpoints: Collection[Endpoint]) -> dict[int, Flow]:
    """By socket. Raises OSError where the kernel does not offer them."""
    addresses, ports = {each.address for each in endpoints}, [each.port for each in endpoints]
    found = {}
    for family in {socket.AF_INET6 if ":" in address else socket.AF_INET for address in addresses}:
        for message in _dump(family, min(ports), max(ports)):
            packed, cookie = MESSAGE.unpack_from(message)
            address = socket.inet_ntop(family, packed if family == socket.AF_INET6 else packed[:4])
            if address in addresses and (info := _info(message)):
                limited, sent, delivery = info
                found[cookie] = Flow(address, sent, None if limited & 1 else delivery * 8.0)
    return found


def held_below(level: float, before: Mapping[int, Flow], after: Mapping[int, Flow]) -> set[str]:
    """The addresses to which writes went more slowly, even if all that wrote were sharing one link.

    The kernel keeps no such rate for reads.
    """
    writing = [flow for key, flow in after.items() if flow.sent - before.get(key, flow).sent >= LEAST_SENT]
    best: dict[str, float] = {}
    for flow in writing:
        if flow.delivery is not None:
            best[flow.address] = max(best.get(flow.address, 0), flow.delivery)
    return {address for address, rate in best.items() if rate * len(writing) < level}


def _info(message: bytes) -> tuple[int, ...] | None:
    at = MESSAGE.size
    while at + ATTRIBUTE.size <= len(message):
        length, kind = ATTRIBUTE.unpack_from(message, at)
        if kind == INFO:
            return TCP_INFO.unpack_from(
                message[at + ATTRIBUTE.size : at + length].ljust(TCP_INFO.size, b"\0")
            )
        at += max(length + 3 & ~3, ATTRIBUTE.size)
    return None


def _dump(family: int, lowest: int, highest: int) -> Iterator[bytes]:
    # Two tests of the far port. Each jumps to the next if it holds, and otherwise past the end.
    tests = struct.pack("=BBH2xHBBH2xH", PORT_AT_LEAST, 8, 20, lowest, PORT_AT_MOST, 8, 12, highest)
    body = struct.pack("=BBBxI48x", family, socket.IPPROTO_TCP, 1 << INFO - 1, ESTABLISHED)
    body += ATTRIBUTE.pack(ATTRIBUTE.size + len(tests), BYTECODE) + tests
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_SOCK_DIAG) as netlink:
        netlink.settimeout(1)
        netlink.send(HEADER.pack(HEADER.size + len(body), SOCK_DIAG_BY_FAMILY, DUMP) + body)
        while True:
            data = netlink.recv(1 << 16)
            while data:
                length, kind, _ = HEADER.unpack_from(data)
                if kind != SOCK_DIAG_BY_FAMILY:  # the end, or a refusal; each begins with an error number
                    if error := -struct.unpack_from("=i", data, HEADER.size)[0]:
                        raise OSError(error, "the kernel gives no TCP statistics")
                    return
                yield data[HEADER.size : length]
                data = data[length + 3 & ~3 :]
