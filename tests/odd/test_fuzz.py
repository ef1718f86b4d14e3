"""Each parser gives a result or its own error for any input. FUZZ=100 runs a hundred times as long."""

import json
import math
import os
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.api import keys, timestamps
from agent.api.output.document import as_data
from agent.api.stays import Stays
from agent.cli import status
from agent.cli.explain import command
from agent.cli.history import command as history
from agent.cli.history import visits
from agent.cli.history.causes import Past
from agent.cli.map import command as map_command
from agent.cli.map import page
from agent.cli.plan.planner import Planner
from agent.cli.shared.situation import Situation
from agent.config import load, quantities
from agent.config.schema import Config
from agent.controller.stays import followed
from agent.kube import resources
from agent.kube.node import Node
from agent.node import peers
from agent.node.history import extended
from agent.node.recall import recall
from agent.rules.decide import decide
from agent.rules.inputs import Fleet
from probes.ceph import fio, osdmap
from probes.child import Finished
from probes.results import ProbeError
from tests.controller.given import cluster, node, pod
from tests.odd.shapes import nearly
from tests.rules.given import RULES, evidence, good

SAMPLES = Path(__file__).parents[1] / "samples"
fuzz = settings(max_examples=300 * int(os.environ.get("FUZZ", 1)))
PIECES = [
    "0",
    "1",
    "9" * 40,
    ".",
    ",",
    " ",
    "e",
    "-",
    "%",
    "M",
    "Gi",
    "bit",
    "B",
    "/s",
    "/h",
    "us",
    "d",
    "٣",
    "²",
    "\n",
]
texts = st.lists(st.sampled_from(PIECES), max_size=6).map("".join) | st.text(max_size=12)


@fuzz
@given(texts)
def test_quantities(text):
    for parse in quantities.SHOW:
        try:
            assert 0 <= parse(text) < math.inf
        except ValueError as error:
            assert "write it like" in str(error) or "it must be" in str(error)
    assert all(0 <= amount <= resources.MAX_AMOUNT for amount in resources.amounts({"cpu": text}).values())


@fuzz
@given(
    nearly(load.effective(Config())),
    st.integers(0, 2000),
    st.sampled_from(["", "", *'"\\*&!{[:', '"\\ud800"']),
)
def test_config(document, at, noise):
    text = yaml.dump(document, Dumper=yaml.CSafeDumper)
    try:
        assert load.effective(load.parse(text[:at] + noise + text[at:], "c.yaml"))
    except load.ConfigError as error:
        assert str(error).startswith("c.yaml:") and len(str(error)) < 800


def annotations():
    saved = json.loads((SAMPLES / "evidence-v1.json").read_text())
    saved |= {"node": "worker-1", "proofs": {"a": {"grade": "fast"}}, "unpaused": {"tier": "remote"}}
    saved |= {"volume": {"measuredAt": saved["time"], "readBitsPerSecond": 1e9}}
    hold = {"schemaVersion": 1, "reason": "r", "until": "2999-01-01T00:00:00Z", "tier": "remote", "pool": ""}
    plugin = {"isRbd": True, "instance": "a/0", "host": "storage-1", "enabled": True}
    plugin |= {"periods": [{"since": saved["time"], "location": "storage-1"}]}
    reads = {"schemaVersion": 1, "node": "worker-1", "label": "storage-1", "labelSince": saved["time"]}
    return {
        keys.READS: reads | {"plugins": {"rook-ceph.rbd.csi.ceph.com": plugin}},
        keys.EVIDENCE: saved | {"pools": {"hdd": json.loads(json.dumps(saved))}},
        keys.PIN: hold,
        keys.PAUSE: hold,
        keys.REASSESS: {"schemaVersion": 1, "id": "1"},
        **json.loads((SAMPLES / "history-v1.json").read_text()),
    }


@pytest.mark.parametrize("key", keys.ANNOTATIONS)
@settings(fuzz, max_examples=fuzz.max_examples // 3)
@given(data=st.data())
def test_no_annotation_crashes_an_agent_or_a_command(key, data):
    documents = annotations()
    documents[key] = data.draw(nearly(documents[key]))
    notes = {name: json.dumps(each) for name, each in documents.items()}
    odd = Node.of({"metadata": {"name": "worker-1", "resourceVersion": "1", "annotations": notes}})
    now, found = timestamps.now(), Situation(cluster(odd, node("b"), pod("db", odd.name)))

    for view in map(odd.for_pool, odd.pools):
        others = Fleet((view.peer(),), peers.incidents(view.record))
        for override in (view.override(), node("b").override()):
            assert decide(recall(view, 30), evidence(good()), others, override, RULES, 30).conditions
    assert extended(odd, node("b").record, now, 900).text()
    followed(Stays.on(odd.name, odd.annotations), [], set(), now)

    json.dumps(as_data(status.document_of(found, found.cluster.pools, ())), allow_nan=False)
    if odd.record and odd.record.limits:
        json.dumps(as_data(command.of_node(odd, found, wide=True)), allow_nan=False)
    for past in (Past([odd]), Past([odd], for_tenant=True)):
        chosen = [
            *visits.of_stays([odd], []),
            visits.of_node(past, odd, ()),
            *visits.of_hypervisor(past, "pve1", ()),
        ]
        json.dumps(
            as_data(history.document_of(past, chosen, now - timedelta(days=3000), now)), allow_nan=False
        )
    assert page.write(map_command.document_of(found, found.cluster.pools))
    Planner(found).fates({odd.name: "elsewhere"})


JOB = {"io_bytes": 1 << 20, "bw_bytes": 1e8, "clat_ns": {"percentile": {"50.000000": 3e5}}}


@fuzz
@given(
    nearly(
        {
            "jobs": [
                {"jobname": name, "error": 0, "read": json.loads(json.dumps(JOB))}
                for name in ("latency", "throughput")
            ]
        }
    )
)
def test_fios_report(report):
    with suppress(ProbeError):
        figures = fio.parse(Finished(0, json.dumps(report, indent=1), ""))
        assert 0 < figures.rate < math.inf and figures.bytes_read > 0


ADDRESSES = json.loads((SAMPLES / "osd-dump-dualstack.json").read_text())["osds"][0]["public_addrs"][
    "addrvec"
]
OSD = {"id": 0, "host": "a", "up": True, "leads": True, "addrs": ADDRESSES}
FOUND = {
    "osds": [OSD],
    "up_but_out": [{**OSD}],
    "running": [0],
    "apart": False,
    "objects": {"a": 1},
    "object_size": 1,
}


@fuzz
@given(nearly(json.loads(json.dumps(FOUND))))
def test_cephs_map(found):
    read = osdmap.of_findings(Config().accesses()["default"], found, None)
    assert read.hosts is not None or read.error or "osds" not in found
