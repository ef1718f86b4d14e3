"""A stand-in for Rook's operator, which the lab does not run. It does to real Ceph what Rook's source says.

The schemas hold the fields that we use, with the types and limits of Rook's own CRDs. The API server
rejects any other field.
"""

from typing import Any

from lab.ceph import Ceph
from lab.kube import NAMESPACE, Kube
from lab.sandbox import wait_for

API = f"/apis/ceph.rook.io/v1/namespaces/{NAMESPACE}"
TEXT, FLAG = {"type": "string"}, {"type": "boolean"}
TEXT_MAP = {"type": "object", "additionalProperties": TEXT}


def _object(required: tuple[str, ...] = (), **properties: object) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": required}


SPECS = {
    "CephBlockPool": _object(
        name=TEXT,
        failureDomain=TEXT,
        crushRoot=TEXT,
        deviceClass=TEXT,
        parameters=TEXT_MAP,
        quotas=_object(maxSize=TEXT | {"pattern": r"^[0-9]+[\.]?[0-9]*([KMGTPE]i|[kMGTPE])?$"}),
        replicated=_object(("size",), size={"type": "integer", "minimum": 0}, requireSafeReplicaSize=FLAG),
    ),
    "CephClient": _object(("caps",), caps=TEXT_MAP, security=_object(cephx=_object(keyType=TEXT))),
    "CephCluster": _object(csi=_object(readAffinity=_object(enabled=FLAG))),
}


def install_crds(kube: Kube) -> None:
    for kind, spec in SPECS.items():
        plural = f"{kind.lower()}s"
        version = {
            "name": "v1",
            "served": True,
            "storage": True,
            "schema": {"openAPIV3Schema": _object(spec=spec)},
        }
        definition = {
            "metadata": {"name": f"{plural}.ceph.rook.io"},
            "spec": {
                "group": "ceph.rook.io",
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [version],
            },
        }
        kube.request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
    wait_for("Rook's CRDs", lambda: all(kube.get(f"{API}/{kind.lower()}s") for kind in SPECS))


def create(kube: Kube, kind: str, name: str, spec: object) -> None:
    body = {"apiVersion": "ceph.rook.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
    kube.request("POST", f"{API}/{kind.lower()}s?fieldValidation=Strict", body)


def publish_monitors(kube: Kube, address: str) -> None:
    metadata = {"name": "rook-ceph-mon-endpoints", "namespace": NAMESPACE}
    kube.apply(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"data": f"a={address}:6789"}}
    )


def reconcile(kube: Kube, ceph: Ceph) -> None:
    """Make the pools and clients that are asked for and missing."""
    pools = ceph.ask("osd", "pool", "ls")
    for pool in kube.get(f"{API}/cephblockpools")["items"]:
        name, spec = pool["metadata"]["name"], pool["spec"]
        if name not in pools:
            where = [
                spec.get("crushRoot", "default"),
                spec.get("failureDomain", "host"),
                spec.get("deviceClass"),
            ]
            ceph.do("osd", "crush", "rule", "create-replicated", name, *filter(None, where))
            ceph.add_pool(name, rule=name)
            for key, value in {"size": spec["replicated"]["size"], **spec.get("parameters", {})}.items():
                ceph.do("osd", "pool", "set", name, key, value, "--yes-i-really-mean-it")
            if quota := spec.get("quotas", {}).get("maxSize"):
                ceph.do("osd", "pool", "set-quota", name, "max_bytes", quota)
    for client in kube.get(f"{API}/cephclients")["items"]:
        name, caps = client["metadata"]["name"], client["spec"]["caps"]
        key = ceph.add_client(name, caps["mon"], caps["osd"]).read_text().split("key = ")[1].strip()
        metadata = {"name": f"rook-ceph-client-{name}", "namespace": NAMESPACE}
        data = {"userID": name, "userKey": key}
        kube.apply({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})
