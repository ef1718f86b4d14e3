"""What looks for a slowdown every few seconds, what it costs, and what follows a hint."""

import math
from functools import partial

import pytest

from agent.policy.clock import NEVER
from agent.policy.means import BallastUse
from agent.policy.outputs import Plan, ProbeRequest
from agent.schedule import budget
from agent.schedule.bandwidth import BandwidthScheduler
from agent.schedule.hints import HintLimiter
from agent.schedule.orders import Ballast, Calibrate, Pace, Train, Tripwire
from agent.schedule.tenants import TenantScheduler
from probes.network import ballast
from tests.policy.given import RULES, M, calibrated, ceiling, check, osd, read, silence
from tests.schedule.given import MIB, Dice, stepped, store

DEFAULTS = Pace(1, 20, 50, 900, 1, 50 * MIB, 125 * MIB)
PLAIN, BUCKET = calibrated(True, 0, 0, 0), calibrated(True, 0, 0.005, 0.02)
BLIND, DEEP = BUCKET._replace(fragments=False), calibrated(True, 0, 0, 0.02)
HOUR = 3600


class Watch:
    def __init__(self, calibration=BUCKET, hosts="a", pace=DEFAULTS):
        self.store, self.calibration, self.now, self.delay = store(*hosts), calibration, 0, 0.0
        self.ceiling = partial(ceiling, 10_000 * M, rtt=0.0002)
        for host in hosts:
            self.store.note_read(host, read(0))
        self.scheduler = BandwidthScheduler(self.store, RULES, pace, Dice(), 0, 0)
        self.plan = {"judged": tuple(hosts), "speed_checked": tuple(hosts)}

    def run(self, seconds):
        """Each order with its time. All end at once."""
        done, end, scheduler = [], self.now + seconds, self.scheduler
        while self.now <= end:
            agenda = stepped(partial(scheduler.step, Plan(**self.plan), True), self.now)
            match order := next(iter(agenda.start), None):
                case Calibrate():
                    scheduler.finish_calibration(self.calibration, self.now)
                case Ballast():
                    scheduler.finish_ballast(order, self.delay, self.now)
                case Tripwire():
                    scheduler.finish_tripwire(())
                case Train():
                    scheduler.finish_train(self.ceiling(self.now), self.now)
                case None:
                    self.now = agenda.deadline
                    continue
            done.append((round(self.now), order))
        self.now = end
        return done

    def times(self, seconds, kind):
        return [at for at, order in self.run(seconds) if isinstance(order, kind)]

    @property
    def hinted_at(self):
        return self.store.paths["a"].hinted_at


def cost(order):
    if isinstance(order, Tripwire):
        return len(order.wires) * budget.PING_BYTES
    return order.size if isinstance(order, Ballast) else 12 * budget.PING_BYTES * isinstance(order, Train)


def hourly(watch):
    watch.run(10 * HOUR)
    return sum(cost(order) for _, order in watch.run(10 * HOUR)) / 10 / MIB


def test_a_path_is_calibrated_once_a_day_and_the_hosts_take_turns_at_ballast():
    watch = Watch(hosts="ab")
    watch.store.note_check("b", check(host="b", loss=None))
    (_, calibrating), *sent = watch.run(40)
    assert (type(calibrating), calibrating.host, calibrating.by_tcp) == (Calibrate, "a", False)
    assert [(at, o.host, o.size, o.by_tcp, o.tail, o.level) for at, o in sent] == [
        (at, host, ballast.SHALLOW, host == "b", False, 0.0003)
        for at, host in ((13, "b"), (26, "a"), (39, "b"))
    ]
    assert len(watch.times(24 * HOUR, Calibrate)) == 1
    watch.plan["cohosted"] = True
    assert len(watch.times(100, Calibrate)) == 1


def test_calibration_waits_for_a_fast_read_and_for_fio_and_for_a_quiet_nic():
    unread, busy, loaded = Watch(), Watch(), Watch(calibration=None)
    unread.store.note_read("a", read(1, 900 * M))
    busy.plan["reads"] = {"a": ProbeRequest("why")}
    assert [each.times(30, Calibrate) for each in (unread, busy, loaded)] == [[], [], [13, 26]]


def test_a_plain_link_gets_one_large_ping_and_without_ballast_every_link_does():
    for watch in (Watch(PLAIN), Watch(pace=DEFAULTS._replace(ballast=BallastUse.NEVER))):
        done = [(at, order.wires) for at, order in watch.run(30) if not isinstance(order, Calibrate)]
        assert done == [(at, (("a", osd().address, 2000 * M, False),)) for at in (13, 26)]


@pytest.mark.parametrize(("calibration", "tail"), [(DEEP, True), (DEEP._replace(fragments=False), False)])
def test_a_deep_bucket_gets_deep_ballast_every_fifty_seconds(calibration, tail):
    done = [
        (at, order.size, order.tail)
        for at, order in Watch(calibration).run(120)
        if isinstance(order, Ballast)
    ]
    assert done == [(50, ballast.DEEP, tail), (100, ballast.DEEP, tail)]


@pytest.mark.parametrize(
    ("calibration", "pace", "most", "gap"),
    [
        (BUCKET, DEFAULTS, 40, 13),
        (BLIND, DEFAULTS, 40, 13),
        (PLAIN, DEFAULTS, 40, 13),
        (DEEP, DEFAULTS, 115, 50),
        (DEEP, DEFAULTS._replace(deep_budget=50 * MIB), 40, 140),
        (BUCKET, DEFAULTS._replace(budget=10 * MIB), 8, 70),
    ],
)
def test_the_watch_keeps_to_its_share_and_is_as_quick_as_that_allows(calibration, pace, most, gap):
    watch = Watch(calibration, pace=pace)
    assert 0.9 * most < hourly(watch) <= most * 1.01
    assert len(watch.run(HOUR)) >= HOUR // gap


def test_the_tripwire_gets_what_is_left_and_is_not_sent_where_fragments_are_dropped():
    assert [len(Watch(calibration).times(HOUR, Tripwire)) for calibration in (BUCKET, BLIND)] == [6, 0]


def test_false_alarms_slow_the_watch_and_do_not_raise_its_cost():
    class Noisy(Watch):
        delay = property(lambda self: 0.01 * (int(self.now) % 2), lambda self, value: None)

    assert hourly(Noisy()) <= 40


def test_a_long_wait_is_checked_three_times_and_is_the_usual_one_until_it_ends():
    watch = Watch()
    watch.delay = 0.001
    assert (watch.times(100, Train), watch.hinted_at) == ([13, 26, 39], NEVER)
    watch.delay = 0
    watch.run(13)
    watch.delay = 0.001
    assert len(watch.times(13, Train)) == 1


@pytest.mark.parametrize(("calibration", "gap"), [(BLIND, 13), (DEEP, 50)])
def test_where_no_train_could_show_it_fio_is_asked(calibration, gap):
    watch = Watch(calibration)
    watch.delay = math.inf
    assert (watch.times(gap, Train), watch.hinted_at) == ([], watch.now)


@pytest.mark.parametrize(("disturbed", "hinted_at"), [(False, 13), (True, NEVER)])
def test_and_so_it_is_when_fragments_have_only_now_begun_to_vanish(disturbed, hinted_at):
    watch = Watch()
    watch.delay, watch.ceiling = 0.001, partial(ceiling, math.inf, disturbed=disturbed)
    watch.run(20)
    assert watch.hinted_at == hinted_at


def test_a_path_that_is_known_to_be_bad_is_not_checked():
    cut, capped, slow = Watch(), Watch(), Watch()
    cut.store.note_check("a", silence())
    capped.store.note_ceiling("a", ceiling(at=1))
    slow.store.note_read("a", read(1, 800 * M))
    slow.plan["reads"] = {"a": ProbeRequest("why")}
    assert [each.times(40, Ballast) for each in (cut, capped, slow)] == [[], [], []]


def test_the_shares_leave_a_tenth_and_a_larger_budget_goes_to_fio():
    def per_hour(size):
        return [round(each * HOUR / MIB, 1) for each in budget.shares(DEFAULTS._replace(budget=size * MIB))]

    assert (per_hour(50), per_hour(1000)) == ([40, 3.3, 1.7, 10], [63.6, 200, 100, 200])


def doubted(hints, held, now, finds=2000 * M):
    """When a hint that is heard `now` is passed on."""
    hints.hear("a")
    while (agenda := stepped(hints.step, now)).deadline > now:
        now = agenda.deadline
    held.note_read("a", read(now, finds))
    return held.paths["a"].hinted_at


def test_hints_that_prove_false_wait_longer_until_one_is_true_or_they_rest():
    hints = HintLimiter(held := store("a"), RULES)
    assert [doubted(hints, held, 0) for _ in range(4)] == [0, 15, 60, 195]
    assert [doubted(hints, held, 200, 90 * M), doubted(hints, held, 601), doubted(hints, held, 602)] == [
        600,
        601,
        616,
    ]
    assert [doubted(hints, held, 616 + 5 * HOUR) - 5 * HOUR for _ in range(2)] == [616, 631]


def test_tenants_are_listened_to_on_the_paths_that_fio_is_not_at():
    def step(now, **plan):
        return stepped(partial(scheduler.step, Plan(speed_checked=("a", "b"), **plan)), now)

    scheduler = TenantScheduler(held := store("a", "b"), RULES, DEFAULTS)
    (first,) = step(0).start
    assert (first.hosts, first.interval, first.level, step(1).start) == (
        {osd(): "a", osd("b"): "b"},
        13,
        500 * M,
        [],
    )
    agenda = step(2, reads={"b": ProbeRequest("why")})
    assert (agenda.cancel, agenda.start[0].hosts) == ([first], {osd(): "a"})
    scheduler.finish(first, None)
    scheduler.finish(agenda.start[0], "a")
    (last,) = step(3).start
    assert (held.paths["a"].hinted_at, scheduler.works) == (3, True)
    scheduler.finish(last, None)
    assert (step(4).start, scheduler.works) == ([], False)


@pytest.mark.parametrize(
    ("last", "asked", "checked"), [(2000 * M, True, True), (90 * M, False, True), (90 * M, True, False)]
)
def test_speed_checks_rest_only_while_fio_follows_up_a_slow_read(last, asked, checked):
    watch = Watch()
    watch.store.note_read("a", read(0, last))
    watch.plan["reads"] = {"a": ProbeRequest("why")} if asked else {}
    assert bool(watch.times(40, Ballast)) is checked


def test_a_capped_path_that_fio_waits_on_is_watched_for_a_repair():
    watch = Watch()
    watch.store.note_ceiling("a", ceiling(at=1))
    watch.plan["reads"] = {"a": ProbeRequest("why")}
    assert [(at, order.wires[0].rising) for at, order in watch.run(25)] == [(10, True), (20, True)]
