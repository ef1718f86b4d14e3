"""An upper bound on a path's speed, from how much longer a large ping takes than a small one."""

import math
from contextlib import suppress
from dataclasses import dataclass

from probes.network.icmp import SMALL, Pinger

LARGE = 60_000
# One large ping and its reply, with the headers of their fragments.
WIRE_BYTES = 124_000
# The first pings of a train only drain a shaper's token bucket.
DRAINING, SCORED = 3, 5
PATIENCE = 1.0
QUEUEING = 0.0003


@dataclass(frozen=True)
class Estimate:
    rate: float  # what the last pings allow at best; infinite where they show nothing
    disturbed: bool  # others' traffic got in the way, so a retry may show more


def estimate(address: str, count: int, scored: int = 1) -> Estimate:
    """Send `count` large pings in a row, each between two small ones, and judge by the last `scored`."""
    rtts: list[float] = []
    # Where no ICMP socket is allowed there is simply no bound.
    with suppress(OSError), Pinger(address, fragment=True) as pinger:
        for size in [SMALL, LARGE] * count + [SMALL]:
            (rtt,) = pinger.ping([size], 0, PATIENCE)
            if rtt is None:
                break
            rtts.append(rtt)
    if len(rtts) <= 2 * count:
        return Estimate(math.inf, disturbed=False)
    small, large = rtts[-2 * scored - 1 :: 2], rtts[-2 * scored :: 2]
    # A queue that others fill delays the small pings too, and so cancels out.
    extra = min(rtt - max(before, after) for rtt, before, after in zip(large, small, small[1:], strict=False))
    return Estimate(2 * LARGE * 8 / extra if extra > 0 else math.inf, max(small) - min(small) > QUEUEING)


def train(address: str) -> Estimate:
    return estimate(address, DRAINING + SCORED, SCORED)
