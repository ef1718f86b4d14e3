import math

import pytest

from agent.rules import speed
from agent.rules.speed import Speed, SpeedCriteria
from probes.results import Transfer
from tests.rules.given import (
    LATE,
    QUICK,
    RULES,
    M,
    burst,
    check,
    good,
    path,
    read,
    reading,
    run,
    silence,
    slow_reads,
    twice,
)

SLUGGISH = {"latency": 0.05}
LOW, STARVED = read(own=500 * M), read(own=500 * M, most=math.inf)
QUEUED = {"least_rtt": QUICK, "usual_rtt": LATE}


@pytest.mark.parametrize(
    ("reads", "standing", "expected"),
    [
        ((), {}, Speed.UNKNOWN),
        ((read(20),), {"valid_from": 20}, Speed.FAST),
        ((read(19),), {"valid_from": 20}, Speed.UNKNOWN),
        ((read(own=1000 * M),), {}, Speed.FAST),
        ((read(own=850 * M),), {"trusted": True}, Speed.FAST),
        ((read(own=849 * M),), {"trusted": True}, Speed.SUSPECT),
        # Only fio may find a path slow by a narrow margin.
        ((read(own=850 * M),) * 2, {}, Speed.UNCLEAR),
        ((run(own=999 * M),) * 2, {}, Speed.SLOW),
        # The slower direction decides.
        ((read(upload=Transfer(20 * M, 20 * M, 20 * M)),) * 2, {}, Speed.SLOW),
        ((read(upload=Transfer(20 * M, 1000 * M, 20 * M)),) * 2, {}, Speed.LOADED),
        (slow_reads(upload=Transfer(9e9, 9e9, 9e9)), {}, Speed.SLOW),
        # A slow read needs a second, with no fast one between.
        (slow_reads(1), {}, Speed.SUSPECT),
        (slow_reads(2), {}, Speed.SLOW),
        ((*slow_reads(3), read(30)), {}, Speed.FAST),
        ((LOW, read(), LOW), {}, Speed.SUSPECT),
        ((LOW, read(1021, 500 * M)), {}, Speed.SUSPECT),
        (slow_reads(2, **QUEUED), {}, Speed.SUSPECT),
        (slow_reads(3, **QUEUED), {}, Speed.SLOW),
        # The OSD may be to blame.
        (slow_reads(), {"is_own": True}, Speed.OSD_SLOW),
        (slow_reads(1), {"osd_slow": True}, Speed.OSD_SLOW),
        ((read(),), {"osd_slow": True}, Speed.FAST),
        (slow_reads(4, **SLUGGISH), {}, Speed.SUSPECT),
        ((*slow_reads(1, **SLUGGISH), LOW), {}, Speed.SUSPECT),
        (slow_reads(latency=0.05, worst_rtt=0.01), {}, Speed.SLOW),
        # A wait for a CPU excuses only what it can account for.
        ((STARVED, STARVED), {}, Speed.UNCLEAR),
        ((STARVED, LOW), {}, Speed.SUSPECT),
        ((LOW, STARVED, LOW), {}, Speed.SLOW),
        (slow_reads(own=100 * M, most=160 * M), {}, Speed.SLOW),
        # So may this node's own traffic.
        (slow_reads(total=1000 * M), {}, Speed.LOADED),
        (slow_reads(load=250 * M), {}, Speed.SLOW),
        (slow_reads(load=251 * M), {}, Speed.LOADED),
    ],
)
def test_throughput(reads, standing, expected):
    assert reading(good(reads=reads), **standing).throughput is expected


@pytest.mark.parametrize(
    ("least", "usual", "queued"),
    [(None, None, False), (QUICK, QUICK, False), (QUICK, 0.0013, True), (LATE, LATE, True)],
)
def test_pings_around_a_slow_read_show_a_queue(least, usual, queued):
    assert reading(good(reads=slow_reads(least_rtt=least, usual_rtt=usual))).queued is queued


@pytest.mark.parametrize(
    ("checks", "standing", "expected"),
    [
        ((), {}, Speed.UNKNOWN),
        ((silence(),), {}, Speed.UNKNOWN),
        ((check(10),), {"valid_from": 10}, Speed.FAST),
        ((check(9),), {"valid_from": 10}, Speed.UNKNOWN),
        ((check(rtt=0.002, busy=True),), {}, Speed.FAST),
        ((check(rtt=0.0021),), {}, Speed.SUSPECT),
        ((check(rtt=0.00229),), {"trusted": True}, Speed.FAST),
        ((check(rtt=0.00231),), {"trusted": True}, Speed.SUSPECT),
        ((check(rtt=LATE), check(), check(rtt=LATE)), {}, Speed.SUSPECT),
        ((check(), *twice(rtt=LATE)), {}, Speed.SLOW),
        ((*twice(rtt=LATE), check()), {}, Speed.FAST),
        (twice(rtt=LATE, busy=True), {}, Speed.UNKNOWN),
    ],
)
def test_latency(checks, standing, expected):
    assert reading(path(checks=checks), **standing).latency is expected


def test_each_dead_band_is_its_own():
    of = good(checks=(check(rtt=0.0021),), reads=(read(own=900 * M),))
    found = speed.read(of, SpeedCriteria(0, True, False, False, False), RULES)
    assert (found.throughput, found.latency) == (Speed.FAST, Speed.SUSPECT)


@pytest.mark.parametrize(
    ("checks", "crowded"),
    [
        ((check(loss=None), check()), False),
        ((burst(jitter=0.01), check()), True),
        ((check(), check(), burst(loss=0.005)), True),
        ((burst(jitter=0.01), check(), check()), False),
    ],
)
def test_jitter_or_any_loss_is_a_sign_of_a_queue(checks, crowded):
    assert reading(path(checks=checks)).crowded is crowded


def test_a_path_carries_storage_speed_if_its_last_read_did_with_other_traffic_added():
    assert reading(good(reads=(LOW, LOW, read(own=1, total=1000 * M)))).carries
    assert not reading(good(reads=(read(), read(), LOW))).carries
    assert not reading(path()).carries


def test_a_reading_keeps_only_what_counts():
    found = reading(good(reads=(read(1), read(5), *slow_reads(2))), valid_from=5)
    assert (found.valid_from, len(found.reads), found.last_read_at) == (5, 3, 21)
    assert (tuple(found.slow_reads), found.timed_checks) == (slow_reads(2), [check()])
    assert reading(path()).last_read_at == -math.inf


def test_after_a_slow_run_of_fio_a_speed_check_must_show_more_than_a_bucket_can_explain():
    def after_it(rate):
        slow = run(own=700 * M)
        return reading(good(reads=(slow, read(21, rate)), fio_reads=(slow,))).throughput

    assert [after_it(rate * M) for rate in (1399, 1400)] == [Speed.UNCLEAR, Speed.FAST]


def test_a_figure_is_out_of_date_when_it_is_clearly_not_what_the_path_gives():
    fast, slow = reading(good()), reading(good(reads=slow_reads()))
    figures = [run(own=2000 * M), run(own=900 * M), run(own=500 * M), STARVED]
    assert [speed.contradicts(each, fast, RULES) for each in figures] == [False, False, True, False]
    assert [speed.contradicts(each, slow, RULES) for each in figures] == [True, False, False, False]


@pytest.mark.parametrize(
    ("sluggish", "quick", "expected"), [(1, 2, Speed.SLOW), (2, 3, Speed.SUSPECT), (2, 4, Speed.SLOW)]
)
def test_after_several_checks_that_met_a_stall_it_takes_four_that_did_not(sluggish, quick, expected):
    reads = slow_reads(sluggish, latency=0.03) + slow_reads(quick, at=30)
    assert reading(good(reads=reads, fio_reads=())).throughput is expected
