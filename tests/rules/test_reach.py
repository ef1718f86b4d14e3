from dataclasses import replace

import pytest

from agent.rules import reach
from agent.rules.deadlines import Deadlines
from agent.rules.inputs import Symptom
from agent.rules.reach import Signature
from probes.results import Banner, Cause
from tests.rules.given import (
    LATE,
    RULES,
    M,
    burst,
    check,
    down,
    evidence,
    failure,
    good,
    path,
    read,
    silence,
    twice,
)


def symptom(of, *others, now=100, **changes):
    return reach.symptom(evidence(of, *others, **changes), of, RULES, Deadlines(now))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, Signature()),
        ({"banner": Banner.REFUSED}, Signature(banner=Banner.REFUSED)),
        ({"loss": 0.01}, Signature()),
        ({"loss": 0.011}, Signature(lossy=True)),
        ({"loss": None, "rtt": None, "full_size": None}, Signature()),
        ({"rtt": 0.002}, Signature()),
        ({"rtt": 0.0021}, Signature(late=True)),
        ({"rtt": LATE, "loss": 0.5, "busy": True}, Signature()),
        ({"full_size": False}, Signature(loses_full_size=True)),
    ],
)
def test_signature(changes, expected):
    assert reach.signature(check(**changes), RULES) == expected


@pytest.mark.parametrize(
    ("changes", "calm"),
    [
        ({}, True),
        ({"jitter": 0.001}, True),
        ({"jitter": 0.0011}, False),
        ({"busy": True}, False),
        ({"rtt": LATE}, False),
    ],
)
def test_calm(changes, calm):
    assert reach.is_calm(check(**changes), RULES) is calm


@pytest.mark.parametrize(("totals", "limit"), [((), 500), ((100, 200), 100), ((5000,), 500)])
def test_a_nic_is_loaded_at_half_of_what_the_path_carries_or_should(totals, limit):
    reads = tuple(read(own=1, total=total * M) for total in totals)
    assert reach.load_limit(path(reads=reads), RULES) == limit * M


def test_fio_needs_a_key_an_object_and_a_usable_image():
    assert reach.can_read(evidence(), path())
    assert not reach.can_read(evidence(has_key=False), path())
    assert not reach.can_read(evidence(fault=failure()), path())
    assert not reach.can_read(evidence(), path(readable=False))


@pytest.mark.parametrize(
    ("checks", "expected"),
    [
        ((), None),
        ((check(), check(), silence()), Symptom.UNREACHABLE),
        ((silence(), silence(), check()), None),
        ((burst(loss=0.5),), None),
        (twice(loss=0.02), None),
        (twice(loss=0.021), Symptom.PACKET_LOSS),
        ((check(), *twice(loss=0.5)), Symptom.PACKET_LOSS),
        ((burst(loss=0.5), check(), burst(loss=0.5)), None),
        (twice(loss=0.5, busy=True), None),
    ],
)
def test_silence_counts_at_once_and_loss_twice_running(checks, expected):
    assert symptom(path(checks=checks)) is expected


@pytest.mark.parametrize(
    ("facts", "around", "found"),
    [
        ({}, {}, False),
        ({"failed_reads": (failure(10),)}, {}, True),
        ({"failed_reads": (failure(9),)}, {}, False),
        ({"failed_reads": (failure(11),), "reads": (read(10),)}, {}, False),
        ({"failed_reads": (failure(11),), "reads": (read(9),)}, {}, True),
        ({}, {"fault": failure(cause=Cause.MONITORS_UNREACHABLE)}, True),
        ({}, {"fault": failure(cause=Cause.AUTH_FAILED)}, False),
        ({}, {"has_key": False}, True),
        ({"checks": (check(), burst(full_size=False))}, {"has_key": False}, False),
        ({"checks": twice(full_size=None)}, {"has_key": False}, False),
    ],
)
def test_lost_full_size_pings_are_a_black_hole_only_if_ceph_does_not_get_through(facts, around, found):
    of = path(checks=twice(full_size=False), full_size_lost_at=10)._replace(**facts)
    assert symptom(of, **around) is (Symptom.MTU_BLACK_HOLE if found else None)


def test_silence_after_an_osd_stopped_is_the_paths_only_once_ceph_has_had_time():
    of = path(checks=(silence(),), restarting_at=10)
    assert [symptom(of, now=now) for now in (54.9, 55)] == [None, Symptom.UNREACHABLE]
    assert not reach.is_restarting(good(restarting_at=10), Deadlines(11))


@pytest.mark.parametrize(
    ("others", "timeout"),
    [((), 1.6), ((down("b"),), 1.6), ((good("b"),), 15), ((good("b"), path("c", silent_since=10)), 1.6)],
)
def test_silence_waits_for_cephs_map_but_not_for_long(others, timeout):
    of = path(checks=(silence(),), silent_since=10)
    assert symptom(of, *others, mapped_at=9, now=9.9 + timeout) is None
    assert symptom(of, *others, mapped_at=9, now=10 + timeout) is Symptom.UNREACHABLE
    assert symptom(of, *others, mapped_at=10, now=10) is Symptom.UNREACHABLE


LOST = {"full_size_lost_at": 10}


@pytest.mark.parametrize(
    ("last", "facts", "doubted", "sound", "free_of"),
    [
        (check(), {}, False, True, "cut loss mtu"),
        (silence(), {}, True, False, ""),
        (check(loss=0.01), {}, False, True, "cut loss mtu"),
        (check(loss=0.011), {}, False, False, "cut mtu"),
        (check(loss=0.021), {}, True, False, "cut mtu"),
        (check(full_size=False), LOST, True, False, "cut loss"),
        (check(full_size=False), {**LOST, "reads": (read(10),)}, False, True, "cut loss mtu"),
        (None, {}, False, False, ""),
    ],
)
def test_only_the_last_check_says_how_a_path_is(last, facts, doubted, sound, free_of):
    for earlier in (check(), silence(loss=1.0)):
        of = path(checks=(earlier, replace(earlier, at=1), last) if last else (), **facts)
        kinds = {"cut": Symptom.UNREACHABLE, "loss": Symptom.PACKET_LOSS, "mtu": Symptom.MTU_BLACK_HOLE}
        assert (reach.in_doubt(of, RULES), reach.is_sound(of, RULES)) == (doubted, sound)
        assert [name for name, kind in kinds.items() if reach.is_free_of(kind, of, RULES)] == free_of.split()
