"""How much traffic there is besides ours."""

import threading
import time
from types import TracebackType
from typing import NamedTuple, Self

import psutil

PAYLOAD = 0.95  # the share of the bytes on the wire that is not headers


def _bytes(nics: tuple[str, ...]) -> tuple[int, int]:
    counters = [
        each for name, each in psutil.net_io_counters(pernic=True, nowrap=False).items() if name in nics
    ]
    return sum(each.bytes_recv for each in counters), sum(each.bytes_sent for each in counters)


def received() -> dict[str, int]:
    return {name: nic.bytes_recv for name, nic in psutil.net_io_counters(pernic=True, nowrap=False).items()}


class Load:
    """Whether some NICs have carried more than `limit` since it was last asked."""

    def __init__(self, nics: tuple[str, ...], limit: float) -> None:
        self._nics, self._limit = nics, limit
        self.restart()

    def restart(self) -> None:
        self._at, self._bytes = time.monotonic(), _bytes(self._nics)

    def busy(self) -> bool:
        at, before = self._at, self._bytes
        self.restart()
        moved = max(now - then for now, then in zip(self._bytes, before, strict=True))
        # Over a few milliseconds our own packets would look like load.
        return moved * 8 / max(self._at - at, 0.05) > self._limit


class OtherTraffic(NamedTuple):
    """The rates of the traffic that shared the NICs with one of our transfers."""

    received: float
    sent: float
    nics: tuple[str, ...]  # those on which our own bytes showed


class Traffic:
    """What some NICs have carried since this was made."""

    def __init__(self, nics: tuple[str, ...]) -> None:
        self._at, self._before = time.monotonic(), {nic: _bytes((nic,)) for nic in nics}

    def besides(self, received: int, sent: int) -> OtherTraffic:
        """The rates of all but our own bytes, on the NICs that carried those.

        Where none is seen to, as in a bond or with counters that lag, all count.
        """
        seconds, moved = time.monotonic() - self._at, {}
        for nic, (received_before, sent_before) in self._before.items():
            received_now, sent_now = _bytes((nic,))
            moved[nic] = received_now - received_before, sent_now - sent_before
        carriers = tuple(nic for nic, (came, went) in moved.items() if came >= received and went >= sent)
        if carriers == ("lo",):  # there, what is received is also sent
            received = sent = received + sent

        def rate(direction: int, own: int) -> float:
            total = sum(moved[nic][direction] for nic in carriers or moved)
            return max(total * PAYLOAD - own, 0) * 8 / seconds

        return OtherTraffic(rate(0, received), rate(1, sent), carriers)


class Meter:
    """Each NIC's bytes a second, received and sent, since it was last asked."""

    MIN_WINDOW = 1.0  # for two scrapers that come together

    def __init__(self) -> None:
        self._last = time.monotonic(), psutil.net_io_counters(pernic=True, nowrap=False)
        self._rates: dict[str, tuple[float, float]] = {}

    def rates(self) -> dict[str, tuple[float, float]]:
        (then, before), now = self._last, time.monotonic()
        if (seconds := now - then) >= self.MIN_WINDOW:
            after = psutil.net_io_counters(pernic=True, nowrap=False)
            self._last = now, after
            self._rates = {
                name: (
                    max(nic.bytes_recv - old.bytes_recv, 0) / seconds,
                    max(nic.bytes_sent - old.bytes_sent, 0) / seconds,
                )
                for name, nic in after.items()
                if (old := before.get(name))
            }
        return self._rates


class Recorder:
    """Samples the bytes that some NICs receive while the block runs."""

    PERIOD = 0.02

    def __init__(self, nics: tuple[str, ...]) -> None:
        self._nics = nics
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._record, name="counters", daemon=True)
        self.samples: list[tuple[float, int]] = []
        self._opposite: list[int] = []

    def __enter__(self) -> Self:
        self._sample()
        self._thread.start()
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self._done.set()
        self._thread.join()
        self._sample()

    def other_traffic(self, own_bytes: int) -> float:
        """The rate of all but our own transfer, in the busier direction."""
        (start, first), (end, last) = self.samples[0], self.samples[-1]
        # On loopback, what is received is also sent.
        opposite = self._opposite[-1] - self._opposite[0]
        if self._nics == ("lo",):
            opposite -= own_bytes
        return max(last - first - own_bytes / PAYLOAD, opposite, 0) * 8 / (end - start)

    def _sample(self) -> None:
        received, sent = _bytes(self._nics)
        self.samples.append((time.monotonic(), received))
        self._opposite.append(sent)

    def _record(self) -> None:
        while not self._done.wait(self.PERIOD):
            self._sample()


def with_other_traffic(own: float, own_bytes: int, samples: list[tuple[float, int]]) -> float:
    """Add the interface's other traffic to fio's rate.

    Other flows give way while fio reads, so their average would count some capacity twice: the sum is held
    to the interface's peak. Some drivers update their counters in jumps, so the peak is held to the sum.
    """
    (start, first), (end, last) = samples[0], samples[-1]
    other = max(0.0, (last - first) * PAYLOAD - own_bytes * 1.01) * 8 / (end - start)
    windows = zip(samples, samples[3:], strict=False)
    peak = max(((b1 - b0) * PAYLOAD * 8 / (t1 - t0) for (t0, b0), (t1, b1) in windows), default=0.0)
    return max(own, min(own + other, peak))
