import math

import pytest

from agent.node.schedule.batch import TaskBatch
from agent.node.schedule.slots import FioSlots
from tests.node.schedule.given import whys


def among(*names):
    slots = FioSlots("m", 2)
    slots.finish(list(names), 0)
    return slots


@pytest.mark.parametrize(
    ("hosts", "now", "offset", "opens"),
    [
        (1, 0, 0, 2),
        (0, 0, 0, 2),
        (1, 2, 0, 2),
        (1, 2.9, 0, 2.9),
        (1, 3, 0, 8),
        (2, 0, 0, 4),
        (2, 6.9, 0, 6.9),
        (9, 0, 0, 6),
        (1, 0, 601, 1),
    ],
)
def test_each_node_has_its_slot_by_the_time_of_day(hosts, now, offset, opens):
    assert among("z", "a").opens_at(hosts, TaskBatch(now), offset) == pytest.approx(opens, abs=1e-6)


def test_a_lone_node_never_waits():
    assert among().opens_at(1, TaskBatch(1.5), 0) == 1.5


@pytest.mark.parametrize(("others", "lifetime"), [(2, 30), (9, 40)])
def test_the_order_is_fetched_again_and_stands_if_that_fails(others, lifetime):
    slots, batch = among(*"abcdefghi"[:others]), TaskBatch(lifetime + 0.5)
    before = slots.opens_at(1, TaskBatch(lifetime), 0)
    assert [slots.opens_at(1, batch, 0) for _ in range(2)] == [math.inf] * 2
    assert whys(batch) == ["to know this node's turn at fio"]
    slots.finish(None, lifetime)
    assert slots.opens_at(1, TaskBatch(lifetime), 0) == before < math.inf


def test_without_any_answer_a_node_takes_itself_to_be_alone():
    slots = FioSlots("m", 2)
    assert slots.opens_at(1, TaskBatch(0), 0) == math.inf
    slots.finish(None, 0)
    assert slots.opens_at(1, TaskBatch(1.5), 0) == 1.5
