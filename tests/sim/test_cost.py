"""What the schedulers ask for, counted on the virtual clock."""

import pytest

from agent.node.schedule import tasks
from tests.sim.fleet import PACE
from tests.sim.scene import Scene

HOURS, MIB = 12, 2**20
SELDOM_TIMED = PACE._replace(check=600, latency=600)  # pings and timings are not what is counted here
# What a run of fio moves besides its figure, and the bytes on the wire for each of a transfer.
OVERHEAD, HEADERS = 1.8 * MIB, 1.06
# What is left of 250 MiB/h beside the pings and the timings.
BUDGET = 238 * MIB


def cost(task):
    match task:
        case tasks.HostFio():
            return (task.size + task.upload_size) * HEADERS + OVERHEAD
        case tasks.VolumeFio():
            return 2 * task.size
        case tasks.RoutineSpeedCheck():
            return (task.download + task.upload) * HEADERS
    return 4 * MIB * HEADERS if isinstance(task, tasks.FullSpeedCheck) else 0


@pytest.mark.parametrize("pools", [{}, {"s2": ("hdd",)}])
def test_a_quiet_fleet_keeps_to_its_budget_and_leaves_the_api_alone(pools):
    scene = Scene(s1="a", s2="c", w="b", pools=pools, rules={"writes": True}, intervals=SELDOM_TIMED).settle(
        300
    )
    scene.run(HOURS * 3600)
    for name in scene.nodes:
        assert sum(cost(task) for _, who, task in scene.orders if who == name) <= BUDGET * HOURS
        assert scene.count(tasks.HostFio, name) > 0
        assert (
            0
            < scene.count(tasks.ReadMap, name)
            <= HOURS * 3600 / scene.intervals.map * 1.1 * len(scene.world.pools)
        )
        assert scene.count(tasks.ListPeers, name) == 0
    assert all(task.why for _, _, task in scene.orders)
    assert scene.steady()


def test_a_lasting_fault_is_measured_less_and_less_often():
    scene = Scene().settle()
    scene.set("slowed", "b")
    scene.set("cut", "far")
    scene.settle(1800).run(3600)
    assert scene.count(tasks.HostFio, "fast") <= 20
    assert scene.count(tasks.ReadMap, "far") <= 70


def hourly(scene, names):
    """After two hours, in which any credit is spent."""
    scene.settle(2 * 3600).run(3600)
    return sum(
        cost(task)
        for _, who, task in scene.orders
        if who in names and isinstance(task, tasks.RoutineSpeedCheck)
    )


def test_a_budget_that_the_user_has_set_is_kept_and_a_slowdown_is_still_seen():
    scene = Scene(s1="a", w="b", intervals=SELDOM_TIMED._replace(budget=50 * MIB))
    assert 35 * MIB < hourly(scene, ["w"]) <= 45 * MIB
    scene.set("slowed", "b")
    scene.until(lambda: scene["w"].path == "LowThroughput", 250)


def test_a_whole_fleet_sends_one_host_at_most_a_twentieth_of_the_threshold():
    workers = {f"w{number}": "b" for number in range(12)}
    scene = Scene(s1="a", **workers, intervals=SELDOM_TIMED)
    scene.world.threshold = 50e6
    assert 0.03 < hourly(scene, workers) * 8 / 3600 / scene.world.threshold <= 0.05
