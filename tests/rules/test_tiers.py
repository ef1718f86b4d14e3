import pytest

from agent.rules import tiers
from agent.rules.deadlines import NEVER, Deadlines
from agent.rules.inputs import Fleet, OsdPod
from agent.rules.nearness import Tier
from agent.rules.state import HostSpeed, OsdTopology, Reassessment, SpeedClass, TierState
from agent.rules.state import TierCause as Cause
from agent.rules.state import TierPhase as Phase
from probes.results import Hypervisor
from tests.rules.given import (
    LATE,
    RULES,
    M,
    check,
    down,
    evidence,
    failure,
    far,
    good,
    path,
    read,
    readings,
    silence,
    slow_reads,
    storage_node,
    twice,
)

FAST, SLOW = HostSpeed(SpeedClass.FAST), HostSpeed(SpeedClass.SLOW, slow_at=5)
STALE_SLOW = HostSpeed(SpeedClass.SLOW, stale=True)
BESIDE = OsdTopology(cohosted_hosts=("a",))


def placed(tier, phase=Phase.SETTLED, cause=Cause.PROVED, **speeds):
    return TierState(tier, Reassessment(phase, cause, 10), speeds, mapped_at=0)


def settle(before, *paths, topology=None, now=200, named=False, valid_from=1, **fleet):
    """The tier, the phase and what is waited for."""
    if paths:
        before = before._replace(
            speeds={each.host: before.speeds.get(each.host, HostSpeed()) for each in paths}
        )
    found = readings(*paths, valid_from=valid_from)
    after, why = tiers.settle(
        before,
        topology or OsdTopology(),
        found,
        evidence(*paths),
        Fleet(**fleet),
        named,
        RULES,
        Deadlines(now),
    )
    return after.tier, after.phase, why


OPEN = placed(None, Phase.OPEN, Cause.STARTED)
MOVED = placed(Tier.LOCAL, Phase.MOVED, Cause.NODE_MOVED)


@pytest.mark.parametrize(
    ("cause", "phases", "host_speed"),
    [
        (Cause.NODE_MOVED, "open moved moved moved", HostSpeed(valid_from=50)),
        (Cause.STORAGE_MOVED, "open moved moved moved", HostSpeed(valid_from=50)),
        (Cause.STORAGE_LEFT, "open moved moved moved", HostSpeed(valid_from=50)),
        (Cause.STORAGE_ARRIVED, "open settled reopened moved", HostSpeed(valid_from=50)),
        (Cause.SLOW_HOST_GONE, "open moved moved moved", SLOW),
        (
            Cause.HOST_JOINED,
            "open reopened reopened moved",
            HostSpeed(SpeedClass.SLOW, True, 50, newcomer=True),
        ),
        (Cause.LINK_CHANGED, "open reopened reopened moved", HostSpeed(SpeedClass.SLOW, True, 50)),
        (Cause.THRESHOLDS_CHANGED, "open reopened reopened moved", HostSpeed(SpeedClass.SLOW, True, 50)),
        (Cause.REASSESSED, "open reopened reopened moved", HostSpeed(SpeedClass.SLOW, True, 50)),
        (Cause.CANNOT_MEASURE, "open settled reopened open", SLOW),
        (Cause.TIMED_OUT, "open settled reopened open", SLOW),
        (Cause.PROVED, "settled settled settled settled", SLOW),
    ],
)
def test_each_cause_from_each_phase(cause, phases, host_speed):
    for phase, expected in zip(Phase, phases.split(), strict=True):
        tier = None if phase is Phase.OPEN else Tier.REMOTE
        after = tiers.follow(placed(tier, phase, a=SLOW, b=FAST), cause, ["a"], 50)
        assert (after.phase, after.speeds) == (expected, {"a": host_speed, "b": FAST})
        assert after.tier is (None if expected == "open" else tier)


@pytest.mark.parametrize(
    ("phase", "cause", "noted"),
    [
        (Phase.SETTLED, Cause.REASSESSED, True),
        (Phase.OPEN, Cause.NODE_MOVED, True),
        (Phase.OPEN, Cause.REASSESSED, False),
        (Phase.MOVED, Cause.STORAGE_ARRIVED, False),
    ],
)
def test_a_phase_remembers_its_cause(phase, cause, noted):
    after = tiers.follow(placed(None, phase), cause, ["a"], 50)
    assert after.reassessment[1:] == ((cause, 50) if noted else (Cause.PROVED, 10))
    assert after.speeds == {"a": HostSpeed(valid_from=50)}


def test_proofs_follow_the_pools_hosts():
    def follow(before, *paths):
        return tiers.follow_pool(before, OsdTopology(), OsdTopology(), [], evidence(*paths), 50)

    assert follow(TierState(), path()) == TierState(speeds={"a": HostSpeed()}, mapped_at=50)
    assert follow(TierState(speeds={"a": FAST}), path()).mapped_at == 50
    before = placed(Tier.REMOTE, a=FAST, b=SLOW)
    assert follow(before, path("a"), path("c")) == placed(Tier.REMOTE, a=FAST, c=HostSpeed())


LOCAL = placed(Tier.LOCAL, a=FAST, b=FAST)
NETWORK = placed(Tier.NETWORK, a=HostSpeed(SpeedClass.FAST, valid_from=7), b=FAST)


def moved(cause):
    return LOCAL._replace(reassessment=Reassessment(Phase.MOVED, cause, 10))


@pytest.mark.parametrize(
    ("before", "sites", "news", "expected"),
    [
        (NETWORK, (OsdTopology(), OsdTopology()), {"returned_at": 7}, (Cause.PROVED, 10, "")),
        (NETWORK, (OsdTopology(), OsdTopology()), {"returned_at": 8}, (Cause.HOST_JOINED, 50, "a")),
        (NETWORK, (OsdTopology(), OsdTopology()), {"moved": ["b"]}, (Cause.STORAGE_MOVED, 50, "b")),
        (NETWORK, (OsdTopology(), BESIDE), {}, (Cause.PROVED, 10, "a")),
        (LOCAL, (BESIDE, BESIDE), {}, (Cause.PROVED, 10, "")),
        (LOCAL, (BESIDE, OsdTopology()), {}, (Cause.STORAGE_LEFT, 50, "ab")),
        (
            LOCAL._replace(tier=Tier.ENABLED),
            (OsdTopology(), OsdTopology()),
            {},
            (Cause.STORAGE_LEFT, 50, "ab"),
        ),
        (moved(Cause.NODE_MOVED), (BESIDE, OsdTopology()), {}, (Cause.NODE_MOVED, 10, "")),
        (moved(Cause.STORAGE_MOVED), (BESIDE, OsdTopology()), {}, (Cause.STORAGE_LEFT, 50, "ab")),
        (moved(Cause.STORAGE_LEFT), (OsdTopology(), OsdTopology()), {}, (Cause.STORAGE_LEFT, 10, "")),
    ],
)
def test_a_change_in_the_pool_outdates_the_proofs_that_it_concerns(before, sites, news, expected):
    given = evidence(path(returned_at=news.get("returned_at", NEVER)), path("b"))
    after = tiers.follow_pool(before, *sites, news.get("moved", []), given, 50)
    outdated = "".join(host for host, host_speed in after.speeds.items() if host_speed.valid_from == 50)
    assert (*after.reassessment[1:], outdated) == expected


UNREADABLE = good("b", readable=False, reads=())


@pytest.mark.parametrize(
    ("paths", "tier"),
    [
        ((good(), good("b")), Tier.NETWORK),
        ((far(), far("b")), Tier.REMOTE),
        ((good(), far("b")), Tier.NETWORK),
        ((path(), far("b")), None),
        ((down(), far("b")), Tier.REMOTE),
        ((path(checks=(silence(),)), far("b")), Tier.REMOTE),
        ((good(), down("b")), Tier.NETWORK),
        ((good(), UNREADABLE), Tier.NETWORK),
        ((good(), UNREADABLE._replace(checks=())), None),
        ((good(), good("b", reads=())), None),
    ],
)
def test_remote_needs_every_host_slow_that_can_be_measured_and_network_needs_each_proven(paths, tier):
    assert settle(OPEN, *paths)[:2] == (tier, Phase.SETTLED if tier else Phase.OPEN)


def test_a_slow_host_counts_if_the_fast_ones_agent_has_been_fast_to_it_for_five_minutes_more():
    before = placed(
        Tier.NETWORK, a=FAST, b=HostSpeed(SpeedClass.SLOW, has_nearer_place=True, recheck_after=400)
    )

    def tier(read_at, **facts):
        slow = far("b", reads=(read(read_at - 1, 90e6), read(read_at, 90e6)))
        return settle(before, good(), slow, now=500, peers=(storage_node(**facts),))[0]

    assert [tier(read_at, fast_hosts=("b",)) for read_at in (399, 400)] == [Tier.NETWORK, Tier.REMOTE]
    assert tier(400) is tier(400, fast_hosts=("b",), alive=False) is Tier.NETWORK


def test_a_slow_path_that_did_not_matter_is_measured_again_before_it_makes_the_node_remote():
    before = placed(Tier.NETWORK, b=HostSpeed(SpeedClass.SLOW, slow_at=21))
    assert settle(before, far("b"), now=500)[0] is Tier.NETWORK
    assert settle(before, far("b", reads=(read(499, 90e6), read(500, 90e6))), now=500)[0] is Tier.REMOTE


def test_a_phase_that_settling_or_giving_up_brings_has_its_time():
    for paths, cause in (([good()], Cause.PROVED), ([], Cause.CANNOT_MEASURE)):
        before = MOVED._replace(speeds={"a": HostSpeed()})
        after, _ = tiers.settle(
            before, OsdTopology(), readings(*paths), evidence(*paths), Fleet(), False, RULES, Deadlines(50)
        )
        assert after.reassessment[1:] == (cause, 50)


def test_identity_decides_before_any_measurement():
    assert settle(OPEN, far(), topology=BESIDE) == (Tier.LOCAL, Phase.SETTLED, "")
    assert settle(OPEN, path(), topology=OsdTopology(("a",), ("a",))) == (Tier.ENABLED, Phase.SETTLED, "")
    assert settle(MOVED, path(), topology=BESIDE) == (Tier.LOCAL, Phase.SETTLED, "")


@pytest.mark.parametrize(
    ("measured", "why", "timeout"),
    [
        ((), "Ceph's map", 10),
        ((path(),), "a speed check of each OSD host", 300),
        ((down(),), "an OSD host that is up and can be read", 10),
        ((UNREADABLE,), "an OSD host that is up and can be read", 10),
        ((good(checks=(silence(),)),), "a working path to OSD host a", 10),
        ((path(readable=False),), "the probe image to be readable", 10),
        ((good(reads=(), failed_checks=(failure(1), failure(2))),), "the probe image to be readable", 10),
        ((good(reads=(), failed_checks=(failure(0), failure(1))),), "a speed check of each OSD host", 300),
        (
            (good(reads=slow_reads(most=9e9)),),
            "a clear result from a, since this node's CPUs are busy or it is near the threshold",
            300,
        ),
        (
            (good(reads=slow_reads(3, most=9e9)),),
            "a clear result from a, since this node's CPUs are busy or it is near the threshold",
            10,
        ),
        (
            (good(reads=slow_reads(load=900 * M)),),
            "a quiet moment, since a reads slowly while this node's own traffic fills its NIC",
            300,
        ),
        (
            (path("b"), good(checks=twice(rtt=LATE, loss=0.1))),
            "a quiet moment, since others' traffic is queueing on the way to a",
            300,
        ),
        ((good(reads=(), checks=(check(jitter=0.01),)),), "a speed check of each OSD host", 300),
        ((good(reads=slow_reads(1)),), "a speed check of each OSD host", 300),
    ],
)
def test_after_a_move_the_old_tier_stands_for_a_while_and_the_wait_has_a_reason(measured, why, timeout):
    assert settle(MOVED, *measured, now=9.9 + timeout) == (Tier.LOCAL, Phase.MOVED, why)
    assert settle(MOVED, *measured, now=10 + timeout) == (None, Phase.OPEN, why)


def test_a_node_that_cannot_measure_keeps_what_it_last_proved():
    assert settle(placed(Tier.NETWORK), now=1e6) == (Tier.NETWORK, Phase.SETTLED, "")
    assert settle(placed(Tier.NETWORK, Phase.REOPENED), now=1e6) == (
        Tier.NETWORK,
        Phase.REOPENED,
        "Ceph's map",
    )
    assert settle(placed(Tier.REMOTE, b=SLOW), down("b")) == (Tier.REMOTE, Phase.SETTLED, "")


def test_remote_ends_only_with_new_proof_or_the_slow_hosts_leaving():
    reopened = placed(Tier.REMOTE, Phase.REOPENED, b=STALE_SLOW)
    cut = path("b", checks=(silence(),))
    assert settle(reopened, cut, now=1e6)[::2] == (Tier.REMOTE, "a working path to OSD host b")
    assert settle(reopened, down("b"))[::2] == (Tier.REMOTE, "an OSD host that is up and can be read")
    assert settle(placed(Tier.REMOTE, b=STALE_SLOW), cut) == (Tier.REMOTE, Phase.SETTLED, "")
    assert settle(reopened, good("b", reads=(read(), read(21))))[0] is Tier.NETWORK
    assert settle(reopened, good(), down("b"))[0] is Tier.NETWORK
    assert settle(placed(Tier.REMOTE), path())[:2] == (Tier.REMOTE, Phase.MOVED)
    assert settle(placed(Tier.REMOTE, Phase.MOVED), path(), now=310)[0] is None
    assert settle(placed(Tier.NETWORK), path())[:2] == (Tier.NETWORK, Phase.SETTLED)


PLACED_A = OsdTopology(hypervisor_by_osd_host={"a": Hypervisor("pve1")})
POD = {"osd_pods": {ord("a"): OsdPod(False, "u", "1")}}


@pytest.mark.parametrize(
    ("around", "wait"),
    [
        ({}, 35),
        ({"named": True}, 35),
        ({"topology": PLACED_A}, 35),
        ({"named": True, "topology": PLACED_A}, 0),
        (POD, 35),
        ({"named": True, **POD}, 120),
        ({"named": True, "peers": (storage_node(on=None),), **POD}, 120),
    ],
)
def test_a_first_remote_waits_while_a_host_that_is_not_slow_may_be_on_this_hypervisor(around, wait):
    hosts = down(), far("b")
    assert settle(OPEN, *hosts, now=wait, **around) == (Tier.REMOTE, Phase.SETTLED, "")
    if wait:
        why = "a hypervisor's name, since some OSD host may be on this one"
        assert settle(OPEN, *hosts, now=wait - 0.1, **around) == (None, Phase.OPEN, why)
    assert settle(MOVED, *hosts, now=0, **around)[0] is Tier.REMOTE
    assert settle(OPEN, far(), now=0, **around)[0] is Tier.REMOTE
