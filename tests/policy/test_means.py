import math

import pytest

from agent.policy import means
from agent.policy.means import BallastUse, Means
from probes.results import Calibration, Delay
from tests.policy.given import RULES, M, calibrated

PINGS, BALLAST, DEEP = Means.LARGE_PINGS, Means.BALLAST, Means.DEEP_BALLAST


@pytest.mark.parametrize(
    ("milliseconds", "expected"),
    [
        # From the lab at 1 Gbit/s: with a bucket of 128 KiB, of 1 MiB, and with no limit.
        ((0.04, 5.06, 23.2), BALLAST),
        ((0, 0.01, 14.2), DEEP),
        ((0.01, 0.03, 0.84), PINGS),
        # A plain link of 1 Gbit/s, and one of 10 whose switch drops much ballast.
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
    assert means.choose(calibrated(True, *delays), False, BallastUse.AUTO) is expected


@pytest.mark.parametrize(
    ("waits", "spans", "expected"),
    [
        # Modelled on the lab at 1 Gbit/s, where the queue drains while the sender stalls.
        ((0.02, 0, 1.26), (0.1, 6.6, 19), BALLAST),  # a bucket of 128 KiB on the node's own NIC
        ((0.03, 0.76, 1.16), (0.1, 5, 19), BALLAST),
        ((0, 0, 1.01), (1.1, 9.2, 11.5), PINGS),  # no bucket to speak of
        ((0, 0, 6.89), (0.1, 0.2, 11.7), DEEP),
        # No limit, and a stall in the longest ballast. A policer, and a slow sender.
        ((0, 0, 0), (0.1, 0.2, 9), PINGS),
        ((0, 0.1, math.inf), (0.3, 1.6, math.inf), DEEP),
    ],
)
def test_a_sender_that_stalls_neither_makes_up_a_bucket_nor_hides_one(waits, spans, expected):
    delays = (Delay(wait / 1000, span / 1000) for wait, span in zip(waits, spans, strict=True))
    assert means.choose(Calibration(True, *delays), False, BallastUse.AUTO) is expected


def test_ballast_stands_in_for_fragments_and_watches_a_path_with_no_link_if_it_can_be_sent():
    assert means.choose(calibrated(False, 0, 0, 0), False, BallastUse.AUTO) is BALLAST
    assert means.choose(calibrated(True, 0, 0, 0), True, BallastUse.AUTO) is BALLAST
    assert means.choose(calibrated(False, None, None, None), True, BallastUse.AUTO) is PINGS


@pytest.mark.parametrize(
    ("usual", "kind", "level"), [(0, BALLAST, 0.0003), (0.001, BALLAST, 0.002), (0.0001, DEEP, 0.0025)]
)
def test_a_wait_trips_clear_of_noise_of_the_usual_and_of_what_storage_speed_allows(usual, kind, level):
    assert means.trip_delay(usual, kind, RULES) == pytest.approx(level)


def test_tenants_hint_at_half_of_the_threshold():
    assert means.hinting_rate(RULES) == 500 * M


def test_the_operator_can_ask_for_deep_ballast_or_for_none():
    def chosen(calibration):
        return [means.choose(calibration, False, wanted) for wanted in BallastUse]

    assert (chosen(None), chosen(calibrated(True, 0, 0, 0))) == (
        [BALLAST, BALLAST, PINGS],
        [PINGS, DEEP, PINGS],
    )
