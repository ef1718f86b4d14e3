from dataclasses import replace

import pytest

from agent.rules import volume
from agent.rules.inputs import Fleet, Symptom
from agent.rules.state import (
    Health,
    HealthPhase,
    HostSpeed,
    OsdTopology,
    PathFigure,
    PoolState,
    Reassessment,
    SpeedClass,
    TierPhase,
    TierState,
    VolumeState,
)
from probes.results import Banner, VolumeRun
from tests.rules.given import RULES, check, degradation, down, evidence, failure, good, peer, storage_node

OLD = VolumeState(5, 10, 700, 600, 0.001)
SETTLED = TierState(reassessment=Reassessment(TierPhase.SETTLED))
POOL = PoolState(tier_state=SETTLED, measured=True, volume=OLD)
THREE = {("a", "b", "c"): 0.5, ("b", "a", "c"): 0.25, ("c", "a", "b"): 0.25}


def follow(pool=POOL, run=None, peers=(), **facts):
    return volume.follow(POOL, pool, evidence(volume=run, **facts), Fleet(tuple(peers)), 30)


def test_the_figures_follow_read_affinity_and_say_how_many_reads_stay_local():
    pool = replace(POOL, topology=replace(POOL.topology, cohosted_hosts=("a",)))
    shares = {("a", "b"): 0.25, ("b", "a"): 0.5, ("b", "c"): 0.25}

    def step(last, at, location):
        given = evidence(volume=VolumeRun(at, 1, shares, 900))
        return replace(pool, volume=volume.follow(last, pool, given, Fleet(), 30, location))

    plain = step(pool, 20, "")
    outdated = step(plain, 20, "a")
    assert (plain.volume.local_read_share, outdated.volume.read) == (0.25, None)
    assert step(outdated, 31, "a").volume.local_read_share == 0.75


def test_a_run_replaces_the_figures_and_a_failure_keeps_them():
    assert follow() == follow(run=VolumeRun(4, 1, THREE, 1)) == OLD
    assert follow(run=VolumeRun(5, 1, THREE, 900, 800, 0.002)) == VolumeState(
        5, 5, 900, 800, 0.002, replicas=3, local_read_share=0
    )
    assert follow(run=failure()) == OLD._replace(problem="ReadFailed at 20")


def slow(phase, symptom=Symptom.LOW_THROUGHPUT):
    return {"health": Health((degradation(phase, symptom),))}


@pytest.mark.parametrize(
    ("change", "stands"),
    [
        ({"topology": OsdTopology(host_count=2)}, False),
        ({"tier_state": TierState(speeds={"a": HostSpeed(valid_from=30)})}, False),
        ({"tier_state": TierState(speeds={"a": HostSpeed(SpeedClass.SLOW)})}, False),
        ({"tier_state": TierState(speeds={"a": HostSpeed(SpeedClass.FAST)})}, True),
        (slow(HealthPhase.CONGESTED), False),
        (slow(HealthPhase.RECOVERING), True),
        (slow(HealthPhase.CONFIRMED, Symptom.UNREACHABLE), True),
    ],
)
def test_figures_go_when_the_paths_are_no_longer_those_that_they_were_measured_on(change, stands):
    assert follow(replace(POOL, **change), VolumeRun(1, 1, THREE, 1)) == (OLD if stands else VolumeState(30))


@pytest.mark.parametrize(
    ("proof", "stands"), [(None, True), (SpeedClass.SLOW, True), (SpeedClass.FAST, False)]
)
def test_figures_go_when_a_link_is_repaired_before_it_was_proven_slow(proof, stands):
    def pool(speed_class):
        tier_state = TierState(speeds={"a": HostSpeed(speed_class)}, thresholds=(300, 0.002))
        return replace(POOL, tier_state=tier_state, figures=(PathFigure("a", "", throughput=95),))

    found = volume.follow(pool(None), pool(proof), evidence(), Fleet(), 30)
    assert found == (OLD if stands else VolumeState(30))


def bound(ours, *peers, topology=None, replicas=THREE, **facts):
    figures = tuple(PathFigure(host, "", upload=rate) for host, rate in ours.items())
    pool = replace(POOL, topology=topology or OsdTopology(), figures=figures)
    return follow(pool, VolumeRun(20, 1, replicas, 1, upload=900), peers, **facts).write_at_most


FAST = dict.fromkeys("abc", 1000)


def test_without_writes_the_upload_bounds_them():
    assert bound(FAST) == bound({"a": None}) == 900
    assert bound({**FAST, "b": 100}) == 100
    assert bound({**FAST, "b": 100}, replicas={("a",): 0.75, ("b",): 0.25}) == 400
    assert bound({**FAST, "b": 100}, cluster_network=True) == 900


def test_a_slow_path_to_a_host_bounds_writes_only_if_the_storage_nodes_have_no_faster_one():
    ours, beside_b = {**FAST, "b": 100}, storage_node("c", cohosted_hosts=("b", "c"), uploads={"b": 9000})
    assert bound(ours, storage_node("a", uploads={"b": 800})) == 800
    assert bound(ours, beside_b) == bound(ours, storage_node("a")) == 100
    assert (
        bound(ours, storage_node("a", uploads={"b": 800}, alive=False), peer("w", uploads={"b": 800})) == 100
    )
    assert bound(ours, topology=OsdTopology(cohosted_hosts=("b",))) == 900


def test_a_slow_path_between_two_storage_nodes_bounds_writes_by_its_share():
    assert bound(FAST, storage_node("b", uploads={"b": 1, "c": 100})) == 400
    assert (
        bound(
            {**FAST, "c": 100}, storage_node("b", uploads={"c": 1000}), topology=OsdTopology(("a",), ("a",))
        )
        == 200
    )


def request(*paths, pool=POOL, writes=True, **facts):
    return volume.request(pool, evidence(*paths or [good()], **facts), replace(RULES, writes=writes))


def test_a_figure_stands_only_if_it_is_of_the_kind_that_can_be_had():
    assert request() == (10, True, 0, "")
    assert request(writes=False) == request(write_fault=failure()) == (None, False, 0, "")
    figures = PathFigure("a", "", throughput=5), PathFigure("b", ""), PathFigure("c", "", throughput=7)
    assert request(pool=replace(POOL, volume=OLD._replace(write=None), figures=figures)) == (
        None,
        True,
        7,
        "",
    )
    assert request(pool=replace(POOL, figures=figures[1:2])).rate == 0


def test_no_run_is_asked_for_while_it_would_fail_or_delay_a_verdict():
    assert request(good(), good("b", readable=False))
    assert not request(pool=replace(POOL, measured=False))
    assert not request(pool=replace(POOL, tier_state=TierState()))
    assert not request(good(), down("b"))
    assert not request(good(), good("b", checks=(check(banner=Banner.SILENT),)))
    assert not request(good(checks=(check(loss=0.5),)))
    assert not request(fault=failure())
