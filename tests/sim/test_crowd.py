"""More nodes than can each have a turn, or each be listened to. `make bench ARGS=crowd` has a thousand."""

import pytest

from agent.node.schedule import tasks
from tests.sim.crowd import Crowd
from tests.sim.test_health import TAINTED


@pytest.fixture
def crowd():
    return Crowd(nodes=61, per_hypervisor=10).settle()


def test_after_storage_moves_each_node_proves_its_own_path_and_none_is_wrongly_tainted(crowd):
    moved = crowd.move_storage()
    assert moved.seconds < 15 and 50 <= moved.checks <= 80 and not moved.wrongly_tainted
    assert {crowd.record(name).proofs["s1"].grade for name in crowd.on("hv2")} == {"fast"}


def test_a_crowd_that_is_cut_off_is_tainted_and_one_that_is_too_large_is_not(crowd):
    cut = [*crowd.on("hv2"), *crowd.on("hv3")]
    with crowd.during("cut", *cut):
        crowd.until(lambda: all(crowd[name].taints == TAINTED for name in cut), 30)
        assert sum(bool(agent.hears_all) for agent in crowd.agents.values()) <= 3
        with crowd.during("cut", *crowd.on("hv1"), *crowd.on("hv4")):
            crowd.until(lambda: not any("degraded" in crowd[name].taints for name in crowd.nodes), 45)
    crowd.until(lambda: all(crowd[name].path == "PathHealthy" for name in crowd.nodes), 60)


@pytest.mark.parametrize(("fault", "reason"), [("lossy", "PacketLoss"), ("cut", "Unreachable")])
def test_in_a_shared_outage_nobody_is_tainted(crowd, fault, reason):
    with crowd.during(fault, "s1"):
        crowd.until(lambda: sum(crowd[name].path == reason for name in crowd.nodes) >= 55, 20)
        crowd.run(90)
    assert not any("degraded" in shown.taints for history in crowd.history.values() for shown in history)


def test_without_a_witness_nobody_counts(crowd):
    with crowd.during("dead", "s1"):
        crowd.until(lambda: all(agent.seen[0]["default"].overflowed for agent in crowd.agents.values()), 20)
        crowd.run(15)
    polls = [task for _, _, task in crowd.orders if isinstance(task, tasks.ListPeers)]
    assert polls and not any(task.count for task in polls)
