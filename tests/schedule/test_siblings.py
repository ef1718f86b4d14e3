import math
from functools import partial

import pytest

from agent.policy.inputs import Sibling
from agent.policy.outputs import SharedRead
from agent.schedule.agenda import Agenda
from agent.schedule.orders import AwaitSibling, ListNames, ListSiblings
from agent.schedule.siblings import SiblingScheduler
from agent.schedule.slots import FioSlots
from tests.schedule.given import PACE, Dice, stepped

FIRST, LAST = Sibling("a"), Sibling("z")
SHARED_READ = SharedRead(100, "PVE2", False, ("a", "z"))


class Node:
    def __init__(self, shared_read=SHARED_READ, nodes=1000):
        self.slots, self.shared_read, self.nodes = FioSlots("me", PACE.turn), shared_read, nodes
        self.slots.finish(["a", "z"], math.inf)
        self.scheduler = SiblingScheduler("me", self.slots, PACE, Dice())

    def step(self, now):
        self.agenda = stepped(partial(self.scheduler.step, self.shared_read, self.nodes), now)
        return next(iter(self.agenda.start), None)

    def listed(self, now=100):
        order = self.step(now)
        assert (type(order), order.hypervisor, self.step(now)) == (ListSiblings, "PVE2", None)
        self.scheduler.finish(order, [FIRST, Sibling("me"), LAST], now)
        return self.step(now)

    def opens(self, now):
        self.agenda = Agenda(now)
        return round(self.scheduler.opens_at(1, self.agenda, 0), 2)


def test_a_few_nodes_each_take_their_own_turn():
    node = Node(nodes=PACE.crowd)
    assert (node.step(100), node.opens(100), node.scheduler.trains_from) == (None, 104, -math.inf)
    node.slots.finish([str(number) for number in range(PACE.crowd)], 100)
    assert node.step(101)


def test_a_follower_listens_to_the_first_and_leaves_the_links_to_it_for_a_round():
    node = Node()
    order = node.listed()
    assert (type(order), order.known, node.scheduler.siblings) == (AwaitSibling, FIRST, (FIRST, LAST))
    assert (node.step(101), node.agenda.deadline, node.scheduler.trains_from) == (None, 160, 105)
    node.scheduler.finish(order, news := FIRST._replace(settled=True), 102)
    again = node.step(102)
    assert (again.known, node.scheduler.siblings) == (news, (news, LAST))
    node.shared_read = None
    assert (node.step(103), node.agenda.cancel, node.scheduler.siblings) == (None, [again], ())
    node.scheduler.finish(again, FIRST, 104)
    assert (node.scheduler.siblings, node.opens(104), node.opens(160)) == ((), 160, 164)


def test_a_smaller_crowd_is_held_for_one_cycle():
    node = Node(nodes=20)
    node.step(100)
    assert node.opens(100) == 140


@pytest.mark.parametrize(("others", "opens"), [(3, 102), (44, 134), (89, 179)])
def test_the_first_takes_its_hypervisors_turn_which_is_shortened_to_half_at_most(others, opens):
    node = Node(SHARED_READ._replace(measuring=("z",)))
    assert (node.listed(), node.opens(100)) == (None, math.inf)
    (order,) = node.agenda.start
    assert (type(order), order.by_hypervisor) == (ListNames, True)
    node.scheduler.finish_names(["pve2", *(f"pve1-{number}" for number in range(others))], 100)
    assert [node.opens(now) for now in (100, 100, opens, opens + 1.5)] == [opens] * 3 + [opens + 1.5]


def test_the_hypervisor_that_storage_left_waits_for_no_turn():
    node = Node(SharedRead(100, "PVE2", True))
    assert (node.listed(), node.opens(100)) == (None, 100)


def test_a_node_that_knows_no_hypervisor_stands_for_itself():
    node = Node(SharedRead(100, "", False))
    assert (node.step(100), node.opens(100)) == (None, math.inf)
    node.scheduler.finish_names(["a", "me", "z"], 100)
    assert node.opens(100) == 104


def test_each_round_without_an_answer_passes_the_lead_on():
    node = Node()
    assert node.listed().known == FIRST
    assert (node.listed(160), node.opens(160)) == (None, math.inf)
    assert (node.listed(220).known, node.opens(220)) == (LAST, 224)


def test_a_failure_is_tried_again_from_the_list_and_another_move_starts_afresh():
    node = Node()
    node.scheduler.finish(node.listed(), None, 110)
    assert (node.step(110), node.agenda.deadline) == (None, 113)
    assert node.listed(113).known == FIRST
    node.shared_read = SHARED_READ._replace(since=120)
    assert (node.listed(120).known, node.opens(120)) == (FIRST, 180)
