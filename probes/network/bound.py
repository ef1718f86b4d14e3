"""An upper bound on a path's speed, from how much longer a large ping takes than a small one."""

import math
import time

from probes.network.icmp import SMALL, Pinger
from probes.results import Bound

LARGE = 60_000
# One large ping and its reply, with the headers of their fragments.
WIRE_BYTES = 124_000
# The first pings of a train only drain a shaper's token bucket.
DRAINING, SCORED = 3, 5
PATIENCE = 1.0


def estimate(address: str, count: int) -> list[float]:
    """The rate that each of `count` large pings in a row allows; infinite where it shows nothing."""
    rates = [math.inf] * count
    try:
        with Pinger(address, fragment=True) as pinger:
            before = pinger.ping([SMALL], 0, PATIENCE)[0]
            for number in range(count):
                large = pinger.ping([LARGE], 0, PATIENCE)[0] if before is not None else None
                after = pinger.ping([SMALL], 0, PATIENCE)[0] if large is not None else None
                if before is None or large is None or after is None:
                    break
                # A queue that others fill delays the small pings too, and so cancels out.
                extra = large - max(before, after)
                if extra > 0:
                    rates[number] = 2 * LARGE * 8 / extra
                before = after
    except OSError:
        pass  # no ICMP socket is allowed here, so there is no bound
    return rates


def train(address: str) -> Bound:
    return Bound(time.monotonic(), max(estimate(address, DRAINING + SCORED)[DRAINING:]))
