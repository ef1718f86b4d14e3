"""Facts about what else is installed in the cluster, for `doctor` and `akash`."""

from collections.abc import Iterator
from dataclasses import dataclass

import yaml

from agent.kube import keys
from agent.kube.api import Api, Json
from agent.kube.errors import ApiError


@dataclass(frozen=True)
class Permission:
    verb: str
    resource: str
    group: str = ""
    namespace: str = ""


@dataclass(frozen=True)
class Workload:
    kind: str
    name: str  # with its namespace
    repelled_by: tuple[str, ...]  # those of our taints that it does not tolerate


@dataclass(frozen=True)
class Inventory:
    """The Akash inventory operator's config."""

    name: str
    classes: tuple[str, ...]
    excluded: tuple[tuple[str, tuple[str, ...]], ...]  # a regular expression for node names, and classes


def _optional(api: Api, path: str) -> Json | None:
    try:
        return api.get(path)
    except ApiError as error:
        if error.status != 404:
            raise
        return None


def allowed(api: Api, permission: Permission, account: tuple[str, str] | None = None) -> bool:
    """Whether a service account (namespace and name), or else the caller, has a permission."""
    resource, _, subresource = permission.resource.partition("/")
    spec: Json = {"resourceAttributes": vars(permission) | {"resource": resource, "subresource": subresource}}
    if account:
        spec |= {"user": f"system:serviceaccount:{':'.join(account)}", "groups": ["system:authenticated"]}
    review = "subjectaccessreviews" if account else "selfsubjectaccessreviews"
    return bool(
        api.call("POST", f"/apis/authorization.k8s.io/v1/{review}", {"spec": spec})["status"]["allowed"]
    )


def installed(api: Api, namespace: str) -> bool:
    return _optional(api, f"/api/v1/namespaces/{namespace}/serviceaccounts/storage-proximity") is not None


def has_rook(api: Api, namespace: str) -> bool:
    return _optional(api, f"/api/v1/namespaces/{namespace}/configmaps/rook-ceph-mon-endpoints") is not None


def pod_security(api: Api, namespace: str) -> str | None:
    labels = (_optional(api, f"/api/v1/namespaces/{namespace}") or {}).get("metadata", {}).get("labels", {})
    level: str | None = labels.get("pod-security.kubernetes.io/enforce")
    return level


def read_affinity(api: Api, namespace: str) -> bool | None:
    """Whether Rook has Ceph CSI read from the nearest replica; None without a CephCluster."""
    clusters = (_optional(api, f"/apis/ceph.rook.io/v1/namespaces/{namespace}/cephclusters") or {}).get(
        "items"
    )
    return (
        bool(clusters[0]["spec"].get("csi", {}).get("readAffinity", {}).get("enabled")) if clusters else None
    )


def rook_pods_get_tolerations(api: Api) -> bool:
    policies = "/apis/admissionregistration.k8s.io/{}/mutatingadmissionpolicies/storage-proximity"
    return any(_optional(api, policies.format(version)) for version in ("v1", "v1beta1"))


def node_bound_workloads(api: Api, rook_namespace: str) -> Iterator[Workload]:
    """Every DaemonSet, and Rook's daemons, which are tied to their nodes by their data."""
    daemons = api.items(
        f"/apis/apps/v1/namespaces/{rook_namespace}/deployments", labelSelector="rook_cluster"
    )
    for kind, found in (("DaemonSet", api.items("/apis/apps/v1/daemonsets")), ("Deployment", daemons)):
        for raw in found:
            tolerations = raw["spec"]["template"]["spec"].get("tolerations", [])
            repelled = [
                key
                for key in (keys.REMOTE, keys.DEGRADED, keys.RESERVED)
                if not any(_tolerates(toleration, key) for toleration in tolerations)
            ]
            yield Workload(kind, "{namespace}/{name}".format_map(raw["metadata"]), tuple(repelled))


def _tolerates(toleration: Json, key: str) -> bool:
    if toleration.get("effect", "") not in ("", "NoSchedule") or toleration.get("key", "") not in ("", key):
        return False
    return toleration.get("operator") == "Exists" or toleration.get("value") == "true"


def akash_inventory(api: Api, namespace: str) -> Inventory | None:
    """Found by its content, since the ConfigMap's name differs between versions of Akash's chart."""
    for raw in api.items(f"/api/v1/namespaces/{namespace}/configmaps"):
        text, name = raw.get("data", {}).get("config.yaml", ""), raw["metadata"]["name"]
        if "cluster_storage" not in text:
            continue
        try:
            config = yaml.safe_load(text)
            rules = (config.get("exclude") or {}).get("node_storage") or []
            excluded = tuple((str(rule["node_filter"]), tuple(rule.get("classes") or ())) for rule in rules)
            return Inventory(name, tuple(config["cluster_storage"] or ()), excluded)
        except (yaml.YAMLError, AttributeError, KeyError, TypeError) as error:
            raise ApiError(
                0, f"ConfigMap {namespace}/{name} is not a valid inventory config; repair it"
            ) from error
    return None
