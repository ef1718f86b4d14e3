import pytest

from agent.rules import faults
from agent.rules.deadlines import Deadlines
from agent.rules.inputs import Fleet, Symptom
from agent.rules.nearness import Tier
from agent.rules.state import HostSpeed, OsdTopology, SpeedClass, TierState
from probes.results import Transfer
from tests.rules.given import (
    LATE,
    QUICK,
    RULES,
    M,
    burst,
    check,
    evidence,
    failure,
    far,
    good,
    path,
    read,
    reading,
    readings,
    silence,
    slow_reads,
    storage_node,
    twice,
)

UNSURE = OsdTopology(cohosted_hosts=("a", "b"), cohosted_unsure=True)
WHERE = "OSD host a (10.0.0.97:6800)"
BLACK_HOLE = {"checks": twice(full_size=False), "full_size_lost_at": 10, "failed_checks": (failure(),)}


def find(*paths, held="ab", topology=None):
    return faults.find(
        readings(*paths), list(held), topology or OsdTopology(), evidence(*paths), RULES, Deadlines(100)
    )


def test_slowness_is_a_fault_beside_storage_on_a_proven_path_or_behind_a_lasting_queue():
    speeds = {
        "a": HostSpeed(SpeedClass.FAST),
        "b": HostSpeed(SpeedClass.FAST, stale=True),
        "c": HostSpeed(SpeedClass.ASSUMED_FAST),
    }
    speeds |= {"d": HostSpeed(clouded_since=70), "e": HostSpeed(clouded_since=71)}

    def held(tier, topology, fast_from_a=("d",)):
        fleet = Fleet(peers=(storage_node("a", fast_hosts=fast_from_a),))
        return faults.held_to_speed(TierState(tier, speeds=speeds), topology, fleet, Deadlines(100))

    assert held(Tier.NETWORK, OsdTopology()) == ["a", "d"]
    assert held(Tier.NETWORK, OsdTopology(), fast_from_a=()) == ["a"]
    assert held(Tier.REMOTE, OsdTopology()) == []
    assert held(Tier.LOCAL, OsdTopology(cohosted_hosts=("c",))) == ["c"]


@pytest.mark.parametrize(
    ("of", "symptom", "message", "at", "queue"),
    [
        (
            path(checks=(check(1), check(2), silence())),
            "Unreachable",
            f"{WHERE} answers neither pings nor connections",
            10.5,
            False,
        ),
        (
            path(checks=(silence(rtt=QUICK),)),
            "Unreachable",
            f"{WHERE} answers pings but no connection",
            10.5,
            False,
        ),
        (
            path(checks=twice(loss=0.1)),
            "PacketLoss",
            f"{WHERE} loses 10% of pings, over the 2% allowed",
            11,
            False,
        ),
        (path(checks=twice(loss=0.1, jitter=0.01)), "PacketLoss", "loses 10%", 11, True),
        (path("c", checks=twice(loss=0.1, rtt=LATE)), "PacketLoss", "loses 10%", 11, True),
        (path(**BLACK_HOLE), "MTUBlackHole", "full-size packets (MTU 1500 on eth0) vanish", 11, False),
        (path(**BLACK_HOLE, link=None), "MTUBlackHole", "full-size packets vanish", 11, False),
        (
            good(checks=(check(1), *twice(rtt=LATE))),
            "HighLatency",
            "to OSD host a is 5 ms, over 2 ms",
            11,
            False,
        ),
        (far(checks=twice(rtt=LATE, jitter=0.01)), "HighLatency", "is 5 ms", 11, True),
        (far(), "LowThroughput", "reads at 90 Mbit/s, under 1000 Mbit/s", 21, False),
        (far(reads=slow_reads(3, least_rtt=QUICK, usual_rtt=LATE)), "LowThroughput", "a reads at", 22, True),
        (
            far(reads=(read(upload=Transfer(M, M, 20 * M)),) * 2),
            "LowThroughput",
            "takes uploads at 20 Mbit/s",
            20,
            False,
        ),
        (far(checks=twice(loss=0.1)), "PacketLoss", "loses 10%", 11, False),
    ],
)
def test_each_sign_says_what_was_seen_when_and_whether_a_queue_was(of, symptom, message, at, queue):
    ((key, observed),) = find(of).items()
    assert (key, observed.path, observed.at, observed.queue_seen) == ((of.host, symptom), of, at, queue)
    assert message in observed.message


def test_a_cut_counts_for_any_host_and_slowness_only_for_those_held_to_speed():
    assert not find(good())
    assert list(find(far("a"), far("b"), path("c", checks=(silence(),)), held="b")) == [
        ("c", Symptom.UNREACHABLE),
        ("b", Symptom.LOW_THROUGHPUT),
    ]


def test_where_the_cohosted_host_is_not_known_all_must_be_slow():
    assert [len(find(far(), other, topology=UNSURE)) for other in (good("b"), far("b"))] == [0, 2]
    assert len(find(far(), good("b"))) == 1


@pytest.mark.parametrize(
    ("symptom", "bad", "at"),
    [
        (Symptom.LOW_THROUGHPUT, far(), 20),
        (Symptom.HIGH_LATENCY, good(checks=(burst(rtt=LATE),)), 3),
        (Symptom.UNREACHABLE, good(checks=(silence(),)), 3),
        (Symptom.PACKET_LOSS, good(checks=(burst(loss=0.5),)), 3),
    ],
)
def test_when_a_path_was_last_seen_good(symptom, bad, at):
    assert faults.good_at(symptom, reading(good(checks=(check(1), check(2), check(3)))), RULES) == at
    assert faults.good_at(symptom, reading(bad), RULES) is None


def shown(*paths, held="ab", topology=None):
    return faults.shown_healthy(
        list(readings(*paths).values()), list(held), topology or OsdTopology(), evidence(), RULES
    )


@pytest.mark.parametrize(
    ("of", "if_held", "if_not"),
    [
        (good(), True, True),
        (path(), False, False),
        (good(checks=(burst(loss=0.015),)), False, False),
        (good(checks=(check(rtt=LATE),)), False, True),
        (good(reads=()), False, True),
        (good(reads=slow_reads(1)), False, True),
        (good(reads=(), readable=False), True, True),
        (good(reads=(), failed_checks=(failure(),)), True, True),
        (good(reads=slow_reads(most=9e9)), True, True),
        (good(reads=slow_reads(total=9e9)), True, True),
    ],
)
def test_a_path_is_shown_healthy_once_nothing_more_can_be_learnt(of, if_held, if_not):
    assert (shown(of, good("b")), shown(of, good("b"), held="b")) == (if_held, if_not)


def test_one_fast_host_shows_health_where_the_cohosted_one_is_not_known():
    assert shown(good(reads=()), good("b"), topology=UNSURE)
    assert not shown()
