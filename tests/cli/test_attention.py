from dataclasses import replace

import pytest

from agent.api.record import Limits, PathFigures
from agent.cli.explain import explanation, tenant
from agent.cli.shared import attention
from agent.cli.shared.situation import Situation
from agent.controller.rescue.rescue_lease import Lease
from tests.controller.given import cluster, fence, mounting, node, other, pod, settings

LIMITS = {"minThroughputBitsPerSecond": 1.5e9, "maxLatencySeconds": 0.002, "maxLossRatio": 0.05}
LIMITS |= {"recoveryDelaySeconds": 30, "effect": "None"}
HOLD = '{"schemaVersion":1,"reason":"{x} work","until":"2999-01-01T00:00:00Z"%s}'
UNREADABLE = Lease("1", unreadable=True)
RESCUES = settings(rescue={"enabled": True}, fence={"image": "i"})


def situation(*objects, steering=None, lease=None, **options):
    fences = [each for each in objects if each.name.startswith("fence-")]
    return Situation(cluster(*objects, **options), steering or settings(), fences, lease or Lease())


def said(*objects, **options):
    return [each.message for each in attention.concerns(situation(*objects, **options))]


def test_a_remote_node_alone_needs_no_attention():
    assert said(node("a"), node("far", "remote"), fence("far"), other("web", "far")) == []


def test_e1_a_database_behind_a_fence():
    assert said(node("a"), node("far", "remote"), fence("far"), pod("db", "far")) == [
        "Stranded far from storage on far, behind a fence: t/db. Rescues are off, so nothing will move."
    ]


def test_a_far_node_without_its_fence_is_named():
    fencing = settings(fence={"enabled": True, "image": "i"})
    nodes = node("a"), node("far", "remote"), node("drained", "remote", spec={"unschedulable": True})
    assert said(*nodes, steering=fencing) == ["No fence stands on far, so storage pods may land there."]
    assert said(*nodes, fence("far"), steering=fencing) == said(*nodes) == []


def test_errors_come_first():
    nodes = (
        node("a", degraded="PacketLoss"),
        node("b", None),
        node("c", notes={"storage.node/pin": HOLD % ',"tier":"local"'}),
    )
    assert said(*nodes, pod("db"), lease=UNREADABLE) == [
        "Rescues have stopped, since their Lease is unreadable.",
        "No agent reports from b.",
        "Storage pods are Pending: t/db.",
        "The path to storage is degraded on a: PacketLoss.",
        "c is pinned to local until 2999-01-01T00:00:00Z: {x} work.",
    ]


def test_e2_a_pause_does_not_hide_a_move():
    would = {"tier": "remote", "hypervisor": {"name": "pve3"}}
    moved = node("a", hypervisor={"name": "pve1"}, unpaused=would, notes={"storage.node/pause": HOLD % ""})
    assert said(moved) == [
        "The pause hides a change: a is really remote, now that it is on pve3.",
        "Verdicts are paused until 2999-01-01T00:00:00Z: {x} work.",
    ]


def test_a_threshold_that_makes_every_worker_remote():
    slow = node(
        "w", "remote", limits=LIMITS, paths=[{"host": "s", "address": "a", "throughputBitsPerSecond": 94e7}]
    )
    assert said(node("s", "enabled"), slow) == [
        "Every worker is remote. The fastest gets 940 Mbit/s, and thresholds.minThroughput is 1500 Mbit/s."
    ]
    assert said(node("a"), slow) == []
    evidence = {"storage.node/evidence": '{"schemaVersion": 1, "time": "2026-01-01T00:00:00Z"}'}
    assert not [each for each in said(node("new", None, notes=evidence), slow) if "Every worker" in each]


def test_a_fence_names_its_pools():
    found = situation(node("a"), fence("a", "hdd"), fence("b"), additional={"hdd": ["beta1"]})
    assert found.fenced == {"a": ["hdd"], "b": ["default", "hdd"]}


@pytest.mark.parametrize(
    ("tier", "rate", "result"),
    [
        ("network", 1.5e9, "meets"),
        ("network", 1.4e9, "within 15%"),
        ("network", 1.2e9, "misses"),
        ("remote", 1.4e9, "misses"),
    ],
)
def test_e3_the_dead_band_is_no_miss(tier, rate, result):
    path = PathFigures(host="s", address="a", throughput_bits_per_second=rate)
    saved = node("w", tier).record.model_copy(update={"paths": (path,)})
    assert next(explanation.comparisons(saved, path, Limits.model_validate(LIMITS))).result == result


def test_e3_sources_that_do_not_apply_are_left_out():
    sources = {"lldp": "pve1", "fw-cfg": "no answer: no file", "file": "pve9"}
    known = node("w", hypervisor={"name": "pve1"}, source="lldp", sources=sources).record
    assert [*explanation.hypervisor(known, False)] == ["pve1, from lldp", "file: pve9"]
    assert len([*explanation.hypervisor(node("w", sources=sources).record, False)]) == 4


NODES = node("a"), node("far", "remote"), fence("far")


@pytest.mark.parametrize(
    ("objects", "options", "state", "words"),
    [
        ([pod("db", "a")], {}, "Near", "a is near"),
        ([other("db", "far")], {}, "NoStorage", "no Ceph volume"),
        ([pod("db", "new"), node("new", None)], {}, "Unproven", "`explain new`"),
        ([pod("db", "far")], {}, "Stranded", "moves none that runs. Rescues are off. a has room"),
        ([pod("db", "far")], {"steering": RESCUES}, "Stranded", "It moves once stranded for 10m"),
        ([pod("db", "far", cpu="17")], {}, "Stranded", "on a, too little cpu is free"),
        ([pod("db", "far", owner=None)], {}, "Stranded", "never rescued, since it has no controller"),
        ([pod("db", "far")], {"lease": UNREADABLE}, "Stranded", "rescues have stopped"),
        ([pod("db", cpu="17")], {}, "Pending", "On a, too little cpu is free. On far, a fence keeps it off."),
        ([pod("db")], {}, "Pending", "It fits on a, and the scheduler tries again"),
        (
            [replace(pod("db", volumes=mounting("data")), unschedulable=False)],
            {},
            "Pending",
            "Claim data has no volume yet.",
        ),
    ],
)
def test_a_pods_lot(objects, options, state, words):
    lot = tenant.status_of(objects[0], situation(*NODES, *objects, **options))
    assert lot.state == state and words in " ".join(lot.reasons)
