"""How long a round trip waits behind ballast: packets that nobody answers.

It is UDP to the discard port. It costs half of what pings of its size do, and needs no fragments.
"""

import math
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from probes.network import icmp
from probes.network.banner import greet
from probes.results import Calibration, Delay, Endpoint

DISCARD, UDP_SEGMENT = 9, 103  # the second is Linux's, and has no name in the socket module
# A payload that fits any tunnel, and its size on the wire.
PAYLOAD, ON_THE_WIRE = 1200, 1242
# The kernel cuts each sending into packets, which is many times as fast as sending them one by one.
MOST_AT_ONCE = 48
# A policer queues nothing. It drops each sending for which it lacks tokens, so the last ones are small, and
# a ping follows that needs more than they can have left.
TAPER, TAIL = (24, 12, 12), 45_000
PATIENCE = 0.5
REFILL = 0.05  # between two tries, for a token bucket to fill again
# In bytes. The first two outlast a bucket of 128 KiB and one of 1 MiB, which refills meanwhile. The others
# tell which there is.
SHALLOW, DEEP, WITHIN_DEEP, BEYOND_DEEP = 142_000, 1_500_000, 750_000, 2_500_000


def sendings(size: int, tail: bool) -> list[int]:
    """The packets in each."""
    last = TAPER if tail else ()
    whole, rest = divmod((size - TAIL * tail) // ON_THE_WIRE - sum(last), MOST_AT_ONCE)
    return [count for count in (rest, *[MOST_AT_ONCE] * whole, *last) if count]


def delay(endpoint: Endpoint, size: int, by_tcp: bool, tail: bool = False) -> Delay | None:
    """None if it could not be tried. A `tail` is sent in fragments."""
    family = socket.AF_INET6 if ":" in endpoint.address else socket.AF_INET
    with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as ballast:
        ballast.settimeout(PATIENCE)
        ballast.setsockopt(socket.IPPROTO_UDP, UDP_SEGMENT, PAYLOAD)
        zeros = memoryview(bytes(MOST_AT_ONCE * PAYLOAD))

        def behind(before: Callable[[], float | None], after: Callable[[], float | None]) -> Delay | None:
            if (idle := before()) is None:
                return None
            start = time.monotonic()
            for count in sendings(size, tail):
                ballast.sendto(zeros[: count * PAYLOAD], (endpoint.address, DISCARD))
            sending = time.monotonic() - start
            wait = max((after() or math.inf) - idle, 0.0)
            return Delay(wait, sending + wait)

        def connect() -> float | None:
            return greet(endpoint, PATIENCE, PATIENCE).rtt

        if by_tcp:
            return behind(connect, connect)
        with icmp.Pinger(endpoint.address, fragment=True) as pinger:

            def last_of(*sizes: int) -> float | None:
                replies = pinger.ping(sizes, 0, PATIENCE)
                return None if None in replies else replies[-1]

            small = icmp.SMALL
            return behind(partial(last_of, small, small), partial(last_of, *[TAIL] * tail, small))
    return None


def calibrate(endpoint: Endpoint, by_tcp: bool) -> Calibration:
    """Others' traffic can only lengthen a delay, so each figure is the lesser of two."""
    fragments = False
    with suppress(OSError), icmp.Pinger(endpoint.address, fragment=True) as pinger:
        fragments = not by_tcp and any(pinger.ping([TAIL], 0, PATIENCE)[0] for _ in range(2))

    def least(size: int) -> Delay | None:
        found = []
        for _ in range(2):
            time.sleep(REFILL)
            if tried := delay(endpoint, size, by_tcp, fragments and size > SHALLOW):
                found.append(tried)
        return Delay(min(each.wait for each in found), min(each.span for each in found)) if found else None

    return Calibration(fragments, least(SHALLOW), least(WITHIN_DEEP), least(BEYOND_DEEP))
