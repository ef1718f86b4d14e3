"""What a survey asks of Rook and Kubernetes. Pure. It is the chart in small, under names of its own."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from agent.config import load
from agent.config.schema import Config
from agent.config.values import Values
from agent.controller import placeholder_pods
from agent.kube.api import Json
from agent.rook import blockpools, discovery, placement
from agent.rook.blockpools import BlockPool
from agent.rook.placement import Count
from agent.rook.tenants import Shape, Tenants
from agent.rules.inputs import MAIN_POOL
from probes.ceph.image import agent_caps

NAME = "storage-proximity-survey"
WRITER = f"{NAME}-prepare"
MIN_GROUPS, GROUPS_PER_HOST = 32, 8
MAX_POD = 900
PULL_POLICIES = {each.lower(): each for each in ("Always", "IfNotPresent", "Never")}


class SurveyPool(NamedTuple):
    """A probe pool that is made for one survey."""

    name: str
    classes: Sequence[str]
    shape: Shape
    groups: int

    @property
    def in_ceph(self) -> str:
        return NAME if self.name == MAIN_POOL else f"{NAME}-{self.name}"


def pools(values: Values, existing: Sequence[BlockPool], tenants: Tenants, count: Count) -> list[SurveyPool]:
    """One for each set of OSDs that a storage class uses. Raises Unplaceable."""
    request = placement.requested(values.rook, existing)
    first = placement.of_first_pool(request, tenants, {}, None, count)
    if not tenants.pools:
        placement.check_fits(first.placement, tenants.cluster, count)

    def pool(name: str, classes: Sequence[str], shape: Shape) -> SurveyPool:
        hosts = count(shape.placement.steps(tenants.cluster.crush_root).takes[0], "host")
        groups = min(placement.power_of_two(max(MIN_GROUPS, GROUPS_PER_HOST * hosts)), placement.MAX_GROUPS)
        return SurveyPool(name, classes, shape, groups)

    found = [pool(MAIN_POOL, (), first)]
    for name, classes in discovery.by_pool(discovery.pools_by_class(tenants, first.steps, {})).items():
        if shape := placement.of_additional_pool(classes, tenants):
            found.append(pool(name, classes, shape))
    return found


def split(image: str) -> tuple[str, str]:
    """A repository may name a port."""
    repository, colon, tag = image.rpartition(":")
    return (repository, tag) if colon and "/" not in tag else (image, "")


def _present(part: Any) -> Any:
    return {k: _present(v) for k, v in part.items() if v is not None} if isinstance(part, dict) else part


@dataclass(frozen=True)
class Blueprint:
    """Every object that a survey needs, worked out before any is made."""

    image: str
    values: Values
    config: Config  # from the values
    pools: Sequence[SurveyPool]  # none with external Ceph, whose pool and keys the operator has made
    prepares: bool

    def files(self) -> Json:
        """A ConfigMap. Whoever creates it has the one survey that may run."""
        files = {"probe.yaml": self._file(writer=False), "prepare.yaml": self._file(writer=True)}
        # A later `survey --remove` needs the pod that takes the images out.
        undo = (
            {"undo.json": json.dumps(self.pod("", "prepare", "--remove", "--wait=35"))}
            if self.prepares
            else {}
        )
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": NAME}, "data": files | undo}

    def of_rook(self) -> Iterator[Json]:
        if not self.pools:
            return
        names, rook = [pool.in_ceph for pool in self.pools], {"apiVersion": "ceph.rook.io/v1"}
        for pool in self.pools:
            spec = _present(pool.shape.placement.patch(crush_updates=False)) | {"quotas": {"maxSize": "4Gi"}}
            spec["parameters"] |= {"pg_autoscale_mode": "off", "pg_num": str(pool.groups)}
            if pool.shape.rule:
                spec["parameters"]["crush_rule"] = pool.shape.rule
            metadata = {"name": pool.in_ceph, "annotations": {blockpools.FORCE_DELETION: "true"}}
            yield rook | {"kind": "CephBlockPool", "metadata": metadata, "spec": spec}
        reader = agent_caps(*names, writes=self.config.probes.writes)
        writer = reader | {"osd": ", ".join(f"allow rwx pool={name}" for name in names)}
        for name, caps in ((NAME, reader), (WRITER, writer)):
            yield rook | {"kind": "CephClient", "metadata": {"name": name}, "spec": {"caps": caps}}

    def _file(self, writer: bool) -> str:
        document, external = load.effective(self.config), self.values.external
        ceph = {"keyFile": "/etc/storage-proximity-key/userKey", "image": self.config.ceph.image}
        if self.pools:
            where = {"pool": NAME, "monitorsFile": "/etc/storage-proximity-monitors/data"}
            document["ceph"] = ceph | where | {"user": WRITER if writer else NAME}
            document["pools"] = [
                {"name": p.name, "pool": p.in_ceph, "storageClasses": p.classes} for p in self.pools[1:]
            ]
        else:
            user = external.prepare_user if writer else self.config.ceph.user
            document["ceph"] = ceph | {
                "pool": self.config.ceph.pool,
                "monitors": external.monitors,
                "user": user,
            }
        for key in ("file", "fwCfgFile", "hypervFile"):
            document["identity"][key] = f"/host{document['identity'][key]}"
        # The pod has no access to Kubernetes, so the command reads that label itself.
        document["identity"]["sources"] = [
            each for each in self.config.identity.sources if each != "node-label"
        ]
        return json.dumps({key: document[key] for key in document if key not in ("steering", "metrics")})

    def _volumes(self, writer: bool) -> dict[str, Json]:
        """By where they are mounted."""
        external, identity = self.values.external, self.config.identity
        secret = external.prepare_secret_name if writer else external.secret_name
        secret = f"rook-ceph-client-{WRITER if writer else NAME}" if self.pools else secret
        file = {"key": "prepare.yaml" if writer else "probe.yaml", "path": "config.yaml"}
        volumes: dict[str, Json] = {
            "/etc/storage-proximity": {"configMap": {"name": NAME, "items": [file]}},
            "/etc/storage-proximity-key": {"secret": {"secretName": secret}},
        }
        if self.pools:
            volumes["/etc/storage-proximity-monitors"] = {"configMap": {"name": "rook-ceph-mon-endpoints"}}
        if writer:
            return volumes
        if self.values.identity_secret_name:
            volumes["/etc/storage-proximity-identity"] = {
                "secret": {"secretName": self.values.identity_secret_name}
            }
        for path in filter(None, (identity.needs(name).host_path for name in identity.sources)):
            volumes[f"/host{path}"] = {"hostPath": {"path": path}}
        return volumes

    def pod(self, node: str, *arguments: str) -> Json:
        writer = arguments[0] == "prepare"
        volumes = list(enumerate(self._volumes(writer).items()))
        # As the agent runs: Kubernetes gives an added capability only to root.
        as_agent = {
            "runAsUser": 0,
            "runAsNonRoot": False,
            "capabilities": {"drop": ["ALL"], "add": ["NET_RAW"]},
        }
        container = {
            "name": arguments[0],
            "image": self.image,
            "imagePullPolicy": PULL_POLICIES.get(self.values.image.pull_policy.lower(), "IfNotPresent"),
            "args": arguments,
            "resources": {
                "limits": {"memory": "256Mi"},
                "requests": {"memory": "0"},
            },  # a full node takes it too
            "securityContext": placeholder_pods.RESTRICTED | ({} if writer else as_agent),
            "volumeMounts": [
                {"name": f"v{n}", "mountPath": path, "readOnly": True} for n, (path, _) in volumes
            ],
        }
        spec = {
            "nodeName": node,
            "hostNetwork": True,
            "dnsPolicy": "Default",
            "restartPolicy": "Never",
            "activeDeadlineSeconds": MAX_POD,
            "terminationGracePeriodSeconds": 0,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "tolerations": [{"operator": "Exists"}],
            "imagePullSecrets": [{"name": name} for name in self.values.image_pull_secrets],
            "containers": [container],
            "volumes": [{"name": f"v{n}", **source} for n, (_, source) in volumes],
        }
        return {"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": f"{NAME}-"}, "spec": spec}
