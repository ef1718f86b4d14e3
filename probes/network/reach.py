"""Is an OSD reachable, how far away, and with what loss? Combines ping with the banner."""

import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import groupby

from probes.network import icmp
from probes.network.banner import Greeting, greet
from probes.network.counters import Load
from probes.results import Banner, Check, Endpoint

TIMEOUT = 0.2
LONG_TIMEOUT = 3.0
# A burst follows a lost ping, and together they outlast a one-second blip.
BURST_PINGS, BURST_SECONDS = 80, 1.2
GREETING_SPACING = 0.05
SAMPLE_SPACING = 0.003


@contextmanager
def ticking(endpoint: Endpoint, by_tcp: bool) -> Iterator[Callable[[float], float | None]]:
    """Gives a function that waits so long for one round trip. One socket saves a third of its cost."""
    with ExitStack() as stack:
        try:
            pinger = None if by_tcp else stack.enter_context(icmp.Pinger(endpoint.address))
        except OSError:
            pinger = None

        def tick(timeout: float) -> float | None:
            return (
                pinger.ping([icmp.SMALL], 0, timeout)[0] if pinger else greet(endpoint, timeout, timeout).rtt
            )

        yield tick


def sample(endpoint: Endpoint, by_tcp: bool, count: int) -> list[float]:
    """Some round trips, a few milliseconds apart. It stops at the first that is lost."""
    rtts: list[float] = []
    with ticking(endpoint, by_tcp) as tick:
        while len(rtts) < count and (rtt := tick(TIMEOUT)) is not None:
            rtts.append(rtt)
            time.sleep(SAMPLE_SPACING)
    return rtts


def quick(endpoint: Endpoint, load: Load) -> Check:
    """A few packets: enough to see that all is well, too few to say what is wrong."""
    start = time.monotonic()
    greeting = greet(endpoint, TIMEOUT, 1.0)
    small = icmp.ping(endpoint.address, [icmp.SMALL] * 2, 0, TIMEOUT)
    answered = [rtt for rtt in small if rtt is not None]
    return Check(
        at=start,
        until=time.monotonic(),
        endpoint=endpoint,
        banner=greeting.banner,
        rtt=min(answered, default=greeting.rtt),
        loss=0.0 if answered else None,
        full_size=_full_size(endpoint, greeting, 1) if answered else None,
        busy=load.busy(),
        thorough=False,
    )


def thorough(endpoint: Endpoint, load: Load) -> Check:
    """A burst of pings and connections, long enough to tell a blip, loss and a cut apart."""
    start = time.monotonic()
    with ThreadPoolExecutor(1) as pool:
        greeter = pool.submit(_greet_until, endpoint, start + BURST_SECONDS)
        pings = icmp.ping(endpoint.address, [icmp.SMALL] * BURST_PINGS, BURST_SECONDS / BURST_PINGS, TIMEOUT)
        greetings = greeter.result()
    answered = [rtt for rtt in pings if rtt is not None]
    busy = load.busy()
    order = [Banner.ANSWERED, Banner.REFUSED, Banner.SILENT, Banner.NO_ANSWER]
    best = min(greetings, key=lambda greeting: order.index(greeting.banner))
    if best.banner is Banner.SILENT or (best.banner is Banner.NO_ANSWER and (answered or busy)):
        # It may only be far away, or behind a long queue.
        best = greet(endpoint, LONG_TIMEOUT, LONG_TIMEOUT)
    times = answered or [g.rtt for g in [*greetings, best] if g.rtt is not None]
    loss = scattered_loss(pings) if answered else None
    if loss and all(greeting.banner is not Banner.NO_ANSWER for greeting in greetings):
        loss = None  # TCP lost nothing, so something is limiting ICMP
    return Check(
        at=start,
        until=start + BURST_SECONDS,
        endpoint=endpoint,
        banner=best.banner,
        rtt=min(times, default=None),
        loss=loss,
        full_size=_full_size(endpoint, best, 10) if answered and loss is not None else None,
        busy=busy,
        thorough=True,
        jitter=statistics.median(times) - min(times) if times else None,
    )


def scattered_loss(pings: list[float | None]) -> float:
    """The share lost outside the longest gap. One gap is a blip; many are a lossy path."""
    gaps = [len(list(run)) for lost, run in groupby(pings, key=lambda rtt: rtt is None) if lost]
    longest = max(gaps, default=0)
    return (sum(gaps) - longest) / (len(pings) - longest)


def _greet_until(endpoint: Endpoint, end: float) -> list[Greeting]:
    greetings = [greet(endpoint, TIMEOUT, TIMEOUT)]
    while time.monotonic() + GREETING_SPACING < end:
        time.sleep(GREETING_SPACING)
        greetings.append(greet(endpoint, TIMEOUT, TIMEOUT))
    return greetings


def _full_size(endpoint: Endpoint, greeting: Greeting, count: int) -> bool | None:
    if greeting.full_size is None:
        return None
    # A small ping after each large one shows that the path was up while the large one vanished.
    replies = icmp.ping(endpoint.address, [greeting.full_size, icmp.SMALL] * count, 0.001, TIMEOUT)
    if any(rtt is not None for rtt in replies[::2]):
        return True
    return False if all(rtt is not None for rtt in replies[1::2]) else None
