"""`prepare --keep` with the chart's own account, on a cluster that grows. The tests run in order."""

import base64
import json

import pytest
import yaml

from lab import rook
from lab.ceph import PROBE_POOL, TENANT_POOL
from lab.kube import NAMESPACE, Refused
from lab.provider import CHART, Provider
from lab.sandbox import LabError, wait_for

POOL = f"{rook.API}/cephblockpools/{PROBE_POOL}"


def add_host(lab, name, device_class, root="default"):
    osd = lab.ceph.add_osd(lab.machines["osds"], crush_host=name, root=root)
    lab.ceph.do("osd", "crush", "set-device-class", device_class, osd)


@pytest.fixture(scope="module")
def lab():
    with Provider(ceph=18) as lab:
        lab.build({"osds": "pve1"}, osds=[])
        for name in ("a", "b"):
            add_host(lab, name, "ssd")
        lab.ceph.wait_up()
        lab.start_rook({"replicated": {"size": 2}})
        yield lab


def sync(lab, *values):
    """What Argo CD does, but for the pods."""
    flags = [
        "--show-only=templates/rook.yaml",
        "--show-only=templates/prepare.yaml",
        "--set=rook.placementGroups=2",
    ]
    text = lab.kube.helm(
        "template", "storage-proximity", CHART, *flags, *(f"--set={each}" for each in values)
    )
    objects = [each for each in yaml.safe_load_all(text) if each["kind"] != "Deployment"]
    lab.kube.apply(*objects)
    return lab.box.write("synced.yaml", yaml.safe_dump_all(objects))


def keep(lab):
    secret = f"/api/v1/namespaces/{NAMESPACE}/secrets/rook-ceph-client-storage-proximity-prepare"
    key = base64.b64decode(wait_for("the key", lambda: lab.kube.get(secret))["data"]["userKey"]).decode()
    ceph = {"monitors": lab.ceph.monitor, "user": "storage-proximity-prepare", "rookNamespace": NAMESPACE}
    ceph["keyFile"] = str(lab.box.write("prepare.key", key))
    config = lab.box.write("keep.yaml", yaml.safe_dump({"ceph": ceph, "intervals": {"map": "2s"}}))
    lab.token = lab.kube.token("storage-proximity-prepare")
    kubeconfig = lab.kube.write_kubeconfig("keep", {"token": lab.token})
    command = [
        "storage-proximity",
        "prepare",
        "--keep",
        "--wait=300",
        "--config",
        config,
        "--kubeconfig",
        kubeconfig,
    ]
    lab.agents["prepare"] = lab.machines["osds"].spawn(f"keep-{len(lab.ceph.osds)}", *command)
    return lab.agents["prepare"]


def wait_covering(lab, hosts):
    def check():
        log = lab.agents["prepare"].output()
        if not any(
            line.endswith(f"covers {hosts}")
            for line in [each for each in log.splitlines() if "covers" in each][-1:]
        ):
            raise LabError(f"{log[-600:]} {lab.rook.errors}")
        return True

    wait_for(f"the image to cover {hosts}", check, 240, every=0.5)


def probe_pool(lab):
    (pool,) = [
        each for each in lab.ceph.ask("osd", "pool", "ls", "detail") if each["pool_name"] == PROBE_POOL
    ]
    (rule,) = [
        each for each in lab.ceph.ask("osd", "crush", "rule", "dump") if each["rule_id"] == pool["crush_rule"]
    ]
    return pool["size"], [step["item_name"] for step in rule["steps"] if step["op"] == "take"]


def test_with_no_lookup_two_hosts_get_two_replicas_and_a_drain_stays_possible(lab):
    health, synced = lab.ceph.health(), sync(lab)
    wait_for(
        "Rook to refuse the pool", lambda: "neither" in lab.rook.errors.get(f"CephBlockPool {PROBE_POOL}", "")
    )
    keep(lab)
    wait_covering(lab, "a, b")
    lab.ceph.wait_clean()
    assert probe_pool(lab) == (2, ["default"]) and set(lab.ceph.health()) <= set(health)
    lab.ceph.do("osd", "ok-to-stop", "0")
    assert lab.kube.kubectl("diff", "-f", synced) == ""


def test_its_account_changes_no_other_pool(lab):
    with pytest.raises(Refused, match="403"):
        lab.kube.request(
            "PATCH", f"{rook.API}/cephblockpools/{TENANT_POOL}", {}, lab.token, "merge-patch+json"
        )


def test_new_hosts_are_covered_even_when_there_were_fewer_groups_than_hosts(lab):
    for name in ("c", "d", "e"):
        add_host(lab, name, "hdd")
    wait_covering(lab, "a, b, c, d, e")
    assert int(lab.kube.get(POOL)["spec"]["parameters"]["pg_num"]) >= 8
    info = json.loads(lab.ceph.run("rbd", "info", "--format=json", f"{PROBE_POOL}/storage-proximity-probe"))
    assert info["size"] < 2**30


@pytest.mark.parametrize(
    ("name", "spec", "takes", "hosts"),
    [
        ("fast", {"deviceClass": "ssd", "replicated": {"size": 2}}, ["default~ssd"], "a, b"),
        ("cold", {"crushRoot": "cold", "replicated": {"size": 1}}, ["cold"], "f"),
        (
            "hybrid",
            {
                "replicated": {
                    "size": 3,
                    "hybridStorage": {"primaryDeviceClass": "ssd", "secondaryDeviceClass": "hdd"},
                }
            },
            ["default~ssd", "default~hdd"],
            "a, b",
        ),
    ],
    ids=["class", "root", "hybrid"],
)
def test_a_corrected_placement_takes_effect(lab, name, spec, takes, hosts):
    if name == "cold":
        add_host(lab, "f", "hdd", root="cold")
    rook.create(lab.kube, "CephBlockPool", name, spec | {"parameters": {"pg_autoscale_mode": "off"}})
    synced = sync(lab, f"rook.tenantPool={name}")
    wanted = (spec["replicated"]["size"], takes)
    wait_for("the new rule", lambda: probe_pool(lab) == wanted, 180, every=1)
    wait_covering(lab, hosts)
    lab.rook.restart()
    lab.rook.wait_idle()
    assert probe_pool(lab) == wanted
    assert lab.kube.kubectl("diff", "-f", synced) == ""


def test_another_pool_does_not_unsettle_it(lab):
    lab.agents["prepare"].stop()
    sync(lab)
    keep(lab)
    wait_covering(lab, "a, b")
    assert probe_pool(lab) == (3, ["default~ssd", "default~hdd"])


def test_someone_elses_image_stops_it_and_is_safe_from_an_uninstall(lab):
    lab.ceph.run("rbd", "create", "--size=4M", f"{PROBE_POOL}/database")
    assert lab.agents["prepare"].popen.wait(90) == 2
    assert "holds someone else's data (image database)" in lab.agents["prepare"].output()
    lab.kube.request("DELETE", POOL)
    wait_for(
        "Rook to refuse",
        lambda: lab.rook.errors.get(f"CephBlockPool {PROBE_POOL}") == "the pool holds images",
    )
    assert "database" in lab.ceph.run("rbd", "ls", PROBE_POOL)


def test_prepare_writes_nothing_until_a_new_pool_is_split(lab):
    lab.ceph.add_pool("growing", groups=1)
    config = {"ceph": {"conf": str(lab.ceph.conf), "user": "admin", "pool": "growing"}}
    command = [
        "storage-proximity",
        "prepare",
        "--config",
        lab.box.write("growing.yaml", yaml.safe_dump(config)),
    ]
    preparing = lab.machines["osds"].spawn("growing", *command)
    wait_for("it to wait", lambda: "waiting: pool growing has too few placement groups" in preparing.output())
    assert lab.ceph.run("rados", "-p", "growing", "ls") == ""
    lab.ceph.do("osd", "pool", "set", "growing", "pg_num", "64")
    assert preparing.popen.wait(150) == 0 and "OSD host: a, b, c, d, e." in preparing.output()
    assert lab.ceph.ask("osd", "pool", "get", "growing", "pgp_num")["pgp_num"] == 64
