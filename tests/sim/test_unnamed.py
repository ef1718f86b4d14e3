"""A move is a move without a name too."""

import pytest

from tests.sim.scene import HARD, Scene

REMOTE, HOUR = ("remote", {"remote": HARD}), 3600
WORKERS = ("w1", "w2", "w3")


def unnamed(**options):
    scene = Scene(s1="a", w1="a", w2="a", w3="b", **options)
    for machine in scene.world.machines.values():
        machine.named = False
    return scene.settle(200)


@pytest.mark.parametrize("options", [{}, {"rook": True}, {"bucket": 1 << 20}], ids=str)
def test_h7_the_storage_vm_moves_away(options):
    scene = unnamed(**options)
    assert {scene[name].tier for name in WORKERS} == {"network"}
    scene.move("s1", "slow")
    scene.until(lambda: all(scene[name][:3] == (*REMOTE, "PathHealthy") for name in WORKERS), 120)


def test_a_worker_moves_away():
    scene = unnamed()
    scene.move("w1", "slow")
    scene.until(lambda: scene["w1"][:3] == (*REMOTE, "PathHealthy"), 40)
    assert scene.run(60).steady("s1", "w2", "w3")


def test_a_move_to_a_place_that_is_as_fast_changes_nothing_and_excuses_no_later_fault():
    scene = unnamed()
    scene.move("w1", "c")
    scene.move("s1", "b")
    assert scene.run(200).steady()
    scene.set("slowed", "c")
    assert scene.run(600).placed("w1") == ("network", {"degraded": HARD})


def test_a_restart_of_the_storage_nodes_agent_is_no_move():
    scene = unnamed()
    scene.move("s1", "c")
    scene.run(200).restart("s1").run(5).set("slowed", "b")
    assert scene.run(600).placed("w3") == ("network", {"degraded": HARD})


def test_a_link_event_is_no_move_where_the_hypervisor_is_known():
    scene = Scene().settle()
    scene.move("fast", "b")
    scene.set("slowed", "b")
    assert scene.run(600).placed("fast") == ("network", {"degraded": HARD})


@pytest.mark.parametrize(("fault", "reason"), [("slowed", "LowThroughput"), ("delayed", "HighLatency")])
def test_slowness_with_no_queue_places_the_node_afresh_after_six_hours(fault, reason):
    scene = Scene(s1="a", w="b").settle()
    scene.set(fault, "b")
    assert (scene.run(5.9 * HOUR)["w"].tier, scene["w"].path) == ("network", reason)
    assert scene.run(0.2 * HOUR)["w"][:3] == (*REMOTE, "PathHealthy")
