"""Helm refuses what the agent would refuse, and takes what it takes."""

import json
import re

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.config import quantities
from agent.config.load import ConfigError, parse
from lab import chart_files
from lab.provider import CHART, render
from lab.sandbox import LabError

RULES = yaml.safe_load((CHART / "files/formats.yaml").read_text())
QUANTITIES = {name: rule for name, rule in RULES["formats"].items() if rule.get("quantity")}
NUMBERS = ["0", "00.0", "1", "1.5", ".5", "7.", "100", "100.1", "0100", "1,5", "1e3", "-1", "1 0", ""]
UNITS = {
    "rate": [
        ["", "k", "M", "Gi", "i", "x"],
        ["b", "B", "bit", "Bits", "byte", "Bytes", ""],
        ["/s", "ps", "PS", "Ps", " / Sec", "/h", ""],
    ],
    "hourly": [["", "M", "Gi", "i"], ["b", "B", "bit", "Bytes", ""], ["/h", "/Hour", "/s", ""]],
    "duration": [
        ["us", "µs", "MS", "s", "sec", "m", "min", "h", "d", "w", ""],
        ["", "30m", " 0s", "5", ",5s"],
    ],
    "share": [["%", "% ", "%%", ""]],
}


def test_every_kind_of_quantity_has_its_pattern():
    assert set(QUANTITIES) == set(chart_files.known()["quantities"])


@pytest.mark.parametrize("name", QUANTITIES)
@settings(max_examples=600)
@given(data=st.data())
def test_each_pattern_agrees_with_the_parser(name, data):
    parts = [NUMBERS, ["", " "], *UNITS.get(name, UNITS["duration"])]
    text, rule = "".join(data.draw(st.sampled_from(each)) for each in parts), QUANTITIES[name]
    try:
        accepted = getattr(quantities, name)(text) >= 0
    except ValueError:
        accepted = False
    positive = not rule.get("positive") or re.search("[1-9]", text)
    fits = re.fullmatch(rule["pattern"], text) and positive
    assert bool(fits) == accepted, text


HDD = {"name": "hdd", "pool": "probe-hdd", "storageClasses": ["beta1"]}


@pytest.mark.parametrize(
    "config",
    [
        {"thresholds": {"minThroughput": "1G"}},
        {"thresholds": {"minThroughput": "1.5\xa0Gbit/s", "maxLatency": "500 µs", "maxLoss": "0%"}},
        {"thresholds": {"maxLoss": "101%"}},
        {"intervals": {"heartbeat": "0s"}},
        {"intervals": {"ping": "0.000001us"}},
        {"intervals": {"ping": "0s 1MS", "map": "1h30m", "check": ".5 min", "turn": "1000us"}},
        {"recoveryDelay": "0s", "probes": {"budget": "1GiB/h"}},
        {"taints": {"effect": "noschedule"}, "identity": {"sources": "LLDP"}},
        {"ceph": {"pool": "a b"}},
        dict.fromkeys(("ceph", "thresholds", "taints", "probes", "intervals", "storage", "safety", "pools")),
        {"ceph": {"pool": None}, "taints": {"effect": None}, "probes": {"writes": None, "ballast": "off"}},
        {"thresholds": {"minThroughput": 1500}},
        {"storage": {"hosts": "pve1"}},
        {"identity": {"sources": ["xen"]}},
        {"identity": {"sorces": ["lldp"]}},
        {"identity": {"wait": 35}},
        {"identity": {"wait": None, "lldp": None, "sources": []}},
        {"identity": {"sources": ["node-label"]}},
        {"identity": {"sources": ["Node-Label"], "nodeLabel": "zone", "lldp": {"ports": "tap*"}}},
        {"identity": {"sources": ["vsphere"], "vsphere": {"url": "https://v", "user": "u"}}},
        {"identity": {"proxmox": {"url": "https://me:hunter2@pve1"}}},
        {"identity": {"file": ["a"]}},
        {"probes": {"writes": True}, "pools": []},
        {"probes": {"writes": "maybe"}},
        {"pools": [HDD, {"name": "cold", "pool": "cold", "storageClasses": "one"}]},
        {"pools": [HDD | {"name": "default"}]},
        {"pools": [HDD | {"name": "Big_Disks"}]},
        {"pools": [HDD | {"pool": "storage-proximity"}]},
        {"pools": [HDD | {"pool": "a b"}]},
        {"pools": [HDD | {"storageClasses": []}]},
        {"pools": [HDD | {"clases": []}]},
        {"pools": [{"name": "hdd"}]},
        {"pools": [HDD, HDD | {"name": "other", "pool": "other"}]},
        {"pools": [HDD, HDD | {"storageClasses": ["other"], "pool": "other"}]},
    ],
    ids=json.dumps,
)
def test_helm_and_the_agent_agree(tmp_path, config):
    (values := tmp_path / "values.yaml").write_text(json.dumps({"config": config}))
    try:
        direct = parse(yaml.safe_dump(config), "config")
    except ConfigError:
        with pytest.raises(LabError) as caught:
            render("-f", values)
        assert "hunter2" not in str(caught.value)
    else:
        (files,) = [each["data"] for each in render("-f", values) if each["kind"] == "ConfigMap"]
        written = parse(files["agent.yaml"], "agent.yaml")
        for part in ("thresholds", "taints", "recovery_delay", "probes", "pools"):
            assert getattr(written, part) == getattr(direct, part)
        assert written.identity.sources == direct.identity.sources
