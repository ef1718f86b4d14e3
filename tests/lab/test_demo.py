"""The scenes of `make demo`, at default settings, and the commands around them. The tests run in order."""

import json
import os
import re
import shutil
import sys
from contextlib import contextmanager
from itertools import groupby

import pytest
import yaml

from agent.config.values import merged
from lab import demo
from lab.install import REPO
from lab.provider import Provider
from lab.runner import PodRunner
from lab.sandbox import ENV, run, wait_for
from lab.steer import Steer
from tests.lab.helpers import BRISK, answer, assert_steady, outward, probe, probe_json, proximity


@pytest.fixture(scope="module")
def lab():
    with Provider(demo.SETTINGS) as lab:
        demo.four_tiers(lab)
        demo.volumes(lab)  # which would get in the way of `probe`
        yield lab


@contextmanager
def as_planned(lab, name, hypervisor):
    """`plan move` must foresee every tier that the move inside gives."""
    before, plan = lab.nodes(), answer(lab, "plan", "move", name, hypervisor)
    assert (
        plan["moves"][0]["command"]
        == f"qm migrate {lab.machines[name].port[3:-2]} {hypervisor} --online --with-local-disks"
    )
    yield plan
    foreseen = {node: view.tier for node, view in before.items()} | {
        e["node"]: e["to"] for e in plan["tiers"]
    }
    assert {node: view.tier for node, view in lab.nodes().items()} == foreseen


def test_each_node_shows_its_tier(lab):
    reasons = {
        "enabled": "StorageNode",
        "local": "SameHypervisor",
        "network": "FastNetwork",
        "remote": "SlowNetwork",
    }
    for name, tier in demo.TIERS.items():
        view = lab.node(name)
        assert view.labels == {
            "storage.node/tier": tier,
            f"storage.node.{tier}": "true",
            "storage.node/hypervisor": demo.MACHINES[name],
            **({"storage.node/host": "storage"} if tier in ("enabled", "local") else {}),
        }
        assert view.taints == ({"remote": "PreferNoSchedule"} if tier == "remote" else {})
        assert {kind: (c["status"], c["reason"]) for kind, c in view.conditions.items()} == {
            "StorageRemote": (str(tier == "remote"), reasons[tier]),
            "StoragePathDegraded": ("False", "PathHealthy"),
            "StorageProbeFailed": ("False", "ProbesWorking"),
        }
        assert "Ready" in [condition["type"] for condition in view.raw["status"]["conditions"]]


def test_describe_shows_conditions_and_one_event_per_change(lab):
    conditions, _, events = lab.kube.kubectl("describe", "node", "worker-c").partition("Events:")
    assert re.search(r"StorageRemote +True .* SlowNetwork +The slowest path, to storage, ", conditions)
    for reason in ("SlowNetwork", "Tainted", "PathHealthy", "ProbesWorking"):
        assert len(re.findall(rf"^ +\w+ +{reason} ", events, re.MULTILINE)) == 1, events


def test_metrics_and_health(lab):
    text = lab.metrics("worker-c")
    assert 'storage_proximity_tier{node="worker-c",tier="remote"} 1.0' in text
    assert (
        'storage_proximity_taint{effect="PreferNoSchedule",key="storage.node/remote",node="worker-c"} 1.0'
        in text
    )
    assert 0 < lab.metric("worker-c", "path_throughput_bytes_per_second") < 15e6  # the link is 12.5 MB/s
    assert lab.metrics("worker-c", "/healthz") == lab.metrics("worker-c", "/readyz") == "ok\n"
    run("promtool", "check", "metrics", stdin=text)


@pytest.mark.parametrize("name", demo.TIERS)
def test_probe_agrees_with_the_agent(lab, name):
    status, found = probe_json(lab, name, "--kubeconfig", lab.kube.kubeconfig)
    assert (status, found["tier"]) == (1 if name == "worker-c" else 0, demo.TIERS[name])
    assert (found["schemaVersion"], found["hypervisor"]) == (1, demo.MACHINES[name])
    (path,) = found["paths"]
    assert (path["host"], path["address"], path["lossRatio"]) == (
        "storage",
        lab.machines["storage"].address,
        0,
    )
    assert all(path[key] > 0 for key in ("rttSeconds", "readLatencySeconds", "throughputBitsPerSecond"))


def test_probe_table_needs_no_kubernetes(lab):
    done = probe(lab, "worker-a", settings={"storage": {"hosts": ["PVE1.example.com"]}})
    assert done.returncode == 0
    assert "fio is reading from storage..." in done.stderr
    assert re.search(r"Hypervisor +pve1 \(from lldp\)", done.stdout)
    assert re.search(r"storage\* +eth0, MTU 1500 .* ms +0% .* [MG]bit/s", done.stdout)
    assert re.search(r"Tier +local", done.stdout)
    assert max(map(len, done.stdout.splitlines())) <= 80


@pytest.mark.parametrize(
    ("name", "address", "status", "tier"),
    [("worker-c", "{v4}", 3, None), ("worker-b", "{v4}:6800", 3, None), ("worker-a", "{v4}", 0, "local")],
)
def test_probe_without_a_key_can_tell_local_and_proves_no_speed(lab, name, address, status, tier):
    osd = address.format(v4=lab.machines["storage"].address)
    no_key = {"ceph": {"conf": "/nonexistent", "keyring": "/nonexistent"}}
    code, found = probe_json(lab, name, "--osd", osd, "--kubeconfig", lab.kube.kubeconfig, settings=no_key)
    assert (code, found["tier"], found["paths"][0]["throughputBitsPerSecond"]) == (status, tier, None)


def test_probe_of_an_unreachable_osd_is_degraded(lab):
    status, found = probe_json(lab, "worker-b", "--osd", "198.18.0.250", "--wait", "0")
    assert (status, found["tier"], found["reasons"]["StoragePathDegraded"]) == (1, None, "Unreachable")


def fails_with(lab, reason, cure, status=3, tier=None, **options):
    done = probe(lab, "worker-b", "-o", "json", "--wait", "0", **options)
    found = json.loads(done.stdout)
    (line,) = done.stderr.splitlines()
    assert line.startswith("error: ") and cure in line
    assert (done.returncode, found["tier"], found["conditions"][2]["reason"]) == (status, tier, reason)
    return done


def test_missing_fio(lab, tmp_path):
    for tool in ("ip", "unshare", "sh", "hostname", "storage-proximity"):
        (tmp_path / tool).symlink_to(shutil.which(tool, path=ENV["PATH"]))
    fails_with(lab, "FioMissing", "install fio", tier="network", env={"PATH": str(tmp_path)})


def test_wrong_key_is_named_and_never_shown(lab):
    key = lab.ceph.run("ceph-authtool", "--gen-print-key").strip()
    wrong = {"ceph": {"keyring": None, "keyFile": str(lab.box.write("wrong.key", key))}}
    done = fails_with(lab, "AuthFailed", "Ceph refused the key of client.storage-proximity", settings=wrong)
    assert key not in done.stdout + done.stderr


def test_sparse_image_is_not_taken_for_a_fast_path(lab):
    lab.ceph.run("rbd", "create", "--size=64M", "--image-feature=layering", "storage-proximity/hollow")
    fails_with(lab, "ImageSparse", "storage-proximity prepare", settings={"ceph": {"image": "hollow"}})
    lab.ceph.run("rbd", "rm", "storage-proximity/hollow")


def test_missing_pool_image_and_conf(lab):
    fails_with(lab, "ImageMissing", "storage-proximity prepare", settings={"ceph": {"image": "absent"}})
    fails_with(lab, "PoolMissing", "ceph.pool", settings={"ceph": {"pool": "absent"}})
    fails_with(
        lab, "CephConfigInvalid", "ceph.monitors", status=2, settings={"ceph": {"conf": "/nonexistent"}}
    )


def admin_config(lab, **ceph):
    return json.dumps(merged(yaml.safe_load(lab.admin_config.read_text()), {"ceph": ceph}))


def test_restart_changes_nothing_and_writes_nothing(lab, history):
    """It comes before any test adds a pool, which a restarted agent would rightly publish."""
    for name in demo.TIERS:
        assert lab.agents[name].stop() == 0
        lab.start_agent(name)
    for name in demo.TIERS:
        wait_for(f"{name} to measure", lambda name=name: lab.metric(name, "fio_runs_total") >= 1)
    assert_steady(history, demo.TIERS, outward)
    assert [lab.metric(name, "node_writes_total") for name in demo.TIERS] == [0, 0, 0, 0]


def test_prepare_again_writes_nothing_and_spares_foreign_images(lab):
    assert "0 MiB written now" in lab.ceph.run("storage-proximity", "prepare", "--config", lab.admin_config)
    lab.ceph.run("rbd", "create", "--size=4M", "storage-proximity/tenant")
    config = lab.box.write("foreign.yaml", admin_config(lab, image="tenant"))
    for flags in ([], ["--remove"]):
        done = lab.ceph.machine.attempt("storage-proximity", "prepare", "--config", config, *flags)
        assert done.returncode == 2 and "is left alone" in done.stderr
    assert json.loads(lab.ceph.run("rbd", "diff", "--format=json", "storage-proximity/tenant")) == []


@pytest.mark.parametrize(
    ("name", "making", "what"),
    [
        ("images", "rbd create --size=4M images/database", "image database"),
        ("trash", "rbd create --size=4M trash/a && rbd trash move trash/a", "object rbd_"),
        (
            "spaces",
            "rbd namespace create spaces/team && rbd create --size=4M spaces/team/a",
            "namespace team",
        ),
        ("objects", "rados -p objects put notes /etc/passwd", "object notes"),
    ],
)
def test_prepare_refuses_a_pool_with_anyone_elses_data(lab, name, making, what):
    lab.ceph.add_pool(name, groups=2)
    lab.ceph.run("sh", "-c", making)
    before = lab.ceph.run("rados", "-p", name, "ls", "--all")
    config = lab.box.write("foreign.yaml", admin_config(lab, pool=name))
    done = lab.ceph.machine.attempt("storage-proximity", "prepare", "--wait=600", "--config", config)
    assert (done.returncode, done.stdout) == (2, "") and f"someone else's data ({what}" in done.stderr
    assert lab.ceph.run("rados", "-p", name, "ls", "--all") == before


def test_a_conf_that_names_the_key_gives_what_it_gives_rbd(lab):
    key = re.search(r"key = (\S+)", lab.keyring.read_text())[1]
    lab.box.write("storage-proximity.ring", lab.keyring.read_text())
    for lines in (
        f"[global]\nmon host = {lab.ceph.monitor}\nkeyring = {lab.box.dir}/$id.ring",
        f"[mon.a]\nmon addr = {lab.ceph.monitor}:6789\n[client.storage-proximity]\nkey = {key}",
    ):
        conf = lab.box.write("theirs.conf", lines + "\n")
        lab.ceph.run(
            "rbd", "-c", conf, "--id=storage-proximity", "info", "storage-proximity/storage-proximity-probe"
        )
        settings = {"ceph": {"conf": str(conf), "keyring": None}}
        assert probe_json(lab, "worker-b", "--wait", "0", settings=settings)[1]["tier"] == "network"


def test_ceph_files_as_people_write_them(lab):
    monitor, key = lab.ceph.monitor, re.search(r"key = (\S+)", lab.keyring.read_text())[1]
    keyring = f"\ufeff[client.other]\r\n\tkey = {'A' * 38}==\r\n"
    keyring += f"[client.storage-proximity]\r\n\tkey = {key} # ours\r\n"
    path = lab.box.write("odd.keyring", keyring)
    for form in (
        f"mon_host={monitor}:6789",
        f'\tmon host = "[v2:{monitor}:3300/0,v1:{monitor}:6789/0]" ; one',
    ):
        conf = lab.box.write("odd.conf", f"\ufeff# Ceph\r\n[global]\r\n{form}")
        odd = {"ceph": {"conf": str(conf), "keyring": str(path), "user": "client.storage-proximity"}}
        assert probe_json(lab, "worker-b", "--wait", "0", settings=odd)[1]["tier"] == "network"


def test_worker_moves_away_and_a_pod_avoids_it(lab, history):
    watching = lab.machines["worker-a"].spawn(
        "watch", "storage-proximity", "probe", "--watch", "-o", "json",
        "--config", lab.config("watch", BRISK), "--kubeconfig", lab.kube.kubeconfig,
    )  # fmt: skip
    wait_for("--watch to report", lambda: '"tier": "local"' in watching.output())
    with as_planned(lab, "worker-a", "pve3"):
        demo.worker_moves(lab)
    assert [view.tier for view in history.of("worker-a") if view.path != "PathHealthy"] == []
    view = lab.node("worker-a")
    assert (view.tier, view.hypervisor, view.taints) == ("remote", "pve3", {"remote": "PreferNoSchedule"})
    assert "storage.node.local" not in view.labels
    assert lab.kube.get("/api/v1/namespaces/default/pods/database")["spec"]["nodeName"] in (
        "storage",
        "worker-b",
    )
    wait_for("--watch to follow", lambda: '"tier": "remote"' in watching.output())
    assert watching.stop() == 0


def test_storage_moves_and_the_tiers_follow(lab):
    with as_planned(lab, "storage", "pve3") as plan:
        demo.storage_moves(lab)
    assert {each["node"]: each["basis"] for each in plan["tiers"]}["worker-b"] == "inferred"
    assert {name: (view.tier, list(view.taints)) for name, view in lab.nodes().items()} == {
        "storage": ("enabled", []),
        "worker-a": ("local", []),
        "worker-b": ("remote", ["remote"]),
        "worker-c": ("local", []),
    }


def test_the_rescue_goes_as_planned_and_the_pods_history_tells_it(lab):
    steer = Steer(lab)
    with PodRunner(lab.kube):
        tenant = demo.database(lab, steer)
        with as_planned(lab, "worker-c", "pve1") as plan:
            demo.rescue(lab, tenant)
    (fate,), target = plan["stranded"], tenant.scheduled(1)["postgres-0"]
    assert (fate["pod"], fate["certain"]) == (f"{tenant.name}/postgres-0", True)
    assert {fate["rescueTo"], target} <= {"storage", "worker-a"}
    assert ("worker-c", "pve3") not in [(each["node"], each["to"]) for each in plan["cure"] or ()]
    wait_for(
        "steer's note",
        lambda: "until" in lab.node("worker-c").raw["metadata"]["annotations"]["storage.node/stays"],
    )
    steer.stop()
    lab.kube.kubectl("delete", "events", "--all", "-A")
    told = " ".join(
        each["message"] for each in answer(lab, "history", "pod/postgres-0", "-n", tenant.name)["entries"]
    )
    story = "starts on worker-c", "Moved from pve3 to pve1", "Far from storage", f"starts on {target}"
    assert re.search(".*".join(story), told) and "has left worker-c" in told, told
    claim = answer(lab, "history", "pvc/data-postgres-0", "-n", tenant.name)["summary"]
    assert claim["nearSeconds"] and 0 < claim["worstReadLatencySeconds"] < 1
    assert claim["causes"][0]["message"] == "worker-c moved from pve3 to pve1."


def test_a_nodes_history_outlives_its_agent(lab):
    lab.start_agent("worker-a")
    wait_for("the agent", lambda: lab.metric("worker-a", "fio_runs_total"))
    entries = answer(lab, "history", "worker-a", "--since=1h")["entries"]
    places = [place for place, _ in groupby((each["hypervisor"], each["tier"]) for each in entries)]
    assert [p for p in places if p in {("pve1", "local"), ("pve3", "remote")}] == [
        ("pve1", "local"),
        ("pve3", "remote"),
    ]
    assert places[-1] == ("pve3", "local") and any(each["readBitsPerSecond"] for each in entries)
    assert "Storage VM storage moved from pve1 to pve3. Far from" in str(answer(lab, "history", "worker-b"))
    assert len(answer(lab, "history", "worker-a", "--since=0s")["entries"]) == 1


def test_all_that_reading_wrote_nothing_to_the_image(lab):
    info = json.loads(
        lab.ceph.run("rbd", "info", "--format=json", "storage-proximity/storage-proximity-probe")
    )
    assert info["access_timestamp"] == info["create_timestamp"]


def test_cleanup_removes_ours_and_only_ours(lab):
    for agent in lab.agents.values():
        agent.stop()
    lab.kube.kubectl("taint", "node", "worker-b", "example.com/theirs=1:NoSchedule")
    lab.kube.kubectl("label", "node", "worker-b", "storage.node/theirs=1")
    proximity(lab, "pin", "worker-b", "local", "--reason=a trial")
    done = proximity(lab, "cleanup")
    assert done.stdout == "Cleaned 4 nodes.\n"
    assert re.fullmatch(r"worker-b is no longer pinned to local until \S+: a trial\n", done.stderr)
    for view in lab.nodes().values():
        assert "storage.node" not in json.dumps([view.raw["spec"], view.raw["metadata"].get("annotations")])
        assert [condition["type"] for condition in view.raw["status"]["conditions"]] == ["Ready"]
        assert view.labels == ({"storage.node/theirs": "1"} if view.name == "worker-b" else {})
    assert [taint["key"] for taint in lab.node("worker-b").raw["spec"]["taints"]] == ["example.com/theirs"]
    assert proximity(lab, "cleanup").stdout == "Cleaned 0 nodes.\n"


def test_dry_run_writes_nothing(lab):
    def everything():
        return lab.node("worker-b").raw, lab.kube.get("/api/v1/events")["items"]

    before = everything()
    agent = lab.start_agent("worker-b", None, "--dry-run", "--log-format=json")
    wait_for(
        "the dry run", lambda: all(f"would write {r}" in agent.output() for r in ("ProbesWorking", "Tainted"))
    )
    logged = [json.loads(line)["message"] for line in agent.output().splitlines() if line.startswith("{")]
    assert "dry run: would set label storage.node/tier=remote" in logged
    assert "dry run: would write Tainted: Set storage.node/remote:PreferNoSchedule." in logged
    assert everything() == before
    agent.stop()


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.long)])
def test_installed_outside_the_checkout(lab, tmp_path, source):
    outside = dict(os.environ)
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, REPO, env=outside)
    package = next(tmp_path.glob("*.whl"), f"git+file://{REPO}")
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "venv/bin/python"]
    run(
        *pip,
        "install",
        "-q",
        "--no-compile",
        "-c",
        REPO / "requirements.txt",
        package,
        env=outside,
        timeout=600,
    )
    program = tmp_path / "venv/bin/storage-proximity"
    assert probe_json(lab, "storage", program=program)[1]["tier"] == "enabled"
    proximity(lab, "cleanup")
    agent = lab.start_agent("storage", program=[program])
    lab.wait_tiers({"storage": "enabled"})
    assert agent.stop() == 0
