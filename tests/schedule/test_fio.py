import math
from dataclasses import replace
from functools import partial
from itertools import pairwise

import pytest

from agent.policy.outputs import Plan, ProbeRequest
from agent.schedule.budget import shares
from agent.schedule.fio import FioScheduler, transfer_size
from agent.schedule.orders import Fio, ListNames
from agent.schedule.slots import FioSlots
from probes.results import Upload
from tests.policy.given import RULES, M, ceiling, failure, osd, path, read, silence, slow_reads
from tests.schedule.given import MIB, PACE, Dice, extent, stepped, store

ASK, URGENT = ProbeRequest("why"), ProbeRequest("why", urgent=True)
OK = read(own=1100 * M)


class Runs:
    def __init__(self, *hosts, nodes=None):
        self.store, self.slots = store(*hosts or "a"), nodes and FioSlots("me", PACE.turn)
        if nodes:
            self.slots.finish(nodes, 0)
        self.scheduler = FioScheduler(self.store, RULES, PACE, self.slots, Dice())

    def step(self, now, judged="a", only_urgent=False, **reads):
        plan = Plan(judged=tuple(judged), reads=reads)
        self.agenda = stepped(
            lambda agenda: self.scheduler.step(plan, len(self.store.paths), only_urgent, agenda, 0), now
        )
        return next(iter(self.agenda.start), None)

    def run(self, now, gives=OK, judged="a", **reads):
        """Waits for the next run and ends it a second later. Gives its host and when it began."""
        while not isinstance(order := self.step(now, judged, **reads), Fio):
            if isinstance(order, ListNames):
                self.slots.finish(None, now)
            else:
                assert now < self.agenda.deadline < math.inf
                now = self.agenda.deadline
        self.scheduler.finish(order, gives, now + 1)
        self.now = now + 1
        return order.host, round(now, 2)

    def several(self, count, now=0, **around):
        self.now = now
        return [self.run(self.now, **around) for _ in range(count)]


@pytest.mark.parametrize(
    ("facts", "threshold", "size"),
    [
        ({}, 1000, 8),
        ({}, 10_000, 47),
        ({"ceiling": ceiling(49 * M)}, 1000, 2),
        ({"ceiling": ceiling(50 * M)}, 1000, 8),
        ({"reads": slow_reads(1, own=900 * M)}, 1000, 16),
        ({"reads": slow_reads(3, own=900 * M)}, 1000, 32),
        ({"reads": (*slow_reads(2, own=900 * M), read(own=M))}, 1000, 8),
        ({"reads": (OK, OK, read(own=2000 * M))}, 1000, 16),
        ({"reads": (read(own=9e9),)}, 1000, 24),
    ],
)
def test_a_run_is_as_long_as_a_true_figure_needs(facts, threshold, size):
    assert transfer_size(path(**facts), replace(RULES, min_throughput=threshold * M)) == size * MIB


def test_one_run_at_a_time_and_only_when_asked_at_first():
    runs = Runs()
    assert (runs.step(0), runs.agenda.deadline, runs.scheduler.wanted) == (None, math.inf, False)
    assert (runs.step(0, a=ProbeRequest("why", 5)), runs.agenda.deadline, runs.scheduler.wanted) == (
        None,
        5,
        False,
    )
    order = runs.step(5, a=ProbeRequest("why", 5))
    assert vars(order) == vars(Fio("why", "a", osd(), ("eth0",), 500 * M, extent("a"), (97,), 8 * MIB, False))
    assert (runs.step(6, a=ASK), runs.scheduler.wanted) == (None, True)
    runs.scheduler.finish(order, OK, 7)
    assert (runs.store.paths["a"].reads, runs.scheduler.map_prompt) == ((OK,), "")
    runs.run(8, a=ASK)
    assert (runs.scheduler.runs, runs.scheduler.bytes) == (2, 17 * MIB)


def test_repeats_are_free_at_first_and_then_further_and_further_apart():
    times = [at for _, at in Runs().several(14, a=ASK)]
    pauses = [later - earlier - 1 for earlier, later in pairwise(times)]
    assert pauses == [0, 0, 4, 8, 16, 32, 64, 128, 256, 512, 900, 900, 900]


def test_news_a_deadline_or_a_rest_cuts_a_pause_short():
    def next_at(request, rest=False):
        runs = Runs()
        runs.several(5, a=ASK)
        if rest:
            runs.step(17)
        return runs.run(17, a=request)[1]

    assert [next_at(ASK._replace(after=at)) for at in (16, 16.5)] == [33, 17]
    assert [next_at(ASK._replace(by=at)) for at in (16, 20, 40)] == [33, 20, 33]
    assert (next_at(ASK, rest=True), next_at(ASK._replace(patient=True), rest=True)) == (17, 47)


def test_an_urgent_run_jumps_the_queue_but_not_for_ever():
    fleet = {"nodes": ["a", "b", "c", "d", "e"]}
    assert Runs(**fleet).several(1, a=ASK) == [("a", 10)]
    assert [at for _, at in Runs(**fleet).several(4, a=URGENT._replace(after=0))] == [0, 1, 2, 10]
    runs = Runs(**fleet)
    runs.several(2, a=URGENT)
    assert runs.run(2, a=URGENT._replace(after=2)) == ("a", 2)


def test_judged_hosts_go_first_and_in_turn_unless_one_is_in_urgent_doubt():
    def order(judged, request):
        return "".join(
            host for host, _ in Runs(*"abc").several(3, judged=judged, **dict.fromkeys("abc", request))
        )

    assert [order("abc", ASK), order("bc", ASK), order("abc", URGENT)] == ["abc", "bcb", "aaa"]


def test_routine_runs_keep_to_the_budget_and_every_other_goes_to_a_judged_host():
    runs = Runs(*"abcd")
    runs.store.note_check("d", silence(host="d"))
    runs.run(0, a=ASK)
    routine = runs.several(4, now=1)
    assert "".join(host for host, _ in routine) == "abac"
    assert routine[0][1] == pytest.approx(1 + 13.8 / 20 * 3600 * 1.05)
    assert runs.step(5e5).why == "routine"
    runs.scheduler.finish(replace(runs.scheduler.running, host="gone"), OK, 5e5)
    assert runs.step(1e6, judged="", b=ASK).why == "why"


def test_routine_runs_leave_most_of_the_budget_to_speed_checks():
    runs = Runs()
    runs.run(0, a=ASK)
    step = partial(runs.scheduler.step, Plan(speed_checked=("a",)), 1, False, wall_offset=0)
    assert stepped(step, 1).deadline == pytest.approx(1 + 13.8 * MIB / shares(PACE).fio * 1.05)


def test_the_run_that_a_fall_waits_for_is_just_long_enough_to_reach_the_threshold():
    def size(last, at):
        return transfer_size(path(reads=(last,), ceiling=ceiling(at=at)), RULES) / MIB

    assert [size(OK, 21), size(OK, 19), size(read(own=M), 21)] == [5, 9, 8]


@pytest.mark.parametrize(("cold", "size"), [(True, 8), (False, 24)])
def test_the_first_run_after_a_move_is_not_sized_for_the_last_place(cold, size):
    runs = Runs()
    runs.store.note_read("a", read(own=9e9))
    assert runs.step(0, a=ASK._replace(cold=cold)).size == size * MIB


def test_a_cold_run_counts_only_if_it_is_fast():
    runs, cold = Runs(), ASK._replace(cold=True)
    runs.run(0, read(own=900 * M), a=cold)
    again = runs.step(1)
    assert (again.why, again.cold, runs.store.paths["a"].reads) == (
        "a cold run was slow, which may be the disk",
        False,
        (),
    )
    runs.scheduler.finish(again, read(own=M), 2)
    runs.run(2, read(own=9e9), a=cold)
    assert (runs.step(3), len(runs.store.paths["a"].reads)) == (None, 2)


@pytest.mark.parametrize(
    ("longer", "own", "total"),
    [(read(30, 3e9, total=4e9, latency=None), 3e9, 4e9), (OK, 2e9, 2e9), (failure(), 2e9, 2e9)],
)
def test_a_far_faster_figure_is_sharpened_by_a_longer_run(longer, own, total):
    runs = Runs()
    runs.run(0, read(), a=ASK)
    again = runs.step(1)
    assert (again.why, again.size, again.cold) == (
        "it is far faster than expected, and the cache is warm now",
        16 * MIB,
        True,
    )
    runs.scheduler.finish(again, longer, 2)
    assert runs.store.paths["a"].reads == (read(own=own, total=total),)


def test_the_longer_run_sharpens_the_upload_too():
    runs = Runs()
    runs.run(0, read(upload=Upload(1e9, 1e9)), a=ASK)
    runs.scheduler.finish(runs.step(1), read(upload=Upload(2e9, 3e9)), 2)
    assert runs.store.paths["a"].reads[0].upload == (2e9, 3e9)


@pytest.mark.parametrize(
    ("gives", "prompt"),
    [
        (None, "another host now serves what was to be read from a"),
        (failure(), "fio failed, and its errors all look alike"),
    ],
)
def test_a_run_that_gives_no_figure_prompts_the_map(gives, prompt):
    runs = Runs()
    runs.run(0, gives, a=ASK._replace(cold=True))
    assert runs.scheduler.map_prompt == prompt


@pytest.mark.parametrize(("finds", "again"), [(90 * M, False), (2000 * M, True)])
def test_that_short_run_is_sharpened_only_if_it_finds_no_fall(finds, again):
    runs = Runs()
    runs.store.note_read("a", read(0, 9000 * M))
    runs.store.note_ceiling("a", ceiling(at=1))
    runs.scheduler.finish(replace(runs.step(2, a=ASK), size=2 * MIB), read(2, finds), 3)
    assert (runs.step(3) is not None) is again
