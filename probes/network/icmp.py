"""ICMP echo over IPv4 and IPv6, without the cost of a child process."""

import os
import select
import socket
import struct
import time
from collections.abc import Sequence
from types import TracebackType
from typing import Self

SMALL = 16
# Linux's values; the socket module has no names for them.
SO_TIMESTAMPNS, IP_MTU_DISCOVER, IPV6_MTU_DISCOVER, PMTUDISC_DO = 35, 10, 23, 2
TIMESPEC = struct.Struct("@ll")


class Pinger:
    """Pings one address. Raises PermissionError where neither kind of ICMP socket is allowed."""

    def __init__(self, address: str) -> None:
        self._address, self._v6 = address, ":" in address
        family, protocol = (socket.AF_INET6, socket.IPPROTO_ICMPV6) if self._v6 else (socket.AF_INET, 1)
        try:
            self._socket = socket.socket(family, socket.SOCK_DGRAM, protocol)
        except PermissionError:
            self._socket = socket.socket(family, socket.SOCK_RAW, protocol)
        self._has_ip_header = self._socket.type == socket.SOCK_RAW and not self._v6
        level, option = (socket.IPPROTO_IPV6, IPV6_MTU_DISCOVER) if self._v6 else (0, IP_MTU_DISCOVER)
        self._socket.setsockopt(level, option, PMTUDISC_DO)
        # The kernel stamps a reply on arrival, so a saturated CPU does not read as a slow path.
        self._socket.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
        self._socket.setblocking(False)
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)
        self._nonce = os.urandom(8)
        self._sequence = 0
        self._pending: dict[int, tuple[int, int]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self._socket.close()

    def ping(self, sizes: Sequence[int], spacing: float, timeout: float) -> list[float | None]:
        """Send one ping per payload size. Returns each round trip, or None where no reply came."""
        answers: dict[int, float] = {}
        sent = []
        start = time.monotonic()
        for number, size in enumerate(sizes):
            while (wait := start + number * spacing - time.monotonic()) > 0:
                self._collect(answers, wait)
            sent.append(self._send(size))
        deadline = time.monotonic() + timeout
        while self._pending and (wait := deadline - time.monotonic()) > 0:
            self._collect(answers, wait)
        while self._pending and self._collect(answers, 0):
            pass
        self._pending.clear()
        return [answers.get(sequence) for sequence in sent]

    def _send(self, size: int) -> int:
        self._sequence = sequence = (self._sequence + 1) & 0xFFFF
        kind = 128 if self._v6 else 8
        # The padding is zeros, which add nothing to the checksum. The kernel computes IPv6's itself.
        total = (kind << 8) + sequence + sum(struct.unpack("!4H", self._nonce))
        checksum = 0xFFFF - (total % 0xFFFF or 0xFFFF)
        packet = struct.pack("!BBHHH", kind, 0, checksum, 0, sequence) + self._nonce.ljust(size, b"\0")
        try:
            self._pending[sequence] = (time.time_ns(), time.monotonic_ns())
            self._socket.sendto(packet, (self._address, 0))
        except OSError:
            # No route, a full queue or a packet above the path's MTU: all count as no reply.
            del self._pending[sequence]
        return sequence

    def _collect(self, answers: dict[int, float], wait: float) -> bool:
        if not self._poll.poll(wait * 1000):
            return False
        try:
            data, ancillary, _, _ = self._socket.recvmsg(128, socket.CMSG_SPACE(TIMESPEC.size))
        except OSError:
            return False
        if self._has_ip_header:
            data = data[(data[0] & 0x0F) * 4 :]
        sequence = int.from_bytes(data[6:8])
        if data[8:16] == self._nonce and data[0] == (129 if self._v6 else 0) and sequence in self._pending:
            wall, monotonic = self._pending.pop(sequence)
            elapsed = time.monotonic_ns() - monotonic
            if ancillary:
                seconds, nanoseconds = TIMESPEC.unpack(ancillary[0][2])
                stamped = seconds * 10**9 + nanoseconds - wall
                # The stamp is wall-clock time, which can step.
                elapsed = stamped if 0 < stamped < elapsed else elapsed
            answers[sequence] = elapsed / 1e9
        return True


def ping(address: str, sizes: Sequence[int], spacing: float, timeout: float) -> list[float | None]:
    """Like Pinger.ping, but where ICMP is not allowed it reads as filtered: no replies."""
    try:
        with Pinger(address) as pinger:
            return pinger.ping(sizes, spacing, timeout)
    except OSError:
        return [None] * len(sizes)
