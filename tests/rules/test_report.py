import math

import pytest

from agent.rules import report
from agent.rules.inputs import Override
from agent.rules.nearness import Tier
from agent.rules.state import (
    Health,
    HealthPhase,
    HostSpeed,
    HypervisorIdentity,
    NodeState,
    OsdTopology,
    PathFigure,
    PoolState,
    SpeedClass,
    State,
    StorageHealth,
    TierState,
)
from probes.results import Hypervisor, Transfer
from tests.rules.given import (
    QUICK,
    RULES,
    M,
    check,
    degradation,
    down,
    evidence,
    failure,
    far,
    good,
    path,
    read,
    readings,
    run,
    silence,
    slow_reads,
    timings,
)

OLD = PathFigure("a", "10.0.0.97", 0.001, 0.5, 0.003, 700 * M)
BLANK = PathFigure("a", "10.0.0.97")
PROVEN = TierState(speeds={"a": HostSpeed(SpeedClass.FAST)})


def figure(of, old=(), after=PROVEN, **standing):
    last = PoolState(tier_state=PROVEN, figures=tuple(old))
    return report.figures(last, after, readings(of, **standing), evidence(of), RULES)[0]


@pytest.mark.parametrize(
    ("of", "expected"),
    [
        (path(), ()),
        (good(checks=(silence(), silence(), check(loss=None))), (QUICK, None, 0.0005, 2000 * M)),
        (path(checks=(silence(),)), (None, 1.0)),
        (path(reads=slow_reads()), (None, None, None, None, 500 * M)),
        (path(reads=(read(),)), ()),
        (path(timings=timings(0.001, 0.04, 0.03)), (None, None, 0.03)),
        (path(fio_reads=(run(1), run(21, M, total=2 * M))), (None, None, 0.0005, 2 * M)),
        # Speed checks have since found it slow, or had more of a CPU than fio did.
        (path(reads=slow_reads(), fio_reads=(run(1),)), (None, None, None, None, 500 * M)),
        (path(reads=(read(),), fio_reads=(run(21, M, most=math.inf),)), (None, None, 0.0005, 2000 * M)),
    ],
)
def test_fio_gives_the_figure_and_the_session_the_latency(of, expected):
    assert figure(of)[:-3] == PathFigure("a", "10.0.0.97", *expected)[:-3]


def test_a_figure_has_both_directions_and_the_times_of_its_samples():
    found = figure(good(fio_reads=(run(upload=Transfer(2e9, 3e9, 2e9)),)))
    assert (found.upload, found.pinged_at, found.read_at) == (3e9, 10, 20)
    assert figure(path(), [OLD._replace(address="old")]) == OLD


def test_an_old_figure_stands_until_there_is_a_new_one_or_its_place_is_gone():
    assert figure(path(reads=slow_reads()), [OLD]) == OLD
    assert figure(good(), [OLD], valid_from=21) == OLD
    assert figure(good(), [OLD], valid_from=10).rtt == QUICK
    assert figure(far(), [BLANK._replace(at_most=M)]).at_most is None
    assert figure(down(), [OLD]) == BLANK
    assert figure(path(), [OLD], TierState(speeds={"a": HostSpeed(valid_from=5)})) == BLANK
    for stands in (HostSpeed(SpeedClass.FAST, True, 5), HostSpeed()):
        assert figure(path(), [OLD], TierState(speeds={"a": stands})) == OLD
    assert not report.has_fallen("a", TierState(), TierState(speeds={"a": HostSpeed(valid_from=5)}))


def test_a_path_that_is_found_slow_shows_no_figure_that_meets_the_threshold():
    bound = path(reads=slow_reads())
    for before_a_link_change in (1000 * M, 9000 * M):
        found = figure(bound, [OLD._replace(throughput=before_a_link_change)])
        assert (found.throughput, found.at_most) == (None, 500 * M)
    found = figure(path(reads=slow_reads(), fio_reads=(run(1, 1000 * M),)))
    assert (found.throughput, found.at_most) == (None, 500 * M)


def test_the_slowest_is_by_speed_and_then_by_round_trip():
    ranked = [
        BLANK._replace(**each)
        for each in (
            {"at_most": 1},
            {"throughput": 2, "rtt": 0.1},
            {"throughput": 2},
            {"rtt": 0.2},
            {"rtt": 0.1},
        )
    ]
    assert [report.slowest((BLANK, *ranked[first:][::-1])) for first in range(6)] == [*ranked, None]


def conditions(tier=None, proven=None, identity=None, shown=(), waiting="", note="", has_key=True, **pool):
    state = State(
        NodeState(identity or HypervisorIdentity()), PoolState(tier_state=TierState(proven), **pool)
    )
    found = report.conditions(
        state, tier, shown, waiting, evidence(has_key=has_key), Override(note=note), RULES
    )
    return [" ".join(each) for each in found]


BESIDE = {"tier": Tier.LOCAL, "proven": Tier.LOCAL, "identity": HypervisorIdentity(Hypervisor("pve1"))}
UNMEASURED = "the path is not measured yet."


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"waiting": "fio"}, "Unknown NoEvidence There is no tier yet: it waits for fio."),
        (
            {"note": "paused", "identity": HypervisorIdentity(conflict="x, but y")},
            "Unknown NoEvidence There is no tier yet: it waits for the pause to end; "
            "the hypervisor is unknown: x, but y (paused).",
        ),
        ({"tier": Tier.REMOTE}, f"True SlowNetwork The evidence says nothing yet, and {UNMEASURED}"),
        (
            {"tier": Tier.NETWORK, "proven": Tier.REMOTE, "figures": (BLANK._replace(at_most=90 * M),)},
            "False FastNetwork The evidence says remote, and the slowest path, to a, "
            "carries at most 90 Mbit/s.",
        ),
        (
            {
                "tier": Tier.ENABLED,
                "proven": Tier.ENABLED,
                "topology": OsdTopology(("a",), ("a", "b"), host_count=3),
            },
            f"False StorageNode This node runs OSDs (2 of 3 OSD hosts local: a, b); {UNMEASURED}",
        ),
        (
            {**BESIDE, "topology": OsdTopology((), ("a", "b"), True, host_count=2)},
            "False SameHypervisor Hypervisor pve1 also runs storage (at least 1 of 2 OSD hosts local); "
            + UNMEASURED,
        ),
        (
            {**BESIDE, "figures": (OLD,), "waiting": "fio", "identity": HypervisorIdentity(conflict="x")},
            "False SameHypervisor The slowest path, to a, reads at 700 Mbit/s and has a round trip of 1 ms; "
            "the thresholds are 1000 Mbit/s and 2 ms; a new verdict waits for fio; "
            "the hypervisor is unknown: x.",
        ),
    ],
)
def test_storage_remote(given, expected):
    assert conditions(**given)[0] == f"StorageRemote {expected}"


@pytest.mark.parametrize(
    ("figures", "told"),
    [
        ((OLD, BLANK._replace(rtt=0.1)), "The path to a reads at 700 Mbit/s and"),
        ((OLD, BLANK._replace(at_most=800 * M)), "The path to a reads"),
        ((OLD._replace(host="b", upload=560 * M), OLD), "The slowest path, to b, reads at 700 Mbit/s and"),
        ((OLD._replace(upload=20 * M),), "to a, reads at 700 Mbit/s but uploads at 20 Mbit/s and"),
    ],
)
def test_a_path_is_called_the_slowest_only_once_the_others_are_measured(figures, told):
    assert told in conditions(Tier.REMOTE, Tier.REMOTE, figures=figures)[0]


CUT = degradation(HealthPhase.SUSPECTED)
ANSWERS = "False PathHealthy Every running OSD host that was tried answers"


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, "Unknown NoEvidence The path has not been shown healthy or faulty yet."),
        ({"shown": (CUT, CUT._replace(symptom="other", message="other"))}, "True Unreachable bad."),
        ({"health": Health((CUT,))}, f"{ANSWERS}."),
        ({"health": Health(known=True), "figures": (OLD, BLANK)}, f"{ANSWERS}, within 1 ms."),
    ],
)
def test_storage_path_degraded(given, expected):
    assert conditions(**given)[1] == f"StoragePathDegraded {expected}"


WORKING = {"storage": StorageHealth(probes_known=True)}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, "Unknown NoEvidence fio has not read from Ceph yet."),
        ({"has_key": False}, "Unknown NoEvidence fio does not run without a Ceph key."),
        ({"storage": StorageHealth(failure())}, "True ReadFailed ReadFailed at 20."),
        (WORKING, "False ProbesWorking fio reads the probe image."),
        (
            {**WORKING, "figures": (OLD, BLANK)},
            "False ProbesWorking fio reads the probe image, and a 4k read takes at most 3 ms.",
        ),
    ],
)
def test_storage_probe_failed(given, expected):
    assert conditions(**given)[2] == f"StorageProbeFailed {expected}"
