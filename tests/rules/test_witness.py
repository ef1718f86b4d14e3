import pytest

from agent.rules import witness
from agent.rules.deadlines import Deadlines
from agent.rules.inputs import Fleet, Symptom
from agent.rules.nearness import Tier
from agent.rules.state import HealthPhase
from agent.rules.witness import CrossCheck
from probes.results import Banner
from tests.rules.given import (
    LATE,
    RULES,
    burst,
    check,
    degradation,
    evidence,
    far,
    good,
    incident,
    path,
    peer,
    read,
    reading,
    readings,
    silence,
    slow_reads,
    storage_node,
)

SPOKE = {"witnessed_incidents": ("i1",)}
STORAGE = storage_node("a"), storage_node("b"), storage_node("c")


@pytest.mark.parametrize(
    ("peers", "fresh", "changed_at", "vouched_from"),
    [
        ((peer("w", **SPOKE),), False, 0, 0),
        ((storage_node("b", **SPOKE), peer("w")), True, 0, 0),
        ((peer("w", witnessed_incidents=("i2",)),), True, 0, None),
        ((peer("w", alive=False, **SPOKE),), True, 0, None),
        ((storage_node(**SPOKE),), True, 0, 0),
        ((storage_node(**SPOKE),), False, 0, None),
        ((storage_node(cohosted_hosts=(), **SPOKE), peer("w")), True, 0, 40),
        ((peer("l", Tier.LOCAL, cohosted_hosts=("a",), **SPOKE), peer("w")), True, 20, 50),
        ((storage_node(**SPOKE), peer("w", degraded=True), peer("v", alive=False)), True, 0, 0),
    ],
)
def test_a_witness_beside_the_host_is_the_last_resort(peers, fresh, changed_at, vouched_from):
    fault, fleet = degradation(HealthPhase.SUSPECTED), Fleet(peers, peer_sample_fresh=fresh)
    times = [
        now
        for now in range(100)
        if witness.is_confirmed_by_a_witness(fault, fleet, changed_at, Deadlines(now))
    ]
    assert next(iter(times), None) == vouched_from


def called(*nodes, about=None, fresh=True):
    def fleet(me):
        others = tuple(node for node in nodes if node is not me)
        return Fleet(others, (about or incident(),), peer_sample_fresh=fresh)

    return {me.name for me in nodes if witness.cross_checks(me, readings(good()), fleet(me))}


def test_the_hosts_own_agent_is_called_then_one_network_node_then_storage_nodes_then_near_ones():
    others = peer("w1"), peer("w2"), peer("a-remote", Tier.REMOTE), peer("local", Tier.LOCAL)
    own = storage_node(name="z")
    assert called(own, *STORAGE[1:], *others) == {"z", "w1", "node-b"}
    assert called(own, *STORAGE[1:], storage_node("d"), *others[2:]) == {"z", "node-b", "node-c"}
    assert called(own, *others) == {"z", "w1", "local"}
    assert called(own, others[2]) == {"z", "a-remote"}


def test_a_node_that_is_degraded_dead_or_unplaced_is_no_witness():
    unable = peer("a", degraded=True), peer("b", alive=False), peer("c", None)
    assert called(*unable, peer("x"), peer("y"), peer("z")) == {"x", "y", "z"}


def test_only_the_hosts_own_agent_looks_at_a_queue_that_has_not_lasted():
    assert called(*STORAGE, peer("w"), about=incident(needs_confirmation=False)) == {"node-a"}


def test_a_node_that_may_be_called_waits_for_the_roster():
    assert called(*STORAGE, peer("w"), fresh=False) == {"node-a", "node-b"}


def test_duties_are_oldest_first_and_only_for_hosts_that_are_up():
    incidents = incident(id="new", seen_at=9), incident(id="old", seen_at=1), incident(host="gone")
    found = witness.cross_checks(peer("me"), readings(good()), Fleet(incidents=incidents))
    assert found == [CrossCheck(incidents[1], reading(good())), CrossCheck(incidents[0], reading(good()))]


@pytest.mark.parametrize(
    ("me", "peers", "needs_confirmation", "needed"),
    [
        (peer("m"), (), True, True),
        (peer("m"), (), False, False),
        (storage_node(), (), True, False),
        (peer("m", degraded=True), (), True, False),
        (peer("m", Tier.LOCAL), STORAGE, True, False),
        (peer("m", Tier.LOCAL), (*STORAGE[:2], peer("w"), storage_node("c", alive=False)), True, True),
        (peer("m"), (*STORAGE, peer("a"), peer("b"), peer("z")), True, True),
        (peer("m"), (*STORAGE, peer("a"), peer("b"), peer("c")), True, False),
    ],
)
def test_only_nodes_that_could_be_called_fetch_the_roster(me, peers, needs_confirmation, needed):
    assert (
        witness.needs_peer_sample(me, Fleet(peers, (incident(needs_confirmation=needs_confirmation),)))
        is needed
    )


def checked(*checks):
    return good(checks=checks)


@pytest.mark.parametrize(
    ("symptom", "of", "vouches"),
    [
        (Symptom.UNREACHABLE, checked(check(5)), True),
        (Symptom.UNREACHABLE, checked(check(4)), False),
        (Symptom.UNREACHABLE, checked(check(host="b")), False),
        (Symptom.UNREACHABLE, checked(silence(), check(host="b")), False),
        (Symptom.UNREACHABLE, checked(check(), check(), check(banner=Banner.REFUSED)), False),
        (Symptom.UNREACHABLE, checked(check(loss=0.015)), False),
        (Symptom.UNREACHABLE, path(), False),
        (Symptom.PACKET_LOSS, checked(check()), False),
        (Symptom.PACKET_LOSS, checked(burst(loss=0.5), burst(loss=0.5), burst(loss=0.01)), True),
        (Symptom.PACKET_LOSS, checked(burst(loss=0.011), check()), False),
        (Symptom.PACKET_LOSS, checked(burst(loss=None)), False),
        (Symptom.MTU_BLACK_HOLE, good(), True),
        (Symptom.MTU_BLACK_HOLE, checked(check(full_size=None)), False),
        (Symptom.HIGH_LATENCY, good(), True),
        (Symptom.HIGH_LATENCY, checked(check(rtt=LATE)), False),
        (Symptom.HIGH_LATENCY, checked(check(rtt=None)), False),
        (Symptom.LOW_THROUGHPUT, good(reads=(read(5),)), True),
        (Symptom.LOW_THROUGHPUT, good(reads=(read(4),)), False),
        (Symptom.LOW_THROUGHPUT, far(), False),
        (Symptom.LOW_THROUGHPUT, good(reads=slow_reads(most=9e9)), False),
    ],
)
def test_a_witness_vouches_for_what_it_has_since_seen_good_at_the_same_address(symptom, of, vouches):
    assert (
        witness.confirm_own_path((), [CrossCheck(incident(symptom), reading(of))], evidence(), RULES)
        == ("i1",) * vouches
    )


def test_a_witness_that_finds_an_osd_stalling_says_nothing_of_slow_reads_from_it():
    slow, cut = (
        CrossCheck(incident(each), reading(good())) for each in (Symptom.LOW_THROUGHPUT, Symptom.UNREACHABLE)
    )
    assert witness.without_stalls([slow, cut], ["a"]) == [cut]
    assert witness.without_stalls([slow, cut], ["b"]) == [slow, cut]


def test_testimony_stands_while_all_is_well_and_is_bounded():
    assert witness.confirm_own_path(
        ("i1", "over"), [CrossCheck(incident(), reading(checked(check(4))))], evidence(), RULES
    ) == ("i1",)
    assert (
        witness.confirm_own_path(
            ("i1",), [CrossCheck(incident(), reading(checked(silence())))], evidence(), RULES
        )
        == ()
    )
    many = [CrossCheck(incident(id=str(number)), reading(good())) for number in range(100)]
    assert len(witness.confirm_own_path((), many, evidence(), RULES)) == 64


def test_a_storage_node_is_on_call_however_many_others_rank_before_it():
    fleet = Fleet(tuple(storage_node(host) for host in "abc"))
    assert witness.is_on_call(storage_node("z"), fleet)
    assert not witness.is_on_call(peer("z", Tier.LOCAL), fleet)
