"""Fences and the marking of silent agents, on the cluster in memory."""

import pytest

from agent.kube.errors import ApiError
from lab.kube import NAMESPACE
from lab.verdicts import declare
from tests.controller.scene import OURS, SOURCE, Scene
from tests.fake.bed import FakeBed

QUOTAS = f"/api/v1/namespaces/{NAMESPACE}/resourcequotas"
MINUTE = 60


@pytest.fixture
def bed():
    return FakeBed(heartbeat="5m", rescue={})


@pytest.fixture
def scene(bed):
    return Scene(bed)


def wait_fenced(scene, *names):
    scene.until("the fences", lambda: scene.ours("fence") == list(names), timeout=20)


def test_a_fence_follows_the_verdict_and_comes_back_when_it_is_deleted(scene):
    scene.declare()
    wait_fenced(scene, SOURCE)
    scene.kube.request("DELETE", OURS + "fence")
    wait_fenced(scene, SOURCE)
    declare(scene.kube, SOURCE, "network")
    wait_fenced(scene)


def test_an_outdated_fence_goes_only_once_its_successor_stands(bed, scene):
    scene.declare()
    wait_fenced(scene, SOURCE)
    bed.config = FakeBed(fence={"enabled": True, "image": "newer"}).config
    bed.api.after = lambda request: scene.ours("fence") or pytest.fail("the node was open")
    bed.start_steer()
    bed.run(5)
    assert [pod["spec"]["containers"][0]["image"] for pod in bed.kube.all("pods")] == ["newer"]


def test_a_quota_on_requests_and_limits_lets_a_fence_in(scene):
    hard = dict.fromkeys(["requests.cpu", "requests.memory", "limits.cpu", "limits.memory"], "1")
    scene.kube.request("POST", QUOTAS, {"metadata": {"name": "q"}, "spec": {"hard": hard}})
    scene.declare()
    wait_fenced(scene, SOURCE)


def test_a_fence_that_is_refused_has_an_event_and_a_metric_until_it_stands(bed, scene):
    scene.kube.request("POST", QUOTAS, {"metadata": {"name": "q"}, "spec": {"hard": {"pods": "0"}}})
    scene.declare()
    bed.run(10)
    (event,) = bed.kube.all("events")
    assert (event["reason"], event["involvedObject"]["name"]) == ("FenceMissing", SOURCE)
    assert event["message"].endswith("exceeded quota: q") and bed.metric("fence_missing") == 1
    scene.kube.request("DELETE", QUOTAS)
    bed.run(3)
    assert (bed.metric("fence_missing"), bed.metric("fence")) == (0, 1)


def silent(bed):
    return [node["metadata"]["name"] for node in bed.kube.all("nodes") if "AgentSilent" in str(node)]


def test_an_agent_that_misses_three_heartbeats_is_marked_silent(bed, scene):
    scene.declare()
    bed.run(14 * MINUTE, each=5)
    assert silent(bed) == []
    bed.run(2 * MINUTE, each=5)
    assert silent(bed) == [SOURCE, "near"]


@pytest.mark.parametrize("cause", ["the API server is away", "another copy leads", "the process is frozen"])
def test_time_that_we_could_not_see_does_not_count_as_silence(bed, scene, cause):
    def refuse(request):
        raise ApiError(0, "connection refused")

    scene.declare()
    bed.run(MINUTE)
    if cause == "the API server is away":
        bed.api.before = refuse
    bed.leads = cause != "another copy leads"
    bed.run(16 * MINUTE, each=16 * MINUTE if cause == "the process is frozen" else 5)
    bed.api.before, bed.leads = lambda request: None, True
    bed.run(5 * MINUTE, each=5)
    assert silent(bed) == []
