import math

import pytest

from agent.policy import means
from agent.policy.means import Bursts, Means
from probes.results import Gauge
from tests.policy.given import RULES, M

PINGS, BURSTS, DEEP = Means.LARGE_PINGS, Means.BURSTS, Means.DEEP_BURSTS


@pytest.mark.parametrize(
    ("milliseconds", "expected"),
    [
        # From the lab at 1 Gbit/s: with a bucket of 128 KiB, of 1 MiB, and with no limit.
        ((0.04, 5.06, 23.2), BURSTS),
        ((0, 0.01, 14.2), DEEP),
        ((0.01, 0.03, 0.84), PINGS),
        # A plain link of 1 Gbit/s, and one of 10 whose switch drops a long burst.
        ((1.1, 6, 20), PINGS),
        ((0.07, 0.37, math.inf), PINGS),
        # A policer drops what its bucket does not cover.
        ((0, 0.14, math.inf), DEEP),
        ((0, 0.05, 1), PINGS),
        ((0, 0.049, 1), DEEP),
        ((0, None, 20), PINGS),
        ((0, 0, None), PINGS),
    ],
)
def test_the_bucket_decides(milliseconds, expected):
    delays = (None if each is None else each / 1000 for each in milliseconds)
    assert means.choose(Gauge(True, *delays), False, Bursts.AUTO) is expected


def test_bursts_stand_in_for_fragments_and_watch_a_path_with_no_link_if_they_can_be_sent():
    assert means.choose(Gauge(False, 0, 0, 0), False, Bursts.AUTO) is BURSTS
    assert means.choose(Gauge(True, 0, 0, 0), True, Bursts.AUTO) is BURSTS
    assert means.choose(Gauge(False, None, None, None), True, Bursts.AUTO) is PINGS


@pytest.mark.parametrize(
    ("usual", "kind", "level"), [(0, BURSTS, 0.0003), (0.001, BURSTS, 0.002), (0.0001, DEEP, 0.0025)]
)
def test_a_wait_trips_clear_of_noise_of_the_usual_and_of_what_storage_speed_allows(usual, kind, level):
    assert means.trip_delay(usual, kind, RULES) == pytest.approx(level)


def test_tenants_hint_at_half_of_the_threshold():
    assert means.hinting_rate(RULES) == 500 * M


def test_the_operator_can_ask_for_deep_bursts_or_for_none():
    def chosen(gauge):
        return [means.choose(gauge, False, wanted) for wanted in Bursts]

    assert (chosen(None), chosen(Gauge(True, 0, 0, 0))) == ([BURSTS, BURSTS, PINGS], [PINGS, DEEP, PINGS])
