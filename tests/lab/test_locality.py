"""Three replicas on three hypervisors, on Ceph 20. The CSI plug-in is a stand-in. The tests run in order."""

import json
import re

import pytest

from lab import spread
from lab.csi import PLUGINS, Csi
from lab.provider import Provider
from lab.runner import PodRunner
from lab.sandbox import wait_for
from lab.steer import Steer
from tests.lab.helpers import answer, doctor, paste, proximity

pytestmark = pytest.mark.long
HOST = "storage.node/host"
SOON = {"intervals": {"speed": "10s", "turn": "400ms"}}  # A volume's first run waits for these.


@pytest.fixture(scope="module")
def lab():
    with Provider(SOON, ceph=20) as lab:
        lab.use_image()
        spread.build(lab)
        lab.steer = Steer(lab)
        with PodRunner(lab.kube), Csi(lab.kube) as lab.csi:
            lab.steer.start()
            yield lab


def warnings(lab):
    return [each for each in doctor(lab) if each["check"] == "read-affinity" and each["level"] != "ok"]


def topics(lab):
    return [each["topic"] for each in answer(lab, "status")["attention"]]


def volume(lab, node, location):
    def figures(view):
        found = view.evidence.get("volume", {})
        return "readBitsPerSecond" in found and found.get("readLocation", "") == location

    return lab.wait(node, figures, timeout=300).evidence["volume"]


def test_each_node_is_labelled_with_the_osd_host_on_its_hypervisor(lab):
    hosts = {name: view.labels[HOST] for name, view in lab.nodes().items()}
    assert hosts == {"s1": "s1", "s2": "s2", "s3": "s3", "worker": "s1", "spare": "s3"}


def test_l1_status_leads_with_the_slow_links_and_shows_what_a_volume_gets(lab):
    reads = volume(lab, "worker", "")["readBitsPerSecond"] / 1e6
    lab.wait("worker", lambda view: "slow" in [each["grade"] for each in view.evidence["proofs"].values()])
    text = " ".join(proximity(lab, "status").stdout.split())
    assert text.startswith("warning Replication crosses a slow link"), text
    assert reads < 500 and f"worker local SlowLink {reads:.0f} Mbit/s" in text, text


def test_k1_k2_doctors_cure_brings_every_read_from_that_host_and_its_warning_stays_until_then(lab):
    assert min(spread.read(lab, "worker", lab.csi.location("worker")).shares.values()) > 0.08
    assert 0.1 < volume(lab, "worker", "")["localReadShare"] < 0.7
    (offer,) = warnings(lab)
    assert re.search(r"would take a volume from \d+ Mbit/s to as much as", offer["message"]), offer
    assert "Ceph 16" not in offer["message"]

    paste(lab, offer["cure"].partition(" &&")[0])
    (still,) = warnings(lab)
    assert "not known to be in effect" in still["message"] and "delete pod" in still["cure"]
    paste(lab, still["cure"])
    wait_for("the warning to go", lambda: not warnings(lab), every=1)
    assert spread.read(lab, "worker", lab.csi.location("worker")).shares["s1"] > 0.95


def test_a_nodes_figures_follow_the_policy_of_its_new_volumes(lab):
    assert volume(lab, "worker", "s1")["localReadShare"] == 1
    assert "With read affinity for s1, 100% of its" in " ".join(
        proximity(lab, "explain", "worker").stdout.split()
    )


def test_k3_a_migration_is_named_at_once_and_mended_only_with_rescues(lab):
    tenant, mapped = spread.start_database(lab, "worker"), lab.csi.location("worker")
    plugins = lab.kube.get(PLUGINS)["items"]
    lab.move("worker", "pve2")
    wait_for("its Event", lambda: ("db-0", "OutdatedReadLocation") in [e[:2] for e in tenant.events()])
    assert lab.node("worker").labels[HOST] == "s2"
    assert spread.read(lab, "worker", mapped).shares["s1"] > 0.95
    told = " ".join(each["message"] for each in answer(lab, "status")["attention"])
    assert "New volumes on worker would read from s1" in told and f"every read of {tenant.name}/db-0" in told
    assert (lab.steer.metric("outdated_read_plugin"), lab.steer.metric("outdated_read_pod")) == (1, 1)
    assert lab.kube.get(PLUGINS)["items"] == plugins

    lab.steer.start(spread.RESCUES)
    assert spread.wait_rescued(tenant) == "spare"
    assert spread.read(lab, "spare", lab.csi.location("spare")).shares["s3"] > 0.95
    wait_for("only the slow links to be left", lambda: topics(lab) == ["links"], every=1)
    assert spread.read(lab, "worker", lab.csi.location("worker")).shares["s2"] > 0.95


def test_k4_two_storage_vms_on_one_hypervisor_lead_everything_and_the_named_move_cures_it(lab):
    def reasons():
        found = {name: lab.node(name).conditions["StorageSharedHypervisor"] for name in spread.OSDS}
        return {name: each["reason"] for name, each in found.items() if each["status"] == "True"}

    warning = "After these moves, losing hypervisor pve1 would stop I/O"
    assert reasons() == {}
    assert warning in " ".join(proximity(lab, "plan", "move", "s2", "pve1").stdout.split())[:80]
    lab.move("s2", "pve1")
    wait_for("the condition", lambda: reasons() == dict.fromkeys(("s1", "s2"), "SharedHypervisor"))
    lab.wait("worker", lambda view: HOST not in view.labels)
    first = " ".join(proximity(lab, "status").stdout.split())
    assert re.match(r"error Losing hypervisor pve1 would stop I/O: .* Move s2 to pve2\.", first), first
    wait_for(
        "the Event",
        lambda: re.search(r"Warning +SharedHypervisor", lab.kube.kubectl("describe", "node", "s2")),
    )
    assert lab.steer.metric('shared_hypervisor{hypervisor="pve1",reason="SharedHypervisor"}') == 1
    findings = doctor(lab)
    assert any(each["level"] == "error" and "Losing hypervisor" in each["message"] for each in findings)
    assert "one side" not in json.dumps(findings) and answer(lab, "plan", "rules")["rules"] == []

    lab.move("s2", "pve2")
    wait_for("the condition to clear", lambda: reasons() == {})
    lab.wait("worker", lambda view: view.labels.get(HOST) == "s2")


def test_plan_rules_ties_no_vms_together_and_keeps_none_down(lab):
    rules = answer(lab, "plan", "rules")
    commands = [command for rule in rules["rules"] for command in rule["commands"] if " rules " in command]
    assert [re.search(r"node-affinity .* --nodes (\w+) --strict 0", each)[1] for each in commands] == [
        "pve1",
        "pve2",
        "pve3",
    ]
    assert "would stop I/O" in rules["warnings"][0]
