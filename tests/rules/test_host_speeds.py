import pytest

from agent.rules import host_speeds
from agent.rules.deadlines import Deadlines
from agent.rules.state import HostSpeed, SpeedClass
from tests.rules.given import (
    LATE,
    QUICK,
    RULES,
    M,
    burst,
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

NONE, FAST = HostSpeed(valid_from=1), HostSpeed(SpeedClass.FAST, valid_from=1)
ASSUMED = HostSpeed(SpeedClass.ASSUMED_FAST, valid_from=1)
QUEUED = good(checks=twice(rtt=LATE, jitter=0.01))
OWN_LOAD = good(reads=slow_reads(1, total=2000 * M))


def slow(at):
    return HostSpeed(SpeedClass.SLOW, valid_from=1, slow_at=at)


def clouded(since, of=NONE):
    return of._replace(clouded_since=since)


def stale(of):
    return of._replace(stale=True)


def weigh(before, of, now=30, **standing):
    return host_speeds.weigh(before, reading(of, **standing), RULES, Deadlines(now))


@pytest.mark.parametrize(
    ("measured", "expected"),
    [
        (path(), NONE),
        (good(), FAST),
        (good(checks=()), clouded(30)),
        (good(reads=()), NONE),
        (good(checks=(check(), silence())), NONE),
        (good(checks=(check(loss=0.5),)), clouded(30)),
        (far(), slow(21)),
        (far(reads=slow_reads(1)), NONE),
        (far(checks=(silence(),)), NONE),
        (far(checks=(check(loss=0.5),)), clouded(30)),
        (far(checks=twice(30, rtt=LATE, jitter=0.01)), clouded(30)),
        (good(checks=(check(), *twice(rtt=LATE))), slow(11)),
        (good(checks=(burst(9), *twice(rtt=LATE))), slow(11)),
        (good(checks=(check(rtt=LATE), burst(11, rtt=LATE))), clouded(30)),
        (good(checks=(burst(9), burst(rtt=LATE), check(11, rtt=LATE))), clouded(30)),
        (QUEUED, clouded(30)),
        (far(checks=(burst(25, rtt=LATE),)), clouded(30)),
        (far(reads=slow_reads(3, least_rtt=QUICK, usual_rtt=LATE)), clouded(30)),
        (OWN_LOAD, clouded(30)),
        (good(reads=slow_reads(most=9e9)), NONE),
    ],
)
def test_a_first_proof(measured, expected):
    assert weigh(NONE, measured) == expected


@pytest.mark.parametrize(
    ("before", "measured", "expected"),
    [
        (FAST, far(), FAST),
        (stale(FAST), far(), slow(21)),
        (stale(FAST), far(reads=()), stale(FAST)),
        (ASSUMED, far(reads=()), ASSUMED),
        (ASSUMED, good(), FAST),
        (ASSUMED, QUEUED, clouded(30, ASSUMED)),
        (clouded(5, ASSUMED), OWN_LOAD, ASSUMED),
        (slow(5), QUEUED, slow(11)),
        (slow(25), far(), slow(25)),
        (slow(19), good(), slow(19)),
        (slow(19), good(reads=(read(), read(21))), FAST),
        (slow(21), good(reads=(read(), read(21))), slow(21)),
        (slow(5), path(checks=(silence(),)), slow(5)),
        (stale(slow(5)), OWN_LOAD, stale(slow(5))),
        (stale(slow(5)), QUEUED, clouded(30, stale(slow(5)))),
        (clouded(5), path(checks=(silence(),)), NONE),
        (clouded(5), path(), NONE),
    ],
)
def test_only_new_proof_replaces_a_proof(before, measured, expected):
    assert weigh(before, measured) == expected


def test_slowness_behind_a_queue_is_no_proof_unless_it_has_not_let_up_for_a_day():
    assert weigh(clouded(12 - 86400), QUEUED, now=1000) == clouded(12 - 86400)
    assert weigh(clouded(11 - 86400), QUEUED) == slow(11)


def test_a_path_that_own_traffic_fills_at_storage_speed_is_taken_as_fast_after_slow_for():
    assert weigh(clouded(5), OWN_LOAD, now=604) == clouded(5)
    assert weigh(clouded(5), OWN_LOAD, now=605) == ASSUMED
    assert weigh(clouded(5), OWN_LOAD, now=605, osd_slow=True) == NONE
    assert weigh(clouded(5), OWN_LOAD._replace(checks=QUEUED.checks), now=605) == clouded(5)


@pytest.mark.parametrize(("between", "expected"), [(3000 * M, SpeedClass.FAST), (500 * M, SpeedClass.SLOW)])
def test_two_fast_reads_overturn_a_slow_proof_unless_one_between_them_was_certainly_slow(between, expected):
    reads = read(22), read(23, 400 * M, most=between), read(24)
    assert weigh(slow(21), good(reads=reads)).speed_class is expected
