"""A stand-in for Rook's operator, which the lab does not run. It does to real Ceph what Rook 1.20.6 does.

The awkward parts are kept. A pool starts with one placement group. A rule is reused by name, and follows a
changed spec only under enableCrushUpdates and never for a changed root. A key changes only under a rotation
policy. Adding the finalizer rewrites the spec as Go's types print it. A pool with an image is not deleted.
"""

import json
import threading
from contextlib import suppress
from typing import Any

from lab.ceph import Ceph
from lab.kube import NAMESPACE, Kube, Refused
from lab.rook import API, set_status
from lab.sandbox import LabError, wait_for


class Operator:
    def __init__(self, kube: Kube, ceph: Ceph) -> None:
        self._kube, self._ceph = kube, ceph
        self._done: dict[str, int] = {}  # the generation that each object was last reconciled at
        self._stop = threading.Event()
        self.errors: dict[str, str] = {}
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def restart(self) -> None:
        """A new operator reconciles everything once more."""
        self._done = {}

    def wait_idle(self) -> None:
        def check() -> bool:
            every = [each["metadata"] for each in self._objects()]
            if any(self._due(metadata) for metadata in every):
                raise LabError(str(self.errors))
            return True

        wait_for("Rook to apply everything", check, 180)

    def _objects(self) -> list[Any]:
        return [each for kind in ("cephclients", "cephblockpools") for each in self._get(kind)["items"]]

    def _get(self, path: str) -> Any:
        return self._kube.get(f"{API}/{path}")

    def _due(self, metadata: Any) -> bool:
        return "deletionTimestamp" in metadata or self._done.get(metadata["uid"]) != metadata["generation"]

    def _run(self) -> None:
        while not self._stop.wait(0.3):
            with suppress(LabError):
                for each in filter(lambda each: self._due(each["metadata"]), self._objects()):
                    name = f"{each['kind']} {each['metadata']['name']}"
                    try:
                        self._reconcile(each)
                        self.errors.pop(name, None)
                    except LabError as error:
                        self.errors[name] = str(error)

    def _reconcile(self, raw: Any) -> None:
        kind, metadata = raw["kind"], raw["metadata"]
        name, path = metadata["name"], f"{API}/{kind.lower()}s/{metadata['name']}?fieldManager=rook"
        is_pool = kind == "CephBlockPool"
        if "deletionTimestamp" in metadata:
            if is_pool:
                self._delete_pool(raw["spec"].get("name", name), metadata.get("annotations", {}))
            else:
                self._ceph.do("auth", "del", f"client.{name}")
            self._kube.merge(path, {"metadata": {"finalizers": None}})
        elif not metadata.get("finalizers"):
            metadata["finalizers"] = [f"{kind.lower()}.ceph.rook.io"]
            self._kube.request(
                "PUT", path, raw | {"spec": _as_go_prints(raw["spec"]) if is_pool else raw["spec"]}
            )
        elif self._get(f"cephclusters/{NAMESPACE}")["spec"].get("external", {}).get("enable"):
            set_status(self._kube, kind, name, {"phase": "Failure"})
            raise LabError("the external cluster's key may not make pools or keys")
        else:
            status = (
                self._apply_pool(raw["spec"].get("name", name), raw["spec"]) if is_pool else self._client(raw)
            )
            set_status(
                self._kube,
                kind,
                name,
                {"phase": "Ready", "observedGeneration": metadata["generation"], **status},
            )
            self._done[metadata["uid"]] = metadata["generation"]

    def _client(self, raw: Any) -> dict[str, Any]:
        name, spec = raw["metadata"]["name"], raw["spec"]
        entity, cephx = f"client.{name}", spec.get("security", {}).get("cephx", {})
        caps = [word for pair in spec["caps"].items() for word in pair]
        status = raw.get("status", {}).get("cephx") or {"keyType": cephx.get("keyType", "")}
        flag = (
            ["--key-type", cephx["keyType"]]
            if "keyType" in cephx and self._ceph.version >= (19, 2, 6)
            else []
        )
        if self._ceph.attempt("ceph", "auth", "get-key", entity).returncode:
            self._ceph.do("auth", "get-or-create-key", entity, *caps, *flag)
        else:
            self._ceph.do("auth", "caps", entity, *caps)
        if (
            flag
            and cephx.get("keyRotationPolicy") == "KeyGeneration"
            and cephx["keyType"] != status["keyType"]
        ):
            self._ceph.do("auth", "rotate", entity, *flag)
            status = {"keyType": cephx["keyType"]}
        key = self._ceph.ask("auth", "get-key", entity)["key"]
        owner = {field: raw[field] for field in ("apiVersion", "kind")} | {
            "name": name,
            "uid": raw["metadata"]["uid"],
        }
        secret = {
            "metadata": {"name": f"rook-ceph-client-{name}", "ownerReferences": [owner]},
            "stringData": {"userID": name, "userKey": key},
        }
        secrets = f"/api/v1/namespaces/{NAMESPACE}/secrets"
        try:
            self._kube.request("POST", secrets, secret)
        except Refused:
            self._kube.request("PUT", f"{secrets}/rook-ceph-client-{name}", secret)
        return {"cephx": status}

    def _apply_pool(self, name: str, spec: Any) -> dict[str, Any]:
        replicated, ceph = spec.get("replicated", {}), self._ceph
        if not (size := replicated.get("size")):
            raise LabError("the spec has neither replicas nor an erasure code")
        if size == 1 and replicated.get("requireSafeReplicaSize"):
            raise LabError("one replica is not safe")
        special = self._special_rule(name, spec)
        pool = self._pool(name)
        if not pool:
            if not special:
                self._simple_rule(name, spec)
            # Rook leaves the number to Ceph, whose autoscaler is on by default and starts at one.
            create = ["osd", "pool", "create", name, "1", "1", "replicated", name, "--autoscale-mode=on"]
            ceph.do(*create, f"--size={size}", *(["--yes-i-really-mean-it"] if name[0] == "." else []))
        elif pool["size"] != size:
            ceph.do("osd", "pool", "set", name, "size", size, "--yes-i-really-mean-it")
        for key, value in spec.get("parameters", {}).items():
            ceph.attempt("ceph", "osd", "pool", "set", name, key, value)  # a failure is only logged
        if quota := spec.get("quotas", {}).get("maxSize"):
            ceph.do("osd", "pool", "set-quota", name, "max_bytes", quota)
        if spec.get("enableCrushUpdates") and (not special or spec.get("deviceClass")):
            self._update_rule(name, spec)
        ceph.do("osd", "pool", "application", "enable", name, "mgr" if name == ".mgr" else "rbd")
        if name != ".mgr":
            # It gives up on a pool whose groups are not active, and tries again later.
            ceph.run("timeout", "15", "rbd", "pool", "init", name)
        return {}

    def _pool(self, name: str) -> Any:
        pools = self._ceph.ask("osd", "pool", "ls", "detail")
        return next((pool for pool in pools if pool["pool_name"] == name), None)

    def _rule_of(self, name: str) -> Any:
        number = self._pool(name)["crush_rule"]
        return next(
            rule for rule in self._ceph.ask("osd", "crush", "rule", "dump") if rule["rule_id"] == number
        )

    def _simple_rule(self, rule: str, spec: Any) -> None:
        """Ceph leaves a rule of that name as it is."""
        where = [spec.get("crushRoot", "default"), spec.get("failureDomain", "host"), spec.get("deviceClass")]
        self._ceph.do("osd", "crush", "rule", "create-replicated", rule, *filter(None, where))

    def _special_rule(self, name: str, spec: Any) -> bool:
        replicated, domain = spec["replicated"], spec.get("failureDomain", "host")
        take = f"take {spec.get('crushRoot', 'default')}"
        if hybrid := replicated.get("hybridStorage"):
            steps = [
                step
                for role, count in (("primary", 1), ("secondary", 0))
                for step in (
                    f"{take} class {hybrid[f'{role}DeviceClass']}",
                    f"chooseleaf firstn {count} type {domain}",
                    "emit",
                )
            ]
        elif replicated.get("replicasPerFailureDomain", 0) > 1:
            steps = [
                f"{take} class {spec['deviceClass']}" if "deviceClass" in spec else take,
                f"choose firstn 0 type {domain}",
                f"chooseleaf firstn 2 type {replicated.get('subFailureDomain', 'host')}",
                "emit",
            ]
        else:
            return False
        self._ceph.add_rule(name, steps)
        return True

    def _update_rule(self, name: str, spec: Any) -> None:
        wanted = spec.get("failureDomain", ""), spec.get("deviceClass", "")
        rule = self._rule_of(name)
        take, choose = rule["steps"][:2]
        # For a rule with no class, Rook takes the root's name for one.
        have = choose["type"], take["item_name"].rpartition("~")[2]
        new = "_".join([name, wanted[0], *filter(None, wanted[1:])])
        if any(wanted) and have != wanted and new != rule["rule_name"]:
            self._simple_rule(new, spec)
            self._ceph.do("osd", "pool", "set", name, "crush_rule", new)

    def _delete_pool(self, name: str, annotations: Any) -> None:
        if not self._pool(name):
            return
        if images := json.loads(self._ceph.run("rbd", "ls", "--format=json", name)):
            for image in images if annotations.get("rook.io/force-deletion") == "true" else ():
                self._ceph.run("rbd", "trash", "move", f"{name}/{image}")
            raise LabError("the pool holds images")
        rule = self._rule_of(name)["rule_name"]
        self._ceph.do("osd", "pool", "delete", name, name, "--yes-i-really-really-mean-it")
        self._ceph.attempt("ceph", "osd", "crush", "rule", "rm", rule)  # it fails for a rule that is in use


def _as_go_prints(spec: Any) -> Any:
    """Empty values vanish, and structures that were absent appear with their required numbers at zero."""
    kept = {key: value for key, value in spec.items() if value or key == "enableCrushUpdates"}
    replicated = {key: value for key, value in spec.get("replicated", {}).items() if value}
    zeros = {"erasureCoded": {"codingChunks": 0, "dataChunks": 0}, "quotas": {}}
    return zeros | kept | {"replicated": {"size": 0} | replicated}
