"""Clusters built from objects as the API server gives them."""

from dataclasses import replace

from agent.config.presets import AKASH_STORAGE_PODS
from agent.config.steering import SteeringConfig
from agent.config.values import merged
from agent.controller.cluster import Cluster, Namespace
from agent.controller.fences import fence_pods
from agent.kube.classes import StorageClass
from agent.kube.node import Node
from agent.kube.pods import REQUIRED, Pod
from agent.kube.volumes import Claim, NodeDrivers, Volume
from lab.kube import CEPH_DRIVER, NAMESPACE
from lab.verdicts import patch_for

STORAGE = {"storage.node/needs-storage": "true"}
SELECTORS = ("storage.node/needs-storage=true", AKASH_STORAGE_PODS)
CLASSES = (
    StorageClass("beta3", True, is_default=True),
    StorageClass("beta1", True),
    StorageClass("disk", False),
)
HOST, ZONE = "kubernetes.io/hostname", "zone"


def node(
    name,
    tier="local",
    cpu="16",
    labels=None,
    taints=(),
    notes=None,
    ready=True,
    spec=None,
    more=None,
    **verdict,
):
    raw = patch_for(tier, **verdict) if tier else {"metadata": {"labels": {}}, "status": {"conditions": []}}
    raw["metadata"]["labels"] = {HOST: name, **(labels or {})}
    raw["status"]["conditions"].append({"type": "Ready", "status": str(ready)})
    rest = {
        "metadata": {"name": name, "resourceVersion": "1", "annotations": notes or {}},
        "spec": {"taints": [{"key": k, "value": "true", "effect": e} for k, e in taints], **(spec or {})},
        "status": {"allocatable": {"cpu": cpu, "memory": "64Gi", "pods": "110", **(more or {})}},
    }
    return Node.of(merged(raw, rest))


def raw_pod(
    name, on="", cpu="1", labels=STORAGE, owner="StatefulSet", notes=None, status=None, more=None, **spec
):
    owners = [{"apiVersion": "apps/v1", "kind": owner, "name": "set", "uid": "set", "controller": True}]
    metadata = {"name": name, "namespace": "t", "uid": name, "labels": labels, "annotations": notes}
    container = {"name": "app", "resources": {"requests": {"cpu": cpu, **(more or {})}}}
    condition = (
        {"type": "Ready", "status": "True"} if on else {"type": "PodScheduled", "reason": "Unschedulable"}
    )
    return {
        "metadata": metadata | {"ownerReferences": owners if owner else None},
        "spec": {"nodeName": on, "containers": [container], **spec},
        "status": {"conditions": [condition], **(status or {})},
    }


def pod(name, on="", **options):
    return Pod.of(raw_pod(name, on, **options))


def other(name, on="", **options):
    return pod(name, on, **{"labels": {}, "owner": "ReplicaSet", **options})


def terms(kind, topology=HOST, labels=None, **more):
    """`kind` is podAffinity or podAntiAffinity."""
    return {
        kind: {REQUIRED: [{"labelSelector": {"matchLabels": labels or {}}, "topologyKey": topology, **more}]}
    }


def fence(on, pool=None):
    affinity = {"podAntiAffinity": {REQUIRED: [fence_pods._term(each, pool) for each in SELECTORS]}}
    return replace(
        other(f"fence-{on}", on, cpu="0", labels=fence_pods.LABELS, affinity=affinity, priority=10**9),
        namespace=NAMESPACE,
    )


def mounting(*claims):
    return [{"name": claim, "persistentVolumeClaim": {"claimName": claim}} for claim in claims]


def claim(name, storage_class="beta3", **fields):
    """Bound to the volume of the same name, if the cluster is given one."""
    return Claim(("t", name), storage_class, **{"volume": name, **fields})


def volume(name, storage_class="beta3", **fields):
    kind = {"kind": "local"} if storage_class == "disk" else {"kind": "csi", "driver": CEPH_DRIVER}
    return Volume(name, **{"storage_class": storage_class, **kind, **fields})


def cluster(*objects, claims=None, reach=None, namespace=None, additional=None):
    """`claims` gives bound claims their classes. A node has the Ceph driver, unless its drivers are given."""
    claims, reach = claims or {}, reach or {}

    def of(kind):
        return [each for each in objects if isinstance(each, kind)]

    return Cluster(
        of(Node),
        SELECTORS,
        additional or {},
        of(Pod),
        [*CLASSES, *of(StorageClass)],
        [*of(Claim), *(claim(name, kind) for name, kind in claims.items())],
        [Namespace("t", "t", namespace or {})],
        [*of(Volume), *(volume(name, kind, node_terms=reach.get(name, ())) for name, kind in claims.items())],
        [*(NodeDrivers(each.name, {CEPH_DRIVER: None}) for each in of(Node)), *of(NodeDrivers)],
        NAMESPACE,
    )


def settings(**keys):
    return SteeringConfig.model_validate(keys)
