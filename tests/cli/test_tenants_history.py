"""`history` as an answer for a tenant: the summary, the causes, and the times that it takes."""

import json
import time
from datetime import UTC, datetime

import pytest

from agent.api import timestamps
from agent.cli.history.command import window
from tests.cli.given import Site, ago
from tests.controller.scene import Scene
from tests.fake.bed import FakeBed

HOUR = 3600


@pytest.fixture(autouse=True)
def noon_in_berlin(monkeypatch):
    monkeypatch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
    time.tzset()
    monkeypatch.setattr(timestamps, "now", lambda: datetime(2026, 3, 29, 10, tzinfo=UTC))
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.fixture
def site():
    """The storage VM left worker-a five hours ago, and db was rescued to worker-b two hours later."""
    site = Site({"s1": "pve3", "worker-a": "pve1", "worker-b": "pve3"})
    site.past("s1", (900, "pve1", "enabled"), (300, "pve3", "enabled"))
    site.past("worker-a", (900, "pve1", "local", {"latency": 0.4}), (300, "pve1", "remote", {"read": 94}))
    stall = {"faults": ["OSDSlow"], "latency": 45}
    site.past(
        "worker-b",
        (900, "pve3", "remote"),
        (300, "pve3", "local", {"faults": ["FioMissing"]}),
        (90, "pve3", "local", stall),
        (60, "pve3", "local"),
    )
    shop = site.tenant.name

    def stay(pod, uid, since, until=None, claim="data"):
        return {"pod": pod, "uid": uid, "since": ago(since), "until": until and ago(until), "claims": [claim]}

    site.annotate(
        "worker-a",
        "stays",
        stays=[
            stay(f"{shop}/db", "1", 600, 480),
            stay(f"{shop}/db", "2", 480, 180),
            stay("rival/x", "3", 900),
        ],
    )
    site.annotate(
        "worker-b", "stays", stays=[stay(f"{shop}/db", "4", 180), stay(f"{shop}/cache", "5", 60, claim="own")]
    )
    return site


def hours(summary):
    return [summary[f"{kind}Seconds"] / HOUR for kind in ("near", "far", "slowStorage", "unknown")]


@pytest.mark.parametrize("subject", ["pod/db", "pvc/data"])
def test_l8_the_summary_has_the_times_the_worst_latency_and_each_cause(site, subject):
    summary = site.answer(f"history {subject}")["summary"]
    assert (hours(summary), summary["worstReadLatencySeconds"]) == ([7.5, 2, 0.5, 0], 0.045)
    assert [(each["message"], each["seconds"] / HOUR) for each in summary["causes"]] == [
        ("Storage VM s1 moved from pve1 to pve3.", 2),
        ("Storage itself answered slowly.", 0.5),
    ]
    text = site.said(f"history {subject}")
    assert "Near storage 7h 30m Far from storage 2h 2h, first at 2026-03-29 07:00:00: Storage VM s1" in text
    assert "07:00:00 Storage VM s1 moved from pve1 to pve3. Far from storage" in text


def test_a_namespace_adds_up_its_pods_and_a_window_cuts_them(site):
    assert hours(site.answer(f"history ns/{site.tenant.name}")["summary"]) == [8.5, 2, 0.5, 0]
    cut = site.answer("history pvc/data --since 08:00 --until 10:00")
    assert hours(cut["summary"]) == [1, 1, 0, 0] and "s1 moved" in cut["summary"]["causes"][0]["message"]
    assert max(each["time"] for each in cut["entries"]) <= "2026-03-29T08:00:00Z"


@pytest.mark.parametrize("output", ["table", "json"])
def test_the_tenants_copy_names_no_host_of_ours_and_no_other_tenant(site, output):
    text = site.said(f"history namespace/{site.tenant.name} --for-tenant -o {output}")
    assert "The storage server was moved to another host." in text
    assert [word for word in ("pve", "worker-", "s1", "rival", "FioMissing") if word in text] == []


def test_l13_a_hypervisor_has_the_history_of_its_vms_while_they_were_on_it(site):
    found = site.answer("history pve1")
    assert hours(found["summary"]) == [20, 5, 0, 0]
    assert "s1: Moved from pve1 to pve3." in site.said("history pve1")


@pytest.mark.parametrize(
    ("words", "cure"),
    [
        ("pvc/dat", "pass -n"),
        ("ns/nowhere", "there is no namespace nowhere"),
        ("pve9", "there is no node or hypervisor pve9"),
        ("worker-a --for-tenant", "--for-tenant is for pod/NAME"),
        ("worker-a --since 1M", "1M could mean minutes or months; write 1m"),
        ("worker-a --since 1h --until 2h", "is later than --until"),
        ("worker-a --since 2999-01-01", "in the future"),
        ("worker-a --until 25:00", "write it like 24h"),
    ],
)
def test_l7_a_doubtful_request_is_refused_with_the_cure(site, words, cure):
    assert cure in site.said(f"history {words}", status=2)


@pytest.mark.parametrize(
    ("since", "until", "expected"),
    [
        ("01:00", None, ("03-29T00:00", "03-29T10:00")),  # The clocks went forward that night.
        ("13:00", None, ("03-28T12:00", "03-29T10:00")),
        ("Yesterday", "today", ("03-27T23:00", "03-28T23:00")),
        ("yesterday 22:00", "4:30", ("03-28T21:00", "03-29T02:30")),
        ("11:00", "14:00", ("03-29T09:00", "03-29T10:00")),
        ("3d", "08:00", ("03-26T10:00", "03-29T06:00")),
        ("2026-03-01 08:00", "2026-03-02T08:00:00Z", ("03-01T07:00", "03-02T08:00")),
        (None, "2d", ("03-20T10:00", "03-27T10:00")),
    ],
)
def test_l7_a_time_with_no_zone_is_local(since, until, expected):
    assert tuple(timestamps.stamp(each)[5:16] for each in window(since, until)) == expected


def test_l6_steer_keeps_the_stay_of_a_near_pod_that_is_restarted():
    scene = Scene(FakeBed())
    scene.verdicts["mover"] = {"tier": "local"}
    db = scene.workload()
    scene.migrate()
    scene.cordon("near")
    scene.bed.run(5)
    scene.kube.request("DELETE", f"{db.tenant.api}/pods/db-0")
    scene.bed.run(15)
    noted = scene.kube.get("/api/v1/nodes/mover")["metadata"]["annotations"]["storage.node/stays"]
    assert [(each["claims"], "until" in each) for each in json.loads(noted)["stays"]] == [
        (["data-db-0"], True),
        (["data-db-0"], False),
    ]
