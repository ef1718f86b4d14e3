import re
from pathlib import Path

import pytest
import yaml

from agent.config.load import load
from lab import plain
from lab.provider import CHART, render
from lab.sandbox import LabError, run
from probes.ceph.image import agent_caps

EXTERNAL = [
    "--set=rook.enabled=false",
    "--set=external.monitors={10.0.0.1,10.0.0.2}",
    "--set=external.secretName=key",
]


def one(objects, kind, name="storage-proximity"):
    (found,) = [each for each in objects if (each["kind"], each["metadata"]["name"]) == (kind, name)]
    return found


def test_plain_yaml_is_in_step_with_the_chart():
    for path, text in plain.rendered().items():
        assert path.read_text() == text, "run `make manifests`"


@pytest.mark.parametrize(
    ("flags", "effect"),
    [
        ([], "PreferNoSchedule"),
        (["--set=preset=taints", "--set=reserve=2"], "NoSchedule"),
        (["--set=preset=akash"], "None"),
        (["--set=preset=akash", "--set=config.taints.effect=PreferNoSchedule"], "PreferNoSchedule"),
        ([*EXTERNAL, "--set=config.identity.sources={file}"], "PreferNoSchedule"),
    ],
)
def test_the_agent_accepts_every_config_that_the_chart_writes(tmp_path, flags, effect):
    configs = {}
    for name, text in one(render(*flags), "ConfigMap")["data"].items():
        (tmp_path / name).write_text(text)
        configs[name] = load(str(tmp_path / name))
    assert configs["agent.yaml"].taints.effect == effect
    assert configs["prepare.yaml"].ceph.user == "storage-proximity-prepare"


def test_external_ceph_needs_nothing_of_rook():
    objects = render(*EXTERNAL)
    assert "rook" not in yaml.safe_dump(objects).replace("rook-ceph\n", "").replace(
        ":rook-ceph:", ""
    ).replace("=rook-ceph", "")
    assert not [each for each in objects if each["metadata"]["name"] == "storage-proximity-prepare"]


def test_the_agents_get_the_caps_that_prepare_prints_and_never_see_its_key():
    objects = render()
    assert one(objects, "CephClient")["spec"]["caps"] == agent_caps("storage-proximity")
    assert "prepare" not in yaml.safe_dump(one(objects, "DaemonSet"))


def test_a_config_change_restarts_the_agents():
    def annotations(*flags):
        return one(render(*flags), "DaemonSet")["spec"]["template"]["metadata"]["annotations"]

    assert (
        annotations()
        == annotations("--set=monitoring.dashboard=true")
        != annotations("--set=config.recoveryDelay=1m")
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--set=preset=taints"], "does not serve MutatingAdmissionPolicy"),
        (["--set=preset=akash", "--set=reserve=1"], "set admission.enabled=true"),
        (["--set=preset=akash", "--set=steer.enabled=false"], "remove steer.enabled=false"),
        (["--set=rook.enabled=false"], "Without Rook, set external"),
        (["--set=presets=akash"], "presets"),
        (["--set=config.taints.effect=NoExecute"], "/config/taints/effect"),
    ],
)
def test_bad_values_fail_with_the_cure(flags, message):
    with pytest.raises(LabError) as caught:
        run("helm", "template", CHART, *flags)
    assert message in str(caught.value).partition(" exited ")[2]


def test_the_admission_policy_takes_the_newest_version_that_is_served():
    stable = "--api-versions=admissionregistration.k8s.io/v1/MutatingAdmissionPolicy"
    for flags, version in (([], "v1beta1"), ([stable], "v1")):
        policy = one(render("--set=preset=taints", *flags), "MutatingAdmissionPolicy")
        assert policy["apiVersion"] == f"admissionregistration.k8s.io/{version}"


def test_monitoring_comes_with_the_operator_and_holds_the_plain_rules():
    assert "PodMonitor" not in [each["kind"] for each in render()]
    objects = render("--api-versions=monitoring.coreos.com/v1/PodMonitor")
    assert one(objects, "PrometheusRule")["spec"] == yaml.safe_load((CHART / "files/alerts.yaml").read_text())
    (port,) = one(objects, "DaemonSet")["spec"]["template"]["spec"]["containers"][0]["ports"]
    assert one(objects, "PodMonitor")["spec"]["podMetricsEndpoints"][0]["port"] == port["name"]


def test_every_alert_fires_and_resolves():
    cases = Path(__file__).with_name("alerts.test.yaml")
    assert "SUCCESS" in run("promtool", "test", "rules", cases)
    alerts = re.findall(r"alert: (\w+)", (CHART / "files/alerts.yaml").read_text())
    assert set(re.findall(r'alertname="(\w+)"', cases.read_text())) == set(alerts)
