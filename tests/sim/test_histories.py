"""A seeded share of `make bench ARGS=histories`, and proof that its oracle can object."""

from dataclasses import replace

import pytest

from agent.rules import health, nearer, safety, tiers, witness
from agent.rules.state import TierCause
from probes.results import Read
from tests.sim import histories
from tests.sim.histories import FOR_GOOD, Event, History
from tests.sim.oracle import Oracle, Settings, Wrong, check_taints
from tests.sim.outcomes import HARD, Shown
from tests.sim.world import FAST, SLOW, Machine, World

# The seeds past the first eighty have caught a fault.
SEEDS = [*range(80), 237, 256, 2453, 2507, 2596, 3041, 3212, 3852, 4277, 4899, 5226, 5370, 5932, 6641, 6834]
SEEDS += [5621, 6965]


@pytest.mark.parametrize("seed", SEEDS)
def test_no_wrong_or_stuck_verdict(seed):
    history = histories.draw(seed)
    assert histories.failure(history) is None, histories.report(history)


def test_half_of_the_histories_have_the_shipped_settings():
    assert sum(histories.draw(seed).defaults for seed in range(80)) == 40


def skip_recovery_delay(patch):
    real = health._without_sign
    patch.setattr(health, "_without_sign", lambda each, reading, scene: real(
        each, reading, scene._replace(rules=replace(scene.rules, recovery_delay=0))
    ))  # fmt: skip


def lock_the_cluster_out(patch):
    patch.setattr(safety, "why_soft", lambda tier, any_eligible: "")


def ignore_uploads(patch):
    patch.setattr(Read, "slower", property(lambda read: read.download))


def ignore_max_degraded(patch):
    patch.setattr(health, "too_many", lambda fleet, rules: False)


def taint_with_no_witness(patch):
    patch.setattr(witness, "is_confirmed_by_a_witness", lambda *_: True)


def call_any_slow_host_remote(patch):
    patch.setattr(nearer, "far_hosts", lambda speeds: [
        host for host, host_speed in speeds.items() if host_speed.speed_class == "slow"
    ])  # fmt: skip


# Each with a seed that sees it, which is only to save searching.
BREAKS = {
    skip_recovery_delay: 7,
    lock_the_cluster_out: 3,
    ignore_uploads: 63,
    ignore_max_degraded: 2,
    taint_with_no_witness: 7,
    call_any_slow_host_remote: 5,
}


@pytest.mark.parametrize("breaking", BREAKS, ids=lambda each: each.__name__)
def test_h14_the_histories_above_see_each_break_of_the_policy(breaking, monkeypatch):
    breaking(monkeypatch)
    seeds = sorted(SEEDS, key=lambda seed: seed != BREAKS[breaking])
    assert any(histories.failure(histories.draw(seed)) for seed in seeds)


def provider():
    machines = {"s0": Machine("a", osd=True), "w0": Machine("b"), "w1": Machine("b"), "w2": Machine("slow")}
    return World({"a": FAST, "b": FAST, "slow": SLOW}, machines)


def well(tier):
    return Shown(tier, {}, "PathHealthy", "ProbesWorking")


CUT_OFF = Shown("network", {"degraded": HARD}, "Unreachable", "ProbesWorking")


class Told:
    """An oracle that has seen a calm start."""

    def __init__(self):
        self.world = provider()
        self.oracle = Oracle(self.world, Settings(600, 30), 0)
        for node, tier in (("s0", "enabled"), ("w0", "network"), ("w1", "network")):
            self.oracle.check_write(node, well(tier), 1)

    def at(self, now, fault, *targets, on=True):
        for target in targets:
            self.world.set(fault, target, on)
        self.oracle.note(now)
        return self


def test_h13_the_oracle_refuses_a_taint_with_no_witness():
    Told().at(100, "cut", "w0").oracle.check_write("w0", CUT_OFF, 105)
    with pytest.raises(Wrong, match="no witness"):
        Told().at(10, "killed", "s0", "w1", "w2").at(100, "cut", "w0").oracle.check_write("w0", CUT_OFF, 105)


@pytest.mark.parametrize(("lasts", "later"), [(1, 1), (1, 44), (4, 44)])
def test_h13_the_oracle_refuses_a_taint_after_a_blip(lasts, later):
    told = Told().at(100, "cut", "w0").at(100 + lasts, "cut", "w0", on=False)
    with pytest.raises(Wrong, match="no faulty path"):
        told.oracle.check_write("w0", CUT_OFF, 100 + lasts + later)


@pytest.mark.parametrize("tier", ["enabled", "local", "network"])
def test_h13_the_oracle_refuses_a_near_tier_for_a_remote_node(tier):
    with pytest.raises(Wrong):
        Told().oracle.check_write("w2", well(tier), 100)


def test_h13_with_several_pools_the_taint_is_held_against_the_published_tiers():
    remote = Shown("remote", {"remote": HARD}, "PathHealthy", "ProbesWorking")
    check_taints("w2", remote.taints, [remote, remote])
    for taints, pools in ((remote.taints, [remote, remote._replace(tier="network")]), ({}, [remote, remote])):
        with pytest.raises(Wrong):
            check_taints("w2", taints, pools)


def story(*events):
    calm = Event(0, "calm")
    return History(0, provider(), False, (calm, *events, calm))


def test_the_oracle_catches_a_hard_taint_for_a_neighbours_traffic(monkeypatch):
    history = story(Event(1, "move", "w1", to="a"), Event(1, "congested", "b", 60))
    assert histories.failure(history) is None
    monkeypatch.setattr(health, "_blamed", lambda each, observed: each)
    assert "only others' traffic" in histories.failure(history)


def test_the_oracle_catches_a_stuck_tier_and_the_history_shrinks(monkeypatch):
    noise = [
        Event(2, "lossy", "w1", 4),
        Event(2, "killed", "w2", 4),
        Event(2, "down", "s0", 4),
        Event(0, "calm"),
    ]
    history = story(*noise, Event(2, "move", "w0", to="slow"))
    assert histories.failure(history) is None
    deaf = tiers.TierTransition(TierCause.NODE_MOVED, {})
    monkeypatch.setitem(tiers.TRANSITIONS, TierCause.NODE_MOVED, deaf)
    assert "stuck: default: w0" in histories.failure(history)
    shrunk = histories.shrink(history)
    assert [event.kind for event in shrunk.events if event.kind != "calm"] == ["move"]
    assert set(shrunk.world.machines) == {"s0", "w0"}


def test_the_oracle_catches_a_taint_that_never_comes(monkeypatch):
    history = story(Event(1, "move", "w1", to="a"), Event(1, "slowed", "b", FOR_GOOD))
    assert histories.failure(history) is None
    monkeypatch.setattr(histories, "BRISK_RULES", replace(histories.BRISK_RULES, max_degraded=0))
    monkeypatch.setattr(health, "too_many", lambda fleet, rules: True)
    assert "it has earned the taint" in histories.failure(history)
