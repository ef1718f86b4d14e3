from dataclasses import replace

import pytest

from agent.controller.fit import FENCED, NodeFit, PodFit
from agent.kube import resources, selectors
from agent.kube.pods import REQUIRED
from agent.kube.volumes import NodeDrivers, Volume
from lab.kube import CEPH_DRIVER
from tests.controller.given import (
    HOST,
    STORAGE,
    ZONE,
    claim,
    cluster,
    fence,
    mounting,
    node,
    other,
    pod,
    terms,
    volume,
)

GPU = {"nvidia.com/gpu": "1"}
APP = {"app": "db"}


def obstacle(subject, *objects, **options):
    """On the first node."""
    found = cluster(*objects, **options)
    return PodFit(NodeFit(found), subject).obstacle(found.nodes[0])


@pytest.mark.parametrize(
    ("name", "text", "amount"),
    [
        ("cpu", "1.5", 1500),
        ("cpu", "250m", 250),
        ("cpu", "100u", 1),
        ("cpu", "1k", 1_000_000),
        ("memory", "1Gi", 2**30),
        ("memory", "1G", 10**9),
        ("memory", "129e6", 129_000_000),
        ("memory", "1E", 10**18),
        ("memory", "1288490188800m", 1288490189),
        ("memory", "99Ei", resources.MAX_AMOUNT),
        ("memory", "lots", resources.MAX_AMOUNT),
    ],
)
def test_quantities(name, text, amount):
    assert resources.amounts({name: text}) == {name: amount}


def asking(cpu, name="c", **more):
    return {"name": name, "resources": {"requests": {"cpu": cpu}}, **more}


@pytest.mark.parametrize(
    ("spec", "status", "millicores"),
    [
        ({"containers": [asking("1"), asking("2", "d")]}, {}, 3000),
        ({"initContainers": [asking("4", "i")]}, {}, 4000),
        ({"initContainers": [asking("2", "s", restartPolicy="Always")]}, {}, 3000),
        ({"initContainers": [asking("2", "s", restartPolicy="Always"), asking("3", "i")]}, {}, 5000),
        ({"initContainers": [asking("3", "i"), asking("1", "s", restartPolicy="Always")]}, {}, 3000),
        ({"overhead": {"cpu": "250m"}}, {}, 1250),
        ({"resources": {"requests": {"cpu": "6"}}}, {}, 6000),
        ({"containers": [{"name": "c", "resources": {"limits": {"cpu": "7"}}}]}, {}, 7000),
        ({}, {"containerStatuses": [asking("8")]}, 8000),
    ],
)
def test_a_pods_requests(spec, status, millicores):
    assert resources.requests({"containers": [asking("1")], **spec}, status) == {"cpu": millicores, "pods": 1}


def test_requests_gpus_and_slots():
    assert obstacle(pod("p", cpu="6"), node("a"), other("o", "a", cpu="10")) == ""
    assert obstacle(pod("p", cpu="6001m"), node("a"), other("o", "a", cpu="10")) == "too little cpu is free"
    assert obstacle(pod("p", more=GPU), node("a")) == "too little nvidia.com/gpu is free"
    assert obstacle(pod("p", more=GPU), node("a", more=GPU)) == ""
    assert obstacle(pod("p"), node("a", more={"pods": "1"}), other("o", "a")) == "no pod slot is free"
    assert obstacle(pod("p", cpu="0"), node("a"), other("o", "a", cpu="17")) == ""


def test_a_pod_that_is_leaving_or_nominated_takes_room():
    terminating, nominated = (
        replace(other("o", "a", cpu="16"), terminating=True),
        other("o", cpu="16", status={"nominatedNodeName": "a"}),
    )
    assert obstacle(pod("p"), node("a"), terminating) == obstacle(pod("p"), node("a"), nominated) != ""
    assert obstacle(pod("p"), node("a"), other("o", cpu="16")) == ""


@pytest.mark.parametrize(
    ("toleration", "fits"),
    [
        ({"operator": "Exists"}, True),
        ({"key": "k", "value": "true"}, True),
        ({"key": "k", "operator": "Exists", "effect": "NoSchedule"}, True),
        ({"key": "k", "operator": "Exists", "effect": "NoExecute"}, False),
        ({"key": "k", "value": "false"}, False),
        ({"key": "k", "operator": "Gt", "value": "true"}, False),
        ({"key": "other", "operator": "Exists"}, False),
    ],
)
def test_taints(toleration, fits):
    tainted = node("a", taints=[("soft", "PreferNoSchedule"), ("k", "NoSchedule")])
    assert obstacle(pod("p", tolerations=[toleration]), tainted) == ("" if fits else "it has the taint k")


def expression(key, operator, *values, kind="matchExpressions"):
    return {kind: [{"key": key, "operator": operator, "values": list(values)}]}


@pytest.mark.parametrize(
    ("alternatives", "fits"),
    [
        ([expression("n", "In", "4", "5")], True),
        ([expression("n", "NotIn", "5")], False),
        ([expression("absent", "NotIn", "5")], True),
        ([expression("n", "Gt", "4")], True),
        ([expression("n", "Gt", "5")], False),
        ([expression("n", "Lt", "6")], True),
        ([expression(HOST, "Gt", "0")], False),
        ([expression("n", "DoesNotExist"), expression("n", "Exists")], True),
        ([expression("metadata.name", "In", "b", kind="matchFields")], False),
        ([expression("metadata.name", "In", "a", kind="matchFields")], True),
        ([{}], False),
    ],
)
def test_node_affinity_of_a_pod_and_of_a_volume(alternatives, fits):
    required, host = {"nodeSelectorTerms": alternatives}, node("a", labels={"n": "5"})
    assert (obstacle(pod("p", affinity={"nodeAffinity": {REQUIRED: required}}), host) == "") == fits
    local = {"claims": {"c": "disk"}, "reach": {"c": selectors.node_terms(required)}}
    assert (obstacle(pod("p", volumes=mounting("c")), host, **local) == "") == fits


def test_a_selector_a_cordon_and_a_port():
    assert "selector" in obstacle(pod("p", nodeSelector={"n": "5"}), node("a"))
    assert obstacle(pod("p"), node("a", spec={"unschedulable": True})) == "it is cordoned"
    assert obstacle(pod("p"), node("a", ready=False)) == "it is not Ready"
    containers = [{"name": "c", "ports": [{"hostPort": 80}]}]
    assert "port" in obstacle(
        pod("p", containers=containers), node("a"), other("o", "a", containers=containers)
    )


ZONED = node("a", labels={ZONE: "1"}), node("b", labels={ZONE: "1"}), node("c", labels={ZONE: "2"})


@pytest.mark.parametrize(
    ("kind", "term", "where", "fits"),
    [
        ("podAntiAffinity", {}, "a", False),
        ("podAntiAffinity", {}, "b", True),
        ("podAntiAffinity", {"topology": ZONE}, "b", False),
        ("podAntiAffinity", {"namespaces": ["elsewhere"]}, "a", True),
        ("podAntiAffinity", {"namespaceSelector": {"matchLabels": {"team": "x"}}}, "a", False),
        ("podAntiAffinity", {"namespaceSelector": {"matchLabels": {"team": "y"}}}, "a", True),
        ("podAffinity", {}, "a", True),
        ("podAffinity", {}, "b", False),
        ("podAffinity", {"topology": ZONE}, "b", True),
        ("podAffinity", {"topology": "rack"}, "a", False),
    ],
)
def test_pod_affinity(kind, term, where, fits):
    affinity, options = terms(kind, labels=APP, **term), {"namespace": {"team": "x"}}
    assert (
        obstacle(pod("p", affinity=affinity), *ZONED, other("o", where, labels=APP), **options) == ""
    ) == fits
    if kind == "podAntiAffinity":  # it works from either side
        repelling = other("o", where, affinity=affinity)
        assert (obstacle(pod("p", labels=APP), *ZONED, repelling, **options) == "") == fits


def test_only_a_pod_that_matches_its_own_affinity_may_be_the_first():
    affinity = terms("podAffinity", labels=APP)
    assert obstacle(pod("p", labels=APP, affinity=affinity), node("a")) == ""
    assert "affinity" in obstacle(pod("p", affinity=affinity), node("a"))


@pytest.mark.parametrize(
    ("constraint", "spec", "placed", "fits"),
    [
        ({}, {}, "", True),
        ({}, {}, "b", False),
        ({}, {}, "bc", True),
        ({"maxSkew": 2}, {}, "b", True),
        ({"whenUnsatisfiable": "ScheduleAnyway"}, {}, "b", True),
        ({"minDomains": 3}, {}, "bc", False),
        ({"topologyKey": "rack"}, {}, "", False),
        ({}, {"nodeSelector": {ZONE: "1"}}, "b", True),
        ({"nodeAffinityPolicy": "Ignore"}, {"nodeSelector": {ZONE: "1"}}, "b", False),
    ],
)
def test_spread(constraint, spec, placed, fits):
    usual = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    spread = [usual | {"labelSelector": {"matchLabels": APP}} | constraint]
    subject = pod("p", labels=APP, topologySpreadConstraints=spread, **spec)
    assert (obstacle(subject, *ZONED, *(other(name, name, labels=APP) for name in placed)) == "") == fits


def test_a_fence_keeps_off_only_the_tenants_of_its_pool():
    assert obstacle(pod("p"), node("a"), fence("a")) == FENCED
    assert obstacle(other("p"), node("a"), fence("a")) == ""
    assert obstacle(pod("p"), node("a"), fence("a", "hdd")) == FENCED
    assert (
        obstacle(
            pod("p", labels=STORAGE | {"storage.node/needs-pool.hdd": "false"}), node("a"), fence("a", "hdd")
        )
        == ""
    )


@pytest.mark.parametrize(
    "spec",
    [
        {"schedulerName": "volcano"},
        {"resourceClaims": [{"name": "gpu"}]},
        {"schedulingGates": [{"name": "quota"}]},
        {"volumes": mounting("unbound")},
    ],
)
def test_where_it_is_unsure_it_says_no(spec):
    assert obstacle(pod("p", **spec), node("a"))


DATA = claim("data"), volume("data")


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        (DATA, ""),
        ([*DATA, NodeDrivers("a", {})], f"the CSI driver {CEPH_DRIVER} is not installed"),
        ([*DATA, NodeDrivers("a", {CEPH_DRIVER: 1})], ""),
        (
            [
                *DATA,
                NodeDrivers("a", {CEPH_DRIVER: 1}),
                claim("x"),
                volume("x"),
                pod("o", "a", volumes=mounting("x")),
            ],
            f"the CSI driver {CEPH_DRIVER} can attach no more volumes",
        ),
        ([*DATA, pod("o", "a", volumes=mounting("data"))], ""),
        ([*DATA, pod("o", "b", volumes=mounting("data"))], "a volume is in use on b"),
        ([DATA[0], volume("data", shared=True), pod("o", "b", volumes=mounting("data"))], ""),
        (
            [
                DATA[0],
                volume("data", handle="h"),
                claim("x"),
                volume("x", handle="h"),
                pod("o", "b", volumes=mounting("x")),
            ],
            "a volume is in use on b",
        ),
        ([claim("data", terminating=True), DATA[1]], "a claim or its volume is being deleted"),
    ],
)
def test_each_volume_must_be_able_to_attach(objects, words):
    assert obstacle(pod("p", volumes=mounting("data")), node("a"), node("b"), *objects) == words


def test_a_volumes_zone_label_limits_it_as_its_node_affinity_would():
    zone = "topology.kubernetes.io/zone"
    zoned = Volume.of({"metadata": {"name": "data", "labels": {zone: "1__2"}}, "spec": {"nfs": {}}})
    subject = pod("p", volumes=mounting("data"))
    found = [obstacle(subject, node("a", labels={zone: name}), DATA[0], zoned) for name in "23"]
    assert found == ["", "a volume cannot be mounted there"]


def test_near_means_known_to_be_near_and_well_and_the_roomiest_comes_first():
    unfit = node("r", "remote"), node("n", None), node("d", degraded="PacketLoss"), node("m", placing="left")
    assert NodeFit(cluster(*unfit)).near(pod("p"), ["default"]) is None
    fit = NodeFit(cluster(*unfit, node("a"), node("b", "network"), other("o", "a")))
    assert fit.near(pod("p"), ["default"]).name == "b"


@pytest.mark.parametrize(
    ("raw", "added"),
    [
        ({}, {}),
        ({"matchLabels": {"app": "db", "release": "stack"}}, {"release": "stack"}),
        ({"matchExpressions": [{"key": "role", "operator": "Exists"}]}, {"role": "true"}),
        ({"matchExpressions": [{"key": "app", "operator": "DoesNotExist"}]}, None),
        ({"matchLabels": {"app": "web"}}, None),
    ],
)
def test_the_labels_that_a_selector_still_wants(raw, added):
    assert selectors.lacking(selectors.of_raw(raw), APP) == added
