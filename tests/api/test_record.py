"""What a released agent stored must open whole in every later one."""

import json
from pathlib import Path

import pytest
from pydantic import ValidationError

from agent.api.checkpoint import Checkpoint
from agent.api.record import Record
from agent.kube.node import Node
from agent.node.recall import recall
from agent.rules.nearness import Tier
from agent.rules.state import SpeedClass, State
from probes.results import Cause

VERSION_1 = (Path(__file__).parent.parent / "samples/evidence-v1.json").read_text()


def node(name="n", annotations=None, labels=None, taints=()):
    metadata = {"name": name, "resourceVersion": "1", "annotations": annotations, "labels": labels}
    status = {"conditions": [{"type": "Ready", "status": "True"}]}
    return Node.of({"metadata": metadata, "spec": {"taints": list(taints)}, "status": status})


def test_version_1_opens_whole():
    assert json.loads(Checkpoint.parse(VERSION_1).text()) == json.loads(VERSION_1)
    state = recall(node(annotations={"storage.node/evidence": VERSION_1}), now=5)
    pool, (degradation,) = state.pool, state.pool.health.degradations
    assert (pool.tier_state.tier, pool.topology.cohosted_hosts) == (Tier.LOCAL, ("s1",))
    assert state.node.identity.hypervisor.name == "pve1"
    assert (degradation.host, degradation.tainted, pool.storage.fault.cause) == ("s2", True, Cause.OSD_DOWN)


@pytest.mark.parametrize(
    ("tier", "rates", "speeds"),
    [
        ("network", [9e9, 1.4e9], {"h0": (SpeedClass.FAST, False), "h1": (SpeedClass.FAST, False)}),
        ("remote", [9e9, 9e8], {"h1": (SpeedClass.SLOW, False)}),
        ("remote", [9e9, None], {"h0": (SpeedClass.SLOW, True), "h1": (SpeedClass.SLOW, True)}),
    ],
)
def test_the_proof_behind_a_tier_of_0_1_is_taken_from_its_figures(tier, rates, speeds):
    paths = [
        {"host": f"h{n}", "address": "a", "throughputBitsPerSecond": rate} for n, rate in enumerate(rates)
    ]
    text = json.dumps(json.loads(VERSION_1) | {"tier": tier, "paths": paths, "placing": None})
    tier_state = recall(node(annotations={"storage.node/evidence": text}), now=5).pool.tier_state
    assert {host: host_speed[:2] for host, host_speed in tier_state.speeds.items()} == speeds


def test_a_healthy_path_of_0_1_is_proven_again_since_its_upload_was_never_measured():
    saved = json.loads(VERSION_1) | {"tier": "network", "placing": None, "degraded": None}
    tier_state = recall(node(annotations={"storage.node/evidence": json.dumps(saved)}), 5).pool.tier_state
    assert (tier_state.tier, {host_speed[:2] for host_speed in tier_state.speeds.values()}) == (
        "network",
        {(SpeedClass.FAST, True)},
    )


def test_b18_a_reason_from_a_later_release_costs_nothing_else():
    later = json.loads(VERSION_1)
    later["degraded"]["reason"], later["effect"], later["osdHosts"] = "Novelty", "Novelty", ["s1"]
    found = node(
        annotations={"storage.node/evidence": json.dumps(later)}, labels={"storage.node/tier": "enabled"}
    )
    assert (found.peer().hypervisor.name, found.peer().osd_hosts) == ("pve1", ("s1",))
    assert recall(found, now=5).pool.tier_state.tier is Tier.LOCAL


def test_i5_a_record_that_we_build_with_a_misspelt_tier_is_refused():
    with pytest.raises(ValidationError, match="tier"):
        Record(schema_version=1, time="2026-01-01T00:00:00Z", tier="remoet")


def test_a_tier_from_a_later_release_costs_nothing_else_in_an_additional_pool():
    later = json.loads(VERSION_1) | {"pools": {"hdd": json.loads(VERSION_1) | {"tier": "novelty"}}}
    pool = Record.parse(json.dumps(later)).pools["hdd"]
    assert (pool.tier, pool.hypervisor.name) == (None, "pve1")


def test_an_additional_pools_private_fields_come_back_and_only_to_its_own_agent():
    later = json.loads(VERSION_1) | {"pools": {"hdd": json.loads(VERSION_1) | {"reassessed": "r1"}}}
    found = node(annotations={"storage.node/evidence": json.dumps(later)}).for_pool("hdd")
    assert recall(found, now=5).node.reassessed == "r1" and not hasattr(found.record, "reassessed")


def test_another_nodes_evidence_is_no_evidence():
    text = json.dumps(json.loads(VERSION_1) | {"node": "original"})
    assert node("original", {"storage.node/evidence": text}).record
    assert node("clone", {"storage.node/evidence": text}).record is None


def test_a_version_1_pin_opens_whole():
    pin = '{"schemaVersion":1,"reason":"bad NIC","until":"2999-01-01T00:00:00Z","tier":"remote"}'
    override = node(annotations={"storage.node/pin": pin}).override()
    assert (override.pin, override.note) == (
        Tier.REMOTE,
        "pinned to remote until 2999-01-01T00:00:00Z: bad NIC",
    )


def test_fields_from_a_later_release_are_passed_over():
    assert Record.parse(json.dumps(json.loads(VERSION_1) | {"novelty": 1})) == Record.parse(VERSION_1)


@pytest.mark.parametrize("text", ["", "{", "[]", '{"schemaVersion":1}', "[" * 100_000], ids=range(5))
def test_an_unreadable_annotation_is_no_evidence(text):
    assert node(annotations={"storage.node/evidence": text}).record is None


def test_a_label_set_by_hand_is_no_evidence():
    assert recall(node(labels={"storage.node/tier": "remote"}), now=0) == State()
