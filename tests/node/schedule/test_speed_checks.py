import math
from itertools import pairwise

import pytest

from agent.node.schedule.speed_checks import SpeedScheduler
from agent.node.schedule.tasks import FullSpeedCheck, RoutineSpeedCheck
from agent.rules.outputs import Plan, ProbeRequest
from probes.ceph.speed import LONG, SHORT
from tests.node.schedule.given import MIB, PACE, Dice, stepped, store
from tests.rules.given import RULES, M, failure, read

ASK = ProbeRequest("why")


class Checks:
    def __init__(self, hosts="a", intervals=PACE, nodes=1):
        self.store, self.nodes, self.now = store(*hosts), nodes, 0
        self.scheduler = SpeedScheduler(self.store, RULES, intervals, Dice(), 0, 0)

    def step(self, may_start=True, **plan):
        self.batch = stepped(
            lambda batch: self.scheduler.step(Plan(**plan), self.nodes, may_start, batch), self.now
        )
        return next(iter(self.batch.start), None)

    def run(self, gives=..., **plan):
        """Waits for the next check, which ends at once."""
        while not (task := self.step(**plan)):
            assert self.now < self.batch.deadline < math.inf
            self.now = self.batch.deadline
        usual = 9e9 if isinstance(task, RoutineSpeedCheck) else read(self.now, size=2 * LONG)
        self.scheduler.finish(task, usual if gives is ... else gives, self.now)
        return task

    def times(self, count, **plan):
        return [self.run(**plan) and self.now for _ in range(count)]


def test_every_fourth_routine_check_is_long_in_one_direction_and_each_kind_goes_round_all_hosts():
    checks = Checks("abc")
    made = [checks.run(glanced=tuple("abc")) for _ in range(24)]
    assert checks.now == 24 * 20
    long = {(each.host, each.download, each.upload) for each in made[3::4]}
    assert long == {(host, *sizes) for host in "abc" for sizes in ((LONG, SHORT), (SHORT, LONG))}
    short = [each.host for each in made if (each.download, each.upload) == (SHORT, SHORT)]
    assert sorted(short) == sorted("abc" * 6)


@pytest.mark.parametrize(("rate", "hint"), [(850 * M, -math.inf), (849 * M, 20)])
def test_a_slow_routine_check_is_a_hint_and_no_read(rate, hint):
    checks = Checks()
    checks.run(rate, glanced=("a",))
    assert (checks.store.paths["a"].slow_glance_at, checks.store.paths["a"].reads) == (hint, ())


def test_other_hosts_get_a_full_check_each_round_or_each_tenth_beside_routine_ones():
    assert Checks().times(2, rechecked=("a",)) == [80, 160]
    checks = Checks("ab")
    while not isinstance(task := checks.run(glanced=("a",), rechecked=("b",)), FullSpeedCheck):
        pass
    assert (task.host, checks.now) == ("b", 800)


@pytest.mark.parametrize(("urgent", "first"), [(False, 1.25), (True, 0.375)])
def test_repeats_are_taken_apart_and_further_each_time(urgent, first):
    times = Checks().times(18, speed_checks={"a": ASK._replace(urgent=urgent)})
    pauses = [later - earlier for earlier, later in pairwise(times)]
    assert (times[0], *pauses[:3], pauses[-1]) == pytest.approx((0, first, 1.4 * first, 1.96 * first, 50))


def test_news_cuts_a_pause_short_and_does_not_wait_for_fio():
    checks = Checks()
    checks.times(6, speed_checks={"a": ASK})
    checks.now += 100
    assert checks.step(may_start=False, speed_checks={"a": ASK}) is None and checks.scheduler.wanted
    assert checks.step(may_start=False, speed_checks={"a": ASK._replace(after=checks.now)})


@pytest.mark.parametrize(("nodes", "waits"), [(1, 0), (5, 0.3), (21, 2.64), (1000, 20)])
def test_nodes_that_all_have_the_same_reason_spread_their_checks(nodes, waits):
    shared = dict.fromkeys("ab", ASK._replace(shared=True))
    checks = Checks("ab", nodes=nodes)
    assert checks.times(2, speed_checks=shared) == pytest.approx([waits, waits], abs=0.01)
    assert checks.scheduler.crowded_until == pytest.approx(min(8 * waits, 60), abs=0.1)


def test_lasting_repeats_keep_to_the_budget():
    times = Checks(intervals=PACE._replace(budget=50 * MIB)).times(40, speed_checks={"a": ASK})
    assert 4 * MIB * 3600 / (times[-1] - times[-2]) == pytest.approx(40 * MIB, rel=0.02)


@pytest.mark.parametrize("plan", [{"glanced": ("a",)}, {"speed_checks": {"a": ASK}}])
@pytest.mark.parametrize(("gives", "prompt"), [(None, "another host"), (failure(), "failed")])
def test_a_check_that_gives_no_figure_prompts_the_map(plan, gives, prompt):
    checks = Checks()
    checks.run(gives, **plan)
    path = checks.store.paths["a"]
    assert prompt in checks.scheduler.map_prompt
    assert (path.readable, path.failed_checks) == ((True, (gives,)) if gives else (False, ()))
