"""Rescues on the real scheduler and controllers, with the chart's account and policies.

The verdicts are declared, and the kubelets are a stand-in. test_steering.py has a rescue with real agents.
"""

import sys
from pathlib import Path

import pytest

from lab.kube import NAMESPACE, Refused
from lab.provider import Provider
from lab.runner import PodRunner
from lab.sandbox import wait_for
from lab.steer import Steer
from lab.tenants import CEPH, OTHER, Tenant, add_storage_classes, label_for_akash, mount, pod_spec
from lab.verdicts import declare
from tests.lab.helpers import proximity

HASTY = (sys.executable, Path(__file__).with_name("hasty_steer.py"))
FLAGS = ("--set=preset=akash,rescue.enabled=true,rescue.after=1s,rescue.timeout=8s",)
OURS = f"/api/v1/namespaces/{NAMESPACE}/pods?labelSelector=app.kubernetes.io/component="
LEASES = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases"
STORAGE = {"storage.node/needs-storage": "true"}
STORY = ["RescueStarted", "RescueEvicted", "Rescued"]


@pytest.fixture(scope="module")
def lab():
    with Provider() as lab:
        lab.build({}, osds=[])
        for name in ("near", "mover"):
            lab.kube.add_node(name)
        label_for_akash(lab.kube, CEPH)
        add_storage_classes(lab.kube)
        lab.steer = Steer(lab, HASTY)
        with PodRunner(lab.kube) as lab.runner:
            yield lab


def ours(lab, component):
    return [pod["spec"]["nodeName"] for pod in lab.kube.get(OURS + component)["items"]]


def cordon(lab, node, value):
    lab.kube.request("PATCH", f"/api/v1/nodes/{node}", {"spec": {"unschedulable": value}})


class Scene(Tenant):
    """`near` has 6 of its 16 CPUs free. Until `migrate`, new pods go to `mover`."""

    def __init__(self, lab):
        super().__init__(lab.kube)
        self.lab = lab
        for name in ("near", "mover"):
            declare(lab.kube, name, "local")
        cordon(lab, "near", True)
        lab.kube.request("DELETE", OURS + "fence")
        self.pod("filler", cpu="10", nodeName="near")

    def stateful(self, name="db", cpu="5", **spec):
        self.akash_service(name, persistent=True, cpu=cpu, terminationGracePeriodSeconds=30, **spec)

    def migrate(self, count=1, **verdict):
        def running():
            pods = [pod for pod in self.pods().values() if pod["spec"].get("nodeName") == "mover"]
            return sum(pod["status"]["phase"] == "Running" for pod in pods) == count

        wait_for("the pods to run", running)
        cordon(self.lab, "near", False)
        declare(self.kube, "mover", **{"tier": "remote", **verdict})

    def stick(self, name, how):
        self.kube.request("PATCH", f"{self.api}/pods/{name}", {"metadata": {"labels": {"lab/stuck": how}}})

    def told(self, reason, words="", count=1):
        def found():
            messages = [text for _, each, text in self.events() if each == reason and words in text]
            return len(messages) >= count and messages

        return wait_for(f"the Event {reason} {words}", found)

    def story(self):
        return [reason for _, reason, _ in self.events() if reason.startswith("Rescue")]

    def node_of(self, name):
        return self.pods()[name]["spec"].get("nodeName")

    def wait_refused(self, name):
        wait_for("a refusal", lambda: "Unschedulable" in str(self.pods().get(name, {}).get("status")))

    def assert_tidy(self):
        wait_for(
            "the Lease and the hold to go",
            lambda: not (self.kube.get(LEASES)["items"] or ours(self.lab, "hold")),
        )
        assert not self.lab.runner.rejected


@pytest.fixture
def scene(lab):
    scene = Scene(lab)
    yield scene
    lab.steer.stop()
    scene.remove()
    lab.kube.request("DELETE", LEASES)
    lab.kube.request("DELETE", OURS + "hold")


def test_two_copies_move_one_pod_at_a_time_and_the_next_when_the_last_is_ready(lab, scene):
    lab.steer.start(*FLAGS, copies=2)
    scene.database("db", STORAGE, replicas=2, cpu="2", terminationGracePeriodSeconds=30)
    scene.claim("shared")
    scene.workload("deployments", "app", STORAGE | {"app": "app"}, pod_spec("2", volumes=[mount("shared")]))
    scene.migrate(3)
    scene.told("Rescued", "from mover to near", count=3)
    starts = [reason for reason in scene.story() if reason != "RescueEvicted"]
    assert (sorted(scene.story()), starts.count("RescueStarted")) == (sorted(STORY * 3), 3)
    steps = [each for each in scene.story() if each != "RescueStarted"]
    assert steps == ["RescueEvicted", "Rescued"] * 3
    assert set(scene.scheduled(4).values()) == {"near"}
    scene.assert_tidy()
    assert lab.steer.metric('rescues_total{result="rescued"}') == 3


def test_with_no_room_or_under_a_budget_or_a_pause_it_stays_until_that_ends(lab, scene):
    lab.steer.start(*FLAGS)
    scene.stateful(cpu="7")
    budget = {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}
    budgets = f"/apis/policy/v1/namespaces/{scene.name}/poddisruptionbudgets"
    lab.kube.request("POST", budgets, {"metadata": {"name": "db"}, "spec": budget})
    scene.migrate()
    scene.told("NotRescued", "on near, too little cpu is free")
    assert lab.steer.metric("rescue_waiting_pods") == 1
    lab.kube.request("DELETE", f"{scene.api}/pods/filler")
    scene.told("NotRescued", "a disruption budget forbids it")
    assert proximity(lab, "pause", "--reason=test").returncode == 0
    scene.told("NotRescued", "paused")
    lab.kube.request("DELETE", budgets)
    declare(lab.kube, "near", "local", fault="OSDDown")
    assert proximity(lab, "pause", "--undo").returncode == 0
    scene.told("NotRescued", "a storage fault (OSDDown)")
    assert (scene.story(), scene.node_of("db-0")) == ([], "mover")
    declare(lab.kube, "near", "local")
    scene.told("Rescued")


def test_f5_steer_lists_at_its_start_and_not_while_a_node_flaps(lab, scene):
    lists = lab.box.write("lists", "")
    lab.steer.start(*FLAGS, program=("env", f"LISTS={lists}", *HASTY))
    scene.stateful(cpu="9")
    scene.migrate()
    scene.told("NotRescued", "too little cpu is free")
    at_start = lists.read_text().split()
    assert "/api/v1/pods" in at_start
    for tier, fenced in [("network", []), ("remote", ["mover"])] * 3:
        declare(lab.kube, "mover", tier)
        wait_for("the fence to follow", lambda fenced=fenced: ours(lab, "fence") == fenced)
    assert lists.read_text().split() == at_start


def test_a_rival_cannot_take_the_held_room_and_may_have_the_rest(lab, scene):
    lab.steer.start(*FLAGS)
    scene.stateful()
    scene.scheduled(2)
    scene.stick("db-0", "stop")
    scene.migrate()
    scene.told("RescueEvicted")
    assert ours(lab, "hold") == ["near"]
    for name, cpu in (("rival", "5"), ("small", "500m")):
        scene.pod(name, {"labels": STORAGE}, cpu=cpu)
    scene.wait_refused("rival")
    wait_for("the small one", lambda: scene.node_of("small") == "near")
    scene.stick("db-0", None)
    scene.told("Rescued")
    assert (scene.node_of("db-0"), scene.node_of("rival"), scene.story()) == ("near", None, STORY)
    scene.assert_tidy()


@pytest.mark.parametrize(
    "write",
    [
        "POST .*/leases",
        "POST .*/pods storage-hold",
        "PATCH .*/leases",
        "POST .*/eviction",
        "PATCH .*/db-0/status",
        "DELETE .*/storage-hold",
        "DELETE .*/leases",
    ],
)
def test_steer_killed_after_each_write_leaves_nothing_pending(lab, scene, write):
    scene.stateful()
    lab.steer.start(*FLAGS, program=("env", f"KILL_AFTER={write}", *HASTY))
    scene.migrate()
    assert lab.steer.copies[0].popen.wait(60) == -9
    lab.steer.start(*FLAGS)
    wait_for("the pod", lambda: scene.pods().get("db-0", {"spec": {}})["spec"].get("nodeName") == "near")
    scene.assert_tidy()
    assert "RescueFailed" not in scene.story()


def test_if_steer_never_returns_the_hold_expires_and_the_pod_lands(lab, scene):
    scene.stateful()
    lab.steer.start(*FLAGS, program=("env", "KILL_AFTER=POST .*/eviction", *HASTY))
    scene.migrate()
    lab.steer.copies[0].popen.wait(60)
    scene.wait_refused("db-0")
    (hold,) = lab.kube.get(OURS + "hold")["items"]
    assert hold["spec"]["activeDeadlineSeconds"] == 90
    sooner = {"spec": {"activeDeadlineSeconds": 1}}
    lab.kube.request("PATCH", f"/api/v1/namespaces/{NAMESPACE}/pods/{hold['metadata']['name']}", sooner)
    wait_for("the pod", lambda: scene.node_of("db-0") == "near")


def test_a_replacement_that_loses_its_room_goes_back_and_no_other_pod_moves_until_the_lease_is_deleted(
    lab, scene
):
    lab.steer.start(*FLAGS)
    scene.stateful()
    scene.scheduled(2)
    scene.stick("db-0", "stop")
    scene.migrate()
    scene.told("RescueEvicted")
    lab.kube.kubectl("label", "node", "near", "akash.network-")
    scene.stick("db-0", None)
    (message,) = scene.told("RescueFailed", "so it runs on mover")
    assert scene.node_of("db-0") == "mover"
    lab.kube.kubectl("label", "node", "near", "akash.network=true")
    scene.told("Stranded", count=2)
    wait_for("the metric", lambda: lab.steer.metric("rescue_halted") == 1)
    assert scene.story() == ["RescueStarted", "RescueEvicted", "RescueFailed"]
    lab.kube.kubectl(*message.split("`")[1].split()[1:])
    scene.told("Rescued")


def test_a_replacement_that_is_never_ready_stops_further_rescues(lab, scene):
    lab.steer.start(*FLAGS)
    ready = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
    for name in ("a", "b"):
        scene.database(name, STORAGE | {"lab/stuck": "start"}, cpu="1")
    scene.scheduled(3)
    for name in ("a-0", "b-0"):
        wait_for("it to run", lambda name=name: scene.pods()[name]["status"]["phase"] == "Running")
        lab.kube.request("PATCH", f"{scene.api}/pods/{name}/status", ready)
    scene.migrate(2)
    scene.told("RescueFailed", "is not Ready")
    wait_for("the metric", lambda: lab.steer.metric("rescue_halted") == 1)
    assert {scene.node_of("a-0"), scene.node_of("b-0")} == {"mover", "near"}


def test_a_dry_run_and_the_pods_that_never_move(lab, scene):
    lab.steer.start(*FLAGS, "--set=rescue.dryRun=true")
    scene.stateful(cpu="1")
    scene.stateful("cache", cpu="1", volumes=[{"name": "scratch", "emptyDir": {}}])
    scene.database("shy", STORAGE | {"storage.node/rescue": "false"})
    scene.pod("bare", {"labels": STORAGE})
    scene.migrate(4, tier="network", degraded="LowThroughput")
    scene.told("WouldRescue", "to near")
    for words in ("volume scratch would be lost", "opts out", "no controller"):
        scene.told("NotRescued", words)
    assert (scene.story(), lab.steer.metric("stranded_pod")) == ([], 4)


def test_steer_may_evict_storage_pods_and_nothing_else(lab, scene):
    lab.grant(*FLAGS)
    token = lab.kube.token("storage-proximity-steer")
    scene.claim("disk", OTHER)
    scene.pod("db", {"labels": STORAGE})
    scene.pod("web", volumes=[mount("disk")])
    scene.pod("waiting", nodeSelector={"no": "such"})
    rooks = f"/api/v1/namespaces/{NAMESPACE}/pods"
    lab.kube.request("POST", rooks, {"metadata": {"name": "osd", "labels": STORAGE}, "spec": pod_spec()})

    def ask(verb, name, pods=f"{scene.api}/pods", marked=True):
        metadata = {"name": name, "labels": {"storage.node/moved-by": "steer"} if marked else {}}
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction"}
        body = eviction if verb == "eviction" else {"target": {"name": "near"}}
        try:
            lab.kube.request(
                "POST", f"{pods}/{name}/{verb}?dryRun=All", body | {"metadata": metadata}, token=token
            )
        except Refused as refusal:
            return str(refusal)
        return "allowed"

    wait_for("the policy", lambda: "only storage pods" in ask("eviction", "osd", rooks))
    assert ask("eviction", "db") == "allowed"
    assert "only storage pods" in ask("eviction", "web") and "only storage pods" in ask("binding", "waiting")
    assert "must mark" in ask("eviction", "web", marked=False)
    for change in ({"status": {"phase": "Failed"}}, {"metadata": {"labels": STORAGE}}):
        with pytest.raises(Refused, match="only the node that a waiting pod"):
            lab.kube.request("PATCH", f"{scene.api}/pods/waiting/status", change, token=token)
    with pytest.raises(Refused, match="403"):
        lab.kube.request("DELETE", f"{scene.api}/pods/db", token=token)
