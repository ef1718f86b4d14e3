"""Three replicas, two of them behind a 100M link. The tests run in order."""

import pytest

from lab.ceph import PROBE_POOL, TENANT_POOL
from lab.network import shape
from lab.provider import Provider
from lab.sandbox import wait_for
from probes.ceph.image import agent_caps
from tests.lab.helpers import BRISK, doctor, probe_json, proximity

MACHINES = {"s1": "pve1", "s2": "pve3", "s3": "pve3", "near": "pve1"}
WRITES = {"probes": {"writes": True}}
SLOW_LINK = 100e6


@pytest.fixture(scope="module")
def lab():
    with Provider({**BRISK, "storage": {"hosts": ["s1=pve1"]}, "identity": {"wait": "3s"}}) as lab:
        lab.build(MACHINES, osds=["s1", "s2", "s3"])
        lab.ceph.add_pool(TENANT_POOL, replicas=3)
        lab.prepare(replicas=3)
        yield lab


def objects(lab):
    return sorted(lab.ceph.run("rados", "-p", PROBE_POOL, "ls").split())


def test_c2_without_writes_nothing_is_written_and_the_bound_shows_the_slow_link(lab):
    before = objects(lab)
    status, found = probe_json(lab, "near")
    volume = found["volume"]
    assert (status, found["tier"], objects(lab)) == (0, "local", before)
    assert (volume["writeBitsPerSecond"], volume["writeLatencySeconds"]) == (None, None)
    assert 0 < volume["writeAtMostBitsPerSecond"] < 1.2 * SLOW_LINK
    assert 0 < volume["readBitsPerSecond"] < 3 * SLOW_LINK
    assert "pools" not in found


def test_a_missing_scratch_image_or_cap_is_a_storage_fault_with_a_cure(lab):
    def fault():
        status, found = probe_json(lab, "near", settings=WRITES)
        assert (status, found["tier"], found["volume"]["writeBitsPerSecond"]) == (3, "local", None)
        return found["reasons"]["StorageProbeFailed"], found["conditions"][2]["message"]

    reason, message = fault()
    assert (reason, "run `storage-proximity prepare`" in message) == ("ImageMissing", True)
    printed = lab.run_prepare(WRITES)
    reason, message = fault()
    assert (reason, "grant the caps" in message) == ("AuthFailed", True)
    caps = agent_caps(PROBE_POOL, writes=True)
    assert caps["osd"] in printed
    lab.ceph.do("auth", "caps", "client.storage-proximity", "mon", caps["mon"], "osd", caps["osd"])


def test_c2_with_writes_a_local_node_shows_what_its_tenants_get(lab):
    before = objects(lab)
    status, found = probe_json(lab, "near", settings=WRITES)
    volume = found["volume"]
    assert (status, found["tier"], volume["writeAtMostBitsPerSecond"]) == (0, "local", None)
    assert 0 < volume["writeBitsPerSecond"] < 1.2 * SLOW_LINK
    assert volume["writeLatencySeconds"] > 0
    assert {name.rpartition(".")[0] for name in objects(lab) if name not in before} == {"rbd_data.scratch"}
    lab.run_prepare(WRITES)


@pytest.mark.long
def test_a_full_pool_is_a_storage_fault_with_a_cure(lab):
    def set_ratios(ratio):
        for kind in ("nearfull", "backfillfull", "full"):
            lab.ceph.do("osd", f"set-{kind}-ratio", ratio)

    set_ratios("0.001")
    wait_for("a full pool", lambda: "full" in lab.ceph.run("ceph", "osd", "pool", "ls", "detail"))
    _, found = probe_json(lab, "near", settings=WRITES)
    set_ratios("0.95")
    assert (found["tier"], found["reasons"]["StorageProbeFailed"]) == ("local", "PoolFull")
    wait_for("room", lambda: "full" not in lab.ceph.run("ceph", "osd", "pool", "ls", "detail"))


def test_the_key_can_write_nothing_else(lab):
    probed = next(name for name in objects(lab) if name.startswith("rbd_data.") and "scratch" not in name)
    as_agent = ["--id=storage-proximity", f"--keyring={lab.keyring}"]
    for pool, name in ((PROBE_POOL, probed), (PROBE_POOL, "other"), (TENANT_POOL, "rbd_data.scratch.0")):
        done = lab.ceph.attempt("rados", *as_agent, "-p", pool, "put", name, lab.ceph.conf)
        assert "not permitted" in done.stderr


def test_c1_a_slow_upload_is_not_storage_speed(lab):
    for name in ("s2", "s3"):
        lab.move(name, "pve1")
    worker = lab.add_machine("uphill", "pve2")
    shape(worker, "eth0", "20mbit")
    status, found = probe_json(lab, "uphill")
    for name in ("s2", "s3"):
        lab.move(name, "pve3")
    assert (status, found["tier"]) == (1, "remote")
    assert all(
        path["uploadBitsPerSecond"] < 30e6 < path["throughputBitsPerSecond"] for path in found["paths"]
    )
    assert "but uploads at" in found["conditions"][0]["message"]


def have_all_measured(lab):
    """Until then their own runs fill the slow link, which delays proofs and can outdate figures."""
    views = lab.nodes()
    far_from_near = views["near"].evidence.get("proofs", {})
    return (
        all(views[name].evidence.get("slowLinks") for name in ("s1", "s2"))
        and all(far_from_near.get(host, {}).get("grade") == "slow" for host in ("s2", "s3"))
        and all(view.evidence.get("volume", {}).get("writeBitsPerSecond") for view in views.values())
        and all(view.probes == "ProbesWorking" for view in views.values())
    )


@pytest.mark.long
def test_c2_doctor_names_the_link_once_with_what_it_costs(lab):
    lab.grant_agents()
    for name in MACHINES:
        lab.kube.add_node(name)
    for name in MACHINES:
        lab.start_agent(name, {**WRITES, "storage": {"hosts": []}})
    wait_for("the agents to have measured everything", lambda: have_all_measured(lab), 400, every=1)
    (writes,) = (each["message"] for each in doctor(lab) if each["check"] == "links")
    assert "Replication crosses a slow link, between OSD hosts s1 and s" in writes
    assert "no tenant writes at more than" in writes
    assert "Do not move the storage VMs together" in writes
    assert 'slow_link_bytes_per_second{from_host="s1",host="s' in lab.metrics("s1")
    assert not lab.metric("near", "slow_link")
    assert "with a 4k write taking" in " ".join(proximity(lab, "explain", "near").stdout.split())


@pytest.mark.long
def test_c4_figures_carry_their_age_through_a_restart(lab):
    age = lab.metric("near", "volume_age_seconds")
    lab.start_agent("near", {**WRITES, "storage": {"hosts": []}})
    wait_for("the age to grow", lambda: lab.metric("near", "volume_age_seconds") > age + 2)
    assert lab.metric("near", "volume_runs_total") == 0
    for metric in ("path_read_age_seconds", "path_ping_age_seconds", "nic_load_bytes_per_second"):
        wait_for(metric, lambda metric=metric: lab.metric("near", metric) > 0)


@pytest.mark.long
def test_a_repaired_link_is_no_longer_named_and_the_volume_is_measured_again(lab):
    lab.hypervisors["pve3"].set_rate(None)
    # A host that decides no tier is checked once in ten rounds, and such hosts take turns.
    for name in MACHINES:
        lab.wait(name, lambda view: not view.evidence.get("slowLinks"), timeout=400)
    wait_for("a volume run", lambda: lab.metric("near", "volume_runs_total"), 180, every=0.5)


def test_prepare_removes_both_images(lab):
    while lab.agents:
        lab.agents.popitem()[1].stop()
    lab.run_prepare({}, "--remove", "--wait=60")
    assert not [name for name in objects(lab) if "." in name]
