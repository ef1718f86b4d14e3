"""Several pools, one-way slowness and volume figures, with the default settings."""

import pytest

from agent.config.steering import SteeringConfig
from agent.controller import reserve
from agent.controller.cluster import Cluster
from agent.controller.fences import keeper
from agent.node.schedule import tasks
from tests.sim.scene import HARD, SOFT, Scene
from tests.sim.world import FAST, SLOW

APART = {"s1": "a", "near": "a", "fast": "b", "s2": "slow", "far": "slow", "pools": {"s2": ("hdd",)}}


def tiers(scene, pool):
    return {name: node.for_pool(pool).tier for name, node in scene.nodes.items()}


def test_c3_each_pool_has_its_own_tiers_and_fences_and_a_taint_needs_both():
    scene = Scene(**APART).settle()
    assert list(tiers(scene, "default").values()) == ["enabled", "local", "network", "remote", "remote"]
    assert list(tiers(scene, "hdd").values()) == ["remote", "remote", "remote", "enabled", "local"]
    assert not any(node.taints for node in scene.nodes.values())
    closed = keeper.closed_pools(list(scene.nodes.values()), ["default", "hdd"])
    assert closed == dict.fromkeys(("s1", "near", "fast"), ("hdd",)) | dict.fromkeys(
        ("s2", "far"), ("default",)
    )
    scene.move("s2", "b")
    scene.until(lambda: scene.placed("far") == ("remote", {"remote": HARD}), 60)


def test_a_restart_changes_no_pools_tier_and_measures_no_volume_again():
    scene = Scene(**APART).settle(600)
    before = tiers(scene, "hdd")
    scene.restart().run(120)
    assert (tiers(scene, "hdd"), scene.steady(), scene.count(tasks.VolumeFio, "far")) == (before, True, 0)


def test_each_pool_has_its_reserve_and_it_is_soft_on_any_pools_storage_node():
    nodes = list(Scene(**APART).settle().nodes.values())
    cluster = Cluster(nodes, additional={"hdd": ()})
    assert reserve.choose(cluster, SteeringConfig(reserve="1")) == {"near": HARD, "far": HARD}
    assert reserve.choose(cluster, SteeringConfig(reserve="100%")) == {
        "near": HARD,
        "far": HARD,
        "fast": HARD,
        "s2": SOFT,
    }


def test_c1_a_slow_upload_makes_a_new_node_remote_and_a_proven_one_degraded():
    scene = Scene()
    scene.set("one-way", "b")
    assert scene.settle().placed("fast") == ("remote", {"remote": HARD})
    scene = Scene().settle()
    scene.set("one-way", "b")
    scene.until(lambda: scene.placed("fast") == ("network", {"degraded": HARD}), 120)
    assert "takes uploads at" in scene.message("fast", "StoragePathDegraded")


@pytest.mark.parametrize("writes", [False, True])
def test_nodes_take_turns_so_that_each_volume_figure_is_the_links_own(writes):
    workers = {f"w{number}": "slow" for number in range(12)}
    scene = Scene(s1="a", rules={"writes": writes}, **workers).settle(300)
    volumes = [scene.record(name).volume for name in workers]
    assert {(each.read_bits_per_second, each.write_bits_per_second) for each in volumes} == {
        (SLOW, SLOW if writes else None)
    }
    scene.move("w0", "b")
    scene.until(lambda: not scene.record("w0").volume, 5)
    assert scene.run(300).record("w0").volume.read_bits_per_second == FAST


def test_c2_storage_nodes_tell_of_a_slow_link_for_as_long_as_it_is_slow():
    def links():
        return [scene.record(name).slow_links for name in scene.nodes]

    scene = Scene(s1="a", s2="b", near="a").settle()
    assert links() == [(), (), ()]
    with scene.during("congested", "b"):
        scene.run(180)
        assert links() == [(), (), ()]
    with scene.during("slowed", "b"):
        scene.until(lambda: links() == [("s2",), ("s1",), ()], 300)
    scene.until(lambda: links() == [(), (), ()], 300)
    assert scene.steady()
