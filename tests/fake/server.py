"""An API server in memory, on a clock that a test moves, for the code that writes to the cluster.

It answers as `lab.kube.Kube` does, so the lab's helpers work on both. It has no RBAC and none of the chart's
policies. tests/lab/test_rescue.py plays the same scenes on the real one.
"""

import json
import re
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from itertools import count
from urllib.parse import parse_qsl

from agent.kube.api import Api
from agent.kube.clock import Clock
from agent.kube.errors import ApiError
from lab.kube import Kube, Refused

PATH = re.compile(r"/(?:api/v1|apis/[^/]+/[^/]+)(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?(?:/([^/]+))?")


class FakeClock(Clock):
    """Sleeping takes no time, since one thread plays every part."""

    def __init__(self):
        self.seconds, self.slept = 1000.0, []
        self._start = datetime.now(UTC).replace(microsecond=0)

    def monotonic(self):
        return self.seconds

    def now(self):
        return self._start + timedelta(seconds=int(self.seconds - 1000))

    def sleep(self, seconds):
        self.slept = [*self.slept[-20:], seconds]


def patched(old, patch, strategic=False):
    if not isinstance(patch, dict):
        return patch
    new = dict(old) if isinstance(old, dict) else {}
    for key, value in patch.items():
        if value is None:
            new.pop(key, None)
        elif strategic and key == "conditions":
            by_type = {each["type"]: each for each in new.get(key, ())}
            merged = by_type | {c["type"]: by_type.get(c["type"], {}) | c for c in value}
            new[key] = [each for each in merged.values() if each.get("$patch") != "delete"]
        else:
            new[key] = patched(new.get(key), value, strategic)
    return new


def selected(raw, query):
    labels, phase = raw["metadata"].get("labels") or {}, raw.get("status", {}).get("phase")
    fields = {"metadata.name": raw["metadata"]["name"], "status.phase": phase, "source": "storage-proximity"}
    fields["spec.nodeName"] = raw.get("spec", {}).get("nodeName", "")
    for values, selector in ((labels, query.get("labelSelector")), (fields, query.get("fieldSelector"))):
        for test in selector.split(",") if selector else ():
            key, operator, value = re.split("(!?=)", test)
            if (values.get(key) == value) != (operator == "="):
                return False
    return True


def is_ready(pod):
    conditions = pod["status"].get("conditions") or ()
    ready = any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)
    return ready and "deletionTimestamp" not in pod["metadata"]


def claims_of(pod):
    volumes = pod["spec"].get("volumes") or ()
    return [each["persistentVolumeClaim"]["claimName"] for each in volumes if "persistentVolumeClaim" in each]


class FakeKube:
    add_node, get, merge = Kube.add_node, Kube.get, Kube.merge

    def __init__(self):
        self.clock = FakeClock()
        self.objects = defaultdict(dict)  # by resource, then by namespace and name. None is changed in place.
        self.changes = defaultdict(list)  # by resource: each version, and the object before and after
        self.version = 0
        self._uids = count()

    def all(self, resource):
        return list(self.objects[resource].values())

    def find(self, resource, namespace, name):
        return self.objects[resource].get((namespace, name))

    def put(self, resource, raw, remove=False):
        self.version += 1
        key = raw["metadata"].get("namespace"), raw["metadata"]["name"]
        raw = raw | {"metadata": raw["metadata"] | {"resourceVersion": str(self.version)}}
        self.changes[resource].append(
            (self.version, self.objects[resource].get(key), None if remove else raw)
        )
        if remove:
            del self.objects[resource][key]
        else:
            self.objects[resource][key] = raw
        return raw

    def change(self, resource, raw, patch):
        """For the control plane, which may hold an older copy."""
        current = self.find(resource, raw["metadata"].get("namespace"), raw["metadata"]["name"])
        new = patched(current, patch, strategic=True)
        return current if new == current else self.put(resource, new)

    def request(self, method, path, body=None, kind=""):
        path, _, text = path.partition("?")
        namespace, resource, name, action = PATH.fullmatch(path).groups()
        query, body = dict(parse_qsl(text)), json.loads(json.dumps(body))
        if method == "POST" and not name:
            return self.create(resource, namespace, body, "dryRun" in query)
        if not name:
            within = (
                raw for raw in self.all(resource) if namespace in (None, raw["metadata"].get("namespace"))
            )
            items = [raw for raw in within if selected(raw, query)]
            for raw in items if method == "DELETE" else ():
                self.delete(resource, raw, query)
            return {"items": items, "metadata": {"resourceVersion": str(self.version)}}
        if (old := self.find(resource, namespace, name)) is None:
            raise Refused(404, f"{resource} {name} not found")
        body = body or {}
        expected = body.get("deleteOptions", body).get("preconditions") or body.get("metadata") or {}
        if any(
            expected.get(key, old["metadata"][key]) != old["metadata"][key]
            for key in ("uid", "resourceVersion")
        ):
            raise Refused(409, "the object has been modified")
        if method == "PATCH":
            return self._update(resource, old, patched(old, body, strategic=kind != "merge-patch+json"))
        if method == "DELETE":
            return self.delete(resource, old, query | body)
        return old if method == "GET" else self._act_on_pod(old, action, body, "dryRun" in query)

    def _update(self, resource, old, new):
        if "generation" in old["metadata"] and new.get("spec") != old.get("spec"):
            new = patched(new, {"metadata": {"generation": old["metadata"]["generation"] + 1}})
        return self.put(resource, new)

    def create(self, resource, namespace, raw, dry_run=False):
        number = next(self._uids)
        name = raw["metadata"].get("name") or f"{raw['metadata']['generateName']}{number}"
        stamp = self.clock.now().strftime("%Y-%m-%dT%H:%M:%SZ")
        metadata = {"name": name, "namespace": namespace, "uid": f"{number:08}", "creationTimestamp": stamp}
        raw = patched({}, raw | {"metadata": raw["metadata"] | metadata | {"generation": 1}})
        if resource == "pods":
            raw = self._admit(raw)
        if resource == "persistentvolumeclaims":
            raw["kind"] = "PersistentVolumeClaim"
        if self.find(resource, namespace, name):
            raise Refused(409, f"{resource} {name} already exists")
        if resource == "namespaces":
            self.create("serviceaccounts", name, {"metadata": {"name": "default"}})
        return raw if dry_run else self.put(resource, raw)

    def wait_for_phase(self, path, *phases):
        """There is nothing to wait for, since the controllers all run before `steer` next looks."""

    def _admit(self, pod):
        namespace, spec = pod["metadata"]["namespace"], dict(pod["spec"])
        labels = self.find("namespaces", None, namespace)["metadata"].get("labels", {})
        if labels.get("pod-security.kubernetes.io/enforce") == "restricted":
            raise Refused(403, 'violates PodSecurity "restricted:latest"')
        if not self.find("serviceaccounts", namespace, account := spec.get("serviceAccountName", "default")):
            raise Refused(403, f'serviceaccount "{account}" not found')
        for quota in (
            each for each in self.all("resourcequotas") if each["metadata"]["namespace"] == namespace
        ):
            for key, most in quota["spec"]["hard"].items():
                part, _, kind = key.partition(".")
                if key == "pods" and sum(key[0] == namespace for key in self.objects["pods"]) >= int(most):
                    raise Refused(403, f"exceeded quota: {quota['metadata']['name']}")
                if kind and any(kind not in c.get("resources", {}).get(part, ()) for c in spec["containers"]):
                    raise Refused(403, f"failed quota: {quota['metadata']['name']}: must specify {key}")
        for each in self.all("priorityclasses"):
            if spec.get("priorityClassName", each.get("globalDefault")) in (each["metadata"]["name"], True):
                spec |= {"priority": each["value"], "preemptionPolicy": each.get("preemptionPolicy")}
        if not spec.get("nodeName"):
            spec.pop("nodeName", None)
        return pod | {"spec": spec, "status": {"phase": "Pending"}}

    def delete(self, resource, raw, options=()):
        grace = raw["spec"].get("terminationGracePeriodSeconds", 30) if resource == "pods" else 0
        stops = grace and "nodeName" in raw["spec"] and "gracePeriodSeconds" not in options
        if stops or resource in ("persistentvolumeclaims", "persistentvolumes"):
            return self.change(resource, raw, {"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}})
        return self.put(resource, raw, remove=True)

    def _act_on_pod(self, pod, action, body, dry_run):
        if action == "binding" and "nodeName" in pod["spec"]:
            raise Refused(409, "the pod is already assigned to a node")
        # The only budgets here are those that allow nothing.
        if action == "eviction" and any(
            key[0] == pod["metadata"]["namespace"] for key in self.objects["poddisruptionbudgets"]
        ):
            raise Refused(429, "it would violate the pod's disruption budget")
        if dry_run:
            return {}
        if action == "eviction":
            return self.delete("pods", pod)
        return self.change("pods", pod, {"spec": {"nodeName": body["target"]["name"]}})


class FakeApi(Api):
    """Our client, on that server. `before` and `after` see each request, and may raise to fail it."""

    def __init__(self, kube):
        self.kube, self.namespace = kube, "default"
        self.before = self.after = lambda request: None
        self.requests = []

    def call(self, method, path, body=None, query=None, content_type="application/json", accept=""):
        path += "?" + "&".join(f"{key}={value}" for key, value in (query or {}).items())
        request = f"{method} {path.rstrip('?')} {(body or {}).get('metadata', {}).get('name', '')}".strip()
        self.before(request)
        self.requests.append(request)
        try:
            answer = self.kube.request(method, path, body, kind=content_type.partition("/")[2])
        except Refused as refusal:
            raise ApiError(refusal.status, str(refusal).partition(": ")[2]) from None
        self.after(request)
        return answer

    def names(self, path, most=None, **query):
        return [each["metadata"]["name"] for each in self.get(path, **query)["items"]][:most]

    def watch(self, path, query, version, metadata_only):
        """It ends when it has told all that has happened so far."""
        self.before(f"WATCH {path}")
        namespace, resource, _, _ = PATH.fullmatch(path).groups()
        changes = self.kube.changes[resource]
        start = len(changes)
        while start and changes[start - 1][0] > int(version):
            start -= 1
        for number, *pair in changes[start:]:
            old, new = (raw if raw and selected(raw, query) else None for raw in pair)
            if (last := new or old) and namespace in (None, last["metadata"].get("namespace")):
                seen = last | {"metadata": last["metadata"] | {"resourceVersion": str(number)}}
                yield {"type": "MODIFIED" if new else "DELETED", "object": seen}
