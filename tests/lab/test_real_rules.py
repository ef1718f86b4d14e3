"""Tenants whose OSDs Rook's CephBlockPools do not show, from Helm to Ceph. The tests run in order."""

import base64

import pytest
import yaml

from lab import rook
from lab.ceph import PROBE_POOL, TENANT_POOL
from lab.kube import NAMESPACE
from lab.provider import CHART, Provider
from lab.sandbox import LabError, wait_for
from tests.lab.helpers import doctor

pytestmark = pytest.mark.long

HOSTS = {"a": "ssd", "b": "hdd", "c": "nvme", "d": "tape"}
HASH = "2a74e5201e6ff9d15916ce2109c4f868"
SMALL = {"replicated": {"size": 1}, "parameters": {"pg_autoscale_mode": "off"}}


@pytest.fixture(scope="module")
def lab():
    with Provider() as lab:
        lab.build({"osds": "pve1"}, osds=[])
        for host, device_class in HOSTS.items():
            osd = lab.ceph.add_osd(lab.machines["osds"], crush_host=host)
            lab.ceph.do("osd", "crush", "set-device-class", device_class, osd)
            rule = "osd", "crush", "rule", "create-replicated", f"on-{device_class}"
            lab.ceph.do(*rule, "default", "host", device_class)
        lab.ceph.wait_up()
        lab.start_rook({"replicated": {"size": 1}})
        rook.install_filesystem_crds(lab.kube)
        add_class(lab, "block", pool=TENANT_POOL)
        yield lab


def add_class(lab, name, driver="rbd", **parameters):
    body = {
        "metadata": {"name": name},
        "provisioner": f"{NAMESPACE}.{driver}.csi.ceph.com",
        "parameters": {"clusterID": NAMESPACE, **parameters},
    }
    lab.kube.request("POST", "/apis/storage.k8s.io/v1/storageclasses", body)


def upgrade(lab, *flags):
    """Helm, and then `prepare` with the config and the account that the chart gave it."""
    if "prepare" in lab.agents:
        lab.agents.pop("prepare").stop()
    lab.kube.helm("upgrade", "--install", "storage-proximity", CHART, "--set=rook.placementGroups=4", *flags)
    files = lab.kube.get(f"/api/v1/namespaces/{NAMESPACE}/configmaps/storage-proximity")["data"]
    secret = f"/api/v1/namespaces/{NAMESPACE}/secrets/rook-ceph-client-storage-proximity-prepare"
    key = base64.b64decode(wait_for("the key", lambda: lab.kube.get(secret))["data"]["userKey"]).decode()
    config = yaml.safe_load(files["prepare.yaml"]) | {"intervals": {"map": "2s"}}
    access = {"monitors": lab.ceph.monitor, "keyFile": str(lab.box.write("prepare.key", key))}
    config["ceph"] |= access | {"monitorsFile": None}
    kubeconfig = lab.kube.write_kubeconfig("keep", {"token": lab.kube.token("storage-proximity-prepare")})
    file = lab.box.write("keep.yaml", yaml.safe_dump(config))
    command = "prepare", "--keep", "--wait=300", "--config", file, "--kubeconfig", kubeconfig
    lab.agents["prepare"] = lab.machines["osds"].spawn("keep", "storage-proximity", *command)
    return {each["name"]: each["storageClasses"] for each in config.get("pools", ())}


def wait_covering(lab, pool, hosts):
    def check():
        log = lab.agents["prepare"].output()
        said = [line for line in log.splitlines() if f"the image in {pool} has" in line]
        if not said or not said[-1].endswith(f"covers {hosts}"):
            raise LabError(f"{log[-600:]} {lab.rook.errors}")
        return True

    wait_for(f"{pool} to cover {hosts}", check, 240, every=0.5)


def of_pools(lab):
    return [each for each in doctor(lab) if each["check"] == "pool"]


def wait_doctor_is_content(lab):
    wait_for("doctor", lambda: {each["level"] for each in of_pools(lab)} == {"ok"}, every=1)


def test_i7_a_rule_that_was_set_in_the_toolbox(lab):
    lab.ceph.do("osd", "pool", "set", TENANT_POOL, "crush_rule", "on-ssd")
    assert upgrade(lab) == {}
    wait_covering(lab, PROBE_POOL, "a")
    assert [each["message"] for each in of_pools(lab)] == ["The probe pool has size 1 by host on ssd OSDs."]


def test_i7_a_rule_in_the_pools_parameters_that_rook_could_not_make(lab):
    steps = [f"take default class {each}" for each in ("ssd", "hdd")]
    lab.ceph.add_rule(
        "custom", [part for take in steps for part in (take, "choose firstn 1 type osd", "emit")]
    )
    change = {"spec": {"replicated": {"size": 2}, "parameters": {"crush_rule": "custom"}}}
    lab.kube.merge(f"{rook.API}/cephblockpools/{TENANT_POOL}", change)
    wait_for(
        "the rule",
        lambda: lab.ceph.ask("osd", "pool", "get", PROBE_POOL, "crush_rule")["crush_rule"] == "custom",
        every=1,
    )
    wait_doctor_is_content(lab)
    assert upgrade(lab) == {}
    wait_covering(lab, PROBE_POOL, "a")


def test_i8_and_i9_a_rados_namespace_and_a_filesystem_get_their_pools(lab):
    lab.agents.pop("prepare").stop()  # So the chart finds them itself, as at a first install.
    rook.create(lab.kube, "CephBlockPool", "bulk", SMALL | {"deviceClass": "hdd"})
    rook.create(lab.kube, "CephBlockPoolRadosNamespace", "shop", {"blockPoolName": "bulk"})
    rook.set_status(lab.kube, "CephBlockPoolRadosNamespace", "shop", {"info": {"clusterID": HASH}})
    add_class(lab, "shop", pool="bulk", clusterID=HASH)
    rook.create(lab.kube, "CephFilesystem", "files", {"dataPools": [SMALL | {"deviceClass": "tape"}]})
    lab.ceph.add_pool("files-data0", rule="on-tape", groups=1)
    add_class(lab, "shared", "cephfs", fsName="files")
    assert upgrade(lab) == {"hdd": ["shop"], "tape": ["shared"]}
    wait_covering(lab, f"{PROBE_POOL}-hdd", "b")
    wait_covering(lab, f"{PROBE_POOL}-tape", "d")
    wait_doctor_is_content(lab)


def test_i8_and_i9_listed_by_hand(lab):
    listed = {"hdd": ["shop"], "tape": ["shared"]}
    entries = [{"name": n, "pool": f"{PROBE_POOL}-{n}", "storageClasses": c} for n, c in listed.items()]
    values = lab.box.write("listed.yaml", yaml.safe_dump({"config": {"pools": entries}}))
    assert upgrade(lab, "-f", values) == listed
    wait_covering(lab, f"{PROBE_POOL}-tape", "d")
    assert [each["level"] for each in of_pools(lab)] == ["ok"] * 3


def test_i7_a_second_class_whose_spec_hides_its_osds_gets_a_pool_at_the_next_upgrade(lab):
    lab.ceph.add_pool("by-hand", rule="on-nvme", groups=1)
    add_class(lab, "quick", pool="by-hand")
    (finding,) = wait_for("a warning", lambda: [f for f in of_pools(lab) if f["level"] != "ok"], every=1)
    assert finding["message"] == "The tenants of quick are steered by the tier of other OSDs than their own."
    assert upgrade(lab) == {"hdd": ["shop"], "nvme": ["quick"], "tape": ["shared"]}
    wait_covering(lab, f"{PROBE_POOL}-nvme", "c")
    wait_doctor_is_content(lab)
