"""Slow links of each kind and a stalling OSD, as the standing session sees them; and a crowd."""

import re
import sys
from contextlib import contextmanager

import psutil
import pytest

from lab.network import FAST, PROXMOX, SHAPER, shape
from lab.provider import Provider
from lab.sandbox import wait_for
from tests.lab.helpers import BRISK, answer, assert_steady, assert_untroubled, dropping, frozen

TIERS = {"s1": "enabled", "w1": "network", "w2": "network"}
IDLE = [f"idle{number:02}" for number in range(38)]  # Nodes with no agent
FRAGMENTS, ICMP = "ip frag-off & 0x3fff != 0", "ip protocol icmp"


@pytest.fixture(scope="module")
def built():
    with Provider(BRISK | {"probes": {**BRISK["probes"], "writes": True}}) as lab:
        lab.add_hypervisor("pve4", FAST)
        lab.start({"s1": "pve1", "w1": "pve2", "w2": "pve4"}, osds=["s1"])
        lab.hypervisors["pve1"].set_rate(None)  # its bucket would hide a deeper one
        yield lab


@pytest.fixture
def lab(built):
    built.wait_tiers(TIERS)
    return built


@pytest.mark.parametrize(
    ("dropped", "directions", "bucket", "told"),
    [
        pytest.param(FRAGMENTS, ["down"], SHAPER, "s1 reads at", id="h2 a download"),
        pytest.param(ICMP, ["up"], SHAPER, "s1 takes uploads at", id="an upload with no pings"),
        pytest.param("ip protocol udp", ["down", "up"], PROXMOX, "s1 reads at", id="a deep bucket"),
    ],
)
def test_a_fall_to_a_twentieth_is_seen(lab, history, dropped, directions, bucket, told):
    host = lab.hypervisors["pve2"]
    ends = {"down": (host.core, host.port), "up": (host, "uplink")}
    with dropping(lab.machines["w1"], dropped):
        lab.wait_heartbeats("w1", 2)
        try:
            for direction in directions:
                shape(*ends[direction], "50mbit", bucket)
            view = lab.wait("w1", lambda view: view.path == "LowThroughput")
        finally:
            host.set_rate(FAST)
    assert told in view.conditions["StoragePathDegraded"]["message"]
    assert_untroubled(history, ["s1", "w2"])


def test_we_send_no_udp_and_no_fragments(lab):
    counted = "; ".join(f"{match} counter" for match in ("ip protocol udp", FRAGMENTS, "ip protocol tcp"))
    rules = f"table ip sent {{ chain out {{ type filter hook postrouting priority 0; {counted}; }}; }}\n"
    machine = lab.machines["w1"]
    machine.run("nft", "-f", "-", stdin=rules)
    lab.start_agent("w1")
    wait_for("fio", lambda: lab.metric("w1", "fio_runs_total"))
    lab.wait_heartbeats("w1", 2)
    udp, fragments, tcp = map(int, re.findall(r"packets (\d+)", machine.run("nft", "list", "ruleset")))
    machine.heal()
    assert (udp, fragments) == (0, 0) and tcp > 100


def session_of(lab, name):
    def find():
        children = psutil.Process(lab.agents[name].popen.pid).children()
        return next((each for each in children if "session" in each.cmdline()), None)

    return wait_for("the session", find)


def more_timings(lab, name):
    before = lab.metric(name, "read_duration_seconds_count")
    wait_for("4k reads", lambda: lab.metric(name, "read_duration_seconds_count") > before + 1)


@pytest.mark.parametrize("mishap", ["killed", "new monitors", pytest.param("hung", marks=pytest.mark.long)])
def test_one_session_stands_and_is_opened_again_after(lab, history, mishap):
    more_timings(lab, "w1")
    first = session_of(lab, "w1")
    more_timings(lab, "w1")
    assert session_of(lab, "w1") == first
    if mishap == "new monitors":
        conf = lab.ceph.conf.read_text()
        lab.ceph.conf.write_text(re.sub(r"(mon.host *=)", r"\1 v2:198.18.0.251:3300,", conf, count=1))
    else:
        first.kill() if mishap == "killed" else first.suspend()
    wait_for("a new session", lambda: not first.is_running() and session_of(lab, "w1"))
    if mishap == "new monitors":
        lab.ceph.conf.write_text(conf)
    more_timings(lab, "w1")
    assert_steady(history, TIERS)


STALLING = """
import os, signal, sys, time
osd = int(sys.argv[1])
while True:
    os.kill(osd, signal.SIGSTOP); time.sleep(0.045); os.kill(osd, signal.SIGCONT); time.sleep(0.005)
"""


@contextmanager
def stalling(lab):
    with frozen(lab.ceph.osds[0]):  # so that it runs again at the end
        staller = lab.box.spawn("staller", sys.executable, "-c", STALLING, lab.ceph.osds[0].popen.pid)
        try:
            yield
        finally:
            staller.kill()


def test_h9_h10_a_stalling_osd_is_reported_and_a_volume_figure_from_then_does_not_stand(lab, history):
    def volume_time(view):
        return view.evidence.get("volume", {}).get("measuredAt", "")

    def over_10_ms():
        bucket = 'read_duration_seconds_bucket{host="s1",le="0.01"'
        return lab.metric("w1", "read_duration_seconds_count") - lab.metric("w1", bucket)

    before = over_10_ms()
    with stalling(lab):
        # The word of s1's own agent may come before w1 has timed enough reads itself.
        view = lab.wait("w1", lambda view: "s1 takes" in view.conditions["StorageProbeFailed"]["message"])
        assert view.probes == "OSDSlow"
        assert over_10_ms() >= before + 4 and lab.metric("w1", "write_duration_seconds_count")
        during = volume_time(lab.wait("w1", lambda view: view.probes == "OSDSlow" and volume_time(view)))
    assert "OSDSlow" in str(answer(lab, "history", "w1"))
    assert volume_time(lab.wait("w1", lambda view: view.probes == "ProbesWorking")) != during
    lab.wait("w1", lambda view: volume_time(view) > during)
    assert_untroubled(history, TIERS)


@pytest.mark.long
def test_a_degraded_crowd_is_counted_and_not_watched(lab):
    for name in IDLE:
        lab.kube.add_node(name)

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
