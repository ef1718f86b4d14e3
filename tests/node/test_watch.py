"""When a watch pings, on a clock that moves only while it waits."""

from contextlib import contextmanager
from itertools import pairwise
from types import SimpleNamespace

import pytest

from agent.node import probers
from agent.node.schedule.tasks import ContinuousPing
from probes.results import Endpoint

WAKING = 0.001


@pytest.fixture
def pings(monkeypatch):
    def run(start, interval):
        clock, sent = [start], []

        def wait(seconds):
            clock[0] += max(seconds, 0) + WAKING

        @contextmanager
        def ticking(endpoint, by_tcp):
            yield lambda timeout: sent.append(clock[0]) or 0.0001

        monkeypatch.setattr(probers, "time", SimpleNamespace(monotonic=lambda: clock[0]))
        monkeypatch.setattr(probers.reach, "ticking", ticking)
        monkeypatch.setattr(probers.reach, "quick", lambda *_: SimpleNamespace(rtt=None))
        task = ContinuousPing(
            "routine",
            "a",
            Endpoint("127.0.0.1", 6800),
            (),
            1e9,
            seconds=20,
            pings=True,
            interval=interval,
            by_tcp=False,
            timeout=0.2,
            minds_loss=True,
            late_above=0.002,
            was_late=False,
            minds_change_after=0,
        )
        probers.ping_continuously(task, SimpleNamespace(wait=wait))
        return sent

    return run


@pytest.mark.parametrize("interval", [0.05, 1.0, 3.0])
def test_watches_that_start_apart_ping_together_and_leave_no_longer_gap(pings, interval):
    first, second = pings(600 + 0.2 * interval, interval), pings(600 + 0.7 * interval, interval)
    assert first[1:6] == pytest.approx(second[1:6])
    assert max(after - before for before, after in pairwise(first)) == pytest.approx(interval)
    assert len(first) <= 20 / interval + 2
