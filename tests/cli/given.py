"""A provider whose agents' evidence is made up, and the commands run against it in this process."""

import json
import shlex
from datetime import timedelta
from unittest.mock import patch

from click.testing import CliRunner

from agent.api import timestamps
from agent.cli.main import cli
from agent.cli.shared.options import Common
from lab.tenants import Tenant, add_storage_classes, mount
from lab.verdicts import layout_evidence, patch_for
from tests.fake.server import FakeApi, FakeKube

OWNER = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "set", "uid": "set", "controller": True}


def ago(minutes):
    return timestamps.stamp(timestamps.now() - timedelta(minutes=minutes))


class Site:
    """`vms` gives each node's hypervisor. Those named s1, s2 and so on run OSDs."""

    def __init__(self, vms, slow=("pve3",)):
        self.kube, self.vms, self.slow = FakeKube(), dict(vms), slow
        add_storage_classes(self.kube)
        self.tenant = Tenant(self.kube)
        for name in vms:
            self.kube.add_node(name, cpu="16")
            self.report(name)

    def report(self, name, fault="", degraded="", **changes):
        storage = {each: on for each, on in self.vms.items() if each[0] == "s" and each[1:].isdecimal()}
        evidence = layout_evidence(name, self.vms[name], storage, self.slow) | changes
        if fault:
            evidence["fault"] = {"reason": fault, "message": "see Ceph"}
        written = patch_for(evidence["tier"], degraded, fault)
        notes = written["metadata"]["annotations"]
        notes["storage.node/evidence"] = json.dumps(json.loads(notes["storage.node/evidence"]) | evidence)
        self.kube.request("PATCH", f"/api/v1/nodes/{name}/status", written)

    def annotate(self, name, key, **document):
        text = json.dumps({"schemaVersion": 1, "node": name, **document})
        self.kube.merge(f"/api/v1/nodes/{name}", {"metadata": {"annotations": {f"storage.node/{key}": text}}})

    def past(self, name, *entries):
        """Each entry is so many minutes ago, a hypervisor, a tier, and perhaps further fields."""
        listed = [
            {"at": ago(at), "hypervisor": on, "tier": tier, **dict(*more)} for at, on, tier, *more in entries
        ]
        self.annotate(name, "history", pools={"default": listed})

    def database(self, name, node, cpu="1"):
        self.tenant.claim(name)
        bound = {"spec": {"volumeName": f"{self.tenant.name}-{name}"}, "status": {"phase": "Bound"}}
        self.kube.merge(f"{self.tenant.api}/persistentvolumeclaims/{name}", bound)
        self.tenant.pod(name, {"ownerReferences": [OWNER]}, cpu=cpu, nodeName=node, volumes=[mount(name)])

    def web(self, name, node, cpu):
        self.tenant.pod(name, {"ownerReferences": [OWNER]}, cpu=cpu, nodeName=node)

    def run(self, line, status=0):
        api = FakeApi(self.kube)
        api.namespace = self.tenant.name
        with patch.object(Common, "api", api):
            done = CliRunner().invoke(
                cli, shlex.split(line), prog_name="kubectl proximity", catch_exceptions=False
            )
        assert done.exit_code == status, done.output
        return done

    def said(self, line, status=0):
        """With its wrapping undone."""
        return " ".join(self.run(line, status).output.split())

    def answer(self, line):
        return json.loads(self.run(f"{line} -o json").stdout)
