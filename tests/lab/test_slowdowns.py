"""Slowdowns that large pings cannot show, and a fleet that is a crowd."""

from contextlib import contextmanager

import pytest

from lab.ceph import TENANT_POOL
from lab.network import FAST, SHAPER, SLOW, shape
from lab.provider import Provider
from lab.sandbox import wait_for
from tests.lab.helpers import BRISK, assert_untroubled, doctor, dropping

# Only fio can prove these, and a slow read proves nothing while the CPUs are saturated.
pytestmark = pytest.mark.alone

TIERS = {"s1": "enabled", "w1": "network", "w2": "network"}
IDLE = [f"idle{number:02}" for number in range(38)]  # Nodes with no agent


@pytest.fixture(scope="module")
def built():
    # Routine runs of fio are hours apart, so none of them finds anything here.
    settings = {**BRISK, "probes": {"budget": "300MiB/h"}}
    with Provider(settings | {"intervals": BRISK["intervals"] | {"turn": "100ms"}}) as lab:
        lab.add_hypervisor("pve4", FAST)
        lab.start({"s1": "pve1", "w1": "pve2", "w2": "pve4"}, osds=["s1"])
        lab.hypervisors["pve1"].set_rate(None)  # its bucket would hide a deeper one
        yield lab


@pytest.fixture
def lab(built):
    built.wait_tiers(TIERS)
    return built


def watched_by(lab, *means, **probes):
    """Restart w1, and wait until it has calibrated its path."""
    agent = lab.start_agent("w1", {"probes": probes}, "--log-level=debug")
    wait_for("a read", lambda: "Fio of s1 gave Read" in agent.output())
    if not probes:
        wait_for("a calibration", lambda: "gave Calibration" in agent.output())
    lab.wait_heartbeats("w1", 1)
    lab.wait("w1", lambda view: view.evidence.get("means") == [*means, "tenants"])
    return agent


@contextmanager
def slowed(lab, bucket):
    lab.hypervisors["pve2"].set_rate("50mbit", bucket)
    try:
        yield
    finally:
        lab.hypervisors["pve2"].set_rate(FAST)


@pytest.mark.parametrize(
    ("dropped", "means"),
    [
        ("ip frag-off & 0x3fff != 0", ["ballast"]),
        pytest.param("ip protocol icmp", ["ballast", "tcp"], marks=pytest.mark.long),
    ],
)
def test_f4_ballast_sees_a_slowdown_where_large_pings_are_dropped(lab, dropped, means):
    with dropping(lab.machines["w1"], dropped):
        agent = watched_by(lab, *means)
        with slowed(lab, SHAPER):
            lab.wait("w1", lambda view: view.path == "LowThroughput")
    assert "there is a hint of a slowdown" in agent.output()


def test_long_ballast_sees_one_behind_a_deep_bucket_and_doctor_says_so(lab):
    lab.hypervisors["pve2"].set_rate(FAST, "1m")
    agent = watched_by(lab, "deep-ballast")
    said = [each["message"] for each in doctor(lab) if each["check"] == "slowdowns"]
    assert any(each.startswith("On w1, a slowdown is noticed by deep UDP ballast") for each in said), said
    with slowed(lab, "1m"):
        lab.wait("w1", lambda view: view.path == "LowThroughput")
    assert "there is a hint of a slowdown" in agent.output()


@pytest.mark.long
def test_a_tenants_writes_give_one_away_that_nothing_else_shows(lab):
    lab.ceph.add_pool(TENANT_POOL)
    lab.ceph.run("rbd", "create", f"{TENANT_POOL}/volume", "--size=32M", "--image-feature=layering")
    agent = watched_by(lab, "large-pings", ballast="never")
    tenant = lab.machines["w1"].spawn(
        "tenant", "fio", "--ioengine=rbd", "--clientname=admin", f"--pool={TENANT_POOL}", "--rbdname=volume",
        "--name=tenant", "--rw=write", "--bs=3m", "--rate_iops=1", "--time_based", "--runtime=600",
        env=lab.ceph.env,
    )  # fmt: skip
    try:
        shape(lab.hypervisors["pve2"], "uplink", SLOW, "1m")
        wait_for("the hint", lambda: "there is a hint of a slowdown" in agent.output(), 120)
        lab.wait("w1", lambda view: view.path == "LowThroughput")
    finally:
        tenant.kill()
        lab.hypervisors["pve2"].set_rate(FAST)


@pytest.fixture(scope="module")
def crowd(built):
    for name in IDLE:
        built.kube.add_node(name)
    built.move("w2", "pve2")
    for name in TIERS:
        built.start_agent(name, None, "--log-level=debug")
    built.wait("w2", lambda view: view.hypervisor == "pve2")
    return built


@pytest.mark.long
def test_in_a_crowd_one_node_reads_for_its_hypervisor_after_storage_moves(crowd, lab, history):
    def proof(view):
        home = view.evidence.get("homes", {}).get("s1", {}).get("name")
        return home == "pve4" and view.evidence.get("proofs", {}).get("s1", {}).get("grade")

    for name in ("w1", "w2"):  # a turn of its own would come too soon to tell
        lab.start_agent(name, {"intervals": {"turn": "400ms"}})
        lab.wait_heartbeats(name, 2)
    lab.move("s1", "pve4")
    for name in ("w1", "w2"):
        lab.wait(name, lambda view: proof(view) == "fast")
    assert "borrowed" in map(proof, history.of("w2"))
    assert "borrowed" not in map(proof, history.of("w1"))
    assert_untroubled(history, TIERS)


@pytest.mark.long
def test_a_degraded_crowd_is_counted_and_not_watched(crowd, lab):
    def degrade(names, value="true"):
        for name in names:
            labels = {"storage.node/degraded": value}
            lab.kube.request("PATCH", f"/api/v1/nodes/{name}", {"metadata": {"labels": labels}})

    degrade(IDLE[:18])
    with dropping(lab.machines["w1"]):
        lab.wait("w1", lambda view: view.taints)
        degrade(IDLE[18:])
        view = lab.wait("w1", lambda view: not view.taints)
        assert view.path == "Unreachable"
        lab.wait("w1", lambda view: "maxDegraded" in view.evidence.get("heldBack", ""))
        degrade(IDLE, None)
        lab.wait("w1", lambda view: view.taints)
