"""What the schedulers ask for, counted on the virtual clock."""

import pytest

from agent.schedule import orders
from tests.sim.fleet import PACE
from tests.sim.probes import CALIBRATING_SIZES
from tests.sim.scene import Scene

HOURS = 24
SELDOM_CHECKED = PACE._replace(check=600)  # checks are not what is counted here
# A large ping and its reply, and what a run of fio moves besides its figure.
PING, OVERHEAD = 124_000, 1.8 * 2**20
# What is left of 50 MiB/h beside the small pings and checks.
BUDGET = 46 * 2**20


def cost(order):
    match order:
        case orders.Fio():
            return order.size + order.upload_size + OVERHEAD
        case orders.VolumeFio():
            return 2 * order.size
        case orders.Tripwire():
            return (3 if order.wires[0].rising else len(order.wires)) * PING
        case orders.Ballast():
            return order.size
        case orders.Calibrate():
            return 2 * sum(CALIBRATING_SIZES)
    return 12 * PING if isinstance(order, orders.Train) else 0


@pytest.mark.parametrize("pools", [{}, {"s2": ("hdd",)}])
def test_a_quiet_fleet_keeps_to_its_budget_and_leaves_the_api_alone(pools):
    scene = Scene(s1="a", s2="slow", w="b", pools=pools, rules={"writes": True}, pace=SELDOM_CHECKED).settle(
        300
    )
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
