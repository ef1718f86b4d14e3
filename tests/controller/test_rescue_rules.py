"""The pure checks that come before an eviction, and the stored form of a rescue."""

import json
from dataclasses import replace

import pytest

from agent.api.owner import Owner
from agent.api.rescues import Rescue
from agent.config.steering import AdmissionConfig
from agent.controller.admission.treatment import successor
from agent.controller.fit import NodeFit
from agent.controller.rescue import movable, route, stages
from agent.controller.rescue.controllers import Controller
from agent.controller.rescue.movable import Unproven
from agent.controller.rescue.rescue_lease import Lease
from agent.controller.rescue.stages import Stage
from agent.kube import pod_requests
from agent.kube.volumes import NodeDrivers, Volume
from lab.kube import NAMESPACE
from tests.controller.given import STORAGE, claim, cluster, fence, mounting, node, other, pod, volume

FAR = node("far", "remote"), fence("far")
DB = pod("set-1", "far", cpu="5")
HARD = [("storage.node/remote", "NoSchedule")]


def doubt(check, *args):
    """The reason against, or nothing."""
    try:
        check(*args)
    except Unproven as reason:
        return str(reason)
    return ""


def assert_says(reason, words):
    assert words in reason and bool(words) == bool(reason), reason


def test_a_pod_on_a_degraded_node_that_has_earned_its_fence_is_stranded_too():
    nodes = (
        node("d", degraded="LowThroughput"),
        node("s", "enabled", degraded="PacketLoss"),
        node("a"),
        FAR[0],
    )
    pods = [pod(each.name, each.name) for each in nodes]
    unlabelled = other("old", "far", volumes=mounting("c"))
    unaffected = other("web", "far", volumes=mounting("l")), pod("daemon", "far", owner="DaemonSet")
    found = cluster(*nodes, *pods, unlabelled, *unaffected, claims={"c": "beta3", "l": "disk"})
    assert [each.name for each, _ in found.stranded] == ["d", "far", "old"]


@pytest.mark.parametrize(
    ("tier", "reason", "words"),
    [
        ("network", "LowThroughput", "has only slowed"),
        ("local", "HighLatency", "has only slowed"),
        ("network", "PacketLoss", ""),
        ("remote", "PacketLoss", ""),
    ],
)
def test_no_pod_is_evicted_for_slowness_until_its_node_is_remote(tier, reason, words):
    tenant = pod("p", "d")
    assert_says(doubt(movable.check_pod, tenant, cluster(node("d", tier, degraded=reason), tenant)), words)


def inline(**source):
    return {"volumes": [{"name": "v", **source}]}


CONSENTS = {"notes": {"storage.node/rescue": "true"}}
DISPOSABLE = {"notes": {"cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": "v"}}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, ""),
        ({"owner": "ReplicaSet"}, ""),
        ({"owner": None}, "no controller"),
        ({"owner": "Job"}, "no StatefulSet"),
        ({"notes": {"storage.node/rescue": "false"}}, "opts out"),
        ({"notes": {"storage.node/rescue": "nope"}}, "opts out"),
        ({"labels": {"storage.node/rescue": "False"}}, "opts out"),
        ({"notes": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}}, "opts out"),
        ({"notes": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "on-completion"}}, "opts out"),
        ({"notes": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}, ""),
        ({"notes": {"karpenter.sh/do-not-disrupt": "12h"}}, "opts out"),
        ({"notes": {"karpenter.sh/do-not-disrupt": "false"}}, ""),
        ({"notes": {"descheduler.alpha.kubernetes.io/prefer-no-eviction": ""}}, "opts out"),
        (inline(emptyDir={}), "volume v would be lost"),
        (inline(hostPath={"path": "/x"}), "would be lost"),
        (inline(hostPath={"path": "/x"}) | CONSENTS, ""),
        (inline(hostPath={"path": "/x", "type": "Socket"}) | CONSENTS, "not known to follow"),
        (inline(csi={"driver": "scratch"}), "not known to follow"),
        (inline(iscsi={}), "not known to follow"),
        (inline(someFutureKind={}) | CONSENTS, "not known to follow"),
        (inline(emptyDir={"medium": "Memory"}), ""),
        (inline(projected={}), ""),
        (inline(emptyDir={}) | CONSENTS, ""),
        (inline(emptyDir={}) | DISPOSABLE, ""),
        ({"containers": [{"name": "c", "imagePullPolicy": "Never"}]}, "never pulls"),
        ({"terminationGracePeriodSeconds": 600}, ""),
        ({"terminationGracePeriodSeconds": 601}, "grace period"),
        ({"priority": 2_000_000_000}, "priority is so high"),
        ({"schedulerName": "other"}, "another scheduler"),
    ],
)
def test_which_pods_never_move(options, words):
    assert_says(doubt(movable.check_pod, pod("p", "far", **options), cluster()), words)


USER = pod("user", "far", volumes=mounting("c"))


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        ([volume("c")], ""),
        ([volume("c", driver="nfs.csi.k8s.io")], ""),
        ([Volume("c", "nfs")], ""),
        ([], "has no volume"),
        ([Volume("c", "local")], "not known to follow it (local)"),
        ([volume("c", driver="topolvm.io")], "not known to follow it (topolvm.io)"),
        ([volume("c"), USER], "pod user uses"),
        ([volume("c"), replace(USER, node="")], "pod user uses"),
        ([volume("c", shared=True), USER], ""),
        (
            [
                *(volume("c", handle="disk"), volume("twin", handle="disk"), claim("twin")),
                replace(pod("secret-name", volumes=mounting("twin")), namespace="elsewhere"),
            ],
            "another pod uses",
        ),
    ],
)
def test_every_claim_must_follow(objects, words):
    subject = pod("p", "far", volumes=mounting("c"))
    assert_says(doubt(movable.check_pod, subject, cluster(subject, claim("c"), *objects)), words)


def test_a_finalizer_could_keep_a_statefulset_from_making_the_pod_again():
    held = replace(DB, finalizers=("example.com/backup",))
    assert "its finalizer example.com/backup" in doubt(movable.check_pod, held, cluster())


def test_a_namespace_can_opt_out_and_rooks_always_does():
    shy = cluster(namespace={"storage.node/rescue": "false"})
    assert doubt(movable.check_pod, DB, shy) == "it opts out"
    assert doubt(movable.check_pod, replace(DB, eviction_opt_in=True), shy) == ""
    assert "Rook's" in doubt(movable.check_pod, replace(DB, namespace=NAMESPACE), cluster())


def paused(until):
    return {"storage.node/pause": json.dumps({"schemaVersion": 1, "reason": "", "until": until})}


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ([node("b")], ""),
        ([node("b", notes=paused("2999-01-01T00:00:00Z"))], "paused"),
        ([node("b", notes=paused("2001-01-01T00:00:00Z"))], ""),
        ([node("b", fault="PoolFull")], "storage fault (PoolFull)"),
        ([node("b", fault="PoolFull", ready=False)], ""),
        ([node("b", fault="OSDDown"), node("c")], ""),
        ([node("b", "enabled", fault="OSDDown"), node("c")], "storage fault (OSDDown)"),
        ([node("b", fault="OSDDown"), node("c", fault="OSDDown")], "storage fault (OSDDown)"),
        ([node("b", fault="FioMissing")], ""),
        ([node("b", fault="MonitorsUnreachable")], ""),
        ([node(name, degraded="PacketLoss") for name in "bc"], ""),
        ([node(name, degraded="PacketLoss") for name in "bcd"], "shared outage"),
    ],
)
def test_when_nothing_moves(nodes, words):
    assert_says(doubt(movable.check_storage, cluster(node("a"), *FAR, *nodes), ["default"]), words)


def way(subject, *objects, mode="none"):
    """The target and the nodes to close, or the reason against."""
    found = replace(cluster(subject, *objects, claims={"c": "beta3"}), admission=AdmissionConfig(mode=mode))
    try:
        target, closed = route.find(
            found.node["far"], successor(subject, found), ["default"], NodeFit(found).without(subject)
        )
    except Unproven as reason:
        return str(reason)
    return [target.name, *closed]


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        (FAR, ["a"]),
        ([node("far", "remote", taints=HARD)], ["a"]),
        ([node("far", "remote", spec={"unschedulable": True})], ["a"]),
        (
            [node("far", "remote", taints=[(HARD[0][0], "PreferNoSchedule")])],
            "nothing would keep its replacement off far",
        ),
        ([FAR[0], replace(FAR[1], terminating=True)], "nothing would keep its replacement off far"),
        ([*FAR, node("new", None)], ["a", "new"]),
        ([*FAR, node("new", None, taints=[("storage.node/unprobed", "NoSchedule")])], ["a"]),
        ([*FAR, node("big", cpu="64", fault="FioMissing")], ["a", "big"]),
        ([*FAR, node("big", cpu="64"), NodeDrivers("big", {})], ["a", "big"]),
        ([*FAR, node("arm", cpu="64", labels={"kubernetes.io/arch": "arm64"})], ["a", "arm"]),
        ([*FAR, node("x", "remote"), other("o", "x", cpu="16")], ["a", "x"]),
        ([*FAR, node("x", degraded="Unreachable"), fence("x")], ["a", "x"]),
        (
            [*FAR, other("o", "a", cpu="12")],
            "no near node can take it: on a, too little cpu is free (1 CPU short)",
        ),
        ([node("far", "remote", ready=False)], "far does not report"),
        ([node("far", "remote", placing="left"), FAR[1]], "far is being placed again"),
        (
            [node("far", "remote", fault="MonitorsUnreachable"), FAR[1]],
            "probes fail on far (MonitorsUnreachable)",
        ),
        ([node("far", degraded="LowThroughput"), FAR[1]], ["a", "far"]),
        (
            [node("far", degraded="Unreachable"), FAR[1]],
            "far is cut off from storage, so it could not let go of the volume",
        ),
        (
            [node("far", "remote", cpu="4"), FAR[1]],
            "it could not go back if the move failed: on far, too little cpu is free",
        ),
    ],
)
def test_it_goes_only_where_it_can_run_and_every_doubtful_node_is_closed(objects, expected):
    assert way(pod("p", "far", cpu="5", volumes=mounting("c")), node("a"), *objects) == expected


def test_a_pod_that_tolerates_our_taint_or_a_cordon_could_land_far_again():
    tolerant = pod("p", "far", tolerations=[{"operator": "Exists"}])
    for far in (node("far", "remote", taints=HARD), node("far", "remote", spec={"unschedulable": True})):
        assert "nothing would keep" in way(tolerant, node("a"), far)


def test_labels_that_steer_gave_are_not_counted_on_for_the_replacement():
    labels, scene = STORAGE | {"storage.node/needs-pool.hdd": "false"}, (node("a"), fence("a", "hdd"), *FAR)
    assert "a fence keeps it off" in way(pod("p", "far", labels=labels), *scene)


def test_the_replacement_of_a_pod_that_the_webhook_never_saw_is_steered():
    old, scene = pod("p", "far", labels={}, volumes=mounting("c")), (node("a"), *FAR)
    assert "nothing would keep" in way(old, *scene)
    assert way(old, *scene, mode="full") == ["a"]


def test_a_node_is_closed_where_the_replacement_could_preempt():
    def beside(priority=0, slots="110", **spec):
        important = pod("p", "far", priority=100, **spec)
        nodes = node("a"), node("b", more={"pods": slots})
        return way(important, *nodes, *FAR, other("o", "b", priority=priority))

    assert beside() == beside(priority=-10) == ["a", "b"]
    assert beside(priority=100) == beside(preemptionPolicy="Never") == ["a"]
    assert beside(slots="1") == "its replacement could preempt other pods on b"


def controller(kind="StatefulSet", status=None, **spec):
    raw = {"metadata": {}, "spec": {"replicas": 2, **spec}, "status": status or {}}
    return Controller(Owner(kind, "set", "set"), raw)


ORDERED = {"podManagementPolicy": "OrderedReady"}
DOWN = replace(DB, ready=False)
ROLLING = {"updateStrategy": {"rollingUpdate": {"partition": 2}}, "status": {"currentRevision": "old"}}


@pytest.mark.parametrize(
    ("subject", "owner", "others", "words"),
    [
        (DB, controller(), [pod("set-0", "a")], ""),
        (DB, controller(replicas=1), [], "removing"),
        (DB, controller(replicas=1, ordinals={"start": 1}), [], ""),
        (DB, controller("ReplicaSet", replicas=1), [pod("x", "a")], "removing"),
        (DB, controller(), [pod("set-0")], "cannot spare it while set-0 is not Ready"),
        (DB, controller(replicas=3), [pod("set-0", "a")], "only 2 of its 3 pods"),
        (DB, controller(status={"updateRevision": "new"}), [pod("set-0", "a")], "has changed"),
        (DB, controller(status={"observedGeneration": 1}), [pod("set-0", "a")], "has changed"),
        (DB, controller(**ROLLING), [pod("set-0", "a")], "has changed"),
        (DOWN, controller(), [pod("set-0")], ""),
        (DOWN, controller(**ORDERED), [pod("set-0")], "until set-0 is Ready"),
        (DOWN, controller(**ORDERED), [], "until set-0 is Ready"),
        (DOWN, controller(replicas=11, **ORDERED), [pod("set-0", "a"), pod("set-10")], ""),
    ],
)
def test_its_workload_must_spare_it_and_make_it_again_at_once(subject, owner, others, words):
    assert_says(doubt(movable.check_workload, subject, owner, cluster(subject, *others)), words)


def test_a_deployment_spares_no_pod_while_its_rollout_is_stuck():
    def of(revision, on):
        made = other(f"web-{revision}-x", on, labels={"pod-template-hash": revision})
        return replace(made, owner=Owner("ReplicaSet", f"web-{revision}", revision))

    old, owner = of("old", "far"), controller("ReplicaSet", replicas=1)
    assert "Deployment/web cannot spare it" in doubt(
        movable.check_workload, old, owner, cluster(old, of("new", ""))
    )


def test_the_replacement_must_be_the_same_program_on_the_same_data():
    def running(image, **spec):
        return pod("p", containers=[{"name": "db", "image": image}], **spec)

    check, db = movable.check_replacement, running("db:1")
    assert doubt(check, db, db, db) == doubt(check, running("mirror/db:1"), db, running("mirror/db:1")) == ""
    assert "has changed" in doubt(check, db, running("db:2"), running("db:2"))
    assert "has changed" in doubt(check, db, db, running("db:1", volumes=mounting("c")))
    assert "names a node" in doubt(check, db, db, replace(db, node="far"))


def test_every_config_map_and_secret_that_a_pod_cannot_do_without_is_found():
    variables = [{"valueFrom": {"secretKeyRef": {"name": "a"}}}, {"value": "plain"}]
    variables.append({"valueFrom": {"configMapKeyRef": {"name": "spare", "optional": True}}})
    sources = [{"configMap": {"name": "kube-root-ca.crt"}}, {"secret": {"name": "b"}}]
    spec = {
        "containers": [{"env": variables}],
        "initContainers": [{"envFrom": [{"configMapRef": {"name": "c"}}]}],
        "volumes": [{"name": "v", "projected": {"sources": sources}}, {"secret": {"secretName": "d"}}],
    }
    found = pod_requests.references({"metadata": {"namespace": "t"}, "spec": spec})
    assert {each.name: each.kind for each in found} == dict.fromkeys("abd", "Secret") | {"c": "ConfigMap"}


def test_a_replacement_that_no_near_node_takes_goes_home_or_to_another_node_that_reaches_ceph():
    def fallback(*objects, far=FAR[0]):
        found = route.fallback(
            pod("new", cpu="5"), "far", ["default"], NodeFit(cluster(far, FAR[1], *objects))
        )
        return found and found.name

    full, cordoned = other("o", "far", cpu="16"), node("far", "remote", spec={"unschedulable": True})
    assert fallback(node("b", "remote")) == "far"
    assert (
        fallback(full, node("b", "remote", taints=HARD)) == fallback(node("b", "remote"), far=cordoned) == "b"
    )
    assert fallback(full, node("b", degraded="Unreachable"), node("c", None)) is None
    assert fallback(far=cordoned) == "far"


# As 0.2.0 wrote it.
STORED = (
    '{"schemaVersion":1,"id":"1","phase":"evicting","namespace":"t","pod":"set-1","uid":"set-1",'
    '"owner":["StatefulSet","set","set","apps/v1"],"source":"far","target":"a","grace":30,"wasReady":true,'
    '"siblings":["set-0"]}'
)
RESCUE = Rescue.parse(STORED)


def test_the_lease_keeps_its_format_and_one_that_cannot_be_read_is_no_crash():
    def lease(text):
        return Lease.of({"metadata": {"resourceVersion": "1", "annotations": {"storage.node/rescue": text}}})

    (opened,) = lease(STORED).in_hand
    assert json.loads(opened.text()) == json.loads(STORED) | {"workload": "StatefulSet/set"}
    assert opened.whose == ("t", "StatefulSet/set")
    assert lease("{").unreadable


def hold(suffix, on="", **options):
    labels = {"app.kubernetes.io/name": "storage-proximity", "app.kubernetes.io/component": "hold"}
    return replace(
        other(f"storage-hold-1{suffix}", on, labels=labels, owner=None, **options), namespace=NAMESPACE
    )


HOLDS = hold("", "a"), hold("-back", status={"nominatedNodeName": "far"})
HOLDING, OF_A_REPLICA_SET = {"phase": "holding"}, {"owner": Owner("ReplicaSet", "set", "set")}
LEAVING, NEW = replace(DB, terminating=True), replace(pod("set-1"), uid="new")


@pytest.mark.parametrize(
    ("changes", "pods", "stage"),
    [
        (HOLDING, [DB, *HOLDS], Stage.HELD),
        (HOLDING, [DB, HOLDS[0], hold("-back")], Stage.UNHELD),
        (HOLDING, [DB, replace(HOLDS[0], ready=False), HOLDS[1]], Stage.UNHELD),
        (HOLDING, [DB, replace(HOLDS[0], namespace="t"), HOLDS[1]], Stage.UNHELD),
        (HOLDING | {"closed": ("b",)}, [DB, *HOLDS], Stage.UNHELD),
        (HOLDING | {"closed": ("b",)}, [DB, *HOLDS, hold("-0", "b")], Stage.HELD),
        ({}, [DB, *HOLDS], Stage.EVICTING),
        ({}, [LEAVING, *HOLDS], Stage.STOPPING),
        ({}, [*HOLDS, pod("set-0"), pod("set-2")], Stage.MISSING),
        ({}, [*HOLDS, NEW], Stage.NEW),
        ({}, [HOLDS[1], NEW], Stage.PENDING),
        ({}, [replace(NEW, node="a")], Stage.STARTING),
        (OF_A_REPLICA_SET, [LEAVING, *HOLDS, other("x")], Stage.STOPPING),
        (OF_A_REPLICA_SET, [LEAVING, replace(other("x", "a"), ready=False)], Stage.STOPPING),
        (OF_A_REPLICA_SET, [LEAVING, other("x", "a")], Stage.STARTING),
        (OF_A_REPLICA_SET, [other("set-0", "a")], Stage.MISSING),
    ],
)
def test_the_stage_is_read_from_the_cluster(changes, pods, stage):
    assert stages.progress(RESCUE.model_copy(update=changes), cluster(*pods)).stage is stage
