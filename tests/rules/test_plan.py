import string

import pytest

from agent.rules import sampling
from agent.rules.deadlines import NEVER, Deadlines
from agent.rules.inputs import Symptom
from agent.rules.outputs import PeerRequest, Plan, ProbeRequest
from agent.rules.plan import plan
from agent.rules.state import (
    Health,
    HostSpeed,
    LinkEvents,
    NodeState,
    OsdTopology,
    PoolState,
    Reassessment,
    SpeedClass,
    State,
    StorageHealth,
    TierState,
)
from agent.rules.state import HealthPhase as Phase
from agent.rules.state import TierCause as Cause
from agent.rules.state import TierPhase as Placing
from agent.rules.witness import CrossCheck
from probes.results import Banner
from tests.rules.given import (
    LATE,
    RULES,
    M,
    burst,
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
    run,
    silence,
    slow_reads,
    timings,
    twice,
)

FAST, SLOW = HostSpeed(SpeedClass.FAST), HostSpeed(SpeedClass.SLOW, slow_at=22)
SETTLED = Reassessment(Placing.SETTLED, Cause.NODE_MOVED)
UNPROVEN = {"host_speed": HostSpeed(), "phase": Reassessment()}
HURRIED = {"host_speed": HostSpeed(), "phase": Reassessment(Placing.MOVED, Cause.NODE_MOVED)}
BESIDE = {"host_speed": HostSpeed(), "topology": OsdTopology(cohosted_hosts=("a",))}
BESIDE_ANOTHER = {"host_speed": HostSpeed(), "topology": OsdTopology(cohosted_hosts=("z",))}
LOW, PEER_REQUEST = Symptom.LOW_THROUGHPUT, PeerRequest("reason")


def planned(
    *paths,
    host_speed=FAST,
    speeds=None,
    phase=SETTLED,
    faults=(),
    about=(),
    now=30,
    valid_from=1,
    write_fault=None,
    event_at=NEVER,
    **pool,
):
    tier_state = TierState(None, phase, {each.host: host_speed for each in paths} | (speeds or {}))
    found = readings(*paths, valid_from=valid_from)
    cross_checks = [CrossCheck(each, found[each.host]) for each in about]
    state = State(
        NodeState(link_event_at=event_at),
        PoolState(tier_state=tier_state, health=Health(tuple(faults)), **pool),
    )
    return plan(
        state,
        found,
        cross_checks,
        evidence(*paths, write_fault=write_fault),
        RULES,
        Deadlines(now),
        PEER_REQUEST,
    )


def faulty(phase, symptom=Symptom.UNREACHABLE, **changes):
    return {"faults": [degradation(phase, symptom, **changes)]}


def test_a_settled_node_asks_only_for_routine_checks():
    routine = {"judged": ("a",), "timed": ("a",), "peer_request": PEER_REQUEST}
    assert planned(good(), down("b")) == Plan(glanced=("a",), **routine)
    assert planned(far(), host_speed=SLOW) == Plan(rechecked=("a",), **routine)


def test_a_slow_write_is_held_against_a_ping_over_the_slow_link():
    for slow, other in ("ab", "ba"):
        assert planned(good("a"), good("b"), speeds={slow: SLOW}).timed == (slow, other)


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
        (
            QUICK_AND_LATE,
            {"host_speed": HostSpeed(SpeedClass.ASSUMED_FAST)},
            ProbeRequest(DISTANCE, 10.5, thorough=True),
        ),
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


@pytest.mark.parametrize(
    ("checks", "due"),
    [
        ((burst(1, loss=0.01),), 2.5),
        ((burst(1, loss=0.01), burst(3)), 3.5),
        ((burst(1, jitter=0.01), burst(3, jitter=0.01)), 6),
        ((burst(5, jitter=0.01), burst(15, jitter=0.01)), 25.5),
    ],
)
def test_the_pings_that_a_migration_loses_delay_the_tier_by_seconds_and_a_lasting_queue_by_more(checks, due):
    assert planned(far(checks=checks), **UNPROVEN).checks["a"].after == due


def test_a_burst_follows_slow_reads_only_where_pings_show_a_queue():
    assert not planned(far(), **UNPROVEN).checks
    assert planned(far(checks=(check(jitter=0.01),)), **UNPROVEN).checks["a"].why == DISTANCE


def test_sluggish_timings_are_repeated_and_the_path_is_checked_before_the_osd_is_blamed():
    stalled = good(checks=(check(1),), timings=timings(0.001, 0.001, *[0.05] * 4))
    found = planned(stalled)
    assert (found.retimed, found.checks["a"]) == (
        ("a",),
        ProbeRequest("to tell a slow OSD from a bad path", 2),
    )
    assert planned(good(reads=slow_reads(1, latency=0.05))).retimed == ("a",)


FIRST = ProbeRequest("there is no speed check from this place", 1, shared=True)
CALM = ProbeRequest("the load has gone", 25, patient=True)
SPOILT = ProbeRequest("load or a queue spoilt the last read")
UNTIL_FAST = ProbeRequest("to learn when the path is fast again")
LOADED, UNCLEAR = slow_reads(total=9e9), slow_reads(3, most=9e9)
QUEUE = {"others_traffic": True}


@pytest.mark.parametrize("around", [UNPROVEN, {}])
@pytest.mark.parametrize("last_reads_rtt", [0.02, 0.0001])
def test_a_queue_that_only_reads_met_is_looked_for_again(around, last_reads_rtt):
    def plan_after(*checks):
        reads = slow_reads(3, own=90 * M, least_rtt=0.0001, usual_rtt=last_reads_rtt)
        return planned(far(reads=reads, checks=checks), **around, **faulty(Phase.CONGESTED, LOW, **QUEUE))

    unseen, gone, lasting = plan_after(check()), plan_after(burst()), plan_after(burst(jitter=0.01))
    assert unseen.checks["a"].thorough and not unseen.speed_checks
    assert gone.speed_checks == {"a": UNTIL_FAST}
    assert lasting.checks["a"].thorough and not lasting.speed_checks


@pytest.mark.parametrize(
    ("of", "around", "expected"),
    [
        (path(), UNPROVEN, FIRST),
        (path(), HURRIED, FIRST._replace(urgent=True, shared=False)),
        (path(readable=False), {}, None),
        (path(checks=(check(), check(), check(banner=Banner.REFUSED))), {}, None),
        (good(full_size_lost_at=21), {}, ProbeRequest("full-size pings vanish", 21)),
        (good(full_size_lost_at=20), {}, None),
        (good(), {"event_at": 25}, ProbeRequest("this node may have moved", 25)),
        (
            good(),
            {"link_events": {"a": LinkEvents(1, 25)}},
            ProbeRequest("the host may have moved", 25, shared=True),
        ),
        (good(slow_glance_at=25), {}, ProbeRequest("a routine check was slow", 25)),
        (good(slow_glance_at=20), {}, None),
        (good(failed_checks=(failure(),)), {}, ProbeRequest("the last speed check failed")),
        (good(reads=LOADED, calm_since=25), {}, CALM),
        (good(reads=LOADED, calm_since=21), {}, None),
        (far(calm_since=25), faulty(Phase.CONGESTED, LOW, **QUEUE), CALM),
        (far(calm_since=25), {"host_speed": SLOW}, None),
        (far(), faulty(Phase.CONGESTED, LOW, **QUEUE), None),
        (far(), faulty(Phase.CONFIRMED, LOW), UNTIL_FAST),
        (far(), faulty(Phase.CONFIRMED), None),
        (far(), faulty(Phase.WITNESSED, LOW), UNTIL_FAST),
        (far(), faulty(Phase.WITNESSED, LOW, phase_since=21), ProbeRequest(AGAIN, 21)),
        (good(), faulty(Phase.RECOVERING, LOW, **QUEUE), ProbeRequest("to confirm the recovery", 70)),
        (good(), {"host_speed": SLOW}, ProbeRequest("it no longer looks slow")),
        (good(checks=twice(rtt=LATE)), {"host_speed": SLOW}, None),
        (good(reads=slow_reads(1)), {}, ProbeRequest("to confirm a slow read")),
        (good(reads=slow_reads(1)), HURRIED, ProbeRequest("to confirm a slow read", urgent=True)),
        (good(reads=UNCLEAR[:2]), {}, ProbeRequest("the last read proved nothing")),
        (good(reads=UNCLEAR), {}, None),
        (good(reads=UNCLEAR), UNPROVEN, SPOILT),
        (good(reads=LOADED), BESIDE_ANOTHER, SPOILT),
        (good(reads=LOADED), {"host_speed": HostSpeed(SpeedClass.ASSUMED_FAST)}, None),
        (good(reads=LOADED), BESIDE, None),
    ],
)
def test_speed_checks(of, around, expected):
    assert planned(of, **around).speed_checks.get("a") == expected


FIRST_RUN = ProbeRequest("there is no figure from this place", 1)


def test_a_slow_path_that_may_have_been_repaired_is_measured_again_at_once():
    starved = far(reads=(*slow_reads(3), read(25, 300 * M, most=2000 * M)))
    assert planned(starved, host_speed=SLOW).speed_checks["a"].why == "it may no longer be slow"
    fast_or_flattered = far(reads=(run(21, 900 * M), read(25, 1100 * M)), fio_reads=(run(21, 900 * M),))
    assert planned(fast_or_flattered, host_speed=SLOW).reads["a"].why.endswith("the figure is out of date")


def test_the_first_run_of_fio_on_a_slow_path_gives_way_to_other_nodes_checks():
    assert planned(far(fio_reads=()), host_speed=SLOW).reads == {"a": FIRST_RUN._replace(shared=True)}


DESPITE = "to learn what the path carries despite the queue"


@pytest.mark.parametrize(
    ("of", "around", "expected"),
    [
        (path(), {}, None),
        (good(fio_reads=()), {}, FIRST_RUN),
        (good(fio_reads=(run(0),)), {}, FIRST_RUN),
        (path(failed_checks=(failure(),)), {}, FIRST_RUN),
        (good(failed_reads=(failure(),)), {}, ProbeRequest("the last run failed")),
        (far(), faulty(Phase.CONGESTED, LOW, **QUEUE), ProbeRequest(DESPITE, 610)),
        (far(fio_reads=(run(610),)), faulty(Phase.CONFIRMED, LOW, **QUEUE), ProbeRequest(DESPITE)),
        (far(), faulty(Phase.WITNESSED, LOW, phase_since=700, **QUEUE), ProbeRequest(DESPITE, 700)),
        (good(reads=slow_reads()), {}, ProbeRequest("speed checks show that the figure is out of date")),
        (good(reads=UNCLEAR[:2]), {}, None),
        (good(reads=UNCLEAR), {}, ProbeRequest("speed checks prove nothing")),
        (good(reads=UNCLEAR, fio_reads=UNCLEAR[-1:]), {}, None),
        (good(reads=UNCLEAR, fio_reads=UNCLEAR[-1:]), UNPROVEN, ProbeRequest("speed checks prove nothing")),
    ],
)
def test_runs_of_fio(of, around, expected):
    assert planned(of, **around).reads.get("a") == expected


def test_a_storage_fault_is_retried_on_one_host_that_can_be_read():
    broken = {"storage": StorageHealth(failure())}
    retry = ProbeRequest("to learn when the storage fault has passed", NEVER)
    assert list(planned(good(), good("b"), **broken).reads.values()) == [retry]
    for first, second in ("ab", "ba"):
        assert planned(good(first, readable=False), good(second), **broken).reads == {second: retry}
    assert not planned(good(), write_fault=failure(), **broken).reads
    assert planned(good(fio_reads=()), **broken).reads == {"a": FIRST_RUN}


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
    assert (found.speed_checks.get("a") == ProbeRequest(WHY, 5, urgent=True)) is reads
    assert not planned(of, about=[incident(symptom)], witnessed_incidents=("i1",)).checks


MANY = [path(host) for host in string.ascii_lowercase]
RANKED = sampling.ranked(evidence(*MANY), OsdTopology())


def test_of_many_hosts_a_node_measures_eight_and_then_sixteen_of_its_own_picking():
    assert list(planned(*MANY, **UNPROVEN).speed_checks) == RANKED[:8]
    assert list(planned(*MANY).speed_checks) == RANKED[:16]
    assert sampling.ranked(evidence(*MANY, node="other"), OsdTopology())[:8] != RANKED[:8]
    assert sampling.ranked(evidence(*MANY), OsdTopology(cohosted_hosts=(RANKED[-1],)))[0] == RANKED[-1]


def test_a_host_outside_the_sample_is_measured_if_it_is_new_slow_or_faulty():
    new, slow, cut, seen = RANKED[-4:]
    paths = [each._replace(checks=(check(0),)) if each.host == seen else each for each in MANY]
    speeds = {new: HostSpeed(newcomer=True), slow: SLOW, seen: HostSpeed()}
    found = planned(*paths, speeds=speeds, **faulty(Phase.SUSPECTED, host=cut))
    assert list(found.checks)[16:] == list(found.speed_checks)[16:] == [new, slow, cut]
    doubted = [good(seen, reads=slow_reads(1)) if each.host == seen else each for each in MANY]
    assert planned(*doubted).speed_checks[seen].why == "to confirm a slow read"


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
    beside = planned(*map(good, "abcd"), topology=OsdTopology(("a",), ("a", "b", "c")))
    assert (beside.watch, beside.judged) == (("a", "b"), ("a", "b", "c"))
    assert planned(good(), measured=True).volume == (None, False, 0, "")
    assert len(planned(*(good(host, checks=(silence(),)) for host in "abcd")).watch) == 3


def test_a_slowdown_is_looked_for_where_the_verdict_hangs_on_it_and_otherwise_on_the_links():
    def checked(**topology):
        found = planned(good(), good("b"), good("c"), topology=OsdTopology(**topology))
        return "".join(sorted(found.glanced)), "".join(sorted(found.rechecked))

    assert checked() == ("abc", "")
    assert planned(good(), good("b"), speeds={"a": SLOW}).glanced == ("b",)
    assert planned(good(), **BESIDE).glanced == ("a",)
    assert checked(cohosted_hosts=("b",)) == ("b", "ac")
    assert checked(own_hosts=("a",), cohosted_hosts=("a", "b")) == ("b", "ac")
    assert checked(own_hosts=("a",), cohosted_hosts=("a",)) == ("bc", "a")
