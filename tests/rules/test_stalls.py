import pytest

from agent.rules import stalls, storage
from agent.rules.state import StorageHealth
from tests.rules.given import LATE, check, down, evidence, good, timings

OK, STALLED = 0.0004, 0.045


def is_stalling(found, was=False, **facts):
    return stalls.is_stalling(found, good(**facts), stalls.READ_ALLOWANCE, was)


@pytest.mark.parametrize(
    ("seconds", "begins", "lasts"),
    [
        ([], False, True),
        ([OK] * 7, False, True),
        ([OK] * 7 + [STALLED], False, False),
        ([OK] * 6 + [STALLED] * 2, False, True),
        ([STALLED] * 3, False, True),
        ([OK, STALLED] * 4, True, True),
    ],
)
def test_a_stall_takes_four_sluggish_timings_of_eight_and_lasts_while_there_are_two(seconds, begins, lasts):
    assert [is_stalling(timings(*seconds), was) for was in (False, True)] == [begins, lasts]


@pytest.mark.parametrize(
    ("around", "facts"),
    [
        ({"waited": 0.04}, {}),
        ({"rtt": 0.01}, {}),
        ({"rtt": None}, {}),
        ({}, {"checks": (check(rtt=LATE, jitter=LATE),)}),
        ({}, {"checks": (check(0),)}),
    ],
    ids=["our CPUs", "a queue", "a lost ping", "an earlier queue", "no check of the MTU since"],
)
def test_the_osd_is_not_blamed_for_what_something_else_may_explain(around, facts):
    assert not is_stalling(timings(*[STALLED] * 8, **around), **facts)


def test_a_host_stalls_until_it_is_quick_or_down_and_the_end_is_noted():
    def follow(old, *paths):
        return storage.follow_timings(old, evidence(*paths), False, 30)

    stalling = follow(StorageHealth(), good(timings=timings(*[STALLED] * 4)), good("b"))
    assert stalling == StorageHealth(stalling_hosts=("a",)) == follow(stalling)
    for over in (good(timings=timings(*[OK] * 8)), down()):
        assert follow(stalling, over, good("b")) == StorageHealth(slow_until={"a": 30})


@pytest.mark.parametrize(
    ("seconds", "writing", "stalls_"), [(0.3, True, True), (STALLED, True, False), (0.3, False, False)]
)
def test_writes_have_a_longer_allowance_since_they_wait_for_disks(seconds, writing, stalls_):
    given = evidence(good(), write_timings=timings(*[seconds] * 4))
    assert storage.follow_timings(StorageHealth(), given, writing, 30).stalling_writes is stalls_
