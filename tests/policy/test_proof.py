import pytest

from agent.policy import proof
from agent.policy.clock import Clock
from agent.policy.state import Grade, Proof
from tests.policy.given import (
    LATE,
    RULES,
    M,
    burst,
    ceiling,
    check,
    evidence,
    far,
    good,
    path,
    read,
    reading,
    silence,
    slow_reads,
    twice,
)

NONE, FAST = Proof(valid_from=1), Proof(Grade.FAST, valid_from=1)
ASSUMED = Proof(Grade.ASSUMED_FAST, valid_from=1)
BY_FIO = good(reads=slow_reads(), checks=(burst(20),))
QUEUED = good(checks=twice(rtt=LATE, jitter=0.01))
OWN_LOAD = good(reads=slow_reads(1, total=2000 * M))


def slow(at):
    return Proof(Grade.SLOW, valid_from=1, slow_at=at)


def clouded(since, of=NONE):
    return of._replace(clouded_since=since)


def stale(of):
    return of._replace(stale=True)


def weigh(before, of, now=30, **standing):
    return proof.weigh(before, reading(of, **standing), evidence(of), RULES, Clock(now))


@pytest.mark.parametrize(
    ("measured", "expected"),
    [
        (path(), NONE),
        (good(), FAST),
        (good(checks=()), clouded(30)),
        (good(reads=()), NONE),
        (good(checks=(check(), silence())), NONE),
        (good(checks=(check(loss=0.5),)), clouded(30)),
        (far(), slow(20)),
        (far(reads=()), slow(15)),
        (far(checks=(silence(),)), NONE),
        (far(checks=(check(loss=0.5),)), slow(20)),
        (far(checks=twice(30, rtt=LATE, jitter=0.01)), slow(31)),
        (good(checks=(check(), *twice(rtt=LATE))), slow(11)),
        (good(checks=(burst(9), *twice(rtt=LATE))), slow(11)),
        (good(checks=(check(rtt=LATE), burst(11, rtt=LATE))), clouded(30)),
        (good(checks=(burst(9), burst(rtt=LATE), check(11, rtt=LATE))), clouded(30)),
        (QUEUED, clouded(30)),
        (BY_FIO, slow(22)),
        (BY_FIO._replace(checks=(burst(19), check(25))), clouded(30)),
        (BY_FIO._replace(checks=(burst(25, rtt=LATE),)), clouded(30)),
        (BY_FIO._replace(reads=slow_reads(least_rtt=LATE)), clouded(30)),
        (OWN_LOAD, clouded(30)),
        (good(reads=slow_reads(1, starved=True)), NONE),
    ],
)
def test_a_first_proof(measured, expected):
    assert weigh(NONE, measured) == expected


@pytest.mark.parametrize(
    ("before", "measured", "expected"),
    [
        (FAST, far(), FAST),
        (stale(FAST), far(), slow(20)),
        (stale(FAST), far(reads=()), stale(FAST)),
        (stale(FAST), far(reads=(), readable=False), slow(15)),
        (ASSUMED, far(reads=()), ASSUMED),
        (ASSUMED, good(), FAST),
        (ASSUMED, QUEUED, clouded(30, ASSUMED)),
        (clouded(5, ASSUMED), OWN_LOAD, ASSUMED),
        (slow(5), QUEUED, slow(11)),
        (slow(25), far(), slow(25)),
        (slow(19), good(), FAST),
        (slow(20), good(), slow(20)),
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
    assert weigh(clouded(5), OWN_LOAD, now=605, self_reported_slow=True) == NONE
    assert weigh(clouded(5), OWN_LOAD._replace(checks=QUEUED.checks), now=605) == clouded(5)


def test_large_pings_that_fio_has_refuted_prove_nothing():
    assert weigh(NONE, good(ceiling=ceiling(), reads=(read(16),))) == FAST


def test_large_pings_alone_do_not_make_a_queue_into_proof_against_a_path_that_was_fast():
    queued = good(checks=twice(rtt=LATE, jitter=0.01), ceiling=ceiling(), reads=())
    assert weigh(stale(FAST), queued) == clouded(30, stale(FAST))
    assert weigh(NONE, queued).grade is Grade.SLOW
