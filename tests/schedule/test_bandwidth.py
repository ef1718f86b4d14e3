import math
from functools import partial

import pytest

from agent.policy.outputs import Plan, ProbeRequest
from agent.schedule.bandwidth import BandwidthScheduler
from agent.schedule.orders import Train, Wire
from tests.policy.given import RULES, M, ceiling, osd, read
from tests.schedule.given import PACE, Dice, host, mapped, stepped, store, whys

ASKED = {"gone": ProbeRequest("no"), "a": ProbeRequest("why")}
HIGH = ceiling(10_000 * M)


class Sounding:
    def __init__(self, *hosts, pace=PACE):
        self.store = store(*hosts or "a")
        self.scheduler = BandwidthScheduler(self.store, RULES, pace, Dice(), 0.25, 0)

    def step(self, now, may_check=True, **plan):
        return stepped(
            partial(self.scheduler.step, Plan(**{"judged": ("gone", *self.store.paths), **plan}), may_check),
            now,
        )

    def wires(self, now, tripped=(), **plan):
        (order,) = self.step(now, **plan).start
        self.scheduler.finish_tripwire(tripped)
        return order.wires

    def train(self, now, gives, **plan):
        found = whys(self.step(now, **plan))
        self.scheduler.finish_train(gives, now)
        return found


def test_the_tripwire_goes_round_the_judged_hosts_that_a_link_leads_to():
    sounding = Sounding(*"abcde")
    assert (sounding.step(0).start, sounding.step(0).deadline) == ([], 22.5)
    rounds = [sounding.wires(now, own_hosts=("e",)) for now in (22.5, 52.5)]
    assert ["".join(wire.host for wire in each) for each in rounds] == ["dab", "cda"]
    assert rounds[0][1] == Wire("a", osd().address, 2000 * M, rising=False)
    assert sounding.step(53).deadline == 82.5
    assert not sounding.step(100, judged=()).start
    assert (whys(sounding.step(100)), sounding.step(200).start) == (["routine"], [])


def test_links_between_osd_hosts_get_every_other_round():
    sounding = Sounding(*"abc")
    for name in "bc":
        sounding.store.note_ceiling(name, ceiling())
    rounds = [sounding.wires(now, judged=("a",), links=("b", "c")) for now in (30, 60, 90, 120)]
    assert ["".join(wire.host for wire in each) for each in rounds] == ["b", "aaa", "c", "aaa"]
    assert (sounding.step(200, may_check=False).start, len(sounding.wires(200, judged=(), links=("a",)))) == (
        [],
        3,
    )


def test_slow_paths_are_sounded_for_a_repair_and_more_often_while_fio_is_wanted():
    sounding = Sounding(*"abc")
    for name in "ab":
        sounding.store.note_ceiling(name, ceiling())
    assert [sounding.wires(now) for now in (30, 60)] == [
        (Wire(name, osd(name).address, 800 * M, True),) for name in "ba"
    ]
    assert [sounding.step(61, reads={"gone": ASKED["a"], name: ASKED["a"]}).deadline for name in "ac"] == [
        70,
        90,
    ]


@pytest.mark.parametrize(
    ("last", "rising"), [(ceiling(900 * M), True), (ceiling(math.inf), False), (None, False)]
)
def test_a_path_that_fio_proved_slow_is_sounded_for_a_repair_too(last, rising):
    sounding = Sounding()
    sounding.store.note_ceiling("a", last)
    assert (sounding.wires(30, slow=("a",))[0].rising, sounding.wires(60)[0].rising) == (rising, False)


def test_a_train_that_the_plan_asks_for_goes_first():
    sounding = Sounding()
    (order,) = sounding.step(100, trains=ASKED).start
    assert (type(order), order.why, order.host, order.load_limit) == (Train, "why", "a", 500 * M)
    sounding.scheduler.finish_train(HIGH, 101)
    assert (sounding.store.paths["a"].ceiling, whys(sounding.step(101))) == (HIGH, ["routine"])


@pytest.mark.parametrize(
    ("gives", "kept"),
    [
        (ceiling(9e9, 2.9, disturbed=True), False),
        (ceiling(9e9, 3, disturbed=True), True),
        (ceiling(at=1, disturbed=True), True),
    ],
)
def test_a_disturbed_train_that_shows_nothing_is_tried_again_for_three_seconds(gives, kept):
    sounding = Sounding()
    sounding.train(0, gives, trains=ASKED)
    assert sounding.store.paths["a"].ceiling == (gives if kept else None)
    assert (sounding.step(0.2).deadline, whys(sounding.step(0.3))) == ((22.5, []) if kept else (0.3, ["why"]))


def test_every_kind_of_train_is_tried_again():
    tripped, refuted = Sounding(), Sounding()
    tripped.wires(30, tripped=("a",))
    refuted.store.note_ceiling("a", ceiling())
    refuted.store.note_read("a", read())
    for sounding in (tripped, refuted):
        assert sounding.train(31, ceiling(9e9, 31, disturbed=True)) == whys(sounding.step(32)) != []


def test_each_refuted_ceiling_is_taken_again_once():
    sounding = Sounding("a", "b")
    for name in "ab":
        sounding.store.note_ceiling(name, ceiling())
        sounding.store.note_read(name, read())
    assert [len(sounding.train(21, ceiling(at=21))) for _ in range(3)] == [1, 1, 0]


def test_a_host_without_a_route_is_tried_all_the_same():
    sounding = Sounding()
    sounding.store.note_routes({}, 0)
    assert sounding.step(0, trains=ASKED).start[0].nics == ()


def test_a_train_to_a_host_that_has_gone_is_dropped():
    sounding = Sounding("a", "b")
    sounding.step(0, trains=ASKED)
    sounding.store.note_map(mapped(host("b")), 1, 1)
    sounding.scheduler.finish_train(HIGH, 1)
    sounding.wires(30, tripped=("b", "a"))
    assert [order.host for order in sounding.step(31).start] == ["b"]


def trains_after(sounding, alarms, start=0):
    """Which of so many alarms in a row bring a train."""
    found = []
    for number in range(1, alarms + 1):
        sounding.wires(now := (start + number) * 100, tripped=("a", "a"))
        if whys(sounding.step(now)) == ["the tripwire tripped"]:
            sounding.scheduler.finish_train(HIGH, now)
            found.append(number)
    return found


def test_a_wire_that_always_trips_brings_fewer_and_fewer_trains_until_something_changes():
    sounding = Sounding()
    assert trains_after(sounding, 100) == [1, 2, 4, 8, 16, 32, 64, 96]
    sounding.wires(20_000)
    assert trains_after(sounding, 5, start=200) == [1, 2, 4]
    sounding.train(30_000, ceiling(), trains=ASKED)
    assert trains_after(sounding, 1, start=300) == [1]
    assert trains_after(sounding, 1, start=301) == [1]


@pytest.mark.parametrize(("gives", "kept"), [(ceiling(at=21), ceiling()), (HIGH, HIGH)])
def test_a_ceiling_that_fio_refutes_is_taken_once_more_and_replaced_only_by_a_higher(gives, kept):
    sounding = Sounding()
    sounding.store.note_ceiling("a", ceiling())
    sounding.store.note_read("a", read())
    assert sounding.train(21, gives) == ["fio found it faster than large pings did"]
    assert sounding.store.paths["a"].ceiling == kept
    assert [wire.rising for wire in sounding.wires(30)] == [False] * 3


@pytest.mark.parametrize(("rate", "hinted"), [(1250 * M, True), (1249 * M, False), (math.inf, False)])
def test_a_train_that_gains_on_the_last_hints_at_the_repair_of_a_path_that_fio_found_slow(rate, hinted):
    sounding = Sounding()
    sounding.store.note_ceiling("a", ceiling(1000 * M))
    sounding.store.note_read("a", read(own=800 * M))
    sounding.wires(30, tripped=("a",), slow=("a",))
    sounding.train(31, ceiling(rate, 31, rtt=0.001))
    assert (sounding.store.paths["a"].hinted_at == 31) is hinted
