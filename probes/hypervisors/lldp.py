"""LLDP frames that the hypervisor sends to its VMs' ports. Listens only, and sends nothing."""

import os
import re
import select
import socket
import struct
import threading
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from probes.hypervisors import libvirt, names
from probes.hypervisors.source import Ambiguous, Machine, NoAnswer, Source, named
from probes.network import links
from probes.results import Hypervisor

ETHERTYPE = 0x88CC
# The nearest-bridge group, the only LLDP address that no bridge forwards.
GROUP = bytes.fromhex("0180c200000e")
SOL_PACKET, PACKET_ADD_MEMBERSHIP = 263, 1
END, CHASSIS, PORT, TTL, PORT_DESCRIPTION, SYSTEM_NAME = range(6)
PORT_IS_A_NAME = (1, 5, 7)  # the subtypes for an alias, an interface name and a local string


@dataclass(frozen=True)
class Frame:
    """The fields that we use of one LLDP frame."""

    chassis: str
    name: str
    ports: tuple[str, ...]  # lldpd puts the interface's name in the port's id or its description
    ttl: int


def parse(data: bytes) -> Frame | None:
    """Decode an Ethernet frame, or return None if it is anything but well-formed LLDP."""
    if data[:6] != GROUP or data[12:14] != ETHERTYPE.to_bytes(2):
        return None
    fields: dict[int, bytes] = {}
    offset = 14
    while offset < len(data):
        header = int.from_bytes(data[offset : offset + 2])
        kind, start = header >> 9, offset + 2
        offset = start + (header & 0x1FF)
        if offset > len(data) or (kind <= SYSTEM_NAME and kind in fields):
            return None
        if kind == END:
            break
        fields[kind] = data[start:offset]
    if list(fields)[:3] != [CHASSIS, PORT, TTL]:
        return None
    if len(fields[CHASSIS]) < 2 or len(fields[PORT]) < 2 or len(fields[TTL]) != 2:
        return None
    port = fields[PORT][1:] if fields[PORT][0] in PORT_IS_A_NAME else b""
    try:
        ports = (port.decode(), fields.get(PORT_DESCRIPTION, b"").decode())
        name = fields.get(SYSTEM_NAME, b"").decode()
    except UnicodeDecodeError:
        return None
    return Frame(fields[CHASSIS][1:33].hex(), name, ports, int.from_bytes(fields[TTL]))


def _guest(ports: Sequence[str]) -> str:
    """Proxmox names a VM's port after its id. Names like vnet3 are libvirt's."""
    for port in ports:
        if found := re.fullmatch(r"tap([0-9]{1,9})i[0-9]+", port):
            return f"proxmox:{found[1]}"
    return libvirt.GUEST if any(re.fullmatch(r"vnet[0-9]+", port) for port in ports) else ""


class Neighbours:
    """Who is speaking on a VM-facing port. A new voice means a move; a voice that returns, a conflict."""

    def __init__(self, ports: Sequence[str]) -> None:
        self._ports = ports
        self._heard: dict[tuple[str, str], float] = {}  # expiry by chassis and name, the latest last
        self._alternating = False
        self._guest = ""

    def hear(self, frame: Frame, now: float) -> None:
        self._expire(now)
        if frame.ttl == 0:  # a stopping lldpd says goodbye, without its names
            self._heard |= {key: now for key in self._heard if key[0] == frame.chassis}
        # Two machines that hear the same physical switch do not share a host.
        elif any(fnmatchcase(port, pattern) for port in frame.ports for pattern in self._ports):
            key, self._guest = (frame.chassis, frame.name), _guest(frame.ports)
            self._alternating |= key in list(self._heard)[:-1]
            self._heard.pop(key, None)
            self._heard = dict([*list(self._heard.items())[-7:], (key, now + frame.ttl)])

    def _expire(self, now: float) -> None:
        expiries = list(self._heard.values())
        if expiries and expiries[-1] <= now and not self._alternating:
            self._heard = {}  # the earlier voices are hosts that this VM has left
        self._heard = {key: expiry for key, expiry in self._heard.items() if expiry > now}
        self._alternating &= len(self._heard) > 1

    def forget_past(self) -> None:
        """After a link event, hearing an earlier host again means that the VM went back to it."""
        self._heard = dict(list(self._heard.items())[-1:])
        self._alternating = False

    def current(self, now: float) -> Hypervisor:
        self._expire(now)
        if self._alternating:
            speakers = sorted(f"{name} ({chassis})" for chassis, name in self._heard)
            raise Ambiguous(f"{' and '.join(speakers)} both speak")
        if not self._heard:
            raise NoAnswer("no hypervisor heard; run lldpd on it, with `configure lldp tx-interval 2`")
        chassis, name = list(self._heard)[-1]
        return named(f"chassis-{chassis}" if names.is_nameless(name) else name, chassis, self._guest)


class Lldp(Source):
    """The `lldp` source, for any hypervisor that runs lldpd on its VMs' ports."""

    period = max_period = 0.0  # `look` waits for a frame

    def __init__(self, interfaces: Sequence[str], ports: Sequence[str]) -> None:
        self._interfaces = interfaces
        self._neighbours = Neighbours(ports)
        self._lock = threading.Lock()
        self._sockets: list[socket.socket] = []
        self._link_event = os.eventfd(0, os.EFD_CLOEXEC)  # ends the wait for a frame

    def look(self, machine: Machine) -> Hypervisor:
        if not self._sockets:
            self._sockets = self._listen()
            self.period = self.max_period = 0.0
        else:
            self._receive()
        with self._lock:
            return self._neighbours.current(time.monotonic())

    def link_changed(self) -> None:
        with self._lock:
            self._neighbours.forget_past()
        os.eventfd_write(self._link_event, 1)

    def _wanted(self) -> Collection[str]:
        return self._interfaces or links.nics().values()

    def _receive(self) -> None:
        ready = select.select([*(each.fileno() for each in self._sockets), self._link_event], [], [], 10)[0]
        self._read([each for each in self._sockets if each.fileno() in ready])
        # A socket whose interface was removed has no name, and stays deaf even if one of that name is added.
        bound = {each.getsockname()[0] for each in self._sockets}
        if self._link_event in ready:
            os.eventfd_read(self._link_event)
        if "" in bound or (self._link_event in ready and bound != set(self._wanted())):
            while self._sockets:
                self._sockets.pop().close()

    def _read(self, sockets: list[socket.socket]) -> None:
        for ready in sockets:
            try:
                frame = parse(ready.recv(9216))
            except OSError:
                continue  # the link went down; the socket works again when it returns
            if frame:
                with self._lock:
                    self._neighbours.hear(frame, time.monotonic())

    def _listen(self) -> list[socket.socket]:
        self.period = self.max_period = 30.0  # until there is a socket to wait on
        sockets = []
        try:
            for interface in self._wanted():
                # Protocol 0 receives nothing until the bind, so no other interface's frame slips in.
                sockets.append(socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0))
                sockets[-1].bind((interface, ETHERTYPE))
                request = struct.pack("iHH8s", socket.if_nametoindex(interface), 0, len(GROUP), GROUP)
                sockets[-1].setsockopt(SOL_PACKET, PACKET_ADD_MEMBERSHIP, request)
        except OSError as error:
            for opened in sockets:
                opened.close()
            cure = (
                "it needs NET_RAW" if isinstance(error, PermissionError) else "check identity.lldp.interfaces"
            )
            raise NoAnswer(f"cannot listen ({error.strerror}); {cure}") from error
        if not sockets:
            raise NoAnswer("no Ethernet interface found; set identity.lldp.interfaces")
        return sockets
