"""A wrong taint is the worst failure. Three OSD hosts, NoSchedule, and one fault at a time."""

import time
from contextlib import ExitStack, contextmanager

import pytest

from lab.delay import delayed
from lab.network import FAST, SLOW, WIRE
from lab.provider import Provider
from lab.sandbox import wait_for
from tests.lab.helpers import (
    BRISK,
    assert_steady,
    assert_untroubled,
    burning_cpus,
    dropping,
    flooding,
    frozen,
    more_reads,
)

MACHINES = {"s1": "pve1", "s2": "pve2", "s3": "pve2", "near": "pve1", "fast": "pve4", "far": "pve3"}
TIERS = {"s1": "enabled", "s2": "enabled", "near": "local", "fast": "network", "far": "remote"}
OTHERS = [name for name in TIERS if name != "fast"]


@pytest.fixture(scope="module")
def built():
    with Provider({**BRISK, "taints": {"effect": "NoSchedule"}}) as lab:
        lab.add_hypervisor("pve4", FAST)
        lab.build(MACHINES, osds=["s1", "s2", "s3"])
        lab.prepare()
        lab.grant_agents()
        for name in TIERS:  # s3 has no agent
            lab.kube.add_node(name)
        for name in TIERS:
            lab.start_agent(name)
        yield lab


@pytest.fixture
def lab(built):
    """Each test starts healthy, and must recover."""
    built.wait_tiers(TIERS)
    yield built
    built.wait_tiers(TIERS)
    assert all(agent.popen.poll() is None for agent in built.agents.values())


@contextmanager
def slowed(hypervisor):
    hypervisor.set_rate(SLOW, WIRE)
    try:
        yield
    finally:
        hypervisor.set_rate(FAST)


def remeasure(lab, name, settings=None):
    """Restart an agent, which reads every host at once, and let it digest the figures."""
    lab.start_agent(name, settings)
    wait_for("fio", lambda: lab.metric(name, "fio_runs_total") >= 3, 120)
    return lab.wait_heartbeats(name, 2)


PATH_FAULTS = {
    "cut": ("Unreachable", lambda lab: dropping(lab.machines["fast"])),
    "one host of three": (
        "Unreachable",
        lambda lab: dropping(lab.machines["fast"], f"ip saddr {lab.machines['s3'].address}"),
    ),
    "20% loss": (
        "PacketLoss",
        lambda lab: dropping(lab.machines["fast"], "ip protocol { icmp, tcp } numgen random mod 5 0"),
    ),
    "MTU black hole": ("MTUBlackHole", lambda lab: dropping(lab.machines["fast"], "meta length > 1200")),
    "a tenth of the speed": ("LowThroughput", lambda lab: slowed(lab.hypervisors["pve4"])),
}
# A busy machine adds jitter to loss.
MAY_BE_A_QUEUE = ("20% loss",)


@pytest.mark.parametrize(
    "fault", [pytest.param(each, marks=[pytest.mark.long] * (each in MAY_BE_A_QUEUE)) for each in PATH_FAULTS]
)
def test_a_fault_of_the_path_taints_that_node_alone(lab, history, fault):
    reason, apply = PATH_FAULTS[fault]
    if fault in MAY_BE_A_QUEUE:
        remeasure(lab, "fast", {"taints": {"slowFor": "5s"}})
    with apply(lab):
        view = lab.wait("fast", lambda view: view.taints and view.path == reason)
    effect = "PreferNoSchedule" if view.evidence["degraded"].get("othersTraffic") else "NoSchedule"
    assert (view.tier, view.taints) == ("network", {"degraded": effect})
    assert effect == "NoSchedule" or fault in MAY_BE_A_QUEUE
    assert view.labels["storage.node/degraded"] == "true"
    if fault == "one host of three":
        assert "OSD host s3" in view.conditions["StoragePathDegraded"]["message"]
    lab.wait_tiers(TIERS)
    assert "storage.node/degraded" not in lab.node("fast").labels
    assert {view.tier for view in history.of("fast")} == {"network"}
    assert_untroubled(history, OTHERS)
    if fault in MAY_BE_A_QUEUE:
        remeasure(lab, "fast")


@pytest.mark.long
def test_a_longer_round_trip_is_reported_and_earns_no_hard_taint(lab, history):
    remeasure(lab, "fast", {"taints": {"slowFor": "5s"}})
    with delayed(lab.machines["fast"], 0.004):
        lab.wait("fast", lambda view: view.path == "HighLatency")
        more_reads(lab, "fast", 3)
    lab.wait_tiers(TIERS)
    assert not any("NoSchedule" in view.taints.values() for view in history.of("fast"))
    assert_untroubled(history, OTHERS)
    remeasure(lab, "fast")


def test_a_storage_node_is_never_tainted(lab):
    # Only new connections fail, so the OSDs keep hearing each other.
    theirs = f"ip saddr {lab.machines['s3'].address} tcp flags & (syn | ack) == syn | ack"
    with dropping(lab.machines["s1"], theirs):
        view = lab.wait("s1", lambda view: "runs OSDs" in view.evidence.get("heldBack", ""))
        assert (view.path, view.taints) == ("Unreachable", {})


def test_no_taint_while_more_than_half_are_degraded(lab, history):
    with ExitStack() as cuts:
        with dropping(lab.machines["far"]):
            # The witnesses are held back until all three are degraded, however busy this machine is.
            with frozen(lab.agents["s1"], lab.agents["s2"]):
                for name in ("near", "fast"):
                    cuts.enter_context(dropping(lab.machines[name]))
                for name in ("near", "fast", "far"):
                    lab.wait(name, lambda view: view.path == "Unreachable")
            for name in ("near", "fast"):
                lab.wait(name, lambda view: "maxDegraded" in view.evidence.get("heldBack", ""))
            lab.wait_heartbeats("fast", 2)
            assert_steady(history, ["near", "fast"])
        for name in ("near", "fast"):
            lab.wait(name, lambda view: "degraded" in view.taints)


def reported(lab, reason, names=("near", "fast")):
    for name in names:
        lab.wait(name, lambda view: view.probes == reason)


def test_frozen_osd(lab, history):
    with frozen(lab.ceph.osds[0]):
        reported(lab, "OSDFrozen")
    lab.wait_tiers(TIERS)
    assert_untroubled(history, TIERS)


@pytest.mark.long
def test_slow_osd(lab, history):
    def stall(probability):
        knob = "--osd_debug_inject_dispatch_delay"
        lab.ceph.do("tell", "osd.0", "injectargs", f"{knob}_probability={probability} {knob}_duration=0.03")

    stall(1)
    try:
        reported(lab, "OSDSlow", ["s1", "near", "fast"])
    finally:
        stall(0)
    lab.wait_tiers(TIERS)
    assert_untroubled(history, TIERS)


@pytest.mark.long
def test_b10_osd_down_and_back_at_a_new_address(lab, history):
    """The second time, the old address goes with the OSD, as a pod's does."""
    for old, new in ((None, "198.18.0.202"), ("198.18.0.202", "198.18.0.203")):
        lab.ceph.osds[1].stop()
        lab.machines["s2"].ip(*[f"addr del {old}/24 dev eth0"] * bool(old), f"addr add {new}/24 dev eth0")
        reported(lab, "OSDDown", TIERS)
        lab.ceph.start_osd(1, new)
        lab.wait_tiers(TIERS)
        lab.wait("fast", lambda view, new=new: new in [path["address"] for path in view.evidence["paths"]])
    assert_untroubled(history, TIERS)


@pytest.mark.long
def test_monitors_lost(lab, history):
    with frozen(lab.ceph.mon):
        reported(lab, "MonitorsUnreachable")
        assert lab.metrics("fast", "/healthz") == lab.metrics("fast", "/readyz") == "ok\n"
    lab.wait_tiers(TIERS)
    assert_untroubled(history, TIERS)


@pytest.mark.long
def test_pool_full(lab, history):
    def set_ratios(ratio):
        for kind in ("nearfull", "backfillfull", "full"):
            lab.ceph.do("osd", f"set-{kind}-ratio", ratio)

    set_ratios("0.001")
    try:
        reported(lab, "PoolFull")
    finally:
        set_ratios("0.95")
    lab.wait_tiers(TIERS)
    assert_untroubled(history, TIERS)


@pytest.mark.long
def test_image_deleted(lab, history):
    prepare = ["storage-proximity", "prepare", "--config", lab.admin_config, "--wait=60"]
    lab.ceph.run(*prepare, "--remove")
    reported(lab, "ImageMissing")
    lab.ceph.run(*prepare)
    lab.wait_tiers(TIERS)
    assert_untroubled(history, TIERS)


@pytest.mark.long
def test_key_rotated(lab, history):
    (client,) = lab.ceph.ask("auth", "get", "client.storage-proximity")
    lab.ceph.do("auth", "rm", "client.storage-proximity")
    reported(lab, "AuthFailed")
    lab.ceph.add_client("storage-proximity", client["caps"]["mon"], client["caps"]["osd"])
    lab.wait_tiers(TIERS)
    assert_untroubled(history, TIERS)
    seen = [agent.log.read_text() for agent in lab.agents.values()] + [str(lab.kube.get("/api/v1/nodes"))]
    assert not any(client["key"] in text for text in seen)


def test_dead_storage_host_taints_nobody_even_as_it_returns(lab, history):
    survivors = [name for name in TIERS if name != "s1"]

    def set_ready(status):  # as the node controller would
        conditions = [{"type": "Ready", "status": status}]
        lab.kube.request("PATCH", "/api/v1/nodes/s1/status", {"status": {"conditions": conditions}})

    with frozen(lab.agents["s1"]), dropping(lab.machines["s1"]), ExitStack() as stack:
        for name in survivors:
            lab.wait(name, lambda view: view.path == "Unreachable")
        assert "no other agent" in lab.wait_heartbeats("near", 2).evidence["heldBack"]
        stack.callback(set_ready, "True")
        set_ready("Unknown")
        # With no node left for storage pods, the remote node's taint gives way.
        lab.wait("far", lambda view: view.taints == {"remote": "PreferNoSchedule"})
    lab.wait_tiers(TIERS)
    assert_steady(history, survivors, lambda view: (view.tier, "degraded" in view.taints))
    lab.wait("far", lambda view: view.taints == {"remote": "NoSchedule"})


def test_a_one_second_blip_changes_nothing(lab, history):
    # The kernel ends the blip itself, so a slow test runner cannot stretch it.
    machine = lab.machines["fast"]
    rules = (
        "table netdev fault { set blip { type iface_index; flags timeout; elements = { eth0 timeout 1s }; }; "
        "chain in { type filter hook ingress device eth0 priority 0; iif @blip counter drop; }; }\n"
    )
    for _ in range(2):
        machine.run("nft", "-f", "-", stdin=rules)
        lab.wait_heartbeats("fast", 2)
        assert "packets 0" not in machine.run("nft", "list", "ruleset")
        machine.heal()
    assert_untroubled(history, TIERS)


@pytest.mark.long
def test_tenants_filling_a_fast_link(lab, history):
    with flooding(lab.ceph.machine, lab.machines["fast"]):
        remeasure(lab, "fast")
    assert_untroubled(history, TIERS)


@pytest.mark.long
def test_saturated_cpus(lab, history):
    with burning_cpus(lab):
        remeasure(lab, "near")
    assert_untroubled(history, TIERS)


@pytest.mark.parametrize("match", ["ip protocol icmp", "ip protocol icmp meta length > 1200"])
def test_icmp_filtered_while_ceph_works(lab, history, match):
    with dropping(lab.machines["fast"], match):
        view = lab.wait_heartbeats("fast", 4)
    assert all(path["rttSeconds"] > 0 for path in view.evidence["paths"])
    assert_untroubled(history, TIERS)


@pytest.mark.long
def test_hovering_at_the_threshold(lab, history):
    try:
        for rate in ("295mbit", "325mbit"):  # about 280 and 310 Mbit/s of payload, around the 300 required
            lab.hypervisors["pve4"].set_rate(rate)
            remeasure(lab, "fast")
    finally:
        lab.hypervisors["pve4"].set_rate(FAST)
    assert_untroubled(history, TIERS)


STEPPED_CLOCK = """
import pathlib, time
real = time.time_ns
time.time_ns = lambda: real() + int(pathlib.Path(__file__).with_name("days").read_text()) * 86400 * 10**9
time.time = lambda: time.time_ns() / 1e9
"""


@pytest.mark.long
def test_clock_step(lab, history):
    """Namespaces share the wall clock, so it is stepped inside this agent's interpreter."""
    lab.box.write("clock/days", "0")
    lab.start_agent("fast", env={"PYTHONPATH": lab.box.write("clock/sitecustomize.py", STEPPED_CLOCK).parent})
    lab.wait_heartbeats("fast", 1)
    today = time.strftime("%Y-%m", time.gmtime())
    lab.box.write("clock/days", "-60")
    lab.wait("fast", lambda view: view.evidence["time"] < today)
    lab.box.write("clock/days", "60")
    lab.wait("fast", lambda view: view.evidence["time"][:7] > today)
    lab.wait_heartbeats("fast", 1)
    assert_untroubled(history, TIERS)
    # Its stamps are now newer than any witness's can be, and the taint must not depend on them.
    with dropping(lab.machines["fast"]):
        lab.wait("fast", lambda view: "degraded" in view.taints)
    lab.start_agent("fast")


def test_a_removed_osd_host_leaves_the_metrics(lab):
    assert 'host="s3"' in lab.metrics("fast")
    lab.ceph.do("osd", "out", "2")
    wait_for("the series to go", lambda: 'host="s3"' not in lab.metrics("fast"))
    assert 'host="s2"' in lab.metrics("fast")
