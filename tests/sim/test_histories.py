"""A seeded share of `make bench ARGS=histories`, and proof that its oracle can object."""

from dataclasses import replace

import pytest

from agent.policy import health, placement
from agent.policy.state import PlacementCause
from tests.sim import histories
from tests.sim.histories import FOR_GOOD, Event, History
from tests.sim.world import FAST, SLOW, Machine, World

# Seeds beyond the first hundred that have caught a fault.
PROVEN = [103, 601, 2248, 2832, 3763, 3976, 4945, 7316, 8694]


@pytest.mark.parametrize("seed", [*range(100), *PROVEN])
def test_no_wrong_or_stuck_verdict(seed):
    history = histories.draw(seed)
    assert histories.failure(history) is None, histories.report(history)


def story(*events):
    machines = {"s0": Machine("a", osd=True), "w0": Machine("b"), "w1": Machine("b"), "w2": Machine("slow")}
    world, calm = World({"a": FAST, "b": FAST, "slow": SLOW}, machines), Event(0, "calm")
    return History(0, world, False, (calm, *events, calm))


def test_the_oracle_catches_a_taint_for_a_neighbours_traffic(monkeypatch):
    history = story(Event(1, "congested", "b", 60))
    assert histories.failure(history) is None
    monkeypatch.setattr(health, "_causes", lambda each, sign, scene, real=health._causes: real(
        each, sign and sign._replace(may_be_a_queue=False), scene
    ))  # fmt: skip
    assert "has no faulty path" in histories.failure(history)


def test_the_oracle_catches_a_stuck_tier_and_the_history_shrinks(monkeypatch):
    noise = [
        Event(2, "lossy", "w1", 4),
        Event(2, "killed", "w2", 4),
        Event(2, "down", "s0", 4),
        Event(0, "calm"),
    ]
    history = story(*noise, Event(2, "move", "w0", to="slow"))
    assert histories.failure(history) is None
    deaf = placement.Transition(PlacementCause.NODE_MOVED, {})
    monkeypatch.setitem(placement.TRANSITIONS, PlacementCause.NODE_MOVED, deaf)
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
