"""What the chart's admission policy makes of a pod, on the real API server."""

import pytest

from lab.kube import NAMESPACE
from lab.provider import Provider
from lab.sandbox import wait_for
from lab.tenants import CEPH, OTHER, Tenant, claim_spec, mount, pod_spec


@pytest.fixture(scope="module")
def lab():
    with Provider() as lab:
        lab.build({}, osds=[])
        lab.grant("--set=preset=taints", f"--set=admission.storageClasses={{{CEPH}}}")
        yield lab


def steering(pod):
    terms = (
        pod["spec"]
        .get("affinity", {})
        .get("nodeAffinity", {})
        .get("preferredDuringSchedulingIgnoredDuringExecution", [])
    )
    return (
        pod["metadata"].get("labels", {}).get("storage.node/needs-storage"),
        [t["key"].rpartition("/")[2] for t in pod["spec"]["tolerations"] if "kubernetes.io" not in t["key"]],
        [term["preference"]["matchExpressions"][0]["values"][0] for term in terms],
    )


STORAGE = ("true", ["reserved"], ["enabled", "local", "network"])
PLAIN = (None, ["remote", "degraded"], ["remote"])
UNTOUCHED = (None, [], [])


def ephemeral(storage_class):
    return {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec(storage_class)}}}


@pytest.fixture(scope="module")
def claims(lab):
    tenant = Tenant(lab.kube)
    for name, storage_class in (("ceph", CEPH), ("disk1", OTHER), ("disk2", OTHER)):
        tenant.claim(name, storage_class)
    both = [mount("disk1"), mount("disk2")]
    wait_for(
        "the policy to see the claims",
        lambda: steering(tenant.pod("p", dry_run=True, volumes=both)) == PLAIN,
    )
    return tenant


@pytest.mark.parametrize(
    ("volumes", "metadata", "expected"),
    [
        ([], {}, PLAIN),
        ([mount("ceph")], {}, STORAGE),
        ([mount("not-made-yet")], {}, STORAGE),
        ([mount("disk1")], {}, PLAIN),
        ([mount("disk1"), mount("disk2")], {}, PLAIN),
        ([mount("disk1"), mount("ceph")], {}, STORAGE),
        ([mount("disk1"), mount("not-made-yet")], {}, STORAGE),
        ([ephemeral(CEPH)], {}, STORAGE),
        ([ephemeral(None)], {}, STORAGE),
        ([ephemeral(OTHER)], {}, PLAIN),
        ([mount("disk1")], {"labels": {"storage.node/needs-storage": "true"}}, STORAGE),
        (
            [mount("ceph")],
            {"ownerReferences": [{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "1"}]},
            UNTOUCHED,
        ),
    ],
)
def test_volumes_decide(claims, volumes, metadata, expected):
    assert steering(claims.pod("p", metadata, dry_run=True, volumes=volumes)) == expected


@pytest.mark.parametrize(("claim", "added"), [("ceph", STORAGE), ("disk1", PLAIN)])
def test_it_keeps_the_pods_own_affinity_and_tolerations(claims, claim, added):
    zone = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["mine"]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [zone]}}
    own = {
        **required,
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": zone}],
    }
    tolerations = [{"key": "mine", "operator": "Exists"}]
    pod = claims.pod(
        "p", dry_run=True, volumes=[mount(claim)], affinity={"nodeAffinity": own}, tolerations=tolerations
    )
    assert steering(pod) == (added[0], ["mine", *added[1]], ["mine", *added[2]])
    assert required.items() <= pod["spec"]["affinity"]["nodeAffinity"].items()


def test_it_gives_rook_only_tolerations_and_leaves_mirror_pods(lab, claims):
    body = {"metadata": {"name": "mon"}, "spec": pod_spec(volumes=[mount("mon-data")])}
    pod = lab.kube.request("POST", f"/api/v1/namespaces/{NAMESPACE}/pods?dryRun=All", body)
    assert steering(pod) == (None, ["remote", "degraded", "reserved"], [])
    mirror = {"annotations": {"kubernetes.io/config.mirror": "1"}}
    assert steering(claims.pod("p", mirror, dry_run=True, nodeName="a0")) == UNTOUCHED
