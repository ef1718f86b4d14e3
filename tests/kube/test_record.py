"""What a released agent stored must open whole in every later one."""

import json
from pathlib import Path

import pytest

from agent.kube import memory
from agent.kube.node import Node
from agent.kube.record import Record
from agent.policy.inputs import Tier
from agent.policy.outputs import State
from agent.steering.rules import reserve
from probes.results import Cause

VERSION_1 = (Path(__file__).parent.parent / "samples/evidence-v1.json").read_text()


def node(name="n", annotations=None, labels=None, taints=()):
    metadata = {"name": name, "resourceVersion": "1", "annotations": annotations, "labels": labels}
    status = {"conditions": [{"type": "Ready", "status": "True"}]}
    return Node.of({"metadata": metadata, "spec": {"taints": list(taints)}, "status": status})


def test_version_1_opens_whole():
    assert json.loads(Record.parse(VERSION_1).text()) == json.loads(VERSION_1)
    state = memory.recall(node(annotations={"storage.node/evidence": VERSION_1}), now=5)
    assert (state.tier, state.identity.hypervisor.name, state.near) == (Tier.LOCAL, "pve1", ("s1",))
    assert (state.trouble.host, state.trouble.confirmed, state.fault.cause) == ("s2", True, Cause.OSD_DOWN)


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
    assert memory.recall(node(labels={"storage.node/tier": "remote"}), now=0) == State()


def test_the_reserve_is_soft_on_storage_nodes_and_leaves_other_pods_a_node():
    nodes = [node(tier, labels={"storage.node/tier": tier}) for tier in ("enabled", "local", "remote")]
    assert reserve(nodes, "100%") == {"local": "NoSchedule", "enabled": "PreferNoSchedule"}
    assert reserve(nodes[:2], "100%") == {"local": "NoSchedule"}
