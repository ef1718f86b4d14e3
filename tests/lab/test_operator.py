"""The operator's commands, run as `kubectl proximity`."""

import json
import os
import pty
import re
import subprocess

import pytest
import yaml

from lab import rook
from lab.kube import NAMESPACE
from lab.provider import Provider
from lab.sandbox import wait_for
from lab.steer import Steer
from lab.tenants import Tenant, add_storage_classes, mount, pod_spec
from tests.lab.helpers import BRISK, answer, assert_untroubled, dropping, frozen, guide, paste, proximity

LONG = "a-worker-with-a-rather-long-name.dc1.example.com"
MACHINES = {"s1": "pve1", "s2": "pve1", "s3": "pve2", "near": "pve1", "far": "pve3"}
TIERS = {"s1": "enabled", "s2": "enabled", "near": "local", "far": "remote"}


@pytest.fixture(scope="module")
def built():
    with Provider({**BRISK, "taints": {"effect": "NoSchedule"}}) as lab:
        lab.start(MACHINES, osds=["s1", "s2", "s3"], interval=1)
        lab.kube.add_node(LONG)
        yield lab


@pytest.fixture
def lab(built):
    built.wait_tiers(TIERS)
    return built


def shown(lab, *args, status=0):
    """The command's output with its wrapping undone. It is plain text in 80 columns, but for a cure."""
    done = proximity(lab, *args)
    assert done.returncode == status, done.stdout + done.stderr
    prose = [line for line in done.stdout.splitlines() if not re.match(r"  \S", line)]
    assert all(len(line) <= 80 and line.isprintable() for line in prose), done.stdout
    return " ".join((done.stdout + done.stderr).split())


def test_status_groups_by_hypervisor(lab):
    figures = r"(- - -|[\d.]+ [MG]bit/s <= [\d.]+ [MG]bit/s \d+[sm] ago)"
    rows = rf"pve1 s1 enabled ok {figures} s2 enabled ok {figures} near local ok {figures}"
    rows += " pve2 s3 .* pve3 far remote ok"
    text = shown(lab, "status")
    assert re.search(rf"{rows} .* \(unknown\) .* NoAgent", text)
    assert "far: tainted storage.node/remote:NoSchedule" in text
    nodes = {
        node["name"]: node for node in json.loads(proximity(lab, "status", "-o", "json").stdout)["nodes"]
    }
    assert (nodes["far"]["tier"], nodes["far"]["hypervisor"], nodes[LONG]["tier"]) == ("remote", "pve3", None)
    assert 0 < nodes["far"]["throughputBitsPerSecond"] < 120e6


def test_colour_only_on_a_terminal_and_never_with_no_color(lab):
    def on_terminal(**env):
        leader, follower = pty.openpty()
        command = lab.kube.core.command("kubectl-proximity", "status")
        subprocess.run(command, stdout=follower, env=lab.kube.env | {"TERM": "xterm", **env}, check=True)
        os.close(follower)
        with open(leader, "rb", buffering=0) as screen:
            return screen.read(65536)

    assert b"\x1b[32mok" in on_terminal()
    assert not re.search(rb"\x1b\[3\dm", on_terminal(NO_COLOR="1"))


def test_explain_a_remote_node(lab):
    text = shown(lab, "explain", "far")
    assert "Hypervisor pve3, from lldp" in text
    assert re.search(
        r"throughput [\d.]+ Mbit/s >= 300 Mbit/s misses upload .* misses round trip [\d.]+ ms <= 2 ms meets",
        text,
    )
    assert "storage.node/remote:NoSchedule, because the node is remote." in text
    assert re.search("leaves by eth0 .* also has eth1 .* Migrate it to pve1, pve2 to make it local", text)
    assert re.search(r"VMs far is remote.* To pve1: \d+ Mbit/s .* too slow", shown(lab, "explain", "pve3"))
    assert "far" in lab.kube.kubectl("proximity", "map", "-o", "svg", "-n", NAMESPACE)
    assert "no answer" not in text and "fw-cfg: no answer" in shown(lab, "explain", "node/far", "-o", "wide")


def test_explain_a_taint_that_is_held_back(lab):
    with dropping(lab.machines["s3"]):
        lab.wait("near", lambda view: view.path == "Unreachable")
        text = shown(lab, "explain", "near")
    assert "missing or soft, because no other agent has shown that its own path to s3 is good." in text
    assert f"Check the link, route and firewall between this node and {lab.machines['s3'].address}." in text


def test_mistakes_get_one_line_and_a_cure(lab):
    assert "there is no node or hypervisor naer; did you mean near?" in shown(
        lab, "explain", "naer", status=2
    )
    assert "run `doctor`" in shown(lab, "explain", LONG, status=1)
    assert "say why with --reason" in shown(lab, "pin", "near", "remote", status=2)
    assert "5 has no unit" in shown(lab, "pause", "--reason=x", "--for=5", status=2)
    assert "stays enabled" in shown(lab, "pin", "s1", "remote", "--reason=x", status=1)
    assert "check --kubeconfig, KUBECONFIG and --context" in shown(lab, "status", "--context=other", status=1)
    assert "near local" in shown(lab, "status", "--context=lab")


def test_a_pin_is_visible_undone_and_expires(lab):
    watching = lab.kube.core.spawn("watch", "kubectl-proximity", "status", "--watch", env=lab.kube.env)
    shown(lab, "pin", "near", "remote", "--reason", "bad \x1b[31mNIC [bold]", "--for", "2d")
    view = lab.wait("near", lambda view: view.conditions["StorageRemote"]["status"] == "True")
    assert (view.tier, view.taints) == ("remote", {"remote": "NoSchedule"})
    note = r"pinned to remote until \S+: bad \\x1b\[31mNIC \[bold\]"
    for text in (
        view.conditions["StorageRemote"]["message"],
        shown(lab, "status"),
        shown(lab, "explain", "near"),
    ):
        assert re.search(note, text)
    wait_for("--watch", lambda: re.search(r"near +remote +ok", watching.output()))
    assert watching.stop() == 0
    shown(lab, "pin", "near", "--undo")
    lab.wait("near", lambda view: (view.tier, view.taints) == ("local", {}))
    shown(lab, "pin", "far", "network", "--reason=trial", "--for=5s")
    lab.wait("far", lambda view: (view.tier, view.taints) == ("network", {}))
    lab.wait("far", lambda view: view.tier == "remote")


def test_a_pause_holds_every_verdict(lab, history):
    shown(lab, "pause", "--reason=switch upgrade")
    for name in MACHINES:
        lab.wait(name, lambda view: "paused until" in view.conditions["StoragePathDegraded"]["message"])
    assert re.search(r"paused until \S+: switch upgrade", shown(lab, "status"))
    lab.move("near", "pve3")
    with dropping(lab.machines["far"]):
        lab.wait("far", lambda view: all(path.get("lossRatio") == 1 for path in view.evidence["paths"]))
    lab.wait("near", lambda view: view.evidence["sources"]["lldp"] == "pve3")
    lab.wait(
        "near",
        lambda view: (
            view.evidence["unpaused"].get("tier") == "remote"
            and view.evidence["paths"][0].get("throughputBitsPerSecond")
        ),
    )
    for command in (("status",), ("explain", "near"), ("doctor",)):
        text = shown(lab, *command, status=command == ("doctor",))
        assert "The pause hides a change: near is really remote, now that it is on pve3." in text
        assert "Verdicts are paused until" in text
    assert re.search(
        r"near +local>remote +ok .* \d\d Mbit/s", proximity(lab, "status", "near", "-owide").stdout
    )
    assert_untroubled(history, MACHINES)
    shown(lab, "pause", "--undo")
    lab.wait("near", lambda view: view.tier == "remote")
    lab.move("near", "pve1")


def test_e5_kubectls_habits(lab):
    def completed(*words):
        lines = lab.kube.kubectl("__complete", "proximity", *words).splitlines()
        return [line.partition("\t")[0] for line in lines]

    (node,) = yaml.safe_load(proximity(lab, "--context=lab", "-o", "yaml", "status", "far").stdout)["nodes"]
    assert (node["name"], answer(lab, "explain", "far")["pools"][0]["tier"]) == ("far", "remote")
    assert re.search(
        r"VOLUME-READ .* storage.node/remote:NoSchedule", proximity(lab, "status", "-owide").stdout, re.S
    )
    assert "did you mean near?" in shown(lab, "status", "naer", status=2)
    assert LONG in proximity(lab, "status", env={"COLUMNS": "40"}).stdout
    assert (completed("ex"), completed("explain", "s")) == (["explain", ":4"], ["s1", "s2", "s3", ":4"])
    assert completed("--context", "lab", "plan", "move", "near", "") == ["pve1", "pve2", "pve3", ":4"]
    assert "installed in rook-ceph, and not in typo" in shown(lab, "doctor", "-n", "typo", status=1)
    assert (
        "keyFile: /etc/storage-proximity-key/userKey"
        in proximity(lab, "config", "check", "--installed").stdout
    )


def test_e5_ages_keep_running_on_a_watched_terminal(lab):
    env = lab.kube.env | {"FORCE_COLOR": "1", "TERM": "xterm"}
    with frozen(lab.agents["far"]):
        watching = lab.kube.core.spawn("live", "kubectl-proximity", "status", "far", "-w", "-owide", env=env)
        wait_for("three ages", lambda: len({*re.findall(r"(\d+s) ago", watching.output())}) >= 3)
    assert watching.stop() == 0


def test_e1_a_database_behind_a_fence_and_what_is_left_for_it(lab):
    add_storage_classes(lab.kube)
    steer, tenant = Steer(lab), Tenant(lab.kube)
    steer.start("--set=preset=akash")
    wait_for("the fence", lambda: steer.metric("fence"))
    for name in ("db", "big"):
        tenant.claim(name)
    tenant.pod("db", nodeName="far", volumes=[mount("db")])
    tenant.pod("web", nodeName="near", cpu="10")
    selector = {"storage.node/hypervisor": "pve1"}
    tenant.pod("big", cpu="17", volumes=[mount("big")], nodeSelector=selector)
    wait_for("the scheduler", lambda: "Unschedulable" in str(tenant.pods()["big"]["status"]))
    stranded = f"Stranded far from storage on far, behind a fence: {tenant.name}/db."
    assert shown(lab, "explain", "far").startswith(f"warning {stranded}")
    assert "A fence keeps new storage pods off this node." in shown(lab, "explain", "far")
    assert re.search(rf"{stranded}.* far remote ok .* far: fenced", shown(lab, "status"))
    assert re.search(rf"{stranded}.* Fences keep storage pods off far", shown(lab, "doctor", status=1))
    text = shown(lab, "explain", "pod/db", "-n", tenant.name)
    assert re.search(
        "State Stranded. .* no controller .* Class beta3 Node far, on pve3 Tier remote Volume", text
    )
    assert "On near, s1, s2, too little cpu is free." in shown(
        lab, "-n", tenant.name, "explain", "pod", "big"
    )
    assert "if it is not in namespace default, pass -n" in shown(lab, "explain", "pod/db", status=2)
    assert [(each["node"], each["from"]) for each in answer(lab, "plan", "cure")["cure"]] == [("far", "pve3")]

    (near,) = answer(lab, "capacity")["classes"]
    assert [each["name"] for each in near["nodes"]] == ["near", "s1", "s2", "s3"]
    assert (round(near["free"]["cpuCores"]), near["largestPod"]["byCpu"]["cpuCores"]) == (54, 16)
    assert re.search(r"beta3 1 [56][\d.]* .* CPU and [\d.]+ GiB, on near", shown(lab, "capacity", "near"))
    wait_for("the metric", lambda: steer.metric('free_room{resource="cpu"') == near["free"]["cpuCores"])
    assert steer.metric('largest_pod{resource="cpu"') == 16
    steer.stop()
    tenant.remove()


def test_the_maintenance_runbook(lab):
    """No Proxmox runs here, so `ssh` notes the command and the lab makes the move."""
    foresee, pause, evacuate, bring_back = guide("operations", "Hypervisor maintenance")
    lab.start_agent("far")
    said = " ".join(paste(lab, foresee, HYPERVISOR="pve3").split())
    target = re.search(r"qm migrate \d+ (pve[12]) --online", said)[1]
    assert "far goes from remote to local. Identity:" in said
    paste(lab, pause, HYPERVISOR="pve3")
    lab.wait("far", lambda view: "unpaused" in view.evidence)
    for steps, source, to in ((evacuate, "pve3", target), (bring_back, target, "pve3")):
        env = lab.kube.env | {"HYPERVISOR": "pve3", "SSH": "echo ssh"}
        script = lab.kube.core.spawn("script", "env", "-C", lab.box.dir, "sh", "-ec", steps, env=env)
        wait_for("the move", lambda: f"ssh {source} qm migrate" in script.output())  # noqa: B023
        lab.move("far", to)
        assert script.popen.wait(200) == 0, script.output()
    assert "paused until" not in script.output().partition("The pause is over")[2]


def test_l3_with_too_few_osds_a_pod_is_told_that_its_io_is_blocked(lab):
    lab.ceph.add_pool("tenants", replicas=3)
    tenant = Tenant(lab.kube)
    tenant.claim("db")
    tenant.pod("db", nodeName="near", volumes=[mount("db")])
    for osd, state in ((2, "Near"), (1, "Blocked")):
        lab.ceph.osds[osd].stop()
        lab.wait(
            "near", lambda view, osd=osd: f"osd.{osd}" in view.conditions["StorageProbeFailed"]["message"]
        )
        assert f"State {state}." in shown(lab, "explain", "pod/db", "-n", tenant.name)
    assert shown(lab, "status").startswith("error I/O is blocked in Ceph pool tenants")
    for osd in (1, 2):
        lab.ceph.start_osd(osd)
    lab.wait_tiers(TIERS)
    for steps in guide("operations", "Answering a tenant"):
        assert re.search("Period|Nothing is on record", paste(lab, steps, NAMESPACE=tenant.name))
    assert "reads and writes were blocked" in shown(lab, "history", f"ns/{tenant.name}", "--for-tenant")
    tenant.remove()


def test_the_runbooks_for_retiring_and_adding_an_osd_host(lab):
    mark_out, look_again = guide("operations", "Retiring an OSD host")
    told = paste(lab, mark_out + look_again, on=lab.machines["near"], OSD_HOST="s3")
    assert "No storage pod would be far." in told
    lab.wait("s3", lambda view: view.tier == "network")
    (check,) = guide("operations", "Adding an OSD host")
    # `doctor` exits 1 here, for the node that has no agent.
    assert re.search(
        r"(?s)s3 +network .* No agent reports", paste(lab, f"{check.rstrip()} || true", NODE="s3")
    )
    lab.ceph.do("osd", "in", "2")
    lab.wait("s3", lambda view: view.tier == "enabled")


def test_doctor_finds_each_problem_with_its_cure(lab):
    rook.install_crds(lab.kube)
    rook.create(lab.kube, "CephCluster", "rook-ceph", {})
    for kind, namespace, name, tolerations in (
        ("daemonsets", NAMESPACE, "csi-rbdplugin", []),
        ("daemonsets", "kube-system", "cni", [{"operator": "Exists"}]),
        ("deployments", NAMESPACE, "rook-ceph-mon-a", [{"key": "storage.node/remote", "operator": "Exists"}]),
    ):
        labels = {"app": name, "rook_cluster": NAMESPACE}
        template = {"metadata": {"labels": labels}, "spec": pod_spec(tolerations=tolerations)}
        body = {
            "metadata": {"name": name, "labels": labels},
            "spec": {"selector": {"matchLabels": labels}, "template": template},
        }
        lab.kube.request("POST", f"/apis/apps/v1/namespaces/{namespace}/{kind}", body)
    lab.kube.kubectl("label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce=baseline")
    lab.kube.kubectl("delete", "rolebinding", "storage-proximity-events")
    config = lab.config("doctor", {"ceph": {"image": "absent"}})
    done = lab.machines["near"].attempt(
        "kubectl", "proximity", "doctor", "-o", "json", "--config", config, env=lab.kube.env
    )
    findings = json.loads(done.stdout)["findings"]
    assert done.returncode == 1
    assert all(bool(finding["cure"]) == (finding["level"] != "ok") for finding in findings)
    for level, words in (
        ("error", "The agents may not create events"),
        ("error", "Pod Security forbids the host's network"),
        ("error", f"No agent reports from {LONG}"),
        ("error", "storage-proximity/absent does not exist"),
        ("ok", "Every agent knows its hypervisor"),
        ("error", "DaemonSet rook-ceph/csi-rbdplugin cannot restart"),
        ("error", "Deployment rook-ceph/rook-ceph-mon-a cannot restart"),
        ("ok", "NoSchedule would taint far, and leave 4 eligible"),
    ):
        assert [finding["level"] for finding in findings if words in finding["message"]] == [level], words
    assert "kube-system/cni" not in shown(lab, "doctor", status=1)
