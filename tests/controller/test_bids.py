import json
from dataclasses import replace

import pytest

from agent.controller import placeholder_pods, room
from agent.controller.akash.bids import judge
from agent.controller.akash.orders import CLASS_LABEL, GPU_LABEL, BadOrder, Order, Overcommit, Service
from agent.controller.capacity import Room, by_class
from agent.controller.gpus import nodes
from agent.kube.classes import StorageClass
from agent.kube.volumes import NodeDrivers
from tests.controller.given import claim, cluster, fence, mounting, node, other, pod, settings, terms
from tests.controller.orders import order, service

FAR = node("far", "remote", cpu="64"), fence("far")
GPU = {"nvidia.com/gpu": "1"}
NO_MARGIN = {"margin": "0%"}


def answer(services, *objects, extra=None, additional=None, awaited=(), **keys):
    given = Order.read(json.dumps(order(*services) | (extra or {})).encode())
    fit = room.promised(cluster(*FAR, *objects, additional=additional), awaited)
    return judge(given, fit, settings(**{"bids": NO_MARGIN, **keys}))


@pytest.mark.parametrize(
    ("services", "fits"),
    [
        ([service(16)], True),
        ([service(17)], False),
        ([service(17, classes=())], True),
        ([service(17, classes=("ram",))], True),
        ([service(17, classes=("default",))], False),
        ([service(9, count=2)], True),
        ([service(9, count=3)], False),
        ([service(9), service(9), service(9)], False),
        ([service(16), service(8, count=2)], False),  # the scheduler may spread the small ones first
        ([service(memory=65)], False),
        ([service(0.01, count=100)] * 4, False),
    ],
)
def test_each_replica_with_persistent_storage_needs_one_near_node(services, fits):
    assert answer(services, node("a"), node("b")).fits is fits


def test_a_service_without_storage_counts_unless_it_is_sure_to_go_far():
    def fits(web, *near):
        given = Order.read(json.dumps(order(service(web, classes=()), service(10))).encode())
        nodes = *near, node("far", "remote", cpu="20"), fence("far")
        return judge(given, room.promised(cluster(*nodes)), settings(bids=NO_MARGIN)).fits

    assert not fits(8, node("a"))
    assert fits(6, node("a")) and fits(8, node("a"), node("b"))
    assert fits(17, node("a")) and not fits(21, node("a"))


@pytest.mark.parametrize(
    ("percent", "asked", "requested"),
    [
        (0, 20_000, 20_000),
        (50, 20_000, 20_000),
        (99, 7, 7),
        (100, 5, 3),
        (250, 9000, 3000),
        (150.5, 8, 8),
        (900, 1, 1),
    ],
)
def test_overcommit_counts_in_whole_hundreds_as_in_akash(percent, asked, requested):
    made = Service(cpu=asked, memory=1, count=1).pod(Overcommit(cpu=percent), [])
    assert made.requests["cpu"] == requested


@pytest.mark.parametrize(
    ("objects", "holds_room"),
    [
        ([claim("c")], True),
        ([claim("c", "late", created="2001-01-01T00:00:00Z")], True),
        ([], False),
        ([claim("c", terminating=True)], False),
        ([claim("c", "no-such-class")], False),
        ([claim("c", None)], False),
        ([claim("c", created="2001-01-01T00:00:00Z")], False),
    ],
)
def test_a_pod_whose_claim_will_get_no_volume_holds_no_room(objects, holds_room):
    waiting, late = (
        pod("p", cpu="15", volumes=mounting("c")),
        StorageClass("late", True, waits_for_scheduler=True),
    )
    assert answer([service(2)], node("a"), waiting, late, *objects).fits is not holds_room


def test_a_refusal_names_the_class_and_the_service():
    assert answer([service(17)], node("a")).reason == "no node near beta3 has room for 1 x 17 CPU and 1 GiB"


@pytest.mark.parametrize(
    "near",
    [
        [node("a", degraded="PacketLoss")],  # D4
        [node("a", None)],
        [node("a", spec={"unschedulable": True})],
        [node("a", taints=[("control-plane", "NoSchedule")])],
        [node("a"), other("web", "a", cpu="9")],
        [node("a"), pod("waiting", cpu="9")],
        [node("a"), node("b", cpu="1", labels={f"{CLASS_LABEL}beta3": "1"})],
    ],
)
def test_room_that_does_not_count(near):
    assert not answer([service(8)], *near).fits


def test_room_is_left_for_a_pod_that_will_be_rescued():
    objects = node("a"), pod("db", "far", cpu="9")
    assert [answer([service(8)], *objects, awaited=uids).fits for uids in ([], ["db"])] == [True, False]


def test_each_class_has_its_own_near_nodes():
    hdd = {"hdd": {"schemaVersion": 1, "time": "2026-01-01T00:00:00Z", "tier": "local"}}
    objects = node("a"), node("h", "remote", cpu="4", pools=hdd), fence("h", "default")

    def fits(cpu, *classes):
        return answer([service(cpu, classes)], *objects, additional={"hdd": ["beta1"]}).fits

    assert (fits(4, "beta1"), fits(5, "beta1"), fits(5, "beta3"), fits(1, "beta1", "beta3")) == (
        True,
        False,
        True,
        False,
    )
    found = by_class(room.promised(cluster(*objects, additional={"hdd": ["beta1"]})))
    free = {name: near.free for name, near in found.items()}
    assert {name: {n: each["cpu"] for n, each in nodes.items()} for name, nodes in free.items()} == {
        "beta3": {"a": 16000},
        "beta1": {"h": 4000},
    }


def test_the_margin_the_premium_and_overcommit():
    bids = {"margin": "25%", "premium": "50%"}
    assert answer([service(12)], node("a"), bids=bids) == (True, "", 1.375)
    assert answer([service(4)], node("a"), bids=bids).factor == 1.125
    assert answer([service(4, classes=())], node("a"), bids=bids).factor == 1
    assert "less than 25% free" in answer([service(13)], node("a"), bids=bids).reason
    assert answer([service(32)], node("a"), extra={"overcommit": {"cpu": 100}}).fits


def test_a_hard_reserve_is_sold_to_storage_leases_only_and_a_soft_one_to_any():
    def fits(effect, classes):
        big = node("a", cpu="100", taints=[("storage.node/reserved", effect)])
        return answer([service(80, classes)], big).fits

    assert (fits("NoSchedule", ["beta3"]), fits("NoSchedule", []), fits("PreferNoSchedule", [])) == (
        True,
        False,
        True,
    )


def test_d5_the_operator_chooses_for_an_order_whose_gpus_are_all_fenced():
    scene, allow = (node("a"), node("g", "remote", more=GPU), fence("g")), {"whenFenced": "Allow"}
    assert not answer([service(gpus=1)], *scene).fits
    assert answer([service(gpus=1)], *scene, gpu=allow).fits
    assert not answer([service(gpus=1, count=2)], *scene, gpu=allow).fits
    assert not answer([service(17)], *scene, gpu=allow).fits


def test_no_gpu_behind_a_fence_is_sold_with_a_class_that_waits_for_the_scheduler():
    scene = node("g", "remote", more=GPU), fence("g"), StorageClass("late", True, waits_for_scheduler=True)
    assert not answer(
        [service(classes=["late"], gpus=1)], node("a"), *scene, gpu={"whenFenced": "allow"}
    ).fits
    waiting = pod("p", more=GPU, volumes=mounting("c")), claim("c", "late")
    assert list(nodes.to_let_through(cluster(node("a"), *scene, *waiting), {})) == []


def test_the_gpu_must_be_of_the_model_that_was_asked_for():
    def with_a(name, tier, model):
        return node(name, tier, more=GPU, labels={f"{GPU_LABEL}nvidia.model.{model}": "1"})

    scene = with_a("a", "local", "t4"), with_a("g", "remote", "a100"), fence("g")
    assert [answer([service(gpus=1, model=model)], *scene).fits for model in ("t4", "a100")] == [True, False]


def test_a_gpu_pod_is_let_through_only_when_no_near_node_fits_and_never_to_a_degraded_one():
    def let_through(*objects):
        waiting = pod("p1", more=GPU), pod("p2", more=GPU), pod("plain", cpu="17")
        return [(p.name, n.name) for p, n in nodes.to_let_through(cluster(*FAR, *waiting, *objects), {})]

    remote = node("g", "remote", more=GPU, taints=[("storage.node/remote", "NoSchedule")])
    assert let_through(remote, fence("g")) == [("p1", "g")]
    assert let_through(remote, node("a", more=GPU)) == [("p2", "g")]
    assert let_through(node("g", more=GPU, degraded="Unreachable")) == []
    assert let_through(node("g", "remote", more=GPU, taints=[("theirs", "NoSchedule")])) == []
    assert let_through(node("g", "remote", more=GPU, fault="MonitorsUnreachable")) == []


def test_a_tenant_cannot_pass_its_pod_off_as_one_of_ours():
    scene = node("a"), node("g", "remote", more=GPU), fence("g"), pod("p", more=GPU)
    with_the_gpu = other("impostor", "g", labels=placeholder_pods.labels("hold"), more=GPU)
    repelling = other(
        "impostor", "g", labels=placeholder_pods.labels("fence"), affinity=terms("podAntiAffinity")
    )
    found = [
        list(nodes.to_let_through(cluster(*scene, *more), {})) for more in ([], [with_the_gpu], [repelling])
    ]
    assert [len(each) for each in found] == [1, 0, 0]


def test_a_gpu_is_not_given_away_twice_while_the_watch_lags_or_a_rescue_keeps_it():
    scene = node("a"), node("g", "remote", more=GPU), fence("g"), pod("urgent", more=GPU, priority=9)
    assert list(nodes.to_let_through(cluster(*scene, pod("bound", more=GPU)), {"bound": "g"})) == []
    way_back = replace(
        fence(""), labels=placeholder_pods.labels("hold"), nominated="g", requests={"nvidia.com/gpu": 1}
    )
    assert list(nodes.to_let_through(cluster(*scene, way_back), {})) == []


def test_a_gpu_pod_is_not_let_through_to_a_node_that_cannot_mount_its_volume():
    scene = node("g", "remote", more=GPU), fence("g"), pod("p", more=GPU, volumes=mounting("c"))
    for drivers, count in (([], 1), ([NodeDrivers("g", {})], 0)):
        assert len(list(nodes.to_let_through(cluster(*scene, *drivers, claims={"c": "beta3"}), {}))) == count


@pytest.mark.parametrize(
    "given",
    [
        [service()],
        {"resources": [service()], "price": {"denom": "uakt", "amount": 5}},
        order({"cpu": 1000, "memory": 1, "count": 1, "storage": [{"class": "beta3"}]}),
        order(service() | {"gpu": None}),
        order(service() | {"gpu": {"units": 0, "attributes": {"vendor": None}}}),
        order(service(), {"cpu": 0, "memory": 0, "count": 0, "storage": None, "gpu": {"attributes": {}}}),
    ],
)
def test_every_form_of_order_that_akashs_own_script_takes(given):
    read = Order.read(json.dumps(given).encode())
    assert [
        judge(read, room.promised(cluster(node("a", cpu=cpu))), settings()).fits for cpu in ("2", "500m")
    ] == [True, False]


@pytest.mark.parametrize(
    "text",
    [b"", b"7", b"\xff", b'{"resources":[{"cpu":-1,"memory":1,"count":1}]}', b'{"resources":[{"cpu":1}]}'],
)
def test_what_is_no_order_is_named(text):
    with pytest.raises(BadOrder, match="not an order in Akash's format"):
        Order.read(text)


def test_the_largest_pod_needs_one_node_and_a_slot():
    near = Room(
        {"a": {"cpu": 9, "memory": 1, "pods": 1}, "b": {"cpu": 2, "memory": 5, "pods": 3}, "c": {"cpu": 99}}
    )
    assert (near.largest("cpu")[0], near.largest("memory")[0], near.largest("amd.com/gpu")) == (
        "a",
        "b",
        None,
    )
    assert near.total("cpu") == 11
