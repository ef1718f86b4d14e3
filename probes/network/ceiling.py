"""An upper bound on a path's speed, from how much longer a large ping takes than a small one."""

import math
import time
from contextlib import suppress

from probes.network.icmp import SMALL, Pinger
from probes.results import BandwidthCeiling

LARGE = 60_000
# The first rounds of a train only drain a shaper's token bucket.
DRAINING, SCORED = 2, 4
PATIENCE = 1.0
QUEUEING = 0.0003


def estimate(address: str, rounds: int, scored: int = 1, abreast: int = 1) -> BandwidthCeiling:
    """Send rounds of large pings, each between two small ones, and judge by the last `scored`.

    A lone ping crosses the slowest link twice. Each further one sent with it adds one more crossing, and
    leaves a shaper's bucket less time to refill.
    """
    start = time.monotonic()
    rtts: list[float] = []
    # Where no ICMP socket is allowed there is simply no ceiling.
    with suppress(OSError), Pinger(address, fragment=True) as pinger:
        for sizes in [[SMALL], [LARGE] * abreast] * rounds + [[SMALL]]:
            replies = [rtt for rtt in pinger.ping(sizes, 0, PATIENCE) if rtt is not None]
            if len(replies) < len(sizes):
                break
            # Each is timed from its own sending, so a pause between sendings never counts as slowness.
            rtts.append(replies[-1])
    if len(rtts) <= 2 * rounds:
        return BandwidthCeiling(start, math.inf)
    small, large = rtts[-2 * scored - 1 :: 2], rtts[-2 * scored :: 2]
    # A queue that others fill delays the small pings too, and so cancels out.
    extra = min(rtt - max(before, after) for rtt, before, after in zip(large, small, small[1:], strict=False))
    rate = (abreast + 1) * LARGE * 8 / extra if extra > 0 else math.inf
    return BandwidthCeiling(start, rate, min(small), max(small) - min(small) > QUEUEING)


def train(address: str) -> BandwidthCeiling:
    return estimate(address, DRAINING + SCORED, SCORED, abreast=2)
