"""What the schedulers ask for, counted on the virtual clock."""

from agent.schedule import orders
from tests.sim.scene import Scene

HOURS = 3


def test_a_quiet_fleet_keeps_to_its_budget_and_leaves_the_api_alone():
    scene = Scene().settle(300)
    scene.run(HOURS * 3600)
    for name in scene.nodes:
        read = sum(
            order.size for _, who, order in scene.orders if who == name and isinstance(order, orders.Fio)
        )
        assert 0 < read <= scene.pace.budget * HOURS * 3600 * 1.5
        assert 0 < scene.count(orders.ReadMap, name) <= HOURS * 3600 / scene.pace.map * 1.3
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
