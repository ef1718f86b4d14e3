"""Rook's CephBlockPools: where they put their data, and what the chart asks for the probe pool."""

from dataclasses import dataclass
from typing import Literal

from agent.api.stored import Stored
from agent.kube.api import MERGE, Api, Json
from agent.rook.rook_cluster import api_path, listed
from probes.ceph.layout import Steps

REQUEST = "storage.node/placement"  # written by the chart
PLACED = "storage.node/placed"  # present unless the operator chose the placement
CLASSES = "storage.node/classes"  # written by `prepare`, on the first probe pool
FORCE_DELETION = "rook.io/force-deletion"
# For an erasure-coded pool, which needs at least three failure domains.
REPLICAS_FOR_ERASURE_CODE = 2


@dataclass(frozen=True)
class Placement:
    """Which OSDs a pool uses, and how its replicas are spread over them."""

    replicas: int  # 0 until the pool is placed
    failure_domain: str = "host"
    crush_root: str = ""
    device_class: str = ""
    hybrid: tuple[str, ...] = ()  # the primary's device class, then the other replicas'
    per_domain: int = 0
    sub_domain: str = ""
    min_size: str = ""

    @classmethod
    def of(cls, spec: Json) -> "Placement":
        replicated = spec.get("replicated") or {}
        hybrid = replicated.get("hybridStorage")
        coded = bool((spec.get("erasureCoded") or {}).get("dataChunks"))
        return cls(
            replicas=REPLICAS_FOR_ERASURE_CODE if coded else replicated.get("size", 0),
            failure_domain=spec.get("failureDomain") or "host",
            crush_root=spec.get("crushRoot") or "",
            device_class=spec.get("deviceClass") or "",
            hybrid=(hybrid["primaryDeviceClass"], hybrid["secondaryDeviceClass"]) if hybrid else (),
            per_domain=replicated.get("replicasPerFailureDomain", 0),
            sub_domain=replicated.get("subFailureDomain", ""),
            min_size="" if coded else (spec.get("parameters") or {}).get("min_size", ""),
        )

    def steps(self, default_root: str) -> Steps:
        """The rule that Rook makes for it."""
        root, domain = self.crush_root or default_root, self.failure_domain
        if self.hybrid:
            return Steps(tuple(f"{root}~{each}" for each in self.hybrid), (domain, domain))
        take = f"{root}~{self.device_class}" if self.device_class else root
        domains = (domain, self.sub_domain or "host") if self.per_domain > 1 else (domain,)
        return Steps((take,), domains)

    def patch(self, crush_updates: bool) -> Json:
        """Nulls, and not zeros, for what is unset: Rook drops those, which a GitOps tool sees as drift."""
        classes = dict(zip(("primaryDeviceClass", "secondaryDeviceClass"), self.hybrid, strict=False))
        return {
            "failureDomain": self.failure_domain,
            "crushRoot": self.crush_root or None,
            "deviceClass": self.device_class or None,
            "enableCrushUpdates": crush_updates or None,
            "replicated": {
                "size": self.replicas,
                "hybridStorage": classes or None,
                "replicasPerFailureDomain": self.per_domain or None,
                "subFailureDomain": self.sub_domain or None,
            },
            "parameters": {"min_size": self.min_size or None},
        }


class Request(Stored):
    """The chart's rook.tenantPool, rook.placement and rook.placementGroups."""

    tenant_pool: str = ""
    failure_domain: str = ""
    crush_root: str = ""
    device_class: str = ""
    replicas: int = 0
    placement_groups: int = 32

    def asks_the_same(self, other: "Request | None") -> bool:
        """Whether both ask for the same OSDs and replicas, whatever the number of placement groups."""
        aside = {"placement_groups"}
        return other is not None and self.model_dump(exclude=aside) == other.model_dump(exclude=aside)

    @property
    def names_osds(self) -> bool:
        return bool(self.tenant_pool or self.crush_root or self.device_class)


class ClassPools(Stored):
    """The probe pool that each storage class calls for, by the rules that Ceph really uses.

    `doctor` and the chart read this, since they have no Ceph key. A pool named here may not exist yet.
    """

    schema_version: Literal[1]
    pools: dict[str, str]  # By storage class.


def rule_parameter(spec: Json) -> str:
    """The CRUSH rule that a pool is told to use, in place of the one that Rook makes."""
    return str((spec.get("parameters") or {}).get("crush_rule", ""))


@dataclass(frozen=True)
class BlockPool:
    """A CephBlockPool: a tenants' pool, or one of our probe pools."""

    name: str
    placement: Placement
    version: str = ""
    ours: bool = False
    built_in: bool = False  # such as .mgr
    terminating: bool = False
    ready: bool = False  # Rook has applied the spec as it is now
    request: Request | None = None
    placed: bool = False
    groups: int = 0
    rule: str = ""  # one that it is told to use, in place of the rule that Rook made
    force_deletion: bool = False
    class_pools: ClassPools | None = None

    @property
    def is_tenants(self) -> bool:
        return self.placement.replicas > 0 and not (self.ours or self.built_in or self.terminating)

    @classmethod
    def of(cls, raw: Json) -> "BlockPool":
        metadata, spec, status = raw["metadata"], raw.get("spec") or {}, raw.get("status") or {}
        notes, parameters = metadata.get("annotations") or {}, spec.get("parameters") or {}
        groups = parameters.get("pg_num", "")
        return cls(
            name=metadata["name"],
            placement=Placement.of(spec),
            version=metadata["resourceVersion"],
            ours=(metadata.get("labels") or {}).get("app.kubernetes.io/name") == "storage-proximity",
            built_in=bool(spec.get("name")),
            terminating="deletionTimestamp" in metadata,
            ready=(status.get("phase"), status.get("observedGeneration"))
            == ("Ready", metadata["generation"]),
            request=Request.parse(notes.get(REQUEST)),
            placed=PLACED in notes,
            groups=int(groups) if groups.isdecimal() else 0,
            rule=rule_parameter(spec),
            class_pools=ClassPools.parse(notes.get(CLASSES)),
            force_deletion=notes.get(FORCE_DELETION) == "true",
        )


@dataclass(frozen=True)
class PoolChange:
    """What to alter in the probe pool. None leaves a part alone."""

    placement: Placement | None = None
    crush_updates: bool = False
    groups: int | None = None
    rule: str | None = None
    force_deletion: bool | None = None
    class_pools: ClassPools | None = None


def fetch_all(api: Api, namespace: str) -> list[BlockPool]:
    return [BlockPool.of(raw) for raw in listed(api, "cephblockpools", namespace)]


def alter(api: Api, namespace: str, pool: BlockPool, change: PoolChange) -> BlockPool:
    notes: Json = {}
    spec: Json = {"parameters": {}}
    if change.placement:
        notes[PLACED], spec = "prepare", change.placement.patch(change.crush_updates)
    if change.groups:
        spec["parameters"]["pg_num"] = str(change.groups)
    if change.rule is not None:
        spec["parameters"]["crush_rule"] = change.rule or None
    if change.force_deletion is not None:
        notes[FORCE_DELETION] = "true" if change.force_deletion else None
    if change.class_pools:
        notes[CLASSES] = change.class_pools.text()
    body = {"metadata": {"resourceVersion": pool.version, "annotations": notes}, "spec": spec}
    path = f"{api_path('cephblockpools', namespace)}/{pool.name}"
    return BlockPool.of(api.call("PATCH", path, body, content_type=MERGE))
