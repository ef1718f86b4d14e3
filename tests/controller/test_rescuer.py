"""The rescuer at work, on the cluster in memory."""

import json

import pytest

from agent.controller.rescue import rescue_lease
from agent.kube.errors import ApiError
from lab.kube import NAMESPACE
from lab.verdicts import declare
from tests.controller.hazards import HAZARDS
from tests.controller.scene import LEASE, SOURCE, Scene
from tests.fake.bed import FakeBed, Killed

STORY = ["RescueStarted", "RescueEvicted", "Rescued"]
HOUR = 3600


@pytest.fixture
def bed():
    return FakeBed()


@pytest.fixture
def scene(bed):
    return Scene(bed)


def failing(bed, words, error):
    def before(request):
        if words in request and "dryRun" not in request:
            raise error

    bed.api.before = before


def doomed(scene, **options):
    """A workload whose replacement passes every check, and then does not become Ready."""
    work = scene.workload("deployments", cpu="1", **options)
    scene.prepare()
    broken = {"spec": {"template": {"metadata": {"labels": {"lab/stuck": "start"}}}}}
    scene.kube.merge(f"/apis/apps/v1/namespaces/{work.tenant.name}/replicasets/{work.name}-1a", broken)
    return work


@pytest.mark.parametrize("kind", ["statefulsets", "deployments"])
def test_a_plain_database_is_rescued_by_the_scheduler_and_nothing_is_left(bed, scene, kind):
    db = scene.workload(kind, cpu="5")
    scene.fill("near", 10)
    scene.migrate()
    db.told("Rescued", "from mover to near")
    scene.wait_tidy()
    assert (db.story(), db.nodes(), scene.lease().version) == (STORY, ["near"], "")
    assert [each for each in bed.api.requests if "/binding " in each] == []


@pytest.mark.parametrize(("name", "kind"), [(name, kind) for name in HAZARDS for kind in HAZARDS[name].kinds])
def test_a_pod_with_a_hazard_stays_and_is_told_why_while_another_is_rescued(scene, name, kind):
    hazard = HAZARDS[name]
    staying, plain = scene.workload(kind, replicas=hazard.replicas, hazard=hazard), scene.workload()
    scene.migrate()
    staying.told("NotRescued", hazard.words)
    plain.told("Rescued")
    scene.bed.run(60)
    assert (staying.story(), set(staying.nodes())) == ([], {SOURCE})


def test_a_pod_whose_data_would_go_gets_a_warning_that_is_repeated_while_it_is_true(bed, scene):
    db = scene.workload(hazard=HAZARDS["its_claim_was_deleted"])
    scene.migrate()
    bed.run(2 * HOUR, each=10)
    told = [each for each in bed.kube.all("events") if each["reason"] == "NotRescued"]
    assert [each["type"] for each in told] == ["Warning"] * 8 and len(db.said("Stranded")) == 8


def test_a_reason_that_comes_back_is_told_again(scene):
    db = scene.workload()
    scene.fill("near", 16)
    scene.migrate()
    for count, fault in enumerate(["", "OSDDown", ""], 1):
        declare(scene.kube, "near", "local", fault=fault)
        reasons = db.told("NotRescued", count=count)
    assert ["storage fault" in each for each in reasons] == [False, True, False]


def test_a_near_node_without_the_ceph_driver_is_neither_chosen_nor_left_open_to_the_scheduler(bed):
    scene = Scene(bed, bare=16, near=16)
    db = scene.workload(cpu="5")
    scene.remove_driver("bare")
    scene.fill("near", 16)
    scene.migrate()
    db.told("NotRescued", "on near, too little cpu is free (5 CPU short)")
    scene.kube.request("DELETE", f"{scene.others.api}/pods")
    scene.fill("near", 10)
    db.told("Rescued", "to near")


@pytest.mark.parametrize(
    "verdict",
    [None, {"tier": "local", "fault": "FioMissing"}, {"tier": "local", "fault": "MonitorsUnreachable"}],
    ids=str,
)
def test_one_nodes_trouble_stops_no_rescue_to_another(bed, verdict):
    scene = Scene(bed, near=16, troubled=16)
    scene.verdicts["troubled"] = verdict
    db = scene.workload(cpu="5")
    scene.fill("near", 10)
    scene.migrate()
    db.told("Rescued", "to near")


def test_a_pod_whose_requests_were_lowered_in_place_is_judged_by_its_template(bed, scene):
    db = scene.workload(cpu="5")
    scene.prepare()
    containers = [{"name": "app", "image": "app", "resources": {"requests": {"cpu": "1"}}}]
    scene.kube.merge(f"{db.tenant.api}/pods/db-0", {"spec": {"containers": containers}})
    scene.fill("near", 12)
    scene.declare()
    db.told("NotRescued", "on near, too little cpu is free")
    scene.kube.request("DELETE", f"{scene.others.api}/pods")
    db.told("Rescued")


def test_a_replacement_with_a_newer_default_priority_preempts_nobody(scene):
    db = scene.workload(cpu="5")
    scene.fill("near", 10)
    scene.prepare()
    scene.priority_class("newer", 1000, globalDefault=True)
    scene.declare()
    db.told("Rescued")
    assert "deletionTimestamp" not in scene.others.pods()["filler-near"]["metadata"]


def evicted_from_a_full_node(scene):
    db = scene.workload(cpu="5")
    scene.prepare()
    scene.fill(SOURCE, 11)
    scene.rival(SOURCE, 5)
    db.stick("stop")
    scene.declare()
    db.told("RescueEvicted")
    return db


def test_it_runs_again_where_it_was_if_the_target_is_lost_though_another_pod_waits_for_that_room(scene):
    db = evicted_from_a_full_node(scene)
    scene.cordon("near")
    db.stick(None)
    db.told("RescueFailed", "so it runs on mover")
    scene.until("it to be Ready", db.ready)
    scene.wait_tidy()
    assert (db.nodes(), scene.node_of("rival-mover")) == ([SOURCE], None)


def test_deleting_the_lease_takes_away_no_way_back(scene):
    db = evicted_from_a_full_node(scene)
    scene.kube.request("DELETE", LEASE)
    scene.bed.run(5)
    assert scene.ours("hold") == [SOURCE, "near"]
    db.stick(None)
    db.told("Rescued")


def test_a_pod_that_does_not_stop_keeps_no_other_waiting_and_holds_no_near_room_for_long(bed, scene):
    stuck, plain = scene.workload(), scene.workload()
    scene.prepare()
    stuck.stick("stop")
    scene.declare()
    plain.told("Rescued")
    assert not stuck.said("RescueFailed")
    stuck.told("RescueFailed", "has not stopped")
    assert (bed.metric("rescue_backoff"), bed.metric("rescue_halted"), scene.ours("hold")) == (1, 0, [SOURCE])
    bed.run(HOUR + 60, each=10)
    assert scene.ours("hold") == []
    scene.cordon("near")
    scene.cordon(SOURCE)
    stuck.stick(None)
    scene.until("the late replacement", stuck.ready)


def test_the_pods_of_one_workload_go_one_after_another(bed, scene):
    db = scene.workload(replicas=3)
    scene.migrate()
    fewest = []
    scene.until("all three", lambda: fewest.append(db.ready()) or len(db.said("Rescued")) == 3)
    assert min(fewest) == 2 and db.story() == STORY * 3


def test_a_failure_stops_only_its_workload_for_a_time_that_grows(bed, scene):
    db = scene.workload()
    neighbour = scene.workload(tenant=db.tenant, name="cache", cpu="9")
    scene.prepare()
    neighbour.label({"storage.node/rescue": "false"})
    scene.declare()

    def fail(count):
        db.stick("stop")
        scene.until("an eviction", lambda: len(db.said("RescueEvicted")) == count or bed.tick(9), HOUR)
        db.stick(None)
        scene.cordon("near")
        db.told("RescueFailed", count=count)
        scene.cordon("near", False)
        return bed.clock.seconds

    first = fail(1)
    db.told("NotRescued", "the last rescue of StatefulSet/db failed, and the next waits until")
    second, third = fail(2), fail(3)
    assert (second - first, third - second) == pytest.approx((HOUR, 4 * HOUR), abs=60)
    neighbour.label({"storage.node/rescue": None})
    neighbour.told("Rescued")
    assert bed.metric("rescue_backoff") == 1
    scene.kube.request("DELETE", LEASE)
    db.told("Rescued")


def test_failures_of_three_tenants_stop_every_rescue_until_the_lease_is_deleted(bed, scene):
    failing_ones = [doomed(scene) for _ in range(3)]
    plain = scene.workload(cpu="1")
    scene.prepare()
    plain.label({"storage.node/rescue": "false"})
    scene.declare()
    for each in failing_ones:
        each.told("RescueFailed", "is not Ready")
    plain.label({"storage.node/rescue": None})
    bed.run(30 * HOUR, each=600)
    plain.told("NotRescued", "those of 3 tenants failed")
    assert (bed.metric("rescue_halted"), plain.story()) == (1, [])
    scene.kube.request("DELETE", LEASE)
    plain.told("Rescued")


def test_one_tenants_failures_stop_only_its_own_rescues_however_many_akash_leases_it_has(bed, scene):
    own = [doomed(scene) for _ in range(6)]
    for each in own:
        scene.kube.merge(each.tenant.api, {"metadata": {"labels": {"akash.network/lease.id.owner": "ann"}}})
    plain = scene.workload(cpu="1")
    scene.prepare()
    plain.label({"storage.node/rescue": "false"})
    scene.declare()
    own[-1].told("NotRescued", "3 of this tenant's rescues failed")
    plain.label({"storage.node/rescue": None})
    plain.told("Rescued")
    assert bed.metric("rescue_halted") == 0 and own[-1].ready() == 1


def test_a_failure_is_forgotten_in_time_and_the_lease_goes(bed, scene):
    work = doomed(scene)
    scene.declare()
    work.told("RescueFailed")
    bed.run(26 * HOUR, each=600)
    assert scene.lease().version == ""


WRITES = ["/leases", "/pods storage-hold", "-back/status", "/eviction", "db-0/status", "DELETE"]


@pytest.mark.parametrize("write", WRITES)
def test_a_new_leader_carries_a_rescue_on_from_any_write(bed, scene, write):
    def die_once(request):
        if write in request and not request.startswith("GET") and "dryRun" not in request:
            bed.api.after = bed.after_request
            raise Killed

    db = scene.workload(cpu="5")
    scene.fill("near", 10)
    bed.api.after = die_once
    scene.migrate()
    db.told("Rescued")
    assert bed.api.after is not die_once and not db.said("RescueCalledOff")


@pytest.mark.parametrize(
    ("write", "reason"),
    [
        ("/leases storage", "NotRescued"),
        ("/pods storage-hold", "RescueCalledOff"),
        ("-back/status", "RescueCalledOff"),
        ("PATCH /apis/coordination", "RescueCalledOff"),
        ("/eviction", "RescueCalledOff"),
        ("db-0/status", "RescueFailed"),
    ],
)
def test_a_refused_write_ends_the_rescue_and_says_so(bed, scene, write, reason):
    db = scene.workload(cpu="5")
    scene.fill("near", 10)
    failing(bed, write, ApiError(422, "denied by a policy"))
    scene.migrate()
    db.told(reason, "denied by a policy")
    scene.until("it to be Ready", db.ready)
    scene.wait_tidy()


def test_a_refused_binding_fails_the_rescue_and_raises_the_alert(bed, scene):
    db = evicted_from_a_full_node(scene)
    failing(bed, "/binding", ApiError(422, "denied by a policy"))
    scene.cordon("near")
    db.stick(None)
    db.told("RescueFailed", "denied by a policy")
    assert bed.metric("rescue_backoff") == 1


def test_a_tenants_slow_webhook_keeps_only_its_own_pods_where_they_are(bed, scene):
    slow, plain = scene.workload(replicas=4, cpu="1"), scene.workload()

    def before(request):
        if request.startswith(f"POST {slow.tenant.api}/pods?"):
            bed.clock.seconds += 10
            raise ApiError(500, "failed calling webhook")

    bed.api.before = before
    scene.migrate()
    plain.told("Rescued")
    assert slow.said("NotRescued") and "failed calling webhook" in slow.said("NotRescued")[0]


def test_a_copy_that_does_not_lead_writes_nothing(bed, scene):
    scene.workload()
    bed.leads = False
    scene.migrate()
    bed.run(60)
    assert [each for each in bed.api.requests if not each.startswith("GET")] == []


def test_a_dry_run_only_says_what_would_move():
    bed = FakeBed(rescue={"enabled": True, "after": "1s", "dryRun": True})
    scene = Scene(bed)
    first, second = scene.workload(cpu="5"), scene.workload(cpu="5")
    scene.fill("near", 10)
    scene.migrate()
    first.told("WouldRescue", "to near")
    second.told("NotRescued", "too little cpu")
    assert (first.story(), scene.ours("hold"), bed.metric("rescue_waiting_pods")) == ([], [], 2)


def test_holds_carry_nothing_that_cluster_autoscaler_would_copy_and_go_when_rescues_are_turned_off(
    bed, scene
):
    evicted_from_a_full_node(scene)
    holds = [each for each in bed.kube.all("pods") if each["metadata"]["name"].startswith("storage-hold")]
    assert len(holds) == 2 and "daemonset-pod" not in json.dumps(holds)
    bed.config = FakeBed(rescue={}).config
    bed.start_steer()
    scene.until("the holds to go", lambda: not scene.ours("hold"))


def test_a_failure_that_the_last_release_stored_stops_only_its_workload(bed, scene):
    failed, plain = scene.workload(), scene.workload()
    scene.prepare()
    pod = failed.pods()["db-0"]["metadata"]
    stored = {
        "schemaVersion": 1,
        "id": "1",
        "phase": "failed",
        "namespace": failed.tenant.name,
        "pod": "db-0",
        "uid": "gone",
        "owner": ["StatefulSet", "db", pod["ownerReferences"][0]["uid"], "apps/v1"],
        "source": SOURCE,
        "target": "near",
        "grace": 30,
        "wasReady": True,
        "replacement": pod["uid"],
        "failure": "its replacement is on mover again",
    }
    metadata = {"name": rescue_lease.LEASE, "annotations": {"storage.node/rescue": json.dumps(stored)}}
    scene.kube.request("POST", rescue_lease.leases(NAMESPACE), {"metadata": metadata})
    scene.declare()
    plain.told("Rescued")
    failed.told("NotRescued", "the last rescue of StatefulSet/db failed")
    assert json.loads(scene.lease().failed[0].text()).items() >= stored.items()
