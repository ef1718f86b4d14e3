import math
from functools import partial

import pytest

from agent.node.schedule.fleet import FleetView, WatchedPeers
from agent.node.schedule.tasks import PeerSample
from agent.rules.inputs import Fleet, OsdPod
from agent.rules.outputs import PeerRequest
from tests.node.schedule.given import stepped, whys
from tests.rules.given import incident, peer, storage_node

ROSTER = PeerSample((peer("me"), peer("w"), peer("node-a")), 7)


def step(view, now, reason=None, **needs):
    return stepped(partial(view.step, PeerRequest(reason, **needs)), now)


def listed():
    view = FleetView("me", polls=True, crowd=2)
    assert whys(step(view, 0)) == ["a verdict hangs on other nodes"]
    view.finish(ROSTER, 1)
    return view


def test_nothing_is_decided_before_the_first_roster_unless_there_is_no_fleet():
    view = FleetView("me", polls=True, crowd=2)
    assert (len(step(view, 0).start), step(view, 5).start) == (1, [])
    view.finish(None, 5)
    assert (view.ready, step(view, 5).deadline, listed().ready) == (False, 5.45, True)
    alone = FleetView("me", polls=False, crowd=2)
    assert (alone.ready, step(alone, 0, "reason").start, alone.fleet(1e6)) == (True, [], Fleet())


def test_the_fleet_joins_the_watches_to_the_roster_and_leaves_this_node_out():
    view, pods = listed(), {1: OsdPod(True, "u", "1")}
    view.see(WatchedPeers([storage_node()], {"me": [incident(id="mine")], "w": [incident()], "x": []}, pods))
    peers = peer("w", degraded=True), storage_node()
    assert view.fleet(20) == Fleet(peers, (incident(seen_at=20),), 2, 7, True, True, pods)
    view.see(WatchedPeers([], {"w": [incident(), incident(id="i2")]}, {}))
    assert ([each.seen_at for each in view.fleet(30).incidents], view.fleet(30).has_rook) == ([20, 30], True)


def test_the_fleet_is_the_same_object_until_something_changes_or_the_roster_ages():
    view = listed()
    first = view.fleet(1)
    view.see(WatchedPeers())
    view.finish(ROSTER, 2)
    assert view.fleet(59.9) is first
    view.finish(ROSTER._replace(nodes=8), 2)
    assert (view.fleet(59.9).nodes, view.fleet(60).peer_sample_fresh) == (8, False)


def test_polls_slow_down_while_a_reason_stands_and_start_over_with_a_new_one():
    view, now, gaps = listed(), 10, []
    assert (step(view, now).start, step(view, now).deadline) == ([], math.inf)
    for _ in range(14):
        assert step(view, now, "reason").start
        view.finish(ROSTER, now)
        gaps.append((deadline := step(view, now, "reason").deadline) - now)
        last, now = now, deadline
    assert (*gaps[:2], gaps[-1]) == pytest.approx((0.45, 0.675, 30))
    assert step(view, last, "another").deadline == last + 0.3


CROWD = WatchedPeers(complaints={name: [incident()] for name in "xyz"})
OVERFLOWED = CROWD._replace(overflowed=True)


def test_past_a_crowd_the_count_is_a_guess_until_it_is_asked_for():
    def known(now):
        fleet = view.fleet(now)
        return fleet.others_degraded, fleet.counted, fleet.overflowed, len(fleet.incidents)

    view = listed()
    view.see(OVERFLOWED)
    assert (known(10), [task.count for task in step(view, 10, "why", count=True).start]) == (
        (2, False, True, 0),
        [True],
    )
    view.finish(ROSTER._replace(degraded=40), 10)
    assert (known(69), known(70)) == ((39, True, True, 0), (39, False, True, 0))
    assert step(view, 70, "why").start[0].count is False
    view.finish(ROSTER, 70)
    assert known(70) == (39, False, True, 0)
    view.finish(ROSTER._replace(degraded=40), 70)
    view.see(CROWD)
    assert known(70) == (3, True, False, 3)
    view.see(OVERFLOWED)
    assert known(70) == (2, False, True, 0)


@pytest.mark.parametrize(("needs", "at"), [({}, 8), ({"on_call": True}, 0.3), ({"count": True}, 0.3)])
def test_a_crowd_is_polled_slowly_except_by_witnesses_and_for_a_first_count(needs, at):
    view = listed()
    view.see(OVERFLOWED)
    assert step(view, 0.1, **needs).deadline == at


def test_a_witness_hears_all_once_a_new_roster_shows_that_it_is_one_and_while_there_is_a_crowd():
    def hears(watched, on_call=True):
        view.see(watched)
        step(view, 10, on_call=on_call)
        return view.hears_all

    view = listed()
    assert not hears(OVERFLOWED)
    view.finish(ROSTER, 10)
    assert (step(view, 100).start, hears(OVERFLOWED), hears(CROWD), hears(CROWD, False)) == (
        [],
        True,
        True,
        False,
    )
    assert not hears(WatchedPeers(complaints={"x": [], "y": []}))
