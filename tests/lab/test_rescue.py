"""Rescues on the real scheduler and controllers, with the chart's account and policies.

Volumes go through the real attach/detach controller. The verdicts are declared, and the kubelets and Ceph
CSI's attacher are a stand-in. tests/controller plays the same scenes, and many more, in memory.
test_steering.py has a rescue with real agents.
"""

import json
import sys
from pathlib import Path

import pytest

from agent.controller.rescue import rescue_lease
from lab.kube import CSI_NODES, NAMESPACE, Refused
from lab.provider import Provider
from lab.runner import ATTACHMENTS, PodRunner
from lab.sandbox import wait_for
from lab.steer import LEADER, Steer
from lab.tenants import OTHER, add_storage_classes, mount, pod_spec
from lab.verdicts import declare
from tests.controller import drawn
from tests.controller.hazards import HAZARDS
from tests.controller.scene import OURS, PRIORITY_CLASSES, SOURCE, STORAGE, Scene, Web
from tests.lab.helpers import frozen, proximity

HASTY = (sys.executable, Path(__file__).with_name("hasty_steer.py"))
FLAGS = ("--set=preset=akash,rescue.enabled=true,rescue.after=1s,rescue.timeout=30s",)
STORY = ["RescueStarted", "RescueEvicted", "Rescued"]
OWN = f"/api/v1/namespaces/{NAMESPACE}"
ZONES_ON_BINDINGS = "--feature-gates=PodTopologyLabelsAdmission=true"  # as from Kubernetes 1.35
SEEDS = (5, 13, 20, 38, 56)  # scenes that have an eviction, and between them most kinds of fault


@pytest.fixture(scope="module")
def lab():
    with Provider(api_flags=[ZONES_ON_BINDINGS]) as lab:
        lab.build({}, osds=[])
        add_storage_classes(lab.kube)
        lab.steer = Steer(lab, HASTY)
        with PodRunner(lab.kube) as lab.runner:
            yield lab


class RealBed:
    def __init__(self, lab):
        self.lab, self.kube, self.until = lab, lab.kube, wait_for
        self.flags, self.options = (), {}

    def start_steer(self):
        self.lab.steer.start(*FLAGS, *self.flags, **self.options)

    def stop_steer(self):
        self.lab.steer.stop()

    def clear(self):
        self.stop_steer()
        for resource in ("deployments", "replicasets", "statefulsets"):
            for each in self.kube.get(f"/apis/apps/v1/{resource}")["items"]:
                if (namespace := each["metadata"]["namespace"]) != NAMESPACE:
                    self.kube.request("DELETE", f"/apis/apps/v1/namespaces/{namespace}/{resource}")
        for each in self.kube.get(PRIORITY_CLASSES)["items"]:
            if not each["metadata"]["name"].startswith(("system-", "storage-proximity")):
                self.kube.request("DELETE", f"{PRIORITY_CLASSES}/{each['metadata']['name']}")
        lease = f"{rescue_lease.leases(NAMESPACE)}?fieldSelector=metadata.name={rescue_lease.LEASE}"
        for path in (lease, f"{OWN}/resourcequotas", f"{OWN}/limitranges", "/api/v1/nodes", CSI_NODES):
            self.kube.request("DELETE", path)
        wait_for("the pods to go", self._no_pods_left)

    def _no_pods_left(self):
        bound = self.kube.get("/api/v1/pods")["items"]
        left = [
            pod for pod in bound if pod["metadata"]["namespace"] != NAMESPACE or "nodeName" in pod["spec"]
        ]
        for namespace in {pod["metadata"]["namespace"] for pod in bound}:
            self.kube.request("DELETE", f"/api/v1/namespaces/{namespace}/pods?gracePeriodSeconds=0")
        return not left


@pytest.fixture
def bed(lab):
    bed = RealBed(lab)
    yield bed
    bed.clear()


@pytest.fixture
def scene(bed):
    return Scene(bed)


def attached_to(work):
    volume = f"{work.tenant.name}-{work.claim}"
    specs = (each["spec"] for each in work.kube.get(ATTACHMENTS)["items"])
    return [each["nodeName"] for each in specs if each["source"]["persistentVolumeName"] == volume]


def test_of_two_copies_one_moves_the_pods_in_turn_and_each_volume_follows(lab, bed, scene):
    bed.options = {"copies": 2}
    db, app = scene.workload(replicas=2), scene.workload("deployments")
    scene.fill("near", 9)
    scene.migrate()
    db.told("Rescued", "from mover to near", count=2)
    app.told("Rescued", "from mover to near")
    assert (db.story(), app.story()) == (STORY * 2, STORY)
    assert attached_to(db) == attached_to(app) == ["near"]
    scene.wait_tidy()
    assert (lab.steer.metric('rescues_total{result="rescued"}'), lab.steer.metric("steer_leader")) == (3, 1)
    assert not lab.runner.rejected


def test_room_is_made_by_two_moves_and_no_waiting_pod_takes_it(bed):
    bed.flags, scene = ("--set=rescue.makeRoom=true",), Scene(bed, near=8, far=16)
    scene.verdicts["far"] = {"tier": "remote"}
    db = scene.workload(cpu="6")
    scene.prepare()
    webs = [Web(scene, "near", cpu) for cpu in (3, 3, 2)]
    scene.rival("near", 3)
    scene.declare()
    db.told("Rescued", "to near")
    assert [web.nodes() == ["near"] for web in webs] == [False, False, True] and not scene.node_of(
        "rival-near"
    )


def test_each_pod_with_a_hazard_stays_and_is_told_why(scene):
    staying = {
        hazard: scene.workload(cpu="100m", replicas=hazard.replicas, hazard=hazard)
        for hazard in HAZARDS.values()
    }
    plain = scene.workload(cpu="100m")
    scene.migrate()
    plain.told("Rescued")
    for hazard, work in staying.items():
        work.told("NotRescued", hazard.words)
        assert (work.story(), set(work.nodes()), attached_to(work)) == ([], {SOURCE}, [SOURCE]), hazard


def test_evicting_one_of_two_pods_that_share_a_claim_would_leave_it_down(scene):
    """What the check is for, on the real attach/detach controller."""
    db = scene.workload(hazard=HAZARDS["another_pod_mounts_its_claim"])
    scene.migrate()
    db.told("NotRescued", "only one node can attach it")
    wait_for("the fence", lambda: scene.ours("fence"))
    scene.kube.request("DELETE", f"{db.tenant.api}/pods/db-0")
    wait_for("the refusal", lambda: "Multi-Attach" in str(scene.kube.get(f"{db.tenant.api}/events")))
    assert db.ready() == 0


def test_a_near_node_without_the_ceph_driver_or_a_tier_is_never_where_it_lands(bed):
    scene = Scene(bed, bare=64, near=16, unknown=64)
    scene.verdicts["unknown"] = None
    db = scene.workload(cpu="5")
    scene.remove_driver("bare")
    scene.fill("near", 16)
    scene.migrate()
    db.told("NotRescued", "on near, too little cpu is free (5 CPU short)")
    scene.others.pod("smaller", cpu="10", nodeSelector={"kubernetes.io/hostname": "near"})
    scene.kube.request("DELETE", f"{scene.others.api}/pods/filler-near")
    db.told("Rescued", "to near")
    assert attached_to(db) == ["near"]


def test_a_static_volume_makes_a_storage_pod(lab, scene):
    scene.others.claim("static", storage_class="")
    scene.others.pod("db", volumes=[mount("static")])
    scene.others.scheduled(1)
    scene.migrate()
    shown = proximity(lab, "explain", "pod/db", "-n", scene.others.name, "-o", "json")
    assert json.loads(shown.stdout)["state"] == "Stranded"
    wait_for("steer to agree", lambda: lab.steer.metric("stranded_pod") == 1)


def test_with_no_room_or_under_a_pause_it_stays_until_that_ends_and_steer_lists_nothing(lab, bed, scene):
    lists = lab.box.write("lists", "")
    bed.options = {"program": ("env", f"LISTS={lists}", *HASTY)}
    db = scene.workload(cpu="7")
    scene.fill("near", 10)
    scene.migrate()
    db.told("NotRescued", "on near, too little cpu is free")
    assert lab.steer.metric("rescue_waiting_pods") == 1
    at_start = lists.read_text().split()
    for tier, fenced in [("network", []), ("remote", [SOURCE])] * 3:
        declare(lab.kube, SOURCE, tier)
        wait_for("the fence to follow", lambda fenced=fenced: scene.ours("fence") == fenced)
    assert "/api/v1/pods" in at_start and lists.read_text().split() == at_start
    assert proximity(lab, "pause", "--reason=test").returncode == 0
    db.told("NotRescued", "paused")
    lab.kube.request("DELETE", f"{scene.others.api}/pods")
    assert (db.story(), proximity(lab, "pause", "--undo").returncode) == ([], 0)
    db.told("Rescued")


def evicted(scene):
    """From a node that is full, and where another pod waits for its room. It has not stopped yet."""
    db = scene.workload(cpu="5")
    scene.prepare()
    scene.fill("near", 10)
    scene.fill(SOURCE, 11)
    scene.rival(SOURCE, 5)
    db.stick("stop")
    scene.declare()
    db.told("RescueEvicted")
    return db


def test_rivals_get_neither_room_until_the_replacement_has_a_node(lab, scene):
    db = evicted(scene)
    assert scene.ours("hold") == [SOURCE, "near"]
    scene.rival("near", 5)
    scene.others.pod("small", cpu="500m", nodeSelector={"kubernetes.io/hostname": "near"})
    wait_for("the small one", lambda: scene.node_of("small"))
    db.stick(None)
    db.told("Rescued")
    assert (db.nodes(), scene.node_of("rival-near"), db.story()) == (["near"], None, STORY)
    wait_for("the old room to be given up", lambda: scene.node_of("rival-mover"))


def test_with_the_target_cordoned_it_runs_again_where_it_was_and_only_its_workload_waits(lab, scene):
    lab.kube.kubectl("label", "nodes", "--all", "topology.kubernetes.io/zone=one")
    db = evicted(scene)
    scene.cordon("near")
    db.stick(None)
    db.told("RescueFailed", "on mover")  # the fence gives way too, so the scheduler may be quicker than steer
    wait_for("it to be Ready", db.ready)
    assert db.pods()["db-0"]["metadata"]["labels"]["topology.kubernetes.io/zone"] == "one"
    assert (db.nodes(), scene.node_of("rival-mover")) == ([SOURCE], None)
    scene.cordon("near", False)
    db.told("NotRescued", "the last rescue of StatefulSet/db failed")
    assert (lab.steer.metric("rescue_backoff"), lab.steer.metric("rescue_halted")) == (1, 0)
    concerns = json.loads(proximity(lab, "status", "-o", "json").stdout)["attention"]
    (cure,) = [each["cure"] for each in concerns if each["topic"] == "rescue"]
    lab.kube.kubectl(*cure.split()[1:])
    db.told("Rescued")


def test_a_replacement_with_a_newer_default_priority_preempts_nobody(scene):
    db = scene.workload(cpu="5")
    scene.fill("near", 10)
    scene.prepare()
    scene.priority_class("newer", 1000, globalDefault=True)
    wait_for("admission", lambda: scene.others.pod("p", dry_run=True)["spec"]["priority"] == 1000)
    scene.declare()
    db.told("Rescued")
    assert scene.node_of("filler-near") == "near"


def leader(lab):
    """The copy that leads, and the other."""
    leads = ["storage_proximity_steer_leader 1.0" in lab.steer.get("/metrics", copy) for copy in (0, 1)]
    return sum(leads) == 1 and (lab.steer.copies[leads.index(True)], lab.steer.copies[leads.index(False)])


def test_a_second_copy_carries_a_rescue_on_when_the_leader_is_frozen_and_the_first_then_follows(
    lab, bed, scene
):
    bed.options = {"copies": 2}
    db = evicted(scene)
    first, second = leader(lab)
    place = lab.steer.copies.index(first)
    with frozen(first):
        db.stick(None)
        db.told("Rescued")
    assert leader(lab) == (second, first) and db.story() == STORY
    holder = lab.kube.get(LEADER)["spec"]["holderIdentity"]
    assert second.stop() == 0
    assert lab.kube.get(LEADER)["spec"].get("holderIdentity") != holder
    wait_for("the first to lead again", lambda: "steer_leader 1.0" in lab.steer.get("/metrics", place))


def test_if_steer_never_returns_the_hold_expires_and_the_pod_lands(lab, scene):
    db = evicted(scene)
    lab.steer.stop()
    db.stick(None)
    wait_for("a refusal", lambda: "Unschedulable" in str(db.pods()))
    (hold,) = [each for each in lab.kube.get(OURS + "hold")["items"] if "nodeName" in each["spec"]]
    assert hold["spec"]["activeDeadlineSeconds"] == 120
    lab.kube.request(
        "PATCH", f"{OWN}/pods/{hold['metadata']['name']}", {"spec": {"activeDeadlineSeconds": 1}}
    )
    wait_for("the pod", lambda: db.nodes() == ["near"])


@pytest.mark.parametrize("write", ["POST .*/pods storage-hold", "PATCH .*/leases", "DELETE .*/storage-hold"])
def test_steer_killed_after_a_write_leaves_nothing_pending(lab, bed, scene, write):
    db = scene.workload(cpu="5")
    scene.fill("near", 10)
    bed.options = {"program": ("env", f"KILL_AFTER={write}", *HASTY)}
    scene.migrate()
    assert lab.steer.copies[0].popen.wait(60) == -9
    lab.steer.start(*FLAGS)
    db.told("Rescued")
    scene.wait_tidy()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_drawn_scene_leaves_no_workload_with_fewer_ready_pods(bed, seed):
    assert drawn.play(bed, seed)["RescueEvicted"]


def wait_refused(lab, words):
    def refused():
        try:
            lab.kube.request(
                "POST", f"{OWN}/pods?dryRun=All", {"metadata": {"name": "p"}, "spec": pod_spec("0")}
            )
        except Refused as refusal:
            return words in str(refusal)

    wait_for("admission to refuse", refused)


def test_a_quota_or_limit_range_in_rooks_namespace_lets_fences_and_holds_in_or_is_named(lab, scene):
    hard = dict.fromkeys(["requests.cpu", "requests.memory", "limits.cpu", "limits.memory"], "64G")
    lab.kube.request("POST", f"{OWN}/resourcequotas", {"metadata": {"name": "q"}, "spec": {"hard": hard}})
    wait_refused(lab, "must specify")
    db = scene.workload()
    scene.migrate()
    db.told("Rescued")

    limit = {
        "type": "Container",
        "min": {"cpu": "1m", "memory": "1Mi"},
        "default": {"cpu": "1", "memory": "1Gi"},
    }
    lab.kube.request("POST", f"{OWN}/limitranges", {"metadata": {"name": "l"}, "spec": {"limits": [limit]}})
    wait_refused(lab, "minimum")
    lab.kube.request("DELETE", OURS + "fence")
    wait_for("the fence", lambda: scene.ours("fence") == [SOURCE])

    lab.kube.request("DELETE", f"{OWN}/limitranges")
    lab.kube.merge(f"{OWN}/resourcequotas/q", {"spec": {"hard": dict.fromkeys(hard) | {"pods": "0"}}})
    wait_refused(lab, "exceeded quota")
    lab.kube.request("DELETE", OURS + "fence")
    wait_for("the Event", lambda: "exceeded quota: q" in lab.kube.kubectl("describe", "node", SOURCE))
    assert lab.steer.metric("fence_missing") == 1 and "permissions" not in lab.steer.copies[0].output()
    assert "No fence stands on mover" in proximity(lab, "status").stdout


def test_steer_may_evict_storage_pods_and_make_dry_runs_and_nothing_else(lab, scene):
    lab.grant(*FLAGS)
    token, tenant = lab.kube.token("storage-proximity-steer"), scene.others
    tenant.claim("disk", OTHER)
    tenant.pod("db", {"labels": STORAGE})
    tenant.pod("web", volumes=[mount("disk")])
    tenant.pod("waiting", nodeSelector={"no": "such"})
    lab.kube.request(
        "POST", f"{OWN}/pods", {"metadata": {"name": "osd", "labels": STORAGE}, "spec": pod_spec()}
    )

    def answer(method, path, body=None):
        try:
            lab.kube.request(method, path, body, token=token)
        except Refused as refusal:
            return str(refusal)
        return "allowed"

    def ask(verb, name, within=tenant.api, labels=(("storage.node/moved-by", "steer"),)):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction"}
        body = eviction if verb == "eviction" else {"target": {"name": "near"}}
        metadata = {"name": name, "labels": dict(labels)}
        return answer("POST", f"{within}/pods/{name}/{verb}?dryRun=All", body | {"metadata": metadata})

    wait_for("the policy", lambda: "only storage pods" in ask("eviction", "osd", OWN))
    assert ask("eviction", "db") == "allowed"
    assert "only storage pods" in ask("eviction", "web") and "only storage pods" in ask("binding", "waiting")
    assert "must mark" in ask("eviction", "web", labels={})
    assert "add nothing else" in ask("binding", "db", labels={"storage.node/moved-by": "steer", "app": "x"})
    for change in ({"status": {"phase": "Failed"}}, {"metadata": {"labels": STORAGE}}):
        assert "only the node that a waiting pod" in answer(
            "PATCH", f"{tenant.api}/pods/waiting/status", change
        )
    assert answer("DELETE", f"{tenant.api}/pods/db").startswith("403")
    for path, spec in (
        (f"{tenant.api}/pods", pod_spec()),
        (f"{tenant.api}/configmaps", None),
        (f"{OWN}/secrets", None),
    ):
        body = {"metadata": {"name": "new"}, "spec": spec}
        assert answer("POST", f"{path}?dryRun=All", body) == "allowed"
        assert "only as a dry run" in answer("POST", path, body)
    assert answer("GET", f"{OWN}/secrets").startswith("403")


def test_steer_outlives_an_outage_of_the_api_server_and_leads_again(lab, scene):
    scene.migrate()
    lab.kube.api_server.kill()
    try:
        wait_for("steer to give up the lead", lambda: lab.steer.metric("steer_leader") == 0)
    finally:
        lab.kube.api_server = lab.kube.start_api_server()
        lab.kube.wait_ready()
    wait_for("steer to lead again", lambda: lab.steer.metric("steer_leader"))
    lab.kube.request("DELETE", OURS + "fence")
    wait_for("the fence", lambda: scene.ours("fence") == [SOURCE])
