"""What `status` and `explain` tell the operator."""

import re

import pytest
import yaml

from lab.kube import NAMESPACE
from lab.provider import CHART
from tests.cli.given import Site, ago

USUAL = {"s1": "pve1", "near": "pve1", "fast": "pve2", "far": "pve3"}
SPREAD = {"s1": "pve1", "s2": "pve2", "s3": "pve3", "a": "pve1", "b": "pve2", "c": "pve3"}


@pytest.fixture
def site():
    return Site(USUAL)


def findings(site, command="status"):
    return {each["topic"]: each for each in site.answer(command)["attention"]}


def test_a_healthy_cluster_has_no_finding(site):
    assert findings(site) == {} and site.said("status").startswith("HYPERVISOR/NODE")


def test_l1_a_slow_link_comes_first_and_the_figure_is_what_a_volume_gets():
    site = Site(SPREAD, slow=("pve1", "pve2", "pve3"))
    site.report("c", sources={"lldp": "no answer"}, hypervisor=None)
    text = site.said("status")
    assert text.startswith("warning Replication crosses a slow link") and "A volume reads at 940" in text
    assert len(re.findall(r"(enabled|local) SlowLink 940 Mbit/s 470 Mbit/s", text)) == 6
    assert " ok " not in text and "Gbit/s" not in text
    assert "20.0 Gbit/s" in site.said("status -o wide")


def test_l2_no_tier_no_hypervisor_and_no_near_node_are_each_named_with_a_cure(site):
    site.report("fast", tier=None, waitingFor="a quiet moment")
    site.report("far", hypervisor=None, sources={"lldp": "no answer"})
    for name in ("s1", "near"):
        site.kube.merge(f"/api/v1/nodes/{name}", {"spec": {"unschedulable": True}})
    text = site.said("status")
    assert re.match(r"error No node is eligible .* kubectl uncordon s1", text)
    assert "no tier yet on fast. The agent waits for a quiet moment. kubectl proximity explain fast" in text
    assert re.search("hypervisor of far is unknown.* Run lldpd .* kubectl proximity explain far", text)


def test_bare_metal_is_not_asked_for_a_hypervisor(site):
    site.report("far", hypervisor=None, sources={"lldp": "no answer"}, bareMetal=True)
    assert findings(site) == {}


@pytest.mark.parametrize(("own_pool", "state"), [("tenants", "Blocked"), ("", "Blocked"), ("other", "Near")])
def test_l3_a_pod_whose_pool_has_too_few_copies_is_told_that_its_io_is_blocked(site, own_pool, state):
    site.database("db", "near")
    volume = f"/api/v1/persistentvolumes/{site.tenant.name}-db"
    site.kube.merge(volume, {"spec": {"csi": {"volumeAttributes": {"pool": own_pool}}}})
    site.report("near", fault="OSDDown", blockedPools=["tenants"])
    text = site.said("explain pod/db")
    assert f"State {state}." in text and ("reads at" in text) == (state == "Near")
    assert ("I/O is blocked. So many" if state == "Blocked" else "Storage has a fault") in text
    assert re.match(r"error I/O is blocked in Ceph pool tenants.* near local IOBlocked", site.said("status"))


def test_l4_a_pause_does_not_make_a_far_pod_near(site):
    site.database("db", "near")
    site.annotate("near", "pause", reason="work", until=ago(-60))
    site.report("near", unpaused={"tier": "remote", "hypervisor": {"name": "pve1"}})
    text = site.said("explain pod/db")
    assert "State Stranded. It is far from its storage" in text and "Near" not in text
    assert "Really remote. A pause holds its label at local." in text
    assert "Nothing will move during the pause." in findings(site)["stranded"]["message"]


def test_l5_a_pod_without_room_is_told_the_best_node_the_amount_and_the_pods_that_could_go():
    site = Site({"s1": "pve1", "worker-d": "pve1", "far": "pve3"})
    site.kube.merge("/api/v1/nodes/far", {"spec": {"unschedulable": True}})
    site.kube.add_node("spare", cpu="16")
    site.database("other", "s1", cpu="16")
    site.database("db", "far", cpu="4010m")
    for name, cpu in (("large", "8"), ("middling", "3"), ("small", "1")):
        site.web(name, "worker-d", cpu)
    assert (
        "on worker-d, too little cpu is free (0.01 CPU short). Pods without storage hold 12 CPU there, "
        f"and moving {site.tenant.name}/small would make room. With rescues on, rescue.makeRoom"
    ) in site.said("explain pod/db")


def test_l13_a_hypervisor_and_a_namespace_are_taken(site):
    assert [each["name"] for each in site.answer("status PVE1 -n rook-ceph")["nodes"]] == ["s1", "near"]
    assert "did you mean pve1?" in site.said("status pv1", status=2)
    text = site.said("explain pve1")
    assert "OSD hosts s1 VMs s1 is enabled. A volume reads at 4000 Mbit/s. near is local." in text
    assert re.search(r"To pve2: 9400 .* storage speed. To pve3: 940 .* too slow for storage", text)
    assert site.answer("explain hv/pve3")["pools"][0]["links"][0]["between"] == ["pve1", "pve3"]


def test_l14_the_age_is_that_of_the_figure_beside_it_and_health_holds_only_health(site):
    site.report("far", volume={"measuredAt": ago(180), "readBitsPerSecond": 9e7})
    site.annotate("far", "pin", reason="test", until=ago(-60), tier="remote")
    site.database("db", "far")
    assert "VOLUME-READ VOLUME-WRITE MEASURED pve3 far remote ok 90 Mbit/s - 3h ago" in site.said(
        "status far"
    )


def test_l15_a_pause_and_a_pin_are_told_in_plain_statements(site):
    assert site.said("pause --reason work").startswith("Labels and taints stay as they are until")
    site.report("near", unpaused={"tier": "remote", "hypervisor": {"name": "pve3"}})
    assert "The pause hides a change: near is really remote, now that it is on pve3." in site.said("status")
    assert site.said("pause --undo") == "The pause is over. Labels and taints follow the measurements again."
    assert site.said("pin near --undo").startswith("The pin of near is removed.")
    assert "minutes or months" in site.said("pause --reason work --for 1M", status=2)


@pytest.mark.parametrize(("other", "named"), [(10e9, True), (None, True), (1e8, False)])
def test_l16_a_slow_node_is_told_which_nic_it_uses_before_it_is_told_to_migrate(site, other, named):
    site.report("far", route={"interface": "eth0", "bitsPerSecond": 1e9, "otherNics": {"eth1": other}})
    text = site.said("explain far")
    assert re.search(r"leaves by eth0 \(link speed 1000 Mbit/s\).* Migrate it", text)
    assert ("The node also has eth1" in text) == named


def flapping(site):
    site.past("fast", *((25 - 5 * n, "pve2", ("network", "remote")[n % 2]) for n in range(5)))


def leaderless(site):
    lease = {"metadata": {"name": "storage-proximity-steer"}, "spec": {"renewTime": ago(6)}}
    site.kube.create("leases", NAMESPACE, lease)


def outage(site):
    for name in ("near", "fast", "far"):
        site.report(name, degraded="Unreachable")


@pytest.mark.parametrize(
    ("topic", "cause"), [("flapping", flapping), ("steer", leaderless), ("outage", outage)]
)
def test_what_an_alert_says_status_says_too(site, topic, cause):
    cause(site)
    assert findings(site)[topic]["cure"]


def test_every_alert_has_a_topic_in_status():
    (group,) = yaml.safe_load((CHART / "files/alerts.yaml").read_text())["groups"]
    source = "".join(path.read_text() for path in (CHART.parents[1] / "agent/cli/shared").glob("*.py"))
    topics = {
        "StoragePathDegraded": "degraded", "StorageSharedOutage": "outage", "StorageProbesFailing": "ceph",
        "StorageProximityAgentDown": "agents", "StorageProximityAgentStale": "agents",
        "StorageNoEligibleNode": "eligible", "StorageTierFlapping": "flapping", "StorageLinkSlow": "links",
        "StoragePodsStranded": "stranded", "StorageRescueFailed": "rescue", "StorageRescueHalted": "rescue",
        "StorageFenceMissing": "fence", "StorageSteerHasNoLeader": "steer",
        "StorageSharedHypervisor": "redundancy", "StorageReadLocationOutdated": "read-location",
    }  # fmt: skip
    assert [rule["alert"] for rule in group["rules"] if "alert" in rule] == list(topics)
    assert [topic for topic in topics.values() if f'"{topic}",' not in source] == []
