"""Others' traffic moves no pod."""

import pytest

from tests.sim.scene import HARD, SOFT, Scene

HOUR = 3600


@pytest.fixture
def scene():
    return Scene().settle()


def test_b7_a_neighbour_that_fills_the_uplink_for_minutes_taints_nobody(scene):
    for _ in range(5):
        with scene.during("congested", "b"):
            scene.run(180)
        scene.run(90)
    assert scene.steady() and scene.run(300)["fast"].path == "PathHealthy"


def test_h3_a_backup_that_lasts_all_night_earns_a_soft_taint_and_no_fence(scene):
    scene.world.share_left = 0.05
    with scene.during("congested", "b"):
        scene.until(lambda: scene["fast"].path == "HighLatency", 10)
        assert "taints.slowFor" in scene.run(1).record("fast").held_back
        assert scene.until(lambda: scene["fast"].taints, 700) > 590
        assert scene.settle(1).restart().run(2 * HOUR).steady()
        assert scene.placed("fast") == ("network", {"degraded": SOFT})
        assert "others' traffic" in scene.record("fast").held_back
        assert not scene.nodes["fast"].nearness.is_far and not scene.nodes["fast"].peer().earned_taint
    scene.until(lambda: scene["fast"][:3] == ("network", {}, "PathHealthy"), 120)


def test_h3_a_queue_earns_only_the_condition_while_the_path_carries_the_threshold(scene):
    scene.world.share_left = 0.5
    with scene.during("congested", "b"):
        assert scene.run(2 * HOUR)["fast"].path == "HighLatency" and scene.steady()
        scene.world.share_left = 0.05
        scene.until(lambda: scene["fast"].taints == {"degraded": SOFT}, 1000)
        scene.world.share_left = 0.5
        scene.until(lambda: not scene["fast"].taints, 1000)


def test_a_link_that_is_slow_by_itself_keeps_its_hard_taint_when_it_fills(scene):
    scene.set("slowed", "b")
    scene.until(lambda: scene["fast"].taints == {"degraded": HARD}, 60)
    with scene.settle(1).during("congested", "b"):
        assert scene.run(HOUR).steady()


@pytest.mark.parametrize("name", ["near", "far"])
def test_h4_a_node_that_moves_to_a_fast_host_during_a_backup_waits(scene, name):
    with scene.during("congested", "b"):
        scene.move(name, "b")
        scene.until(lambda: scene[name].tier is None, 310)
        scene.settle(1).run(2 * HOUR)
        assert scene.ever(name, "tier") == {None} and not scene.nodes[name].nearness.is_far
    scene.until(lambda: scene[name][:3] == ("network", {}, "PathHealthy"), 120)


def test_a_node_that_starts_behind_a_busy_neighbour_is_not_remote():
    scene = Scene()
    with scene.during("congested", "b"):
        assert "others' traffic" in scene.run(180).message("fast")
    assert scene.run(90).placed("fast") == ("network", {}) and not scene.ever_tainted("fast")


def test_a_node_with_no_tier_reports_the_queue_and_keeps_its_soft_taint_over_a_restart():
    scene = Scene()
    scene.world.share_left = 0.05
    scene.set("congested", "b")
    scene.until(lambda: scene["fast"].path == "HighLatency", 60)
    scene.until(lambda: scene.placed("fast") == (None, {"degraded": SOFT}), 700)
    assert scene.settle(1).restart("fast").run(HOUR).steady()


def test_a_path_that_is_not_calm_once_in_a_day_is_as_slow_as_it_seems():
    scene = Scene(s1="a", w="b")
    scene.set("congested", "b")
    assert scene.run(23.9 * HOUR)["w"].tier is None and scene.run(0.2 * HOUR)["w"].tier == "remote"
