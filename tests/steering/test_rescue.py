import json
from dataclasses import replace

import pytest

from agent.kube.pods import Owner
from agent.kube.rescues import Controller, Lease, Rescue
from agent.steering import movable, stages
from agent.steering.fit import NodeFit
from agent.steering.stages import Stage
from tests.steering.given import STORAGE, cluster, fence, mounting, node, other, pod, settings

FAR = node("far", "remote"), fence("far")
DB = pod("db-1", "far", cpu="5")


def test_d4_a_pod_on_a_degraded_node_that_has_earned_its_fence_is_stranded_too():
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


def volume(**source):
    return {"volumes": [{"name": "v", **source}]}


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
        ({"notes": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}, ""),
        ({"notes": {"descheduler.alpha.kubernetes.io/prefer-no-eviction": ""}}, "opts out"),
        (volume(emptyDir={}), "volume v would be lost"),
        (volume(hostPath={"path": "/x"}), "would be lost"),
        (volume(ephemeral={}), "would be lost"),
        (volume(csi={"driver": "scratch"}), "would be lost"),
        (volume(emptyDir={"medium": "Memory"}), ""),
        (volume(projected={}), ""),
        ({**volume(emptyDir={}), "notes": {"storage.node/rescue": "true"}}, ""),
        (
            {
                **volume(emptyDir={}),
                "notes": {"cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": "v"},
            },
            "",
        ),
        ({"schedulerName": "other"}, "another scheduler"),
    ],
)
def test_which_pods_never_move(options, words):
    reason = movable.exemption(pod("p", "far", **options), cluster(), settings())
    assert words in reason and bool(words) == bool(reason)


def test_a_namespace_can_opt_out_and_rooks_always_does():
    shy = cluster(namespace={"storage.node/rescue": "false"})
    assert movable.exemption(DB, shy, settings()) == "it opts out"
    assert movable.exemption(replace(DB, consent=True), shy, settings()) == ""
    assert "Rook's" in movable.exemption(DB, cluster(), settings(namespace="t"))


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
        ([node("b", fault="MonitorsUnreachable", degraded="Unreachable")], ""),
        ([node(name, degraded="PacketLoss") for name in "bc"], ""),
        ([node(name, degraded="PacketLoss") for name in "bcd"], "shared outage"),
    ],
)
def test_when_nothing_moves(nodes, words):
    reason = movable.standstill(cluster(node("a"), *FAR, *nodes), ["default"])
    assert words in reason and bool(words) == bool(reason)


def destination(subject, *objects):
    target, reason = movable.destination(
        subject, ["default"], NodeFit(cluster(subject, *objects)).without(subject)
    )
    return target.name if target else reason


HARD = [("storage.node/remote", "NoSchedule")]


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        (FAR, "a"),
        ([node("far", "remote", taints=HARD)], "a"),
        ([node("far", "remote", spec={"unschedulable": True})], "a"),
        (
            [node("far", "remote", taints=[(HARD[0][0], "PreferNoSchedule")])],
            "nothing would keep its replacement off far",
        ),
        ([FAR[0], replace(FAR[1], leaving=True)], "nothing would keep its replacement off far"),
        ([*FAR, node("new", None)], "nothing would keep its replacement off new"),
        ([*FAR, node("x", "remote"), other("o", "x", cpu="16")], "nothing would keep its replacement off x"),
        ([*FAR, other("o", "a", cpu="12")], "no near node has room for it: on a, too little cpu is free"),
        ([node("far", "remote", ready=False)], "far does not report"),
        ([node("far", "remote", placing="left"), FAR[1]], "far is being placed again"),
        ([node("far", degraded="LowThroughput"), FAR[1]], "a"),
        (
            [node("far", degraded="Unreachable"), FAR[1]],
            "far is cut off from storage, so it could not let go of the volume",
        ),
    ],
)
def test_it_goes_only_where_there_is_room_and_cannot_land_far(objects, words):
    assert destination(DB, node("a"), *objects) == words


def test_a_pod_that_tolerates_our_taint_could_land_far_again():
    tolerant = pod("p", "far", tolerations=[{"operator": "Exists"}])
    assert "nothing would keep" in destination(tolerant, node("a"), node("far", "remote", taints=HARD))


def test_labels_that_steer_gave_are_not_counted_on_for_the_replacement():
    labels, scene = STORAGE | {"storage.node/needs-pool.hdd": "false"}, (node("a"), fence("a", "hdd"), *FAR)
    assert "a fence keeps it off" in destination(pod("p", "far", labels=labels), *scene)
    assert destination(pod("p", "far", labels=labels, notes={"storage.node/claim-pools": "x"}), *scene) == "a"


def test_the_hold_must_not_make_the_replacement_preempt():
    def beside(cpu, priority=0, **spec):
        important = pod("p", "far", cpu="5", priority=100, **spec)
        return destination(important, node("a"), *FAR, other("o", "a", cpu=cpu, priority=priority))

    assert "would preempt" in beside("10")
    assert {beside("6"), beside("10", priority=100), beside("10", preemptionPolicy="Never")} == {"a"}


@pytest.mark.parametrize(
    ("controller", "siblings", "words"),
    [
        (Controller(1, pod("t", cpu="5")), [], ""),
        (None, [], "removing"),
        (Controller(1, pod("t")), [pod("db-0", "a")], "removing"),
        (Controller(1, pod("t", "far")), [], "names a node"),
        (Controller(1, pod("t", cpu="6")), [], "has changed"),
        (Controller(1, pod("t", nodeSelector={"a": "b"})), [], "has changed"),
        (Controller(1, pod("t"), revision="new"), [], "has changed"),
        (Controller(2, pod("t"), ordered=True), [pod("db-0")], "until db-0 is Ready"),
        (Controller(2, pod("t"), ordered=True), [pod("db-10")], ""),
        (Controller(2, pod("t")), [pod("db-0")], ""),
    ],
)
def test_its_controller_must_make_the_same_pod_again_at_once(controller, siblings, words):
    reason = movable.controller_doubt(DB, controller, siblings)
    assert words in reason and bool(words) == bool(reason)


def test_a_pending_replacement_goes_near_if_it_can_then_home_and_never_to_another_degraded_node():
    def refuge(*objects):
        target, near = movable.refuge(pod("new", cpu="5"), "far", cluster(*FAR, *objects))
        return target and target.name, near

    full = other("o", "far", cpu="16")
    assert refuge(node("a"), node("b", "remote")) == ("a", True)
    assert refuge(node("a", cpu="1"), node("b", "remote")) == ("far", False)
    assert refuge(full, node("b", "remote", taints=HARD)) == ("b", False)
    assert refuge(full, node("b", degraded="Unreachable")) == (None, False)


STORED = (
    '{"schemaVersion":1,"id":"1","phase":"evicting","namespace":"t","pod":"db-1","uid":"db-1",'
    '"owner":["StatefulSet","set","set","apps/v1"],"source":"far","target":"a","grace":30,"wasReady":true,'
    '"siblings":["db-0"]}'
)
RESCUE = Rescue.parse(STORED)
HOLD = other("storage-hold-1", "a", owner=None)
LEAVING, NEW = replace(DB, leaving=True), replace(pod("db-1"), uid="new")


def test_the_lease_keeps_its_format_and_one_that_cannot_be_read_is_no_crash():
    assert RESCUE.text() == STORED
    assert (
        Lease.of({"metadata": {"resourceVersion": "1", "annotations": {"storage.node/rescue": "{"}}}).rescue
        is None
    )


@pytest.mark.parametrize(
    ("changes", "pods", "stage"),
    [
        ({"phase": "holding"}, [DB], Stage.UNHELD),
        ({"phase": "holding"}, [DB, HOLD], Stage.HELD),
        ({}, [DB, HOLD], Stage.EVICTING),
        ({}, [LEAVING, HOLD], Stage.STOPPING),
        ({}, [HOLD, pod("db-0"), pod("db-2")], Stage.MISSING),
        ({}, [HOLD, NEW], Stage.NEW),
        ({}, [NEW], Stage.PENDING),
        ({}, [replace(NEW, node="a")], Stage.STARTING),
        ({"replacement": "earlier"}, [NEW], Stage.MISSING),
        ({"owner": Owner("ReplicaSet", "set", "set")}, [LEAVING, HOLD, other("x")], Stage.STOPPING),
        ({"owner": Owner("ReplicaSet", "set", "set")}, [LEAVING, other("x", "a")], Stage.STARTING),
        ({"owner": Owner("ReplicaSet", "set", "set")}, [other("db-0", "a")], Stage.MISSING),
    ],
)
def test_the_stage_is_read_from_the_cluster(changes, pods, stage):
    assert stages.progress(RESCUE.model_copy(update=changes), cluster(*pods), "t").stage is stage
