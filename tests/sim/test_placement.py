"""Scenes for the tiers of docs/tiers.md."""

import json

import pytest

from agent.rules.nearness import Tier
from tests.sim.scene import HARD, SOFT, USUAL, Scene
from tests.sim.world import FAST, SLOW

REMOTE, NETWORK, LOCAL = ("remote", {"remote": HARD}), ("network", {}), ("local", {})


@pytest.fixture
def scene():
    return Scene().settle()


@pytest.mark.parametrize("options", [{}, {"rook": True}, {"pingless": True}, {"bucket": 1 << 20}], ids=str)
def test_four_tiers(options):
    scene = Scene(**options).run(120)
    assert [scene.placed(name) for name in USUAL] == [("enabled", {}), LOCAL, NETWORK, REMOTE]
    assert {scene[name][2:] for name in USUAL} == {("PathHealthy", "ProbesWorking")}
    assert not scene.ever_tainted("near") and not scene.ever_tainted("fast")


def test_nothing_is_healthy_before_the_first_probe():
    assert Scene().run(10).history["fast"][0] == (None, {}, "NoEvidence", "NoEvidence")


@pytest.mark.parametrize(
    ("name", "to", "placed", "within"),
    [
        ("near", "slow", REMOTE, 4),
        ("far", "a", LOCAL, 3),
        ("far", "b", NETWORK, 5),
        ("near", "b", NETWORK, 5),
    ],
)
def test_the_tier_follows_a_migration(scene, name, to, placed, within):
    scene.move(name, to)
    scene.until(lambda: scene.placed(name) == placed, within)
    assert scene.run(60).placed(name) == placed and scene.ever(name, "path") == {"PathHealthy"}


def test_the_tiers_follow_the_storage_node(scene):
    scene.move("s1", "slow")
    scene.until(lambda: [scene.placed(n) for n in ("near", "fast", "far")] == [REMOTE, REMOTE, LOCAL], 20)


def test_a_local_node_is_judged_on_its_cohosted_osds_only():
    scene = Scene(s1="a", s2="slow", near="a").settle(3600)
    assert scene["near"] == (*LOCAL, "PathHealthy", "ProbesWorking")
    assert "1 of 2 OSD hosts local" in scene.message("near")
    assert scene.restart().run(60).steady()


@pytest.mark.parametrize(
    "told", [{"storage_hypervisors": ("A.example.com",)}, {"hypervisor_by_osd_host": {"s1": "A"}}], ids=str
)
def test_storage_hosts_stand_in_for_a_missing_agent(told):
    scene = Scene(rules=told, without_agent=["s1", "s2"], s1="a", s2="slow", near="a", other="b").run(120)
    assert (scene["near"][:3], scene.placed("other")) == ((*LOCAL, "PathHealthy"), NETWORK)


def test_bare_metal_is_placed_by_measurement():
    scene = Scene(s1="a", metal="a")
    scene.world.machines["metal"].named = False
    assert scene.run(60).placed("metal") == NETWORK


def test_the_first_rollout_does_not_taint_a_node_whose_identity_is_late():
    scene = Scene(s1="a", s2="slow", near="a")
    scene.set("frozen", "s1")
    with scene.during("nameless", "near"):
        scene.run(30)
        assert "a hypervisor's name" in scene.message("near")
    assert scene.run(5).placed("near") == LOCAL and not scene.ever_tainted("near")


def test_a_node_that_never_learns_a_name_stops_waiting_for_one():
    scene = Scene(s1="a", s2="slow", near="a")
    scene.set("frozen", "s1")
    scene.set("nameless", "near")
    scene.until(lambda: scene.placed("near") == REMOTE, scene.rules.identity_wait + 10)


def test_without_fio_the_tiers_are_still_found_and_there_is_no_figure():
    scene = Scene()
    scene.set("fio", "*")
    scene.run(120)
    assert (scene.placed("fast"), scene.placed("far")) == (NETWORK, REMOTE)
    assert scene["fast"].probes == "ReadFailed" and scene.record("fast").paths[0].speed is None


def test_h5_a_node_beside_one_of_three_storage_vms_is_not_remote_without_a_name():
    uplinks = dict.fromkeys("abcd", SLOW)
    scene = Scene(s1="a", s2="b", s3="c", w1="a", w2="b", w3="c", away="d", uplinks=uplinks)
    for machine in scene.world.machines.values():
        machine.named = False
    scene.run(1200)
    for name in ("w1", "w2", "w3"):
        assert scene[name][:3] == (*NETWORK, "PathHealthy") and not scene.ever_tainted(name)
    assert scene.placed("away") == REMOTE


@pytest.mark.parametrize("without_agent", [(), ("s1", "s2", "s3")])
def test_h6_one_slow_host_of_three_makes_nobody_remote_and_the_link_is_named(without_agent):
    scene = Scene(s1="a", s2="b", s3="slow", w="c", without_agent=without_agent).run(1200)
    assert scene["w"][:3] == (*NETWORK, "PathHealthy") and not scene.ever_tainted("w")
    assert "the slow link lies between OSD hosts s1 and s3" in scene.message("w")
    assert scene.settle(1).restart().run(600).steady()


def test_a_node_that_is_slow_to_a_host_which_its_fast_one_reaches_well_is_remote():
    scene = Scene(s1="a", s2="b", w="c")
    scene.world.throttled.add(("w", "s2"))
    assert scene.run(60).placed("w") == NETWORK
    assert scene.run(300).placed("w") == REMOTE and scene.settle(1).restart().run(600).steady()


def test_a_node_whose_only_fast_host_leaves_the_pool_is_remote():
    scene = Scene(s1="a", s2="slow", w="b").settle()
    scene.set("out", "s1")
    scene.until(lambda: scene.placed("w") == REMOTE, 1000)


def test_a_slowdown_is_degraded_and_a_change_of_link_speed_is_remote():
    scene = Scene()
    scene.probes.link_speeds["fast"] = 10**10
    scene.settle().world.uplinks["b"] = SLOW
    scene.until(lambda: scene.placed("fast") == ("network", {"degraded": HARD}), 90)
    scene.settle(1).probes.link_speeds["fast"] = 10**9
    scene.until(lambda: scene["fast"][:3] == (*REMOTE, "PathHealthy"), 1000)
    assert all(shown.taints for shown in scene.history["fast"])


def test_a_remote_node_is_promoted_by_its_own_reads(scene):
    scene.world.uplinks["slow"] = FAST
    scene.until(lambda: scene.placed("far") == NETWORK, 90)


def test_a_node_that_has_left_and_cannot_measure_is_unknown(scene):
    scene.set("refused", "*")
    assert scene.run(1000)["near"] == (*LOCAL, "PathHealthy", "AuthFailed")
    scene.move("near", "b")
    assert scene.until(lambda: scene["near"] == (None, {}, "NoEvidence", "AuthFailed"), 15) > 10
    assert scene.steady("fast", "far")


def test_losing_identity_for_a_while_changes_no_tier(scene):
    with scene.during("nameless", "near", "s1"):
        assert scene.run(3000).steady()
        assert scene.run(700).placed("near") == NETWORK


def test_a_pause_holds_the_verdict_and_the_move_is_seen_afterwards(scene):
    scene.hold("near", paused=True, note="paused")
    scene.run(1).move("near", "slow")
    assert scene.run(100).steady()
    saved = scene.record("near")
    assert (saved.place, saved.unpaused.tier, saved.paths[0].speed < 1e9) == ("slow", "remote", True)
    scene.hold("near")
    scene.until(lambda: scene.placed("near") == REMOTE, 4)


def test_during_a_pause_the_others_see_where_storage_has_gone(scene):
    for name in scene.nodes:
        scene.hold(name, paused=True, note="paused")
    scene.run(1).move("s1", "slow")
    assert scene.run(100).steady()
    would = {name: scene.record(name).unpaused.tier for name in scene.nodes}
    assert would == {"s1": "enabled", "near": "remote", "fast": "remote", "far": "local"}


def test_a_pin_overrides_the_tier_but_not_a_storage_nodes(scene):
    for name in ("s1", "near"):
        scene.hold(name, pin=Tier.REMOTE, note="pinned")
    assert (scene.run(1).placed("s1"), scene.placed("near")) == (("enabled", {}), REMOTE)


def test_reassess_turns_a_lasting_slowdown_into_remote_with_no_gap(scene):
    scene.world.uplinks["b"] = SLOW
    scene.until(lambda: scene["fast"].taints, 90)
    scene.settle(1).reassess()
    scene.until(lambda: scene["fast"][:3] == (*REMOTE, "PathHealthy"), 30)
    assert all(shown.taints for shown in scene.history["fast"]) and scene.run(60).steady("s1", "near", "far")


def test_hard_taints_give_way_when_no_node_is_eligible(scene):
    def cordon(name, on):
        scene.raw[name]["spec"]["unschedulable"] = on
        scene.store(name)

    for name in ("s1", "near", "fast"):
        cordon(name, True)
    scene.until(lambda: scene["far"].taints == {"remote": SOFT}, 35)
    cordon("fast", False)
    scene.until(lambda: scene["far"].taints == {"remote": HARD}, 35)


@pytest.mark.parametrize("fault", ["down", "dead", "frozen", "sluggish"])
def test_b1_the_slow_host_fails_and_the_node_stays_remote(fault):
    scene = Scene(s1="a", s2="b", w="slow").settle()
    with scene.during(fault, "s2"):
        scene.run(1200).restart("w").run(600)
    scene.run(1200)
    assert scene.ever("w", "tier") == {"remote"} and all("remote" in s.taints for s in scene.history["w"])


def test_a_slow_host_that_leaves_the_pool_no_longer_counts():
    scene = Scene(s1="a", s2="b", w="c")
    scene.world.throttled.add(("w", "s2"))
    assert scene.settle(400).placed("w") == REMOTE
    scene.set("out", "s2")
    scene.until(lambda: scene.placed("w") == NETWORK, 1000)


@pytest.mark.parametrize("fault", ["cut", "lossy", "loaded"])
def test_b2_a_node_that_is_remote_by_its_round_trip_stays_so(fault):
    scene = Scene()
    scene.set("delayed", "b")
    assert scene.settle().placed("fast") == REMOTE
    with scene.during(fault, "fast"):
        scene.run(90)
    scene.run(1200)
    assert scene.ever("fast", "tier") == {"remote"}


@pytest.mark.parametrize("rook", [False, True])
def test_b3_a_slow_host_that_joins_is_measured_within_a_minute_and_is_no_fault(rook):
    scene = Scene(rook, s1="a", s2="slow", w="b")
    with scene.during("out", "s2"), scene.during("killed", "s2"):
        assert scene.settle().placed("w") == NETWORK
    scene.until(lambda: "between OSD hosts s1 and s2" in scene.message("w"), 60)
    assert scene.run(600).ever("w", "path") == {"PathHealthy"} and scene.steady("w")


def test_b4_a_higher_threshold_makes_nodes_remote_and_not_degraded():
    scene = Scene(s1="a", **{f"w{n}": "b" for n in range(4)}).settle()
    scene.world.threshold = 12e9
    scene.restart().run(120)
    for name in ("w0", "w1", "w2", "w3"):
        assert scene.placed(name) == REMOTE and scene.ever(name, "path") == {"PathHealthy"}
    scene.world.threshold = 1.5e9
    assert scene.restart().run(120).placed("w0") == NETWORK


@pytest.mark.parametrize("bucket", [0, 128 << 10, 1 << 20])
def test_h1_a_node_whose_cpus_are_full_gets_its_tier_and_follows_a_move(bucket):
    scene = Scene(bucket=bucket)
    with scene.during("starved", "far", "fast"):
        assert (scene.run(60).placed("far"), scene.placed("fast")) == (REMOTE, NETWORK)
        assert scene.run(1800).ever("fast", "path") <= {"NoEvidence", "PathHealthy"}
        assert not scene.ever_tainted("fast")
        scene.move("fast", "slow")
        scene.until(lambda: scene.placed("fast") == REMOTE, 60)


def test_b12_learning_a_name_is_no_move():
    scene = Scene()
    with scene.during("nameless", "fast"):
        scene.settle().set("slowed", "b")
        scene.until(lambda: scene["fast"].taints, 90)
        scene.settle(1)
    assert scene.run(300).steady() and scene.record("fast").hypervisor.name == "b"


def test_b13_the_live_claim_wins():
    scene = Scene(s1="a", near="a", old="b", other="b").settle()
    scene.set("dead", "old")
    claim = json.loads(scene.record("s1").text()) | {"node": "old", "hypervisor": {"name": "b"}}
    scene.run(60).raw["old"]["metadata"].update(
        annotations={"storage.node/evidence": json.dumps(claim)}, labels={"storage.node/tier": "enabled"}
    )
    scene.store("old")
    assert scene.run(60).restart("near", "other").run(60).steady("near", "other")


def test_b14_storage_moves_away_while_nothing_can_be_measured():
    scene = Scene().settle()
    scene.set("refused", "*")
    scene.move("s1", "slow")
    scene.until(lambda: scene.placed("fast") == (None, {}), 60)
    assert scene.nodes["fast"].conditions["StorageRemote"].status == "Unknown"


@pytest.mark.parametrize("rook", [False, True])
def test_b15_a_late_map_taints_no_local_node(rook):
    scene = Scene(rook, s1="a", s2="slow", near="a")
    with scene.during("killed", "s1"):
        with scene.during("monitors"):
            scene.run(40)
        scene.until(lambda: scene.record("near").osd_host_count, 60)
        scene.run(90 if rook else 20)
    assert scene.run(30).placed("near") == LOCAL and not scene.ever_tainted("near")
