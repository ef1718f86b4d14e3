import math
from itertools import pairwise

import pytest

from agent.node.schedule.fio import FioScheduler, transfer_size
from agent.node.schedule.slots import FioSlots
from agent.node.schedule.tasks import HostFio, ListNames
from agent.rules.outputs import Plan, ProbeRequest
from tests.node.schedule.given import MIB, PACE, Dice, stepped, store
from tests.rules.given import RULES, M, failure, read, run, silence

ASK, OK = ProbeRequest("why"), run(own=200 * M)


class Runs:
    def __init__(self, *hosts, nodes=None):
        self.store, self.slots = store(*hosts or "a"), nodes and FioSlots("me", PACE.turn)
        if nodes:
            self.slots.finish(nodes, 0)
        self.scheduler = FioScheduler(self.store, RULES, PACE, self.slots, Dice())

    def step(self, now, judged="a", may_start=True, **reads):
        plan = Plan(judged=tuple(judged), reads=reads)
        self.batch = stepped(
            lambda batch: self.scheduler.step(plan, 1, len(self.store.paths), may_start, batch, 0), now
        )
        return next(iter(self.batch.start), None)

    def run(self, now, gives=OK, judged="a", **reads):
        """Waits for the next run and ends it a second later. Gives its host and when it began."""
        while not isinstance(task := self.step(now, judged, **reads), HostFio):
            if isinstance(task, ListNames):
                self.slots.finish(None, now)
            else:
                assert now < self.batch.deadline < math.inf
                now = self.batch.deadline
        self.scheduler.finish(task, gives, now + 1)
        self.now = now + 1
        return task.host, round(now, 2)

    def several(self, count, now=0, **around):
        self.now = now
        return [self.run(self.now, **around) for _ in range(count)]


@pytest.mark.parametrize(
    ("rate", "size"), [(None, 8), (49 * M, 2), (50 * M, 8), (1000 * M, 29), (9000 * M, 64)]
)
def test_a_run_is_as_long_as_a_true_figure_needs(rate, size):
    assert transfer_size(rate) == size * MIB


def test_one_run_at_a_time_only_when_asked_at_first_and_sized_by_the_last_speed_check():
    runs = Runs()
    assert (runs.step(0), runs.batch.deadline, runs.scheduler.wanted) == (None, math.inf, False)
    assert (runs.step(0, a=ProbeRequest("why", 5)), runs.batch.deadline) == (None, 5)
    assert (runs.step(5, may_start=False, a=ASK), runs.scheduler.wanted) == (None, True)
    runs.store.note_speed_check("a", read(own=9e9))
    task = runs.step(5, a=ASK)
    assert (task.size, task.upload_size, runs.step(6, a=ASK)) == (64 * MIB, 16 * MIB, None)
    runs.scheduler.finish(task, OK, 7)
    assert (runs.store.paths["a"].fio_reads, runs.scheduler.map_prompt) == ((OK,), "")
    assert (runs.scheduler.runs, runs.scheduler.bytes) == (1, 64 * MIB)


def test_repeats_are_free_at_first_and_then_further_and_further_apart():
    times = [at for _, at in Runs().several(14, a=ASK)]
    pauses = [later - earlier - 1 for earlier, later in pairwise(times)]
    assert pauses == [0, 0, 4, 8, 16, 32, 64, 128, 256, 512, 900, 900, 900]


def test_news_cuts_a_pause_short():
    def next_at(after):
        runs = Runs()
        runs.several(5, a=ASK)
        return runs.run(17, a=ASK._replace(after=after))[1]

    assert [next_at(after) for after in (16, 16.5)] == [33, 17]


def test_every_run_waits_for_this_nodes_turn():
    assert Runs(nodes=["a", "b", "c", "d", "e"]).several(2, a=ASK) == [("a", 10), ("a", 22)]


def test_judged_hosts_go_first_and_in_turn():
    def task(judged):
        return "".join(
            host for host, _ in Runs(*"abc").several(3, judged=judged, **dict.fromkeys("abc", ASK))
        )

    assert [task("abc"), task("bc")] == ["abc", "bcb"]


def test_routine_runs_keep_to_their_share_of_the_budget_and_every_other_goes_to_a_judged_host():
    runs = Runs(*"abcd")
    runs.store.note_check("d", silence(host="d"))
    runs.run(0, a=ASK)
    routine = runs.several(4, now=1)
    assert "".join(host for host, _ in routine) == "abac"
    assert routine[0][1] == pytest.approx(1 + 22.9 / 17.5 * 3600 * 1.05, rel=0.01)
    assert runs.step(1e6, judged="", b=ASK).why == "why"


def test_a_run_that_is_stopped_counts_for_nothing_and_is_made_again():
    runs = Runs()
    task = runs.step(0, a=ASK)
    assert stepped(runs.scheduler.stop, 1).cancel == [task]
    runs.scheduler.finish(task, OK, 1)
    assert (runs.store.paths["a"].reads, runs.step(1, a=ASK).why) == ((), "why")


@pytest.mark.parametrize(
    ("gives", "prompt"),
    [
        (None, "another host now serves what was to be read from a"),
        (failure(), "fio failed, and its errors all look alike"),
    ],
)
def test_a_run_that_gives_no_figure_prompts_the_map(gives, prompt):
    runs = Runs()
    runs.run(0, gives, a=ASK)
    assert runs.scheduler.map_prompt == prompt


def test_a_run_that_would_spoil_other_nodes_checks_waits_until_they_are_over():
    runs = Runs("a", "b")
    runs.scheduler.crowded_until = 20
    assert runs.run(0, b=ASK) == ("b", 0)
    assert runs.run(1, a=ASK._replace(shared=True)) == ("a", 20)
