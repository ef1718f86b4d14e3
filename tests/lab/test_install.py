"""docs/install.md, step by step, on a real kubelet with the real image. The tests run in order."""

import json
import re
from pathlib import Path

import psutil
import pytest

from lab import image, rook
from lab.ceph import PROBE_POOL, TENANT_POOL
from lab.install import REPO
from lab.kube import NAMESPACE, Refused
from lab.kubelet import Kubelet
from lab.plain import PLAIN
from lab.prometheus import Prometheus
from lab.provider import CHART, Provider
from lab.sandbox import LabError, fetch, wait_for
from tests.lab.helpers import assert_steady, dropping, outward, proximity

PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
VALUES = {
    "image": {"repository": image.IMAGE.partition(":")[0]},
    "config": {
        "thresholds": {"minThroughput": "300Mbit/s"},
        "recoveryDelay": "1s",
        "intervals": {"map": "4s"},
    },
}


def stable(node):
    """A Node without what the kubelet and the API server keep changing."""
    metadata = {
        key: value
        for key, value in node["metadata"].items()
        if key not in ("resourceVersion", "managedFields")
    }
    return metadata, node["spec"], [condition["type"] for condition in node["status"]["conditions"]]


@pytest.fixture(scope="module")
def lab():
    image.build()
    with Provider({"recoveryDelay": "1s"}) as lab:
        lab.build(
            {"s1": "pve1", "s2": "pve1", "archive": "pve3", "worker": "pve2"}, osds=["s1", "s2", "archive"]
        )
        lab.ceph.do("osd", "crush", "set-device-class", "ssd", "0", "1")
        lab.ceph.do("osd", "crush", "set-device-class", "hdd", "2")
        rook.install_crds(lab.kube)
        rook.create(lab.kube, "CephBlockPool", TENANT_POOL, {"deviceClass": "ssd", "replicated": {"size": 1}})
        rook.create(lab.kube, "CephBlockPool", "builtin-mgr", {"name": ".mgr", "replicated": {"size": 1}})
        rook.publish_monitors(lab.kube, lab.ceph.monitor)
        rook.reconcile(lab.kube, lab.ceph)
        # A second node with no room for pods, so that every pod runs on the one that has a kubelet.
        lab.kube.add_node("s1")
        lab.kube.request("PATCH", "/api/v1/nodes/s1/status", {"status": {"allocatable": {"pods": "0"}}})
        lab.kubelet = Kubelet(lab.kube, lab.machines["worker"])
        lab.values = lab.box.write("values.yaml", json.dumps(VALUES))
        lab.before = lab.node("worker").raw
        yield lab


def helm(lab, verb, *flags):
    """Run helm, and meanwhile play Rook's operator."""
    command = ["helm", verb, "storage-proximity", CHART, "-n", NAMESPACE, "-f", lab.values, *flags]
    process = lab.kube.core.spawn("helm", *command, env=lab.kube.env)
    if verb == "install":
        wait_for(
            "the clients",
            lambda: len(lab.kube.get(f"{rook.API}/cephclients")["items"]) == 2 or process.popen.poll(),
        )
        wait_for(
            "the pool",
            lambda: process.popen.poll() or lab.kube.get(f"{rook.API}/cephblockpools/{PROBE_POOL}"),
        )
        rook.reconcile(lab.kube, lab.ceph)
    assert process.popen.wait(400) == 0, process.output() + lab.kube.kubectl(
        "-n", NAMESPACE, "describe", "pods"
    )
    lab.kube.kubectl("-n", NAMESPACE, "rollout", "status", "daemonset/storage-proximity", "--timeout=180s")


def agent_pod(lab):
    (pod,) = lab.kube.get(f"{PODS}?labelSelector=app.kubernetes.io/component=agent")["items"]
    return pod["metadata"]["name"]


def agent_process(lab):
    family = psutil.process_iter(["cmdline"])
    listening = f"--listen={lab.machines['worker'].management}:9847"
    return next(process for process in family if listening in (process.info["cmdline"] or []))


def test_doctor_before_the_install(lab):
    done = proximity(lab, "doctor")
    assert done.returncode == 0 and "Not installed" in done.stdout and "Rook is here" in done.stdout


def test_the_chart_reads_the_cluster_and_will_not_guess_between_pools(lab):
    def dry_run(*flags):
        return lab.kube.helm("install", "storage-proximity", CHART, "--dry-run=server", *flags)

    assert "v1beta1\nkind: MutatingAdmissionPolicy" in dry_run("--set=preset=taints")
    with pytest.raises(LabError, match="would read its data"):
        dry_run(f"--set=config.ceph.pool={TENANT_POOL}")
    rook.create(lab.kube, "CephBlockPool", "archive", {"deviceClass": "hdd", "replicated": {"size": 1}})
    with pytest.raises(LabError, match=r"set rook\.tenantPool"):
        dry_run()
    assert "deviceClass: hdd" in dry_run("--set=rook.tenantPool=archive")
    lab.kube.request("DELETE", f"{rook.API}/cephblockpools/archive")


def test_one_helm_install_gives_conditions(lab):
    assert lab.node("worker").taints == {"unprobed": "NoSchedule"}
    helm(lab, "install")
    lab.wait_tiers({"worker": "network"})
    described = lab.kube.kubectl("describe", "node", "worker")
    for line in (
        "StorageRemote +False .* FastNetwork",
        "StoragePathDegraded +False",
        "StorageProbeFailed +False",
    ):
        assert re.search(line, described)
    assert lab.node("worker").hypervisor == "pve2"


def test_probe_runs_in_the_agents_pod(lab):
    table = lab.kube.kubectl("-n", NAMESPACE, "exec", agent_pod(lab), "--", "storage-proximity", "probe")
    assert re.search(r"Tier +network", table)


def test_the_agent_has_only_net_raw_and_a_read_only_root(lab):
    agent = agent_process(lab)
    with open(f"/proc/{agent.pid}/status") as status, open(f"/proc/{agent.pid}/mounts") as mounts:
        assert "CapEff:\t0000000000002000" in status.read()
        assert re.search(r"^\S+ / \S+ ro,", mounts.read(), re.MULTILINE)


def test_the_probe_crosses_the_tenants_hosts_and_its_key_opens_none_of_their_data(lab):
    def primaries(pool):
        return {lab.ceph.ask("osd", "map", pool, f"object{number}")["acting_primary"] for number in range(8)}

    assert {lab.ceph.hosts[osd].name for osd in primaries(TENANT_POOL)} == {"s1", "s2"}
    assert {path["host"] for path in lab.node("worker").evidence["paths"]} == {"s1", "s2"}
    lab.ceph.run("rbd", "create", "--size=4M", f"{TENANT_POOL}/database")
    lab.ceph.run("rados", "-p", TENANT_POOL, "put", "secret", lab.ceph.conf)

    def attempt(user, *command):
        keyring = lab.ceph.dir / f"{user}.keyring"
        return lab.ceph.machine.attempt(*command, "--id", user, "--keyring", keyring, env=lab.ceph.env)

    for user in ("storage-proximity", "storage-proximity-prepare"):
        assert attempt(user, "rbd", "info", f"{PROBE_POOL}/storage-proximity-probe").returncode == 0
        for command in (
            ("rbd", "export", f"{TENANT_POOL}/database", "-"),
            ("rados", "-p", TENANT_POOL, "get", "secret", "-"),
            ("rados", "-p", TENANT_POOL, "put", "secret", "/etc/hostname"),
        ):
            assert "Operation not permitted" in attempt(user, *command).stderr
    write = attempt("storage-proximity", "rados", "-p", PROBE_POOL, "put", "rbd_data.x", lab.ceph.conf)
    assert "Operation not permitted" in write.stderr


@pytest.mark.parametrize(
    ("path", "patch", "refusal"),
    [
        (
            "s1",
            {"metadata": {"labels": {"storage.node/tier": "remote"}}},
            "only the Node that its pod runs on",
        ),
        ("worker", {"metadata": {"labels": {"example.com/foreign": "1"}}}, "only its own labels"),
        ("worker/status", {"metadata": {"labels": {"kubernetes.io/os": None}}}, "only its own labels"),
        ("worker", {"metadata": {"annotations": {"storage.node/pause": "{}"}}}, "only its own annotations"),
        ("worker", {"spec": {"taints": [{"key": "foreign", "effect": "NoSchedule"}]}}, "only its own taints"),
        (
            "worker",
            {"spec": {"taints": [{"key": "storage.node/remote", "effect": "NoExecute"}]}},
            "never evict",
        ),
        ("worker", {"spec": {"unschedulable": True}}, "nothing else"),
        (
            "worker/status",
            {"status": {"conditions": [{"type": "Ready", "status": "False"}]}},
            "only its own conditions",
        ),
        ("worker/status", {"status": {"capacity": {"cpu": "999"}}}, "nothing else"),
    ],
)
def test_the_agents_token_is_confined(lab, path, patch, refusal):
    token = Path(f"/proc/{agent_process(lab).pid}/root/run/secrets/kubernetes.io/serviceaccount/token")
    with pytest.raises(Refused, match=refusal):
        lab.kube.request("PATCH", f"/api/v1/nodes/{path}", patch, token=token.read_text())


def test_a_rotated_key_and_moved_monitors_are_followed_without_a_restart(lab):
    pod = agent_pod(lab)
    lab.ceph.do("auth", "rm", "client.storage-proximity")
    lab.wait("worker", lambda view: view.probes == "AuthFailed")
    rook.publish_monitors(lab.kube, lab.machines["s1"].address)
    lab.wait("worker", lambda view: view.probes == "MonitorsUnreachable")
    rook.publish_monitors(lab.kube, lab.ceph.monitor)
    rook.reconcile(lab.kube, lab.ceph)
    lab.wait_tiers({"worker": "network"})
    assert lab.kube.get(f"{PODS}/{pod}")["status"]["containerStatuses"][0]["restartCount"] == 0


def test_prometheus_fires_and_clears_the_alert_and_answers_the_dashboard(lab):
    prometheus = Prometheus(lab.kube, lab.machines["worker"])
    wait_for("a scrape", lambda: prometheus.query("count_over_time(storage_proximity_eligible[1m]) > 1"))
    panels = json.loads((CHART / "files/dashboard.json").read_text())["panels"]
    with dropping(lab.machines["worker"]):
        (alert,) = wait_for("the alert", prometheus.firing, timeout=180, every=0.5)
        assert (alert["alertname"], alert["node"]) == ("StoragePathDegraded", "worker")
    wait_for("the alert to clear", lambda: not prometheus.firing())
    lab.wait_tiers({"worker": "network"})
    for panel in panels:
        query = panel["targets"][0]["expr"].replace("$node", ".*")
        assert prometheus.query(f"last_over_time(({query})[5m:1s])"), panel["title"]
    prometheus.process.kill()


def test_an_upgrade_restarts_the_agent_and_changes_nothing(lab, history):
    old = agent_pod(lab)
    helm(lab, "upgrade", "--set", "preset=akash")
    assert agent_pod(lab) != old
    address = lab.machines["worker"].management
    wait_for(
        "fio",
        lambda: re.search(r"fio_runs_total\S* [2-9]", fetch(lab.kube.core, f"http://{address}:9847/metrics")),
    )
    assert_steady(history, ["worker"], outward)


def test_a_tier_change_and_a_kubelet_restart_kill_no_pod(lab):
    """Under the akash preset, with a storage pod that also has the admission policy's preferences."""
    lab.keyring = lab.ceph.dir / "storage-proximity.keyring"
    lab.start_agent("s1")
    lab.wait_tiers({"s1": "enabled"})
    labels = {"akash.network": "true", "statefulset.kubernetes.io/pod-name": "db-0"}
    term = {"matchExpressions": [{"key": "storage.node/tier", "operator": "In", "values": ["network"]}]}
    spec = {
        "affinity": {
            "nodeAffinity": {
                "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 33, "preference": term}]
            }
        },
        "terminationGracePeriodSeconds": 0,
        "containers": [{"name": "db", "image": image.PAUSE}],
    }
    tenant = "/api/v1/namespaces/default/pods"
    lab.kube.request("POST", tenant, {"metadata": {"name": "db-0", "labels": labels}, "spec": spec})

    def running(path):
        status = lab.kube.get(path)["status"]
        return status["phase"] == "Running" and status["containerStatuses"][0].get("containerID")

    container = wait_for("the tenant", lambda: running(f"{tenant}/db-0"))
    lab.move("worker", "pve3")
    (fence,) = wait_for(
        "a fence", lambda: lab.kube.get(f"{PODS}?labelSelector=app.kubernetes.io/component=fence")["items"]
    )
    fence = f"{PODS}/{fence['metadata']['name']}"
    standing = wait_for("the fence to run", lambda: running(fence))
    lab.kubelet.restart()
    # Pods are admitted oldest first, so a new one that runs shows that these have been.
    lab.kube.request("POST", tenant, {"metadata": {"name": "after"}, "spec": spec})
    wait_for("a later pod", lambda: running(f"{tenant}/after"))
    assert (running(f"{tenant}/db-0"), running(fence)) == (container, standing)
    lab.agents.pop("s1").stop()


def assert_restored(lab):
    before = json.loads(json.dumps(lab.before))
    del before["spec"]["taints"]  # the kubelet's `unprobed`, which the first verdict removed
    assert stable(lab.node("worker").raw) == stable(before)
    assert "storage.node" not in json.dumps(stable(lab.node("s1").raw))
    assert lab.ceph.run("rbd", "ls", PROBE_POOL) == ""


def test_uninstall_restores_the_nodes(lab):
    lab.kube.helm("uninstall", "storage-proximity")
    assert_restored(lab)
    wait_for(
        "our pods to go", lambda: not lab.kube.get(f"{PODS}?labelSelector=app.kubernetes.io/name")["items"]
    )


def test_plain_yaml_installs_and_uninstalls(lab):
    overlays = {}
    for name, base in (("install", PLAIN), ("uninstall", PLAIN / "uninstall")):
        text = (
            (base / "kustomization.yaml")
            .read_text()
            .replace("newName: storage-proximity", "newName: localhost/storage-proximity")
        )
        overlays[name] = lab.box.write(f"{name}/kustomization.yaml", text).parent
        for manifest in base.glob("*.yaml"):
            if manifest.name != "kustomization.yaml":
                lab.box.write(f"{name}/{manifest.name}", manifest.read_text())
    lab.kube.kubectl("apply", "-k", overlays["install"])
    lab.wait("worker", lambda view: view.taints == {"remote": "PreferNoSchedule"} and view.healthy)
    lab.kube.kubectl("apply", "-k", overlays["uninstall"])
    lab.kube.kubectl(
        "-n",
        NAMESPACE,
        "wait",
        "--for=condition=complete",
        "job/storage-proximity-uninstall",
        "--timeout=200s",
    )
    lab.kube.kubectl("delete", "-k", overlays["uninstall"])
    lab.kube.kubectl("delete", "-k", overlays["install"], "--ignore-not-found")
    assert_restored(lab)


def test_external_ceph_as_the_guide_has_it(lab):
    guide = (REPO / "docs/install.md").read_text().partition("## External Ceph")[2]
    script = re.search(r"```sh\n(.*?)```", guide, re.S)[1]
    for placeholder, value in {
        "TENANTS_RULE": PROBE_POOL,
        "registry.example.com": "localhost",
        "10.0.0.1,10.0.0.2": lab.ceph.monitor,
        "manifests/chart": str(CHART),
    }.items():
        script = script.replace(placeholder, value)
    lab.machines["archive"].run("sh", "-ec", f"cd {lab.box.dir}\n{script}", env=lab.kube.env | lab.ceph.env)
    lab.wait("worker", lambda view: view.tier == "remote" and view.healthy)
    lab.kube.helm("uninstall", "storage-proximity", "--namespace=storage-proximity")
    assert_restored(lab)
