"""What the schedulers ask for, counted on the virtual clock."""

import pytest

from agent.node.schedule import orders
from tests.sim.fleet import PACE
from tests.sim.scene import Scene

HOURS, MIB = 12, 2**20
SELDOM_TIMED = PACE._replace(check=600, latency=600)  # pings and timings are not what is counted here
# What a run of fio moves besides its figure, and the bytes on the wire for each of a transfer.
OVERHEAD, HEADERS = 1.8 * MIB, 1.06
# What is left of 250 MiB/h beside the pings and the timings.
BUDGET = 238 * MIB


def cost(order):
    match order:
        case orders.Fio():
            return (order.size + order.upload_size) * HEADERS + OVERHEAD
        case orders.VolumeFio():
            return 2 * order.size
        case orders.Glance():
            return (order.download + order.upload) * HEADERS
    return 4 * MIB * HEADERS if isinstance(order, orders.SpeedCheck) else 0


@pytest.mark.parametrize("pools", [{}, {"s2": ("hdd",)}])
def test_a_quiet_fleet_keeps_to_its_budget_and_leaves_the_api_alone(pools):
    scene = Scene(s1="a", s2="c", w="b", pools=pools, rules={"writes": True}, pace=SELDOM_TIMED).settle(300)
    scene.run(HOURS * 3600)
    for name in scene.nodes:
        assert sum(cost(order) for _, who, order in scene.orders if who == name) <= BUDGET * HOURS
        assert scene.count(orders.Fio, name) > 0
        assert (
            0
            < scene.count(orders.ReadMap, name)
            <= HOURS * 3600 / scene.pace.map * 1.1 * len(scene.world.pools)
        )
        assert scene.count(orders.ListPeers, name) == 0
    assert all(order.why for _, _, order in scene.orders)
    assert scene.steady()


def test_a_lasting_fault_is_measured_less_and_less_often():
    scene = Scene().settle()
    scene.set("slowed", "b")
    scene.set("cut", "far")
    scene.settle(1800).run(3600)
    assert scene.count(orders.Fio, "fast") <= 20
    assert scene.count(orders.ReadMap, "far") <= 70


def hourly(scene, names):
    """After two hours, in which any credit is spent."""
    scene.settle(2 * 3600).run(3600)
    return sum(
        cost(order) for _, who, order in scene.orders if who in names and isinstance(order, orders.Glance)
    )


def test_a_budget_that_the_user_has_set_is_kept_and_a_slowdown_is_still_seen():
    scene = Scene(s1="a", w="b", pace=SELDOM_TIMED._replace(budget=50 * MIB))
    assert 35 * MIB < hourly(scene, ["w"]) <= 45 * MIB
    scene.set("slowed", "b")
    scene.until(lambda: scene["w"].path == "LowThroughput", 250)


def test_a_whole_fleet_sends_one_host_at_most_a_twentieth_of_the_threshold():
    workers = {f"w{number}": "b" for number in range(12)}
    scene = Scene(s1="a", **workers, pace=SELDOM_TIMED)
    scene.world.threshold = 50e6
    assert 0.03 < hourly(scene, workers) * 8 / 3600 / scene.world.threshold <= 0.05
