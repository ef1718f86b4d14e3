import math
from functools import partial

import pytest

from agent.node.schedule.pings import PingScheduler
from agent.node.schedule.tasks import ContinuousPing, PingAlarm, ReachabilityProbe
from agent.rules.outputs import Plan, ProbeRequest
from probes.ceph.osdmap import Osd
from probes.results import Banner, Endpoint
from tests.node.schedule.given import PACE, Dice, host, mapped, stepped, store, whys
from tests.rules.given import LATE, RULES, M, burst, check, osd, silence

SECOND = Endpoint("10.0.0.1", 6804)
TWO_OSDS = host("a", Osd(1, True, (osd(),)), Osd(2, True, (SECOND,)))
AIM = {"host": "a", "endpoint": osd(), "nics": ("eth0",), "load_limit": 500 * M}


class Pings:
    def __init__(self, *hosts):
        self.store = store(*hosts or "a")
        self.scheduler = PingScheduler(self.store, RULES, PACE, Dice())
        self.step(0)

    def step(self, now, pinged="", **plan):
        self.batch = stepped(partial(self.scheduler.step, Plan(**plan), frozenset(pinged)), now)
        self.task = next(iter(self.batch.start), None) or self.task
        return self.batch

    def gives(self, *results, now=10):
        for result in results:
            self.scheduler.finish(self.task, result, now)
            self.step(now)
        return self

    @property
    def kept(self):
        return self.store.paths["a"].checks


def test_a_host_gets_a_quick_look_and_is_then_watched_until_its_next_check():
    pings = Pings()
    assert vars(pings.task) == {"why": "it is newly watched", **AIM, "thorough": False}
    assert pings.scheduler.busy()
    assert not pings.step(1).start
    assert vars(pings.gives(check()).task) == {
        "why": "routine",
        **AIM,
        "seconds": 20,
        "pings": True,
        "interval": 1,
        "by_tcp": False,
        "timeout": 0.2,
        "minds_loss": True,
        "late_above": 0.002,
        "was_late": False,
        "minds_change_after": -math.inf,
    }
    assert (pings.kept, pings.scheduler.busy(), pings.scheduler.map_prompt) == ((check(),), False, "")


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        ({"loss": None, "rtt": None}, {"by_tcp": True, "minds_loss": True, "timeout": 0.2}),
        ({"rtt": 0.1}, {"timeout": 0.4, "was_late": True, "minds_change_after": 5}),
        ({"busy": True}, {"minds_change_after": math.inf}),
        ({"banner": Banner.REFUSED}, {"seconds": 5, "minds_loss": True}),
        ({"banner": Banner.REFUSED, "loss": None}, {"minds_loss": False}),
    ],
)
def test_a_watch_fits_what_was_last_seen(seen, expected):
    assert expected.items() <= vars(Pings().gives(burst(**seen), burst(**seen)).task).items()


def test_only_a_burst_reports_a_change_and_a_second_confirms_it():
    pings = Pings().gives(check(), check(), check(rtt=LATE))
    assert (whys(pings.batch), pings.task.thorough, len(pings.kept)) == (
        ["a quick check saw a change"],
        True,
        2,
    )
    assert whys(pings.gives(burst(rtt=LATE)).batch) == ["to confirm a change"]
    assert (pings.task.thorough, pings.scheduler.busy()) == (True, True)
    assert whys(pings.gives(burst(rtt=LATE)).batch) == ["routine"]
    assert whys(pings.gives(check(rtt=LATE)).batch) == ["routine"]
    assert whys(pings.gives(check()).batch) == ["a quick check saw a change"]
    assert whys(pings.gives(burst()).batch) == ["routine"]


@pytest.mark.parametrize(
    ("result", "since"),
    [(PingAlarm(9, False), None), (PingAlarm(9, True), 9), (check(9, banner=Banner.NO_ANSWER), 9)],
)
def test_an_alarm_brings_a_burst_and_silence_a_look_at_the_map(result, since):
    pings = Pings().gives(check(), result)
    assert (type(pings.task), pings.task.thorough, pings.store.paths["a"].silent_since) == (
        ReachabilityProbe,
        True,
        since,
    )
    assert pings.scheduler.map_prompt == ("a fell silent, and may have a new address" if since else "")


def test_the_map_is_read_when_an_osd_starts_or_stops_answering_but_once_for_a_silence():
    pings = Pings().gives(silence())
    pings.scheduler.map_prompt = ""
    assert pings.gives(silence()).scheduler.map_prompt == ""
    assert len(pings.gives(check(banner=Banner.NO_ANSWER)).kept) == 2
    assert pings.gives(burst()).scheduler.map_prompt == "a went from no answer to answered"


@pytest.mark.parametrize("failing", [silence(), burst(loss=0.5)])
@pytest.mark.parametrize(("now", "pause"), [(24, 0), (25, 0.5), (70, 2), (1000, 5)])
def test_bursts_to_a_failing_path_slow_down(failing, now, pause):
    pings = Pings().gives(failing).gives(failing, now=now)
    if pause:
        assert (pings.batch.start, pings.batch.deadline) == ([], now + pause)
        pings.step(now + pause)
    assert (whys(pings.batch), pings.task.thorough) == (["the path is failing"], True)


def test_a_hosts_osds_are_watched_in_turn_while_all_is_well():
    pings = Pings(TWO_OSDS)
    assert [pings.gives(check()).task.endpoint for _ in range(3)] == [SECOND, osd(), SECOND]
    assert [pings.gives(burst(rtt=LATE)).task.endpoint for _ in range(2)] == [SECOND] * 2


def test_a_request_interrupts_a_watch_but_not_a_look_and_is_served_once():
    pings, asked = Pings(TWO_OSDS), {"a": ProbeRequest("why", thorough=True, endpoint=osd())}
    assert not pings.step(1, checks=asked).start
    watch = pings.gives(check()).task
    assert pings.step(11, checks=asked).cancel == [watch]
    assert vars(pings.task) == {"why": "why", **AIM, "thorough": True}
    pings.scheduler.finish(watch, PingAlarm(11, True), 11)
    pings.scheduler.finish(pings.task, burst(), 12)
    assert [type(task) for task in pings.step(12, checks=asked).start] == [ContinuousPing]


def test_a_request_does_not_swallow_a_due_burst_and_an_unknown_address_prompts_the_map():
    pings = Pings().gives(check())
    assert not pings.step(11, checks={"a": ProbeRequest("why")}).start[0].thorough
    pings.scheduler.finish(pings.task, check(rtt=LATE), 12)
    pings.step(12, checks={"a": ProbeRequest("why", endpoint=SECOND)})
    assert (pings.task.thorough, pings.task.endpoint) == (True, osd())
    assert pings.scheduler.map_prompt == "a peer knows 10.0.0.1:6804, and our map does not"


def test_a_new_address_is_watched_afresh_and_a_host_that_is_down_or_gone_not_at_all():
    pings = Pings("a", "b")
    first, second = pings.batch.start
    pings.store.note_map(
        mapped(host("a", Osd(1, True, (SECOND,))), host("c", Osd(3, False, (osd("c"),)))), 1, 1
    )
    pings.scheduler.finish(second, check(host="b"), 1)
    assert (pings.step(1).cancel, [task.endpoint for task in pings.batch.start]) == (
        [second, first],
        [SECOND],
    )
    pings.scheduler.finish(second, check(host="b"), 2)


def test_a_host_is_left_to_another_pool_only_while_all_is_well_with_it_here_too():
    pings = Pings()
    assert pings.scheduler.healthy() == set()
    pings.scheduler.finish(pings.task, check(), 1)
    assert (pings.step(1, pinged="a").start[0].pings, pings.scheduler.healthy()) == (False, {"a"})
    assert not pings.step(2, pinged="a").cancel
    assert (len(pings.step(3).cancel), pings.task.pings, pings.step(4).cancel) == (1, True, [])
    pings.gives(burst(rtt=LATE))
    pings.scheduler.finish(pings.task, burst(rtt=LATE), 11)
    assert (pings.step(11, pinged="a").start[0].pings, pings.scheduler.healthy()) == (True, set())


def watched(pings, now, **plan):
    """Lets every look end well, and gives the hosts that are pinged after a step."""
    pings.running = getattr(pings, "running", pings.batch.start)
    for task in pings.running:
        pings.scheduler.finish(task, check(host=task.host), now)
    pings.running = pings.step(now, **plan).start
    return "".join(sorted(task.host for task in pings.running))


def test_three_hosts_are_watched_at_a_time_those_of_the_plan_and_the_others_in_turn():
    pings = Pings(*"abcde")
    assert [watched(pings, now) for now in (19, 20, 40)] == ["abc", "ade", "bcd"]
    assert pings.batch.deadline == 60
    assert [watched(pings, now, watch=("a", "gone")) for now in (60, 80, 100)] == ["ad", "ae", "a"]
    assert watched(pings, 60, watch=tuple("abce")) == watched(pings, 60, watch=tuple("abcde")) == "abcde"
    assert Pings(*"abc").batch.deadline == math.inf


@pytest.mark.parametrize("result", [None, PingAlarm(1, False), burst(rtt=LATE)])
def test_a_host_in_mid_change_does_not_lose_its_turn(result):
    pings = Pings(*"bacdef")
    if result:
        pings.scheduler.finish(pings.batch.start[1], result, 1)
    assert ("a" in [task.host for task in pings.step(20).start], pings.batch.cancel) == (bool(result), [])
