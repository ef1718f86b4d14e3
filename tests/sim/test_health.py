"""Scenes for path health and storage's own faults, as docs/tiers.md tells them."""

import pytest

from tests.sim.scene import HARD, Scene
from tests.sim.world import SLOW

TAINTED = {"degraded": HARD}


@pytest.fixture
def scene():
    return Scene().settle()


@pytest.mark.parametrize(
    ("fault", "target", "reason", "within"),
    [
        ("cut", "fast", "Unreachable", 8),
        ("lossy", "fast", "PacketLoss", 25),
        ("mtu", "fast", "MTUBlackHole", 60),
        ("slowed", "b", "LowThroughput", 60),
    ],
)
def test_a_fault_of_the_path_taints_that_node_alone(scene, fault, target, reason, within):
    with scene.during(fault, target):
        scene.until(lambda: scene["fast"][:3] == ("network", TAINTED, reason), within)
        assert scene.steady("s1", "near", "far")
        assert scene.settle(1).restart().run(300).steady()
    assert scene.until(lambda: not scene["fast"].taints, 120) >= scene.rules.recovery_delay
    assert scene["fast"].path == "PathHealthy"


@pytest.mark.parametrize("fault", ["loaded", "starved"])
def test_b6_a_nodes_own_load_is_no_fault(scene, fault):
    with scene.during(fault, "fast"):
        scene.run(1000).restart("fast").run(1000)
    assert scene.steady() and scene.ever("fast", "path") == {"PathHealthy"}


@pytest.mark.parametrize(
    ("fault", "target", "reason"),
    [
        ("sluggish", "s1", "OSDSlow"),
        ("frozen", "s1", "OSDFrozen"),
        ("down", "s1", "OSDDown"),
        ("refused", "*", "AuthFailed"),
        ("monitors", "*", "MonitorsUnreachable"),
        ("fio", "*", "ReadFailed"),
    ],
)
def test_a_fault_of_storage_taints_nobody_even_as_it_ends(scene, fault, target, reason):
    with scene.during(fault, target):
        scene.restart().until(lambda: scene["near"].probes == scene["fast"].probes == reason, 120)
        scene.run(300)
    scene.until(lambda: scene["near"].probes == scene["fast"].probes == "ProbesWorking", 300)
    assert scene.run(120).steady()
    assert scene.ever("near", "path") == scene.ever("fast", "path") == {"PathHealthy"}


@pytest.mark.parametrize(("rook", "says_goodbye"), [(False, True), (True, True), (True, False)])
def test_b10_an_osd_at_a_new_address_is_no_fault_of_the_path(rook, says_goodbye):
    scene = Scene(rook).settle()
    scene.set("down", "s1", says_goodbye)
    with scene.during("vanished", "s1"):
        scene.run(15)
    scene.set("down", "s1", False)
    scene.run(120)
    for name in scene.nodes:
        assert scene.ever(name, "path") == {"PathHealthy"} and scene[name].probes == "ProbesWorking"


def test_b5_a_read_of_an_object_that_has_moved_counts_for_nothing(scene):
    scene.world.machines["s1"].layout += 1
    scene.move("far", "b")
    scene.until(lambda: scene.placed("far") == ("network", {}), 30)


def test_a_one_second_blip_changes_nothing(scene):
    for _ in range(20):
        with scene.during("cut", "fast"):
            scene.run(1)
        scene.run(7.3)
    assert scene.steady() and scene.ever("fast", "path") == {"PathHealthy"}


def test_a_host_that_ceph_marks_down_is_no_longer_this_nodes_fault(scene):
    scene.set("dead", "s1")
    scene.until(lambda: scene["fast"].path == "Unreachable", 8)
    scene.until(lambda: scene["fast"] == ("network", {}, "PathHealthy", "OSDDown"), 90)
    assert not scene.ever_tainted("fast") and not scene.ever_tainted("near")


def test_the_condition_is_at_once_and_the_taint_waits_for_a_witness(scene):
    with scene.during("killed", "s1", "near", "far"):
        scene.set("cut", "fast")
        scene.until(lambda: scene["fast"].path == "Unreachable", 6)
        assert scene.run(600)["fast"].taints == {} and "no other agent" in scene.record("fast").held_back
    scene.until(lambda: scene["fast"].taints == TAINTED, 10)


def test_at_most_three_witnesses_and_storage_nodes_first():
    scene = Scene(s1="a", s2="a", **{f"n{number}": "b" for number in range(6)}).settle()
    scene.set("cut", "n5")
    spoke = set()
    for _ in range(100):
        spoke |= {name for name in scene.run(0.1).nodes if scene.record(name).vouches}
    assert {"s1", "s2"} <= spoke <= {"s1", "s2", "n0"} and scene["n5"].taints == TAINTED


def test_a_storage_node_is_never_tainted():
    scene = Scene(s1="a", s2="a", w1="a", w2="a").settle()
    scene.world.blocked.add(("s1", "s2"))
    scene.changed()
    scene.until(lambda: "runs OSDs" in scene.record("s1").held_back, 60)
    assert scene["s1"].path == "Unreachable" and not scene.ever_tainted("s1")


def test_a_remote_node_whose_osd_serves_no_pool_of_ours_is_not_tainted():
    scene = Scene(rook=True, s1="a", s2="slow")
    scene.set("out", "s2")
    assert scene.run(200).placed("s2") == ("remote", {})


def test_no_taint_while_too_many_are_degraded(scene):
    with scene.during("cut", "far"):
        with scene.during("killed", "s1"):
            scene.set("cut", "near")
            scene.set("cut", "fast")
            scene.run(10)
        assert scene.run(60).steady() and "maxDegraded" in scene.record("fast").held_back
    scene.until(lambda: scene["fast"].taints == scene["near"].taints == TAINTED, 60)


def test_recovery_waits_and_a_relapse_starts_the_wait_again(scene):
    with scene.during("cut", "fast"):
        scene.settle(10)
    with scene.run(25).during("cut", "fast"):
        scene.run(10)
    assert scene.run(28).steady() and scene["fast"].taints == TAINTED
    scene.until(lambda: not scene["fast"].taints, 10)


def test_hours_of_hovering_at_the_threshold_change_nothing(scene):
    for number in range(24):
        scene.world.uplinks["b"] = scene.world.threshold * (1.15 if number % 2 else 0.96)
        scene.run(600).restart("fast")
    assert scene.steady() and scene.ever("fast", "path") == {"PathHealthy"}


def test_a_migration_needs_no_recovery_delay(scene):
    scene.world.uplinks["b"] = SLOW
    scene.until(lambda: scene["fast"].taints == TAINTED, 90)
    scene.move("fast", "a")
    scene.until(lambda: scene.placed("fast") == ("local", {}), 6)


def test_b16_a_new_fault_needs_its_own_witness():
    scene = Scene(s1="a", s2="a", w1="b", w2="b", w3="b", without_agent=["s2"]).settle()
    scene.world.blocked.add(("w1", "s1"))
    scene.changed()
    scene.until(lambda: scene["w1"].taints == TAINTED, 60)
    scene.world.blocked = {(node, "s2") for node in scene.nodes}
    scene.changed()
    scene.until(lambda: not scene["w1"].taints, 45)
    assert scene.settle(1).run(300).steady() and scene["w1"].path == "Unreachable"
    assert "OSD host s2" in scene.message("w1", "StoragePathDegraded")


@pytest.mark.parametrize("fault", ["slowed", "delayed"])
def test_b17_a_slowdown_that_all_share_taints_none(fault):
    scene = Scene(s1="a", **{f"w{number}": "b" for number in range(6)}).settle()
    scene.set(fault, "a")
    assert scene.run(1500).steady()
    assert all(scene[f"w{number}"].path != "PathHealthy" for number in range(6))


@pytest.mark.parametrize(
    ("path", "fault", "within"),
    [
        ({}, "slowed", 20),
        ({"bucket": 128 << 10}, "slowed", 20),
        ({"bucket": 128 << 10, "pingless": True}, "slowed", 20),
        ({"bucket": 128 << 10}, "one-way", 20),
        ({"bucket": 1 << 20}, "slowed", 75),
    ],
    ids=str,
)
@pytest.mark.parametrize("phase", range(0, 70, 9))
def test_f4_a_slowdown_is_seen_soon_on_every_kind_of_path(path, fault, within, phase):
    scene = Scene(s1="a", fast="b", **path)
    scene.world.threshold, scene.world.uplinks["b"] = 0.3e9, SLOW
    scene.settle(100 + phase).set(fault, "b")
    scene.until(lambda: scene["fast"].path == "LowThroughput", within)


def test_the_tenth_slowdown_of_an_hour_is_seen_as_soon_as_the_first():
    scene = Scene(s1="a", s2="a", s3="a", w="b").settle()
    for _ in range(10):
        with scene.during("slowed", "b"):
            scene.until(lambda: scene["w"].path == "LowThroughput", 20)
            scene.run(30)
        scene.until(lambda: scene["w"].path == "PathHealthy", 150)


def test_h2_a_download_that_falls_by_itself_is_seen(scene):
    scene.set("one-way", "a")
    scene.until(lambda: scene["fast"].path == "LowThroughput", 20)
    assert "s1 reads at" in scene.message("fast", "StoragePathDegraded")


def test_h8_a_path_that_is_cut_before_the_first_start_is_degraded():
    scene = Scene()
    with scene.during("cut", "fast"):
        scene.until(lambda: scene["fast"] == (None, TAINTED, "Unreachable", "NoEvidence"), 150)
        assert "though they answer others" in scene.message("fast", "StoragePathDegraded")
        assert scene.settle(1).restart().run(600).steady()
    scene.until(lambda: scene["fast"] == ("network", {}, "PathHealthy", "ProbesWorking"), 40)


def test_h8_monitors_that_answer_nobody_are_no_fault_of_a_node_that_starts_meanwhile(scene):
    scene.set("monitors", "*")
    scene.restart("fast").run(600)
    assert scene["fast"].probes == "MonitorsUnreachable"
    assert scene.steady() and scene.ever("fast", "path") == {"PathHealthy"}


def test_h9_h10_a_stalling_osd_is_reported_and_the_volume_is_measured_again():
    scene = Scene(s1="a", s2="a", s3="c", w="b").settle(400)
    assert scene.record("w").volume
    with scene.during("sluggish", "s2"):
        scene.until(lambda: scene["w"].probes == "OSDSlow", 60)
        assert "OSD host s2 takes" in scene.message("w", "StorageProbeFailed")
        assert scene.record("w").volume is None
        assert scene.run(400).restart("w").run(400).ever("w", "probes") == {"ProbesWorking", "OSDSlow"}
        scene.until(lambda: scene.record("w").volume, 300)
    scene.until(lambda: scene["w"].probes == "ProbesWorking" and scene.record("w").volume is None, 60)
    scene.until(lambda: scene.record("w").volume, 200)
    assert scene.steady() and scene.ever("w", "path") == {"PathHealthy"}
