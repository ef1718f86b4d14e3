import math
from dataclasses import replace

import pytest

from agent.rules import health
from agent.rules.deadlines import NEVER, Deadlines
from agent.rules.faults import ObservedFault
from agent.rules.inputs import Fleet, Symptom
from agent.rules.state import Degradation
from agent.rules.state import HealthPhase as Phase
from probes.results import Endpoint
from tests.rules.given import (
    RULES,
    check,
    degradation,
    far,
    good,
    osd,
    path,
    peer,
    read,
    readings,
    silence,
    slow_reads,
    storage_node,
)

CUT, SLOW = Symptom.UNREACHABLE, Symptom.LOW_THROUGHPUT
SILENT = path(checks=(silence(),))
ALONE = Fleet(nodes=4)
VOUCHED = replace(ALONE, peers=(peer("w", witnessed_incidents=("i1",)),))
CROWD = replace(VOUCHED, others_degraded=2)
FAULT = ObservedFault(CUT, SILENT, "now", 20)
QUEUE = FAULT._replace(queue_seen=True)
FOR_GOOD = {"tainted_until": math.inf}


def advance(old, *found, of=SILENT, fleet=ALONE, now=30, held="a", reopened="", rules=RULES, **standing):
    by_key = {(observed.path.host, observed.symptom): observed for observed in found}
    known = readings(of, *(observed.path for observed in found), **standing)
    scene = health.HealthInputs(
        "me", fleet, 5, rules, Deadlines(now), by_key, known, list(held), list(reopened)
    )
    return health.advance(tuple(old), scene)


def step(before, *found, **around):
    after = advance([before], *found, **around)
    return after[0].phase if after else Phase.HEALTHY


def test_a_new_sign_opens_an_incident_of_its_own():
    (opened,) = advance([], FAULT._replace(path=path(checks=(check(host="b"), check(host="c"), silence()))))
    assert opened == Degradation("a", CUT, Phase.SUSPECTED, opened.id, osd(), "now", 30, 30, 20)
    assert len({opened.id, advance([], FAULT, now=31)[0].id, ""}) == 3
    (queued,) = advance([], QUEUE._replace(path=path()))
    assert (queued.phase, queued.endpoint) == (Phase.CONGESTED, Endpoint("10.0.0.97", 0))


@pytest.mark.parametrize(
    ("observed", "around", "phases"),
    [
        (FAULT, {}, "suspected suspected suspected confirmed suspected"),
        (FAULT, {"fleet": VOUCHED}, "suspected witnessed confirmed confirmed suspected"),
        (FAULT, {"fleet": CROWD}, "suspected suspected suspected suspected suspected"),
        (QUEUE, {"fleet": VOUCHED}, "congested congested congested confirmed congested"),
        (QUEUE, {"fleet": CROWD}, "congested congested congested suspected congested"),
        (
            QUEUE._replace(path=far(reads=slow_reads(at=608))),
            {},
            "congested congested congested confirmed congested",
        ),
        (
            QUEUE._replace(path=far(reads=slow_reads(at=609))),
            {},
            "suspected suspected suspected confirmed suspected",
        ),
        (None, {}, "congested suspected witnessed confirmed recovering"),
        (None, {"fleet": CROWD}, "congested suspected suspected suspected recovering"),
        (None, {"of": good()}, "recovering recovering recovering recovering recovering"),
        (None, {"of": good(), "now": 69}, "recovering recovering recovering recovering recovering"),
        (None, {"of": good(), "now": 70}, "recovering recovering recovering recovering healthy"),
        (None, {"of": good(), "valid_from": 10}, "healthy healthy healthy healthy healthy"),
        (None, {"of": good(), "valid_from": 9}, "recovering recovering recovering recovering recovering"),
        (None, {"of": good(), "valid_from": 11}, "recovering recovering recovering recovering recovering"),
        (None, {"of": good("b")}, "healthy healthy healthy healthy healthy"),
    ],
)
def test_each_cause_from_each_phase(observed, around, phases):
    found = [observed] if observed else []
    assert [step(degradation(phase), *found, **around) for phase in list(Phase)[1:]] == phases.split()


def test_a_taint_needs_the_fault_seen_after_the_witness_and_time_for_others_to_be_counted():
    witnessed = degradation(Phase.WITNESSED)
    assert step(witnessed, FAULT._replace(at=10), fleet=VOUCHED) is Phase.WITNESSED
    assert step(witnessed, FAULT, fleet=VOUCHED, now=11.1) is Phase.WITNESSED
    assert advance([witnessed], FAULT, fleet=VOUCHED, now=11.2) == (
        degradation(Phase.CONFIRMED, message="now", phase_since=11.2, seen_at=20, **FOR_GOOD),
    )


def test_a_witness_beside_the_host_counts_only_after_the_others_had_their_time():
    fleet = replace(ALONE, peers=(storage_node(witnessed_incidents=("i1",)), peer("w")))
    phases = [step(degradation(Phase.SUSPECTED), FAULT, fleet=fleet, now=now) for now in (39, 40)]
    assert phases == [Phase.SUSPECTED, Phase.WITNESSED]


def test_too_many_degraded_nodes_lift_the_taint_and_void_the_witness():
    (after,) = advance([degradation(Phase.CONFIRMED, **FOR_GOOD)], FAULT, fleet=CROWD)
    assert (after.tainted_until, after.id == "i1") == (NEVER, False)


@pytest.mark.parametrize(("nodes", "share", "most"), [(1, 0.5, 1), (5, 0.5, 2), (6, 0.5, 3), (100, 0.29, 29)])
def test_one_node_or_the_allowed_share_may_be_degraded(nodes, share, most):
    rules = replace(RULES, max_degraded=share)
    found = [
        health.too_many(Fleet(others_degraded=others, nodes=nodes), rules) for others in (most - 1, most)
    ]
    assert found == [False, True]


@pytest.mark.parametrize(("until", "now", "lapse"), [(math.inf, 30, 70), (math.inf, 68, 73), (50, 30, 50)])
def test_a_relapse_keeps_the_taint_only_until_the_recovery_would_have_ended(until, now, lapse):
    (relapsed,) = advance([degradation(Phase.RECOVERING, tainted_until=until)], FAULT, now=now)
    assert (relapsed.tainted_until, relapsed.id == "i1") == (lapse, False)
    assert [advance([relapsed], FAULT, now=at)[0].tainted for at in (lapse - 1, lapse)] == [True, False]


@pytest.mark.parametrize(
    ("phase", "known", "kept"),
    [(Phase.SUSPECTED, True, True), (Phase.SUSPECTED, False, False), (Phase.RECOVERING, True, False)],
)
def test_an_incident_keeps_the_address_that_witnesses_were_told(phase, known, kept):
    told = Endpoint("10.0.0.1", 1)
    observed = FAULT._replace(path=SILENT._replace(known=frozenset([osd(), *[told] * known])))
    assert advance([degradation(phase, endpoint=told)], observed)[0].endpoint == (told if kept else osd())


@pytest.mark.parametrize(
    ("symptom", "around", "stands"),
    [
        (SLOW, {}, True),
        (SLOW, {"held": ""}, False),
        (SLOW, {"held": "", "reopened": "a"}, True),
        (SLOW, {"of": far(), "osd_slow": True}, False),
        (Symptom.HIGH_LATENCY, {"of": far(), "osd_slow": True}, True),
        (Symptom.HIGH_LATENCY, {"held": ""}, False),
        (CUT, {"held": ""}, True),
    ],
)
def test_slowness_is_moot_when_the_osd_is_to_blame_or_the_path_need_not_be_fast(symptom, around, stands):
    assert bool(advance([degradation(Phase.CONFIRMED, symptom)], **around)) is stands


def test_throughput_recovers_only_by_a_read_after_the_delay():
    recovering = degradation(Phase.RECOVERING, SLOW)
    assert step(recovering, of=good(reads=(read(69),)), now=1000) is Phase.RECOVERING
    assert step(recovering, of=good(reads=(read(70),))) is Phase.HEALTHY


@pytest.mark.parametrize(
    ("before", "around", "fades"),
    [
        (degradation(Phase.CONGESTED, SLOW), {"now": 69}, False),
        (degradation(Phase.CONGESTED, SLOW), {"now": 70}, True),
        (degradation(Phase.CONGESTED, SLOW), {"now": 14, "rules": replace(RULES, recovery_delay=0)}, False),
        (degradation(Phase.CONGESTED, SLOW), {"now": 70, "of": path()}, False),
        (degradation(Phase.CONGESTED, SLOW, **FOR_GOOD), {"now": 70}, False),
        (degradation(Phase.SUSPECTED, SLOW), {"now": 70}, False),
    ],
)
def test_a_queue_that_is_no_longer_seen_fades(before, around, fades):
    assert (step(before, **{"of": far(), **around}) is Phase.HEALTHY) is fades


def test_the_tainted_the_present_the_gravest_and_the_oldest_come_first_and_four_are_followed():
    ordered = [
        degradation(Phase.RECOVERING, SLOW, **FOR_GOOD),
        degradation(Phase.SUSPECTED, CUT, began_at=1),
        degradation(Phase.SUSPECTED, CUT, began_at=2),
        degradation(Phase.SUSPECTED, SLOW, began_at=0),
        degradation(Phase.RECOVERING, CUT),
    ]
    assert list(advance(ordered[::-1])) == ordered[:4]


@pytest.mark.parametrize(
    ("phase", "fleet", "why"),
    [
        (Phase.RECOVERING, CROWD, "the path is recovering"),
        (
            Phase.CONGESTED,
            CROWD,
            "it may be others' traffic, and has not held reads under the threshold for taints.slowFor",
        ),
        (Phase.WITNESSED, CROWD, "the fault is being confirmed once more"),
        (Phase.SUSPECTED, CROWD, "more nodes are degraded than safety.maxDegraded allows"),
        (Phase.SUSPECTED, VOUCHED, "no other agent has shown that its own path to a is good"),
        (
            Phase.SUSPECTED,
            replace(CROWD, peers=(peer("w"),)),
            "no other agent has shown that its own path to a is good",
        ),
    ],
)
def test_a_missing_taint_has_a_reason(phase, fleet, why):
    assert health.taint_withheld_reason(degradation(phase), fleet, RULES) == why
