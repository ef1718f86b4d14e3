from dataclasses import replace
from functools import partial

import pytest

from agent.node.schedule.maps import MapScheduler
from agent.node.schedule.tasks import MapResult
from agent.rules.inputs import Fleet, OsdPod
from probes.ceph.osdmap import Osd, OsdMap
from probes.results import Cause, ProbeError
from tests.node.schedule.given import PACE, Dice, host, mapped, stepped, store, whys
from tests.rules.given import NIC, check, osd, silence, storage_node

WELL, FAILED = mapped(host()), MapResult(OsdMap(None, ProbeError(Cause.MONITORS_UNREACHABLE, "no")), {})
POD = OsdPod(False, "u", "1")
CHANGED = "the cluster's OSD hosts have changed"


class Maps:
    def __init__(self, first=WELL, intervals=PACE):
        self.store, self.fleet, self.now = store(), Fleet(), 0
        self.scheduler = MapScheduler(self.store, intervals, Dice())
        assert self.next(first) == (0, "routine")

    def step(self, now):
        return stepped(partial(self.scheduler.step, self.fleet), now)

    def next(self, gives=WELL):
        """How long it is until the map is read, and why."""
        last, batch = self.now, self.step(self.now)
        if not batch.start:
            self.now = batch.deadline
            batch = self.step(self.now)
        assert not self.step(self.now + 1e6).start
        self.scheduler.finish(gives, self.now)
        return pytest.approx(self.now - last), *whys(batch)

    def hear(self, *peers, pods=()):
        self.fleet = Fleet(peers, osd_pods=dict(pods))
        self.scheduler.hear(self.fleet, self.now)
        return self


def test_the_map_is_read_seldom_and_soon_after_the_earliest_prompt():
    maps = Maps()
    maps.store.note_check("a", check())
    assert (maps.next(), maps.store.mapped_at) == ((900, "routine"), 900)
    for why, at in (("late", 920), ("early", 910), ("later", 930)):
        maps.scheduler.prompt(why, at)
    assert maps.next() == (10, "early")
    maps.scheduler.prompt("at once", 910)
    assert [maps.next(), maps.next()] == [(0.5, "at once"), (900, "routine")]
    assert Maps(intervals=PACE._replace(map=0.1)).next()[0] == 0.1


@pytest.mark.parametrize(
    "gives",
    [
        FAILED,
        mapped(host(), write_error=FAILED.found.error),
        mapped(host(uncovered=True)),
        mapped(host("a", Osd(97, False, (osd(),)))),
    ],
)
def test_trouble_is_retried_less_and_less_often_and_a_prompt_starts_over(gives):
    maps = Maps()
    maps.next(gives)
    assert [maps.next(gives) for _ in range(2)] == [(gap, "Ceph or an OSD is not well") for gap in (2, 3)]
    assert [maps.next(gives)[0] for _ in range(10)][-1] == 60
    maps.scheduler.prompt("news", maps.now)
    assert [maps.next(gives)[0] for _ in range(2)] == [0.5, 2]


def test_a_host_that_a_map_brings_has_just_joined():
    maps = Maps()
    maps.next(mapped(host(), host("b")))
    assert maps.store.paths["b"].returned_at == 900


def test_a_first_map_and_a_silent_osd_are_asked_after():
    maps = Maps(FAILED)
    assert [maps.next(FAILED)[0] for _ in range(10)][-1] == 20
    maps = Maps()
    for each in (check(), check(), silence()):
        maps.store.note_check("a", each)
    assert maps.next()[0] == 2


@pytest.mark.parametrize("hint", [{"peers": [storage_node("b")]}, {"pods": {5: POD}}])
def test_an_osd_that_the_map_lacks_is_expected_for_ten_minutes(hint):
    maps = Maps().hear(*hint.get("peers", ()), pods=hint.get("pods", ()))
    assert maps.next() == (1.5, CHANGED)
    maps.scheduler.hear(maps.fleet, maps.now)
    assert [maps.next() for _ in range(21)] == [(30, "an OSD is expected")] * 20 + [(900, "routine")]


def test_what_agrees_with_the_map_or_comes_from_the_dead_is_no_hint():
    maps = Maps().hear(storage_node("a"), storage_node("b", alive=False), pods={97: POD})
    assert maps.next() == (900, "routine")
    assert [maps.hear().next(), maps.next()] == [(1.5, CHANGED), (900, "routine")]


def test_a_pod_that_changes_is_a_new_hint_and_one_from_before_the_first_map_is_not_lost():
    maps = Maps(FAILED).hear(pods={5: POD})
    assert maps.next()[0] == 2
    assert maps.hear(pods={5: POD}).next()[1] == CHANGED
    assert maps.hear(pods={5: POD._replace(version="2")}).next()[1] == CHANGED


@pytest.mark.parametrize(
    ("pod", "link", "ours"),
    [
        (None, None, False),
        (POD, NIC, False),
        (POD._replace(here=True), None, True),
        (None, replace(NIC, local=True), True),
    ],
)
def test_only_its_own_agent_looks_out_for_an_osd_that_is_out(pod, link, ours):
    routes = {osd("b").address: link} if link else {}
    maps = Maps(mapped(host(), up_but_out=(Osd(5, True, (osd("b"),)),), routes=routes))
    maps.fleet = Fleet(osd_pods={5: pod} if pod else {})
    assert maps.next() == ((30, "osd.5 runs here, and may come back in") if ours else (900, "routine"))


def test_routes_are_looked_up_after_each_link_event_one_lookup_at_a_time():
    maps = Maps()
    maps.scheduler.link_changed()
    assert [vars(task) for task in maps.step(1).start] == [
        {"why": "a link changed", "addresses": {osd().address}}
    ]
    maps.scheduler.link_changed()
    assert not maps.step(2).start
    for expected in (["a link changed"], []):
        maps.scheduler.finish_routes()
        assert whys(maps.step(3)) == expected
