"""One or more scenes for each rule of docs/tiers.md."""

from dataclasses import replace

import pytest

from agent.policy.inputs import Effect, Override, Tier
from probes.results import Banner, Cause, Fault
from tests.policy.world import RULES, SLOW, World

HARD, SOFT = Effect.HARD, Effect.SOFT


@pytest.fixture
def world():
    return World().settle()


def cut(world, *names, host="s1", banner=Banner.NO_ANSWER):
    for name in names:
        world[name].truth(host).banner = banner


def test_four_tiers(world):
    assert {name: (agent.tier, agent.taints) for name, agent in world.agents.items()} == {
        "s1": ("enabled", {}),
        "near": ("local", {}),
        "fast": ("network", {}),
        "far": ("remote", {"remote": HARD}),
    }


def test_a_local_node_is_judged_on_its_cohosted_osds_only():
    world = World(s1="a", s2="slow", near="a").settle()
    assert (world["near"].tier, world["near"].reasons[1]) == ("local", "PathHealthy")
    message = world["near"].verdict.conditions[0].message
    assert "1 of 2 OSD hosts local" in message and "to s2, reads at 940 Mbit/s" in message


def test_measurement_has_the_veto_over_identity(world):
    world["near"].truth().rate = SLOW
    world.run(10)
    assert (world["near"].tier, world["near"].reasons[1]) == ("local", "LowThroughput")


@pytest.mark.parametrize(
    "told", [{"storage_hypervisors": ("A.example.com",)}, {"storage_homes": {"s1": "A"}}]
)
def test_storage_hosts_stand_in_for_a_missing_agent(told):
    world = World(replace(RULES, **told), s1="a", s2="slow", near="a")
    world["s1"].running = world["s2"].running = False
    world.settle()
    assert (world["near"].tier, world["near"].reasons[1]) == ("local", "PathHealthy")


def test_bare_metal_is_placed_by_measurement():
    world = World(s1=None, metal=None).settle()
    assert (world["s1"].tier, world["metal"].tier) == ("enabled", "network")


def test_nothing_is_healthy_before_the_first_probe():
    world = World().run(1)
    assert world["fast"].history == [(None, {}, ("NoEvidence",) * 3)]


def test_the_first_rollout_does_not_taint_a_node_whose_identity_is_late():
    world = World(s1="a", s2="slow", near="a")
    world["near"].heard = False
    world.run(30)["near"].heard = True
    world.run(5)
    assert world["near"].tier == "local"
    assert not any(taints for _, taints, _ in world["near"].history)


def test_without_fio_a_path_can_be_proved_slow_but_never_fast():
    world = World()
    world["fast"].has_key = world["far"].has_key = False
    world.settle()
    assert (world["fast"].tier, world["far"].tier) == (None, "remote")


def test_a_slowdown_is_degraded_and_a_change_of_link_speed_is_remote(world):
    world["fast"].link_speed = 10**10
    world.run(1)["fast"].truth().rate = SLOW
    world.run(10)
    assert (world["fast"].tier, world["fast"].taints) == ("network", {"degraded": HARD})
    world["fast"].link_speed = 10**9
    world.run(3)
    assert (world["fast"].tier, world["fast"].taints) == ("remote", {"remote": HARD})
    assert world["fast"].reasons[1] == "PathHealthy"


def test_a_remote_node_is_promoted_by_its_own_reads_and_not_by_a_neighbours_traffic(world):
    world["far"].truth().other_traffic = 5e9
    assert world.run(300)["far"].tier == "remote"
    world["far"].truth().rate = 9e9
    assert (world.run(5)["far"].tier, world["far"].taints) == ("network", {})


@pytest.mark.parametrize(
    "load",
    [
        {"rate": 0.5e9, "other_traffic": 9e9, "busy": True, "rtt": 0.02, "loss": 0.1},
        {"rate": 0.3e9, "starved": True, "link_is_slow": False},
    ],
)
def test_load_is_not_a_fault(world, load):
    vars(world["fast"].truth()).update(load)
    world.run(600)
    assert {reasons[1] for _, _, reasons in world["fast"].history} == {"PathHealthy"}


@pytest.mark.parametrize("latency", [0.06, 0.0004])
def test_a_slow_osd_taints_nobody_even_as_it_recovers(world, latency):
    for agent in world.agents.values():
        vars(agent.truth()).update(
            rate=min(world.rate(agent, "s1"), 0.2e9), latency=latency, link_is_slow=False
        )
    world.run(200)
    assert world["near"].reasons[1:] == world["fast"].reasons[1:] == ("PathHealthy", "OSDSlow")
    for agent in world.agents.values():
        agent.truths.clear()
    world.run(200)
    assert world.steady()
    assert world["near"].reasons[1:] == ("PathHealthy", "ProbesWorking")


@pytest.mark.parametrize(("latency", "reason"), [(0.015, "ProbesWorking"), (0.06, "OSDSlow")])
def test_a_saturated_node_blames_the_osd_only_for_more_than_its_own_delay(world, latency, reason):
    vars(world["fast"].truth()).update(rate=0.2e9, latency=latency, starved=True, link_is_slow=False)
    assert world.run(200)["fast"].reasons[1:] == ("PathHealthy", reason)


def test_a_host_that_ceph_marks_down_is_no_longer_this_nodes_fault(world):
    cut(world, "fast")
    assert world.run(10)["fast"].taints == {"degraded": HARD}
    world.down.add("s1")
    assert world.run(1)["fast"].history[-1] == ("network", {}, ("FastNetwork", "PathHealthy", "OSDDown"))


def test_the_condition_is_at_once_and_the_taint_waits_for_a_witness(world):
    for name in ("s1", "near", "far"):
        world[name].running = False
    cut(world, "fast")
    assert world.run(1)["fast"].reasons[1] == "Unreachable"
    assert world.run(600)["fast"].taints == {}
    world["s1"].running = True
    assert world.run(5)["fast"].taints == {"degraded": HARD}


def test_at_most_three_witnesses_and_storage_nodes_first():
    world = World(s1="a", s2="a", **{f"n{number}": "b" for number in range(6)}).settle()
    cut(world, "n5")
    world.run(3)
    assert [name for name, agent in world.agents.items() if agent.state.vouches] == ["s1", "s2", "n0"]


def test_a_witness_that_recovers_first_does_not_condemn_the_rest():
    world = World(s1="a", **{f"n{number}": "b" for number in range(5)}).settle()
    world["s1"].running = False
    cut(world, "n0", "n1")
    for name in ("n2", "n3", "n4"):
        world[name].running = False
    world.run(20)
    cut(world, "n0", "n1", banner=Banner.ANSWERED)
    for agent in world.agents.values():
        agent.running = True
    world.run(60)
    assert world.steady()


def test_no_taint_while_too_many_are_degraded(world):
    cut(world, "near", "fast", "far")
    world.run(60)
    assert not any("degraded" in agent.taints for agent in world.agents.values())
    assert "maxDegraded" in world["fast"].verdict.held_back


def test_hard_taints_give_way_when_no_node_is_eligible(world):
    for name in ("s1", "near", "fast"):
        world[name].schedulable = False
    assert world.run(1)["far"].taints == {"remote": SOFT}
    world["fast"].schedulable = True
    assert world.run(1)["far"].taints == {"remote": HARD}


def test_recovery_waits_and_a_relapse_starts_the_wait_again(world):
    cut(world, "fast")
    world.run(10)
    for banner, seconds in ((Banner.ANSWERED, 25), (Banner.NO_ANSWER, 1), (Banner.ANSWERED, 29)):
        cut(world, "fast", banner=banner)
        assert world.run(seconds)["fast"].taints == {"degraded": HARD}
    assert world.run(2)["fast"].taints == {}


@pytest.mark.parametrize(("figure", "threshold"), [("rate", 1.5e9), ("rtt", 0.002)])
def test_an_hour_of_hovering_at_a_threshold_changes_nothing(world, figure, threshold):
    for minute in range(60):
        setattr(world["fast"].truth(), figure, threshold * (1.1 if minute % 4 < 2 else 0.9))
        world.run(60)
    assert {reasons[1] for _, _, reasons in world["fast"].history} == {"PathHealthy"}


def test_a_migration_needs_no_recovery_delay(world):
    world["fast"].truth().rate = SLOW
    assert world.run(10)["fast"].taints == {"degraded": HARD}
    world["fast"].hypervisor = world["far"].hypervisor = "a"
    world["fast"].truths.clear()
    world.run(1)
    assert [(world[name].tier, world[name].taints) for name in ("fast", "far")] == [("local", {})] * 2


def test_a_node_that_has_left_and_cannot_measure_is_unknown(world):
    world["near"].fault = Fault(Cause.AUTH_FAILED, "refused")
    assert world.run(60)["near"].tier == "local"
    world["near"].hypervisor = "b"
    assert world.run(3)["near"].history[-1] == (None, {}, ("NoEvidence", "NoEvidence", "AuthFailed"))


def test_losing_identity_for_a_while_changes_no_tier(world):
    world["near"].heard = world["s1"].heard = False
    assert world.run(3000).steady()
    assert world.run(700)["near"].tier == "network"


def test_a_pause_holds_the_verdict_and_the_move_is_seen_afterwards(world):
    world["near"].override = Override(paused=True, note="paused")
    world["near"].hypervisor = "slow"
    assert world.run(100).steady()
    world["near"].override = Override()
    assert world.run(3)["near"].tier == "remote"


def test_a_pin_overrides_the_tier_but_not_a_storage_nodes(world):
    for name in ("s1", "near"):
        world[name].override = Override(pin=Tier.REMOTE, note="pinned")
    world.run(1)
    assert (world["s1"].tier, world["near"].tier, world["near"].taints) == (
        "enabled",
        "remote",
        {"remote": HARD},
    )
