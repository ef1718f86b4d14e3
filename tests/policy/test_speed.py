import math

import pytest

from agent.policy import speed
from agent.policy.speed import Speed, Standing
from probes.results import Upload
from tests.policy.given import (
    LATE,
    RULES,
    TUNNEL,
    M,
    burst,
    ceiling,
    check,
    far,
    good,
    path,
    read,
    reading,
    silence,
    slow_reads,
    twice,
)

SLUGGISH = {"latency": 0.05}
LOW = read(own=500 * M)


@pytest.mark.parametrize(
    ("reads", "standing", "expected"),
    [
        ((), {}, Speed.UNKNOWN),
        ((read(20),), {"valid_from": 20}, Speed.FAST),
        ((read(19),), {"valid_from": 20}, Speed.UNKNOWN),
        ((read(own=1000 * M),), {}, Speed.FAST),
        ((read(own=999 * M),), {}, Speed.SUSPECT),
        ((read(own=850 * M),), {"trusted": True}, Speed.FAST),
        ((read(own=849 * M),), {"trusted": True}, Speed.SUSPECT),
        ((read(upload=Upload(1000 * M, 1000 * M)),), {}, Speed.FAST),
        ((read(upload=Upload(20 * M, 20 * M)),) * 3, {}, Speed.SLOW),
        ((read(upload=Upload(20 * M, 1000 * M)),) * 3, {}, Speed.LOADED),
        (slow_reads(3, upload=Upload(9e9, 9e9)), {}, Speed.SLOW),
        (slow_reads(2), {}, Speed.SUSPECT),
        (slow_reads(3), {}, Speed.SLOW),
        (slow_reads(4), {}, Speed.SLOW),
        ((*slow_reads(3), read(30)), {}, Speed.FAST),
        ((LOW, read(), *slow_reads(2)), {}, Speed.SUSPECT),
        (slow_reads(3), {"is_own": True}, Speed.OSD_SLOW),
        (slow_reads(1), {"self_reported_slow": True}, Speed.OSD_SLOW),
        ((read(),), {"self_reported_slow": True}, Speed.FAST),
        (slow_reads(1, **SLUGGISH), {}, Speed.SUSPECT),
        ((LOW, *slow_reads(2, **SLUGGISH)), {}, Speed.OSD_SLOW),
        ((*slow_reads(1, **SLUGGISH), *slow_reads(2)), {}, Speed.SUSPECT),
        ((*slow_reads(1, **SLUGGISH), *slow_reads(3)), {}, Speed.SLOW),
        ((LOW, LOW, read(own=500 * M, starved=True)), {}, Speed.LOADED),
        ((LOW, LOW, read(own=500 * M, starved=True, **SLUGGISH)), {}, Speed.SUSPECT),
        ((LOW, read(own=500 * M, starved=True), LOW), {}, Speed.SUSPECT),
        ((LOW, read(own=500 * M, starved=True), LOW, LOW), {}, Speed.SLOW),
        (slow_reads(3, total=1000 * M), {}, Speed.LOADED),
        (slow_reads(3, load=250 * M), {}, Speed.SLOW),
        (slow_reads(3, load=251 * M), {}, Speed.LOADED),
    ],
)
def test_throughput_by_fio(reads, standing, expected):
    assert reading(good(reads=reads), **standing).throughput is expected


@pytest.mark.parametrize(
    ("checks", "facts", "allowed"),
    [
        ((), {}, 0.005),
        ((check(rtt=0.001), silence(), check(rtt=0.0001)), {}, 0.01),
        ((), {"worst_rtt": 0.1}, 0.105),
        ((), {"starved": True}, 0.04),
    ],
)
def test_an_osd_is_blamed_only_for_delay_that_the_path_does_not_explain(checks, facts, allowed):
    def blamed(latency):
        of = path(checks=checks, reads=slow_reads(2, latency=latency, **facts))
        return reading(of).throughput is Speed.OSD_SLOW

    assert [blamed(latency) for latency in (None, allowed - 1e-5, allowed + 1e-5)] == [False, False, True]


@pytest.mark.parametrize(
    ("facts", "standing", "expected", "capped"),
    [
        ({}, {}, Speed.CAPPED, True),
        ({}, {"valid_from": 15}, Speed.CAPPED, True),
        ({}, {"valid_from": 16}, Speed.UNKNOWN, False),
        ({"ceiling": ceiling(799 * M)}, {}, Speed.CAPPED, True),
        ({"ceiling": ceiling(800 * M)}, {}, Speed.UNKNOWN, False),
        ({"ceiling": ceiling(319 * M), "link": TUNNEL}, {}, Speed.CAPPED, True),
        ({"ceiling": ceiling(320 * M), "link": TUNNEL}, {}, Speed.UNKNOWN, False),
        ({"ceiling": ceiling(799 * M), "link": None}, {}, Speed.CAPPED, True),
        ({"ceiling": ceiling(rtt=LATE)}, {}, Speed.UNKNOWN, False),
        ({"reads": slow_reads(1)}, {}, Speed.SLOW, True),
        ({"reads": slow_reads(1, starved=True)}, {}, Speed.SLOW, True),
        ({"reads": slow_reads(1, total=1000 * M)}, {}, Speed.CAPPED, True),
        ({"reads": (read(15),)}, {}, Speed.CAPPED, True),
        ({"reads": (read(1), read(16))}, {}, Speed.FAST, False),
        ({"reads": (read(1), LOW)}, {}, Speed.SLOW, True),
    ],
)
def test_large_pings_show_slow_until_fio_shows_fast(facts, standing, expected, capped):
    found = reading(path(**{"ceiling": ceiling(), **facts}), **standing)
    assert (found.throughput, found.capped) == (expected, capped)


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
    found = speed.read(of, Standing(0, True, False, False, False), RULES)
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
    assert not reading(good(reads=(read(1),), ceiling=ceiling())).carries
    assert not reading(path()).carries


def test_a_reading_keeps_only_what_counts():
    found = reading(good(reads=(read(1), read(5), *slow_reads(2))), valid_from=5)
    assert (found.valid_from, len(found.reads), found.last_read_at) == (5, 3, 21)
    assert (tuple(found.slow_reads), found.timed_checks) == (slow_reads(2), [check()])
    assert reading(path()).last_read_at == -math.inf


@pytest.mark.parametrize(
    ("facts", "refuted"),
    [
        ({"reads": (LOW, LOW, read(16, own=1, total=850 * M))}, True),
        ({"reads": (read(16, own=849 * M),)}, False),
        ({"reads": (read(15),)}, False),
        ({"reads": ()}, False),
        ({"ceiling": None}, False),
        ({"ceiling": ceiling(900 * M)}, False),
    ],
)
def test_a_later_fast_read_refutes_large_pings(facts, refuted):
    assert speed.is_refuted(good(**{"ceiling": ceiling(), **facts}), RULES) is refuted


@pytest.mark.parametrize(
    ("last", "level"), [(None, 2000), (100, 40), (900, 800), (3000, 1200), (10_000, 2000)]
)
def test_the_tripwire_lies_well_below_the_last_ceiling(last, level):
    assert speed.trip_level(path(ceiling=last and ceiling(last * M)), RULES) == level * M


@pytest.mark.parametrize(("last", "level"), [(None, 800), (100, 800), (700, 1190)])
def test_a_repair_must_stand_clear_of_the_last_ceiling(last, level):
    assert speed.repair_level(path(ceiling=last and ceiling(last * M)), RULES) == level * M


def test_near_misses_lie_between_half_the_threshold_and_the_threshold():
    reads = [read(own=rate * M) for rate in (500, 501, 999, 1000)]
    assert [speed.is_near_miss(each, RULES) for each in reads] == [False, True, True, False]
    assert [speed.proves_fast(each, RULES) for each in reads] == [False, False, False, True]


@pytest.mark.parametrize(
    ("before", "rate", "risen"),
    [
        (good(reads=slow_reads()), 6250 * M, True),
        (good(reads=slow_reads()), 6249 * M, False),
        (good(), 9000 * M, False),
        (far(), 9000 * M, False),
    ],
)
def test_large_pings_hint_at_a_repair_only_where_fio_alone_found_the_path_slow(before, rate, risen):
    assert speed.has_risen(ceiling(rate), before, RULES) is risen
