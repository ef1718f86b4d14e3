"""`install`, from a wheel, on real kubelets and a stock API server, against Ceph 20.

The tests run in order.
"""

import json
import re
import signal

import pytest
import yaml

from lab import image, wheel
from lab.install import REPO
from lab.kube import NAMESPACE
from lab.kubelet import Kubelet
from lab.provider import Provider
from lab.sandbox import LabError, wait_for
from lab.tenants import Tenant
from tests.lab.helpers import assert_steady, guide, outward
from tests.lab.installed import assert_ceph_restored

pytestmark = pytest.mark.long
MACHINES = {"storage": "pve1", "near": "pve1", "far": "pve3"}
TIERS = {"storage": "enabled", "near": "local", "far": "remote"}
FILE = "storage-proximity-values.yaml"
INSTALL = ("install", "--image", image.REPOSITORY, "--wait=3")


@pytest.fixture(scope="module")
def lab():
    built = image.build()
    with Provider(ceph=20) as lab:
        lab.build(MACHINES, osds=["storage"], interval=1)
        kubelets = [Kubelet(lab.kube, machine, built, unprobed=False) for machine in lab.machines.values()]
        lab.start_rook({"failureDomain": "osd", "replicated": {"size": 1}})
        lab.start_proxy()
        programs = wheel.install(lab.box.dir / "wheel")
        lab.home = lab.box.write("home/.keep", "").parent
        lab.shell = lab.kube.env | {"PATH": f"{programs}:{lab.kube.env['PATH'].partition(':')[2]}"}
        for kubelet in kubelets:
            kubelet.wait_ready()
        lab.before, lab.ceph_before = inventory(lab), lab.ceph.state()
        yield lab


def shell(lab, script):
    """As an operator, who has the wheel and no checkout."""
    done = lab.kube.core.attempt("env", "-C", lab.home, "sh", "-ec", script, env=lab.shell)
    assert "Traceback" not in done.stderr, done.stderr
    return done.returncode, " ".join((done.stdout + done.stderr).split())


def start(lab, name, *flags):
    command = "env", "-C", lab.home, "kubectl-proximity", *INSTALL, *flags
    return lab.kube.core.spawn(name, *command, env=lab.shell)


def inventory(lab):
    """Every object of every kind, but for those that come and go by themselves."""
    kinds = set(lab.kube.kubectl("api-resources", "--verbs=list", "-o=name").split())
    kinds -= {"events", "events.events.k8s.io", "componentstatuses"}
    found = lab.kube.kubectl("get", ",".join(kinds), "--all-namespaces", "-o=name").split()
    return set(found) - {f"lease.coordination.k8s.io/{node}" for node in MACHINES}


def assert_nothing_is_left(lab):
    def check():
        if differing := inventory(lab) ^ lab.before:
            raise LabError(str(differing))
        return True

    wait_for("our objects to go", check, every=1)
    assert "storage.node" not in lab.kube.kubectl("get", "nodes", "-o=json")
    assert_ceph_restored(lab)


def assert_it_steers(lab):
    tenant, container = Tenant(lab.kube), {"name": "app", "image": image.PAUSE}
    tenant.pod("db", {"labels": {"storage.node/needs-storage": "true"}}, containers=[container])
    tenant.pod("web", containers=[container])
    wait_for("both to run", lambda: {p["status"]["phase"] for p in tenant.pods().values()} == {"Running"})
    nodes = tenant.scheduled(2)
    assert (nodes["db"] != "far", nodes["web"]) == (True, "far")
    lab.kube.request("DELETE", tenant.api)


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("kubectl proximity install", "name the image with --image"),
        ("kubectl proximity install --image=i --write=no/such/file", "cannot write no/such/file"),
        ("kubectl proximity install --image=i -n typo", "Rook's namespace, which is rook-ceph and not typo"),
        ("kubectl proximity install --image=i --preset=taints", "does not tolerate storage.node/degraded"),
        (
            "echo 'rescue: {enabled: true}' | kubectl proximity install --image=i -f /dev/stdin",
            "A rescue needs something that keeps the replacement off far nodes: set preset=fences",
        ),
        ("PATH=${PATH%%:*}; kubectl-proximity install --image=i", "there is no `helm` on the PATH"),
    ],
)
def test_what_cannot_work_stops_it_before_the_survey(lab, script, words):
    status, said = shell(lab, script)
    assert status != 0 and words in said and "Waiting for Rook" not in said, said


def test_it_leaves_nothing_after_ctrl_c_and_cleans_up_after_being_killed(lab):
    interrupted = start(lab, "interrupted", "--yes")
    wait_for("the survey", lambda: "Filling a probe image" in interrupted.output())
    interrupted.handle.send_signal(signal.SIGINT)
    assert interrupted.handle.wait(300) == 130, interrupted.output()
    assert_nothing_is_left(lab)

    killed = start(lab, "killed", "--yes")
    wait_for("the survey", lambda: "Filling a probe image" in killed.output())
    killed.kill()
    status, said = shell(lab, f"kubectl proximity {' '.join(INSTALL)} --dry-run")
    assert status == 0 and "a survey that was killed" in said and "minThroughput: " in said, said
    assert not (lab.home / FILE).exists()
    assert_nothing_is_left(lab)


def test_one_command_asks_once_and_ends_with_an_install_that_steers(lab):
    (script,) = guide("install", "With Rook")
    status, said = shell(lab, f"IMAGE={image.REPOSITORY}; echo y | {script}")
    assert status == 0 and said.count("[y/N]") == 1, said
    assert "All storage is on hypervisor pve1, and 2 of 3 nodes are near it." in said
    assert re.search(r"a storage pod that is steered near reads [\d.]+ times as fast", said), said
    assert re.search(r"config.thresholds.minThroughput \d+Mbit/s\. The survey chose it", said), said
    assert re.search(r"TIER HEALTH .* storage enabled .* near local .* far remote", said), said
    assert {name: view.tier for name, view in lab.nodes().items()} == TIERS
    assert_it_steers(lab)

    installed = json.loads(lab.kube.helm("get", "values", "storage-proximity", "-o=json"))
    assert yaml.safe_load((lab.home / FILE).read_text()) == installed
    status, said = shell(lab, "kubectl proximity doctor")
    assert status == 0 and "The webhook steers new pods" in said, said


def test_a_second_run_changes_nothing(lab, history):
    def pods():
        return lab.kube.kubectl("-n", NAMESPACE, "get", "pods", "-o=name")

    before = pods()
    assert "pass --yes" in shell(lab, "kubectl proximity install")[1]
    status, said = shell(lab, "kubectl proximity install --yes")
    assert status == 0 and f"{FILE} has these values already" in said and "Measuring" not in said, said
    assert pods() == before
    assert_steady(history, MACHINES, outward)


def test_another_preset_keeps_the_threshold_and_helm_ends_its_work_even_if_we_are_killed(lab):
    before = yaml.safe_load((lab.home / FILE).read_text())
    running = start(lab, "fences", "--yes", "--preset=fences")
    wait_for("Helm", lambda: "Running Helm" in running.output() and running.handle.children(), every=0.01)
    running.popen.kill()

    def release():
        return json.loads(lab.kube.helm("status", "storage-proximity", "-o=json"))

    wait_for("Helm", lambda: (now := release())["info"]["status"] == "deployed" and "preset" in now["config"])
    assert shell(lab, "kubectl proximity install --yes")[0] == 0
    assert release()["config"] == before | {"preset": "fences"}
    assert yaml.safe_load((lab.home / f"{FILE}.1.bak").read_text()) == before
    wait_for("a fence", lambda: "far: fenced against" in shell(lab, "kubectl proximity status")[1])


def test_the_uninstall_leaves_nothing(lab):
    status, said = shell(lab, guide("install", "Uninstall")[0])
    assert status == 0, said
    assert_nothing_is_left(lab)


def test_the_quick_start_and_then_the_runbooks_commands_work_as_written(lab):
    """The lab has done the first two steps in its own way: it runs lldpd, and has built the image."""
    *_, install, look = guide("README", "Quick start on Proxmox")
    status, said = shell(lab, f"IMAGE={image.REPOSITORY}; echo y | {{ {install} }}; {look}")
    assert status == 0 and re.search(r"storage enabled .* near local .* far remote", said), said
    assert "pve3" in (lab.home / "map.html").read_text()

    compare, apply = guide("operations", "Changing a threshold")
    values = yaml.safe_load((lab.home / FILE).read_text())
    values["config"]["thresholds"]["minThroughput"] = "20Mbit/s"
    (lab.home / FILE).write_text(yaml.safe_dump(values))
    assert shell(lab, f"{compare}\necho y | {apply}")[0] == 0
    lab.wait("far", lambda view: view.tier == "network")

    unreadable = {"metadata": {"name": "storage-proximity-rescue"}}
    lab.kube.request("POST", f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases", unreadable)
    assert "Rescues have stopped" in shell(lab, "kubectl proximity status")[1]
    for alert in re.findall(r"^## (Storage\w+)", (REPO / "docs/runbooks.md").read_text(), re.M):
        for script in guide("runbooks", alert):
            status, said = shell(lab, f"NODE=near; {script}")
            assert status == 0, said
    assert "Rescues have stopped" not in shell(lab, "kubectl proximity status")[1]
    lab.kube.helm("uninstall", "storage-proximity")
    assert_nothing_is_left(lab)


def test_it_installs_under_the_default_pod_security_of_talos(lab):
    def level():
        labels = lab.kube.get(f"/api/v1/namespaces/{NAMESPACE}")["metadata"]["labels"]
        return labels.get("pod-security.kubernetes.io/enforce")

    lab.kube.enforce_baseline()
    status, said = shell(lab, f"echo n | kubectl proximity {' '.join(INSTALL)}")
    assert (status, level()) == (1, None) and "keeps the label" in said, said
    status, said = shell(lab, f"kubectl proximity {' '.join(INSTALL)} --yes")
    assert (status, level()) == (0, "privileged"), said
    assert_it_steers(lab)
    lab.kube.helm("uninstall", "storage-proximity")
    assert_nothing_is_left(lab)
