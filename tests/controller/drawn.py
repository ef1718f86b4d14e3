"""A scene that a seed draws: a cluster, workloads, hazards, and a fault in the middle of the first rescue."""

from collections import Counter
from random import Random

from lab.verdicts import declare
from tests.controller.hazards import HAZARDS
from tests.controller.scene import SOURCE, Scene
from tests.fake.server import is_ready

CUT_OFF = {"tier": "local", "degraded": "Unreachable"}
# What an extra node may be. None is a node without a tier.
VERDICTS = [{"tier": "local"}, {"tier": "network"}, {"tier": "remote"}, CUT_OFF, None]
VERDICTS += [{"tier": "local", "fault": "FioMissing"}]


def target_is_cordoned(scene, rescue):
    scene.cordon(rescue.target)


def target_is_tainted(scene, rescue):
    taint = {"key": "maintenance", "effect": "NoSchedule"}
    scene.kube.merge(f"/api/v1/nodes/{rescue.target}", {"spec": {"taints": [taint]}})


def every_node_is_cordoned(scene, rescue):
    for name in scene.cpus:
        scene.cordon(name)


def target_moves_away(scene, rescue):
    declare(scene.kube, rescue.target, "remote")


def an_urgent_pod_wants_the_target(scene, rescue):
    scene.priority_class("urgent", 5000, preemptionPolicy="Never")
    scene.rival(rescue.target, 4, priorityClassName="urgent")


def the_leader_dies(scene, rescue):
    scene.bed.stop_steer()
    scene.bed.start_steer()


def _target_breaks(scene, rescue, how):
    """A replacement that has its node already is lost with that node, as any other pod there would be."""
    if rescue.owner.kind == "StatefulSet":
        how()
        scene.until("steer to see it", lambda: rescue.target in scene.lease().in_hand[0].closed)


def target_is_cut_off(scene, rescue):
    _target_breaks(scene, rescue, lambda: declare(scene.kube, rescue.target, **CUT_OFF))


def target_loses_its_driver(scene, rescue):
    _target_breaks(scene, rescue, lambda: scene.remove_driver(rescue.target))


FAULTS = [
    target_is_cut_off,
    target_loses_its_driver,
    target_is_cordoned,
    target_is_tainted,
    every_node_is_cordoned,
    target_moves_away,
    an_urgent_pod_wants_the_target,
    the_leader_dies,
]


def draw(bed, seed):
    random = Random(seed)
    scene = Scene(
        bed, **{name: random.choice([8, 16]) for name in ["near", "b", "c", "d"][: random.randint(1, 4)]}
    )
    taken = 0
    for _ in range(random.randint(1, 3)):
        hazard = random.choice(list(HAZARDS.values())) if random.random() < 0.4 else None
        kind = random.choice(hazard.kinds if hazard else ["statefulsets", "deployments"])
        replicas = hazard.replicas if hazard else random.choice([1, 1, 2])
        cpu = random.randint(1, 5 // replicas)
        scene.workload(kind, str(cpu), replicas, hazard)
        taken += cpu * replicas
    for name, cpu in scene.cpus.items():
        if name not in (SOURCE, "near"):
            scene.verdicts[name] = random.choice(VERDICTS)
        if name != SOURCE and random.random() < 0.6:
            scene.fill(name, cpu - random.randint(0, 7))
        if name != SOURCE and random.random() < 0.15:
            scene.remove_driver(name)
    scene.prepare()
    if random.random() < 0.6:  # the old room is all that there is, and another pod wants it
        scene.fill(SOURCE, scene.cpus[SOURCE] - taken)
        scene.rival(SOURCE, 1)
    if random.random() < 0.25:
        scene.priority_class("newer-than-the-pods", 1000, globalDefault=True)
    return scene, sorted(random.sample(FAULTS, random.choice([0, 1, 1, 2])), key=FAULTS.index)


def play(bed, seed):
    """Fails if a workload is left with fewer Ready pods, or another pod is lost. Counts the Events."""
    scene, faults = draw(bed, seed)
    ready = [each.ready() for each in scene.workloads]
    fillers = {name for name in scene.others.pods() if name.startswith("filler")}
    stopping_slowly = [
        (each, [n for n, pod in each.pods().items() if is_ready(pod)]) for each in scene.workloads
    ]
    for each, names in stopping_slowly:
        each.stick("stop", names)
    scene.declare()

    def evicted():
        return any(
            "deletionTimestamp" in pod["metadata"] for w in scene.workloads for pod in w.pods().values()
        )

    def decided():
        left = (
            (each, pod)
            for each in scene.workloads
            for pod in each.pods().values()
            if pod["spec"].get("nodeName") == SOURCE
        )
        told = all(_was_told_to_stay(each, pod) for each, pod in left)
        return told and not scene.lease().in_hand

    scene.until("an eviction, or a reason against each", lambda: evicted() or decided())
    for rescue in scene.lease().in_hand[:1]:
        for fault in faults:
            fault(scene, rescue)
    for each, names in stopping_slowly:
        each.stick(None, names)
    scene.until("the rescues to end", decided)
    scene.until(
        "the pods to be Ready",
        lambda: all(w.ready() >= n for w, n in zip(scene.workloads, ready, strict=True)),
    )
    scene.wait_tidy()
    assert fillers <= scene.others.pods().keys(), "another tenant's pod was preempted"
    for each in scene.workloads:
        assert not (each.is_hazardous and each.said("RescueEvicted")), each.hazard
    return Counter(reason for each in scene.workloads for _, reason, _ in each.tenant.events())


def _was_told_to_stay(workload, pod):
    events = workload.kube.get(f"{workload.tenant.api}/events")["items"]
    return any(
        e["reason"] == "NotRescued" and e["involvedObject"]["uid"] == pod["metadata"]["uid"] for e in events
    )
