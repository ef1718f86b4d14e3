"""A watch, against the API server in memory."""

import pytest

from agent.kube.api import NODES
from agent.kube.errors import ApiError
from agent.kube.informer import Informer
from tests.fake.server import FakeApi, FakeKube


class Watching:
    def __init__(self):
        self.kube = FakeKube()
        self.api, self.changes = FakeApi(self.kube), 0
        query = {"labelSelector": "tier=far"}
        self.informer = Informer(
            self.api, "nodes", NODES, query, self._name, self._changed, clock=self.kube.clock
        )

    def _name(self, raw):
        return raw["metadata"]["name"]

    def _changed(self):
        self.changes += 1

    def add(self, *names):
        for name in names:
            self.kube.request("POST", NODES, {"metadata": {"name": name, "labels": {"tier": "far"}}})

    def seen(self):
        self.informer.step()
        return sorted(self.informer.values())

    def fail(self, error, times=1):
        def before(request):
            raise error

        self.api.before = before
        for _ in range(times):
            self.informer.step()
        self.api.before = lambda request: None


@pytest.fixture
def watching():
    return Watching()


def test_it_lists_once_and_then_follows_only_what_it_keeps(watching):
    watching.add("a")
    assert not watching.informer.is_current()
    assert watching.seen() == ["a"] and watching.informer.is_current()
    watching.add("b")
    watching.kube.merge(f"{NODES}/a", {"metadata": {"labels": {"tier": "near"}}})
    assert (watching.seen(), watching.changes) == (["b"], 3)
    watching.kube.merge(f"{NODES}/b", {"spec": {"unschedulable": True}})
    assert (watching.seen(), watching.changes, len(watching.api.requests)) == (["b"], 3, 1)


def test_after_a_failure_it_is_not_current_until_it_has_listed_again(watching):
    watching.seen()
    watching.fail(ApiError(0, "connection refused"))
    watching.add("a")
    assert not watching.informer.is_current()
    assert (watching.seen(), watching.informer.is_current(), len(watching.api.requests)) == (["a"], True, 2)


def test_a_version_that_is_too_old_is_no_failure(watching):
    watching.seen()
    watching.fail(ApiError(410, "too old"))
    watching.add("a")
    assert watching.informer.is_current() and watching.seen() == ["a"]
    assert len(watching.api.requests) == 2


def test_it_waits_longer_after_each_failure_and_as_long_as_the_server_asks(watching):
    watching.fail(ApiError(500, "down"), times=12)
    pauses = watching.kube.clock.slept
    assert pauses[0] <= 0.2 and 7.5 <= pauses[-1] <= 15
    watching.fail(ApiError(429, "too many requests", retry_after=40))
    assert watching.kube.clock.slept[-1] == 40


def test_past_its_limit_it_stops_following_until_the_limit_is_lifted(watching):
    watching.informer.limit(2)
    watching.seen()
    watching.add(*"abcde")
    assert watching.seen() == [*"abc"]
    watching.informer.limit(None)
    watching.informer.step()
    assert watching.seen() == [*"abcde"] and not watching.informer.overflowed
