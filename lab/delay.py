"""Delay a machine's storage link without netem: a relay between two taps holds each frame."""

import fcntl
import os
import select
import struct
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from lab.network import Machine
from lab.sandbox import wait_for

TUNSETIFF, IFF_TAP_NO_PI = 0x400454CA, 0x1002


@contextmanager
def delayed(machine: Machine, one_way: float) -> Iterator[None]:
    host, port = machine.host, machine.port
    relay = host.spawn("delay", sys.executable, "-m", "lab.delay", str(one_way))
    wait_for("the relay's taps", lambda: host.run("ip", "link", "show", "outer"))
    host.ip(
        "link add detour type bridge",
        "link set detour up",
        "link set inner master detour up",
        "link set outer master vmbr0 up",
        f"link set {port} master detour",
    )
    try:
        yield
    finally:
        host.ip(f"link set {port} master vmbr0", "link delete detour")
        relay.kill()


def _tap(name: bytes) -> int:
    descriptor = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(descriptor, TUNSETIFF, struct.pack("16sH", name, IFF_TAP_NO_PI))
    return descriptor


def _relay(delay: float) -> None:
    inner, outer = _tap(b"inner"), _tap(b"outer")
    queue: deque[tuple[float, int, bytes]] = deque()
    while True:
        wait = max(0.0, queue[0][0] - time.monotonic()) if queue else None
        for source in select.select([inner, outer], [], [], wait)[0]:
            queue.append(
                (time.monotonic() + delay, outer if source == inner else inner, os.read(source, 65536))
            )
        while queue and queue[0][0] <= time.monotonic():
            _, target, frame = queue.popleft()
            try:
                os.write(target, frame)
            except OSError:
                continue  # the other tap is not up yet


if __name__ == "__main__":
    _relay(float(sys.argv[1]))
