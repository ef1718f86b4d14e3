"""rescue.makeRoom on the cluster in memory."""

from random import Random

import pytest

from lab.sandbox import LabError
from tests.controller.scene import SOURCE, Scene, Web
from tests.fake.bed import STEERING, FakeBed, UnluckyBed

MAKING_ROOM = STEERING["rescue"] | {"makeRoom": True}


def crowded(*cpus, bed=None, wanted="6", **options):
    """The one near node has pods without storage, and 16 cores. The database needs six."""
    scene = Scene(bed or FakeBed(rescue=MAKING_ROOM), near=16, far=16)
    scene.verdicts["far"] = {"tier": "remote"}
    db = scene.workload(cpu=wanted)
    scene.prepare()
    webs = [Web(scene, "near", cpu, **options) for cpu in cpus]
    return scene, db, webs


def moved(webs):
    return [web.cpu for web in webs if web.said("RescueEvicted")]


@pytest.mark.parametrize(
    ("cpus", "fewest"), [((8, 3, 2), [3]), ((3, 3, 3, 3, 2, 2), [3, 3]), ((9, 1, 1, 1), [9])]
)
def test_the_fewest_pods_move_and_of_those_the_smallest(cpus, fewest):
    scene, db, webs = crowded(*cpus)
    scene.declare()
    db.told("Rescued", "to near")
    scene.wait_tidy()
    assert moved(webs) == fewest and all(web.ready() for web in webs)
    assert scene.bed.metric("rescues_total") == len(fewest) + 1
    assert all(web.told("MadeRoom") for web in webs if web.nodes() != ["near"])


def test_by_default_nothing_moves_and_the_event_names_no_other_tenant():
    scene, db, webs = crowded(8, 3, bed=FakeBed())
    scene.declare()
    (told,) = db.told("NotRescued")
    assert told.endswith(
        "on near, too little cpu is free (1 CPU short). Pods without storage hold 11 CPU there, "
        "and moving 1 pod in other namespaces would make room."
    )
    scene.bed.run(120)
    assert moved(webs) == []


def test_a_dry_run_only_says_what_it_would_move():
    scene, db, webs = crowded(8, 3, bed=FakeBed(rescue=MAKING_ROOM | {"dryRun": True}))
    scene.declare()
    db.told("WouldRescue", "to near, after moving 1 pod in other namespaces away")
    assert moved(webs) == scene.ours("hold") == []


def forbid_disruptions(workload):
    budget = {"metadata": {"name": "none"}, "spec": {"maxUnavailable": 0, "selector": {}}}
    path = f"/apis/policy/v1/namespaces/{workload.tenant.name}/poddisruptionbudgets"
    workload.kube.request("POST", path, budget)


def opt_out(workload):
    workload.label({"storage.node/rescue": "false"})


@pytest.mark.parametrize("protect", [forbid_disruptions, opt_out])
def test_a_pod_that_fails_the_proof_stays_and_the_next_best_moves(protect):
    scene, db, webs = crowded(8, 3)
    protect(webs[1])
    scene.declare()
    db.told("Rescued")
    assert moved(webs) == [8]


def test_nobody_moves_for_a_pod_that_could_not_follow():
    scene, db, webs = crowded(8, 3)
    forbid_disruptions(db)
    scene.declare()
    db.told("NotRescued", "disruption budget")
    assert moved(webs) == scene.ours("hold") == []


def test_a_pod_of_higher_priority_or_with_nowhere_to_go_stays():
    scene, db, webs = crowded(12)
    scene.fill("far", 8)
    scene.priority_class("high", 1000)
    webs.append(Web(scene, "near", 3, priorityClassName="high"))
    scene.fill(SOURCE, 10)
    scene.declare()
    db.told("NotRescued", "too few of them can be moved")
    assert moved(webs) == []


def test_a_waiting_pod_cannot_take_the_room_between_two_moves():
    scene, db, webs = crowded(3, 3, 3, 3, 2, 2)
    scene.rival("near", 3)
    scene.declare()
    db.told("Rescued", "to near")
    assert moved(webs) == [3, 3] and scene.node_of("rival-near") is None


def test_no_more_pods_move_than_were_foreseen_when_the_room_is_taken_all_the_same():
    scene, db, webs = crowded(3, 3, 3, 3)
    scene.declare()
    scene.until("the first move", lambda: moved(webs))
    scene.until("its end", lambda: not scene.lease().in_hand)
    scene.fill("near", 4)
    db.told("NotRescued", "in vain")
    scene.bed.run(600, each=5)
    assert moved(webs) == [3] and scene.ours("hold") == []


@pytest.mark.parametrize("first", range(0, 100, 25))
def test_whatever_befalls_steer_every_workload_ends_with_its_pods_ready(first):
    rescued = 0
    for seed in range(first, first + 25):
        random, bed = Random(seed), UnluckyBed(seed, rescue=MAKING_ROOM)
        cpus = [random.randint(2, 4) for _ in range(4)]
        scene, db, webs = crowded(*cpus, bed=bed, wanted=str(random.randint(8, 12)))
        scene.fill("far", random.choice([1, 8, 13]))
        scene.declare()
        bed.run(240, each=2)
        try:
            scene.wait_tidy()
            scene.until("every pod to be Ready", lambda: all(each.ready() for each in (db, *webs)))  # noqa: B023
        except LabError as error:
            raise AssertionError(f"in the scene of seed {seed}: {error}") from error
        rescued += db.nodes() == ["near"] and bool(moved(webs))
    assert rescued >= 8
