"""An upper bound on a path's speed, from how much longer a large ping takes than a small one."""

import math
import time
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing, suppress
from itertools import islice
from typing import NamedTuple

from probes.network.icmp import SMALL, Pinger
from probes.results import BandwidthCeiling

LARGE = 60_000
# The first rounds of a train only drain a shaper's token bucket, and so do those after a pause of ours.
DRAINING, SCORED, MOST_ROUNDS = 2, 4, 14
PAUSE = 0.0025  # sending a round takes about a millisecond
PATIENCE = 1.0
QUEUEING = 0.0003


class Round(NamedTuple):
    """The round trips of large pings, and of the small ones around them."""

    before: float
    large: float
    after: float
    idle: float  # the rest of its time, which grows when this thread waits for a CPU


def _rounds(address: str, abreast: int) -> Generator[Round, None, None]:
    """Until a ping is lost. Where no ICMP socket is allowed there are none."""
    with suppress(OSError), Pinger(address, fragment=True) as pinger:

        def ping(*sizes: int) -> float | None:
            # Each is timed from its own sending, so a pause between sendings never counts as slowness.
            replies = pinger.ping(sizes, 0, PATIENCE)
            return None if None in replies else replies[-1]

        before, start = ping(SMALL), time.monotonic()
        while before and (large := ping(*[LARGE] * abreast)) and (after := ping(SMALL)):
            end = time.monotonic()
            yield Round(before, large, after, end - start - large - after)
            before, start = after, end


def _judge(start: float, scored: Sequence[Round], abreast: int) -> BandwidthCeiling:
    """A lone ping crosses the slowest link twice. Each further one sent with it adds one more crossing."""
    if not scored:
        return BandwidthCeiling(start, math.inf)
    small = [rtt for each in scored for rtt in (each.before, each.after)]
    # A queue that others fill delays the small pings too, and so cancels out.
    extra = min(each.large - max(each.before, each.after) for each in scored)
    rate = (abreast + 1) * LARGE * 8 / extra if extra > 0 else math.inf
    return BandwidthCeiling(start, rate, min(small), max(small) - min(small) > QUEUEING)


def estimate(address: str, rounds: int) -> BandwidthCeiling:
    """Send so many large pings, and judge by the last."""
    start = time.monotonic()
    with closing(_rounds(address, 1)) as sent:
        return _judge(start, list(islice(sent, rounds - 1, rounds)), 1)


def telling(rounds: Iterable[Round]) -> list[Round]:
    """The first few that met an empty bucket, or else the last few. None count if a ping was lost."""
    sent, scored, draining = list[Round](), [], DRAINING
    for each in islice(rounds, MOST_ROUNDS):
        sent.append(each)
        if each.idle > PAUSE:
            draining = DRAINING
        elif draining:
            draining -= 1
        else:
            scored.append(each)
        if len(scored) == SCORED:
            return scored
    return sent[-SCORED:] if len(sent) == MOST_ROUNDS else []


def train(address: str) -> BandwidthCeiling:
    """Two abreast leave a shaper's bucket less time to refill."""
    start = time.monotonic()
    with closing(_rounds(address, 2)) as sent:
        return _judge(start, telling(sent), 2)
