"""Forecasts beside what the simulated fleet then does, and what follows from them for tenants."""

import json
from dataclasses import replace
from itertools import product

import pytest

from agent.cli.plan import hypervisor_rules
from agent.cli.plan.migration import Platforms
from agent.cli.plan.planner import Planner
from agent.cli.shared.situation import Situation
from tests.controller.given import cluster, node, other, pod
from tests.sim.scene import Scene

USUAL = {"s1": "a", "near": "a", "fast": "b", "far": "slow"}
SPREAD = {"s1": "a", "s2": "b", "near": "a", "fast": "c", "far": "slow"}


@pytest.fixture(scope="module")
def usual():
    return Scene(**USUAL).settle()


def planner(scene, *pods):
    nodes = [replace(each, allocatable=node("").allocatable) for each in scene.nodes.values()]
    return Planner(Situation(cluster(*nodes, *pods)))


def foreseen(scene, **moves):
    return {each.node: each.outlook[:2] for each in planner(scene).changes(moves)}


@pytest.mark.parametrize(
    ("layout", "name", "target"),
    [
        (layout, name, target)
        for layout in (USUAL, SPREAD)
        for name, target in product(layout, sorted({*layout.values()}))
        if layout[name] != target
    ],
)
def test_every_move_ends_as_foreseen(layout, name, target):
    scene = Scene(**layout).settle()
    expected = {each: scene[each].tier for each in layout}
    expected |= {each: tier for each, (tier, _) in foreseen(scene, **{name: target}).items()}
    scene.move(name, target)
    assert {each: scene.run(30)[each].tier for each in layout} == expected


def test_the_rules_keep_workers_with_storage_pods_on_near_hypervisors(usual):
    nodes = [replace(n, provider_id=f"vsphere://AB-{len(n.name)}") for n in usual.nodes.values()]
    found = Situation(cluster(*nodes, pod("db", "near"), other("web", "fast")))
    storage, workers = hypervisor_rules.document_of(found, Planner(found)).rules
    assert [(each.nodes, list(each.hypervisors)) for each in (storage, workers)] == [
        (["s1"], ["a"]),
        (["near"], ["a", "b"]),
    ]
    assert workers.commands[0].endswith('-vm "$(govc find / -type m -config.uuid ab-4)"')
    assert "-vm-host" in workers.commands[-1] and "-mandatory" not in workers.commands[-1]


def test_each_tier_says_what_it_rests_on(usual):
    assert foreseen(usual, s1="slow") == {
        "s1": ("enabled", "identity"),
        "far": ("local", "identity"),
        "near": ("remote", "measured"),
        "fast": ("remote", "inferred"),
    }
    assert foreseen(usual, near="b") == {"near": ("network", "measured")}
    assert foreseen(usual, near="c") == {"near": (None, "unknown")}


@pytest.mark.parametrize(
    ("storage_then", "expected"), [("a", ("remote", "earlier")), ("elsewhere", (None, "unknown"))]
)
def test_a_hypervisor_that_has_no_node_now_is_known_from_history(usual, storage_then, expected):
    def remembering(name, **entry):
        past = {
            "schemaVersion": 1,
            "node": name,
            "pools": {"default": [{"at": "2026-01-01T00:00:00Z", **entry}]},
        }
        return replace(usual.nodes[name], annotations={"storage.node/history": json.dumps(past)})

    nodes = (
        remembering("s1", hypervisor=storage_then),
        remembering("near", hypervisor="c", tier="remote", throughput=94),
    )
    ((*_, outlook),) = Planner(Situation(cluster(*nodes))).changes({"near": "c"})
    assert outlook[:2] == expected


def test_two_slow_places_say_nothing_of_the_link_between_them():
    scene = Scene(s1="a", one="b", two="slow")
    scene.world.uplinks["b"] = scene.world.uplinks["slow"]
    assert foreseen(scene.settle(), s1="slow")["one"] == (None, "unknown")


def test_a_place_whose_nodes_disagree_is_unknown(usual):
    slow = usual.nodes["far"]
    twin = replace(
        slow, record=slow.record.model_copy(update={"hypervisor": usual.record("fast").hypervisor})
    )
    found = Planner(Situation(cluster(*(twin if n is slow else n for n in usual.nodes.values()))))
    ((*_, outlook),) = found.changes({"near": "b"})
    assert outlook.tier is None and ", but far gets" in outlook.why


def test_tenants_take_the_room_in_turn(usual):
    pods = [
        *(pod(f"db{n}", "near", cpu="9") for n in range(3)),
        pod("bare", "near", owner=None),
        other("web", "near"),
    ]
    fates = {each.pod.name: each[1:] for each in planner(usual, *pods).fates({"near": "slow"})}
    assert fates == {
        "bare": (True, "", "it has no controller to make it again"),
        "db0": (True, "fast", ""),
        "db1": (True, "s1", ""),
        "db2": (True, "", "no near node can take it: on fast, too little cpu is free (2 CPU short)"),
    }
    assert [each.certain for each in planner(usual, pods[0]).fates({"near": "c"})] == [False]


def test_a_node_that_comes_near_loses_its_taint_and_takes_a_rescue(usual):
    (fate,) = planner(usual, pod("db", "near"), other("full", "s1", cpu="16")).fates({"s1": "slow"})
    assert fate.target == "far"


def test_the_cure_has_the_fewest_moves():
    scene = Scene(s1="a", near="a", w1="slow", w2="slow", w3="slow").settle()
    tenants = [pod(name, name) for name in ("w1", "w2", "w3", "near")]
    assert planner(scene).cure({}) == {}
    assert planner(scene, tenants[0]).cure({}) == {"w1": "a"}
    assert planner(scene, *tenants[:3]).cure({}) == {"s1": "slow"}
    assert planner(scene, *tenants).cure({}) == {"s1": "slow", "near": "slow"}
    assert planner(scene, *tenants[:3]).cure({}, closed={"slow"}) == dict.fromkeys(("w1", "w2", "w3"), "a")
    assert planner(scene, tenants[0]).cure({}, closed={"slow", "a"}) is None


def test_no_cure_stacks_osd_hosts_or_puts_a_slow_link_between_them():
    scene = Scene(s1="a", s2="b", w1="slow", w2="slow", w3="slow").settle()
    found = planner(scene, *(pod(name, name) for name in ("w1", "w2", "w3")))
    assert set(found.cure({})) == {"w1", "w2", "w3"}
    assert (found.slow_links({}), found.slow_links({"s1": "slow"})) == (0, 1)


def test_an_evacuation_keeps_tenants_near_and_osd_hosts_apart():
    scene = Scene(**SPREAD).settle()
    found = planner(scene, pod("db", "near"), pod("db2", "fast"))
    moves = found.evacuation({"s1", "near"}, {"b", "c", "slow"})
    assert moves["s1"] == "c" and found.fates(moves) == []


@pytest.mark.parametrize(
    ("guest", "facts", "command"),
    [
        ("proxmox:104", {}, "qm migrate 104 pve2 --online --with-local-disks"),
        ("", {"provider_id": "proxmox://dc/105"}, "qm migrate 105 pve2 --online --with-local-disks"),
        (
            "",
            {"provider_id": "vsphere://4201-ab"},
            "govc vm.migrate -host \"$(govc find / -type h | grep -i '/pve2.example.com$')\" "
            '"$(govc find / -type m -config.uuid 4201-ab)"',
        ),
        (
            "libvirt",
            {"uuid": "ab-12"},
            "virsh migrate --live --persistent --undefinesource ab-12 qemu+ssh://pve2.example.com/system",
        ),
        ("libvirt", {"uuid": "; reboot"}, ""),
        ("proxmox:1; reboot", {}, ""),
        ("", {}, ""),
    ],
)
def test_the_hypervisors_command(guest, facts, command):
    vm = replace(node("w", guest=guest), **facts)
    found = Platforms([vm]).command(vm, "pve2.example.com")
    assert (found.line if found else "") == command
