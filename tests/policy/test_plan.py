import string

import pytest

from agent.policy import sampling
from agent.policy.clock import NEVER, Clock
from agent.policy.inputs import Symptom
from agent.policy.outputs import PeerRequest, Plan, ProbeRequest
from agent.policy.plan import plan
from agent.policy.state import Grade, Health, Placement, PoolState, Proof, Reassessment, Site, StorageHealth
from agent.policy.state import HealthPhase as Phase
from agent.policy.state import PlacementCause as Cause
from agent.policy.state import PlacementPhase as Placing
from agent.policy.witness import Duty
from probes.results import Banner
from tests.policy.given import (
    LATE,
    RULES,
    M,
    burst,
    ceiling,
    check,
    degradation,
    down,
    evidence,
    failure,
    far,
    good,
    incident,
    osd,
    path,
    read,
    readings,
    silence,
    slow_reads,
    twice,
)

FAST, SLOW = Proof(Grade.FAST), Proof(Grade.SLOW, slow_at=22)
SETTLED = Reassessment(Placing.SETTLED, Cause.NODE_MOVED)
UNPROVEN = {"proof": Proof(), "phase": Reassessment()}
HURRIED = {"proof": Proof(), "phase": Reassessment(Placing.MOVED, Cause.NODE_MOVED)}
BESIDE = {"proof": Proof(), "site": Site(cohosted_hosts=("a",))}
BESIDE_ANOTHER = {"proof": Proof(), "site": Site(cohosted_hosts=("z",))}
LOW, PEER_REQUEST = Symptom.LOW_THROUGHPUT, PeerRequest("reason")


def planned(
    *paths,
    proof=FAST,
    proofs=None,
    phase=SETTLED,
    faults=(),
    about=(),
    now=30,
    valid_from=1,
    write_fault=None,
    **pool,
):
    placement = Placement(None, phase, {each.host: proof for each in paths} | (proofs or {}))
    found = readings(*paths, valid_from=valid_from)
    duties = [Duty(each, found[each.host]) for each in about]
    state = PoolState(placement=placement, health=Health(tuple(faults)), **pool)
    return plan(
        state, found, duties, evidence(*paths, write_fault=write_fault), RULES, Clock(now), PEER_REQUEST
    )


def faulty(phase, symptom=Symptom.UNREACHABLE, **changes):
    return {"faults": [degradation(phase, symptom, **changes)]}


def test_a_settled_node_asks_for_nothing():
    assert planned(good(), down("b")) == Plan(judged=("a",), speed_checked=("a",), peer_request=PEER_REQUEST)
    assert planned(far(), proof=SLOW._replace(slow_at=20)) == Plan(
        judged=("a",), slow=("a",), peer_request=PEER_REQUEST
    )


FIRST_CHECK = ProbeRequest("there is no check from this place", 1)
AGAIN = "to confirm the fault after its witness"
DISTANCE = "to tell distance from a queue"
QUICK_AND_LATE = check(8), check(9, rtt=LATE), check(rtt=LATE)


@pytest.mark.parametrize(
    ("checks", "around", "expected"),
    [
        ((), {}, FIRST_CHECK),
        ((check(0),), faulty(Phase.CONFIRMED), FIRST_CHECK),
        ((check(0), check(0), check(1)), {}, None),
        ((), faulty(Phase.CONFIRMED, Symptom.PACKET_LOSS), FIRST_CHECK._replace(thorough=True)),
        ((silence(),), faulty(Phase.WITNESSED), ProbeRequest(AGAIN, 10, thorough=True)),
        ((silence(),), faulty(Phase.WITNESSED, seen_at=11), None),
        ((silence(),), faulty(Phase.WITNESSED, host="b"), None),
        ((silence(),), faulty(Phase.SUSPECTED), None),
        ((check(),), faulty(Phase.WITNESSED, LOW), None),
        (
            (check(2), check(3, busy=True), check(rtt=LATE)),
            {},
            ProbeRequest("to confirm a long round trip", 10.5, thorough=True),
        ),
        (QUICK_AND_LATE, BESIDE_ANOTHER, ProbeRequest(DISTANCE, 10.5, thorough=True)),
        ((check(rtt=LATE), check(rtt=LATE, busy=True)), {}, None),
        (QUICK_AND_LATE, {}, None),
        (QUICK_AND_LATE, UNPROVEN, ProbeRequest(DISTANCE, 10.5, thorough=True)),
        (QUICK_AND_LATE, {"proof": Proof(Grade.ASSUMED_FAST)}, ProbeRequest(DISTANCE, 10.5, thorough=True)),
        (QUICK_AND_LATE, {**UNPROVEN, "proofs": {"b": SLOW}}, None),
        (QUICK_AND_LATE, BESIDE, None),
        ((check(rtt=LATE), burst(rtt=LATE)), UNPROVEN, ProbeRequest(DISTANCE, 10.5, thorough=True)),
        ((check(), *twice(rtt=LATE)), UNPROVEN, ProbeRequest(DISTANCE, 21.5, thorough=True)),
        (twice(rtt=LATE), {**UNPROVEN, "now": 21}, None),
        ((check(rtt=LATE), check(rtt=LATE, jitter=1)), UNPROVEN, ProbeRequest(DISTANCE, 11, thorough=True)),
        ((check(),), UNPROVEN, None),
    ],
)
def test_checks(checks, around, expected):
    assert planned(good(checks=checks), **around).checks.get("a") == expected


def test_no_burst_is_needed_where_large_pings_show_the_limit():
    assert not planned(far(), **UNPROVEN).checks


NO_PROOF = ProbeRequest("there is no proof from this place", 1)


@pytest.mark.parametrize(
    ("of", "around", "expected"),
    [
        (path(), UNPROVEN, NO_PROOF),
        (path(ceiling=ceiling(at=0)), UNPROVEN, NO_PROOF),
        (path(ceiling=ceiling(at=1)), UNPROVEN, None),
        (path(), {}, None),
        (path(), BESIDE, None),
        (good(reads=slow_reads(1)), {}, ProbeRequest("to tell a slow link from a slow OSD", 20)),
        (path(), BESIDE_ANOTHER, NO_PROOF),
        (good(reads=slow_reads(1)), {"site": Site(("a",), ("a",))}, None),
        (good(reads=slow_reads(3)), {}, None),
        (good(reads=(read(18, 999 * M), read())), {}, ProbeRequest("the path has become faster", 20)),
        (
            good(reads=(read(2), read(3, M), read(18, M), read())),
            {},
            ProbeRequest("the path has become faster", 20),
        ),
        (good(reads=(read(18, 1000 * M), read())), {}, None),
        (good(reads=(*slow_reads(2, own=M), read(22, 900 * M))), {}, None),
    ],
)
def test_trains(of, around, expected):
    assert planned(of, **around).trains.get("a") == expected


FIRST_READ = ProbeRequest("there is no read from this place", 1)
CHANGE = ProbeRequest("large pings show a change", 25)
CALM = ProbeRequest("the load has gone", 25, patient=True)
SPOILT = ProbeRequest("load or a queue spoilt the last read")
UNTIL_FAST = ProbeRequest("to learn when the path is fast again")
STARVED = slow_reads(starved=True)
SECOND_OPINION = ProbeRequest("for a second opinion, since fio alone made it slow")
BY_FIO = {"reads": slow_reads()}


@pytest.mark.parametrize(
    ("of", "around", "expected"),
    [
        (path(), UNPROVEN, FIRST_READ),
        (path(), HURRIED, FIRST_READ._replace(urgent=True, cold=True)),
        (path(), {}, FIRST_READ),
        (path(readable=False), {}, None),
        (path(checks=(check(), check(), check(banner=Banner.REFUSED))), {}, None),
        (good(full_size_lost_at=21), {}, ProbeRequest("full-size pings vanish", 21, urgent=True)),
        (good(full_size_lost_at=20), {}, None),
        (good(failed_reads=(failure(),)), {}, ProbeRequest("the last read failed")),
        (good(reads=(read(), read(), read(latency=None))), {}, ProbeRequest("the last run took no 4k reads")),
        (good(reads=(read(latency=None),)), {"phase": Reassessment()}, None),
        (good(reads=STARVED), BESIDE_ANOTHER, SPOILT),
        (good(ceiling=ceiling(1999 * M, 25)), {}, CHANGE._replace(urgent=True)),
        (good(ceiling=ceiling(2000 * M, 25)), {}, None),
        (good(ceiling=ceiling(1999 * M, 20)), {}, None),
        (
            good(ceiling=ceiling(1501 * M, 25), reads=(*slow_reads(2, own=900 * M), read(22, 500 * M))),
            {},
            CHANGE,
        ),
        (good(ceiling=ceiling(1500 * M, 25), **BY_FIO), {}, None),
        (far(ceiling=ceiling(700 * M, 25)), {}, None),
        (good(reads=STARVED, calm_since=25), {}, CALM),
        (good(reads=STARVED, calm_since=22), {}, None),
        (good(reads=(*slow_reads(2), read(22, M, least_rtt=LATE)), calm_since=25), {}, CALM),
        (good(calm_since=25, **BY_FIO), UNPROVEN, CALM),
        (good(calm_since=25, **BY_FIO), faulty(Phase.CONGESTED, Symptom.HIGH_LATENCY), CALM),
        (good(calm_since=25, **BY_FIO), {}, None),
        (good(calm_since=25), UNPROVEN, None),
        (far(calm_since=25), faulty(Phase.CONFIRMED, LOW), UNTIL_FAST),
        (far(), faulty(Phase.CONFIRMED), None),
        (far(), faulty(Phase.CONGESTED, LOW), UNTIL_FAST._replace(by=610)),
        (far(), faulty(Phase.WITNESSED, LOW), UNTIL_FAST),
        (far(), faulty(Phase.WITNESSED, LOW, phase_since=20), ProbeRequest(AGAIN, 20, urgent=True)),
        (far(), faulty(Phase.SUSPECTED, LOW, phase_since=20), UNTIL_FAST),
        (good(), faulty(Phase.RECOVERING, LOW), ProbeRequest("to confirm the recovery", 70, urgent=True)),
        (good(reads=(read(22),)), {"proof": SLOW}, ProbeRequest("it no longer looks slow", 22)),
        (good(reads=(read(23),)), {"proof": SLOW}, None),
        (good(checks=twice(rtt=LATE)), {"proof": SLOW}, None),
        (good(), {"proof": FAST._replace(slow_at=22)}, None),
        (good(**BY_FIO), {"proof": SLOW}, ProbeRequest("for a second opinion, since fio alone made it slow")),
        (good(reads=slow_reads(4, at=19)), {"proof": SLOW}, None),
        (far(**BY_FIO), {"proof": SLOW}, None),
        (good(reads=(read(1, 250 * M), *slow_reads())), {"proof": SLOW}, None),
        (good(reads=(read(1, 249 * M), *slow_reads())), {"proof": SLOW}, SECOND_OPINION),
        (good(reads=slow_reads(1)), {}, ProbeRequest("to confirm a slow read")),
        (good(reads=slow_reads(1)), HURRIED, ProbeRequest("to confirm a slow read", urgent=True)),
        (good(reads=slow_reads(latency=0.1)), {}, ProbeRequest("to learn when the OSD is fast again")),
        (good(reads=STARVED), UNPROVEN, SPOILT),
        (good(reads=STARVED), {"proof": Proof(clouded_since=5)}, SPOILT),
        (good(reads=STARVED), {"proof": Proof(Grade.ASSUMED_FAST)}, None),
        (good(reads=STARVED), BESIDE, None),
    ],
)
def test_reads(of, around, expected):
    assert planned(of, **around).reads.get("a") == expected


def test_a_storage_fault_is_retried_on_one_host_that_can_be_read():
    broken = {"storage": StorageHealth(failure())}
    retry = ProbeRequest("to learn when the storage fault has passed", NEVER)
    assert list(planned(good(), good("b"), **broken).reads.values()) == [retry]
    for first, second in ("ab", "ba"):
        assert planned(good(first, readable=False), good(second), **broken).reads == {second: retry}
    assert not planned(good(), write_fault=failure(), **broken).reads
    assert planned(path(), **broken).reads == {"a": FIRST_READ}


WHY = "as a witness of incident i1"


@pytest.mark.parametrize(
    ("symptom", "of", "looks", "reads"),
    [
        (Symptom.UNREACHABLE, good(checks=(check(4),), reads=(read(4),)), True, False),
        (Symptom.UNREACHABLE, good(checks=(check(5),)), False, False),
        (Symptom.UNREACHABLE, good(checks=(check(host="b"),)), True, False),
        (Symptom.PACKET_LOSS, good(), True, False),
        (Symptom.PACKET_LOSS, good(checks=(burst(),)), False, False),
        (LOW, good(reads=(read(4),)), False, True),
        (LOW, good(reads=(read(5),)), False, False),
        (LOW, good(reads=slow_reads(1)), False, True),
        (LOW, good(failed_reads=(failure(),)), False, False),
        (LOW, good(reads=(read(4),), readable=False), False, False),
    ],
)
def test_a_witness_measures_what_it_has_not_seen_since_the_incident(symptom, of, looks, reads):
    found = planned(of, about=[incident(symptom)])
    look = ProbeRequest(WHY, 5, thorough=symptom is Symptom.PACKET_LOSS, endpoint=osd())
    assert found.checks == ({"a": look} if looks else {})
    assert (found.reads.get("a") == ProbeRequest(WHY, 5, urgent=True)) is reads
    assert not planned(of, about=[incident(symptom)], witnessed_incidents=("i1",)).checks


MANY = [path(host) for host in string.ascii_lowercase]
RANKED = sampling.ranked(evidence(*MANY), Site())


def test_of_many_hosts_a_node_measures_eight_and_then_sixteen_of_its_own_picking():
    assert list(planned(*MANY, **UNPROVEN).reads) == RANKED[:8]
    assert list(planned(*MANY).reads) == RANKED[:16]
    assert sampling.ranked(evidence(*MANY, node="other"), Site())[:8] != RANKED[:8]
    assert sampling.ranked(evidence(*MANY), Site(cohosted_hosts=(RANKED[-1],)))[0] == RANKED[-1]


def test_a_host_outside_the_sample_is_measured_if_it_is_new_slow_or_faulty():
    new, slow, cut, seen = RANKED[-4:]
    paths = [each._replace(checks=(check(0),)) if each.host == seen else each for each in MANY]
    proofs = {new: Proof(newcomer=True), slow: SLOW, seen: Proof()}
    found = planned(*paths, proofs=proofs, **faulty(Phase.SUSPECTED, host=cut))
    assert list(found.checks)[16:] == list(found.reads)[16:] == [new, slow, cut]
    assert list(found.trains) == [new]
    doubted = [good(seen, reads=slow_reads(1)) if each.host == seen else each for each in MANY]
    assert planned(*doubted).reads[seen].why == "to confirm a slow read"


def test_faulty_doubted_and_cohosted_hosts_are_watched_all_the_time():
    refusing = good("b", checks=(check(), check(), check(banner=Banner.REFUSED)))
    found = planned(
        good("a"),
        refusing,
        good("c", checks=(check(loss=0.5),)),
        path("d"),
        good("e"),
        **faulty(Phase.RECOVERING),
    )
    assert sorted(found.watch) == ["a", "b", "c", "d"]
    assert not planned(down(), **faulty(Phase.CONFIRMED)).watch
    beside = planned(*map(good, "abcd"), site=Site(("a",), ("a", "b", "c")))
    assert (beside.watch, beside.judged, beside.own_hosts) == (("a", "b"), ("a", "b", "c"), ("a",))
    assert (beside.links, planned(good(), measured=True).volume) == (("d",), (None, False, 0))
    assert len(planned(*(good(host, checks=(silence(),)) for host in "abcd")).watch) == 3


def test_a_slowdown_is_looked_for_where_the_verdict_hangs_on_it_and_otherwise_on_the_links():
    def checked(**site):
        found = planned(good(), good("b"), good("c"), site=Site(**site))
        return "".join(sorted(found.speed_checked)), found.cohosted

    assert checked() == ("abc", False)
    proofs = {"a": Proof(), "b": Proof(Grade.BORROWED)}
    assert planned(good(), good("b"), proofs=proofs).speed_checked == ("b",)
    assert planned(good(), **BESIDE).speed_checked == ("a",)
    assert checked(cohosted_hosts=("b",)) == ("b", True)
    assert checked(own_hosts=("a",), cohosted_hosts=("a", "b")) == ("b", True)
    assert checked(own_hosts=("a",), cohosted_hosts=("a",)) == ("bc", False)


def test_a_hint_brings_a_read_at_once_and_hurries_those_that_confirm_it():
    def asked(*reads, at=25):
        return planned(good(reads=reads, hinted_at=at)).reads.get("a")

    assert asked(read()) == ProbeRequest("there is a hint of a slowdown", 25, urgent=True)
    assert asked(read(25)) is None
    assert [asked(*slow_reads(1, at)).urgent for at in (26, 34.9, 35)] == [True, True, False]
    assert asked(*slow_reads(1, 20)).why == "to confirm a slow read"


@pytest.mark.parametrize(
    ("of", "around", "urgent"),
    [
        (good(reads=()), {"proof": Proof(Grade.BORROWED)}, False),
        (far(reads=()), {"proof": Proof(Grade.BORROWED)}, True),
        (far(reads=()), {}, False),
        (good(reads=()), faulty(Phase.CONFIRMED, LOW, began_at=1), True),
        (good(reads=()), faulty(Phase.CONFIRMED, LOW, began_at=2), False),
    ],
)
def test_a_first_read_takes_no_turn_if_a_borrowed_proof_or_a_fault_may_be_out_of_date(of, around, urgent):
    assert planned(of, **around).reads["a"].urgent is urgent


def test_a_hint_of_a_repair_waits_for_a_turn():
    hinted = good(reads=slow_reads(), ceiling=ceiling(1200 * M), hinted_at=25)
    assert planned(hinted, proof=SLOW).reads["a"] == ProbeRequest("there is a hint of a repair", 25)
