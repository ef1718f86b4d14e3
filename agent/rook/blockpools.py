"""Rook's CephBlockPools: where they put their data, and what the chart asks for the probe pool."""

from dataclasses import dataclass

from agent.api.stored import Stored
from agent.kube.api import MERGE, Api, Json
from agent.rook.rook_cluster import api_path, listed

REQUEST = "storage.node/placement"  # written by the chart
PLACED = "storage.node/placed"  # who chose the placement, if the operator did not: `chart` or `prepare`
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

    @property
    def names_osds(self) -> bool:
        return bool(self.tenant_pool or self.crush_root or self.device_class)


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
            rule=parameters.get("crush_rule", ""),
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


def fetch_all(api: Api, namespace: str) -> list[BlockPool]:
    return [BlockPool.of(raw) for raw in listed(api, "cephblockpools", namespace)]


def alter(api: Api, namespace: str, pool: BlockPool, change: PoolChange) -> None:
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
    body = {"metadata": {"resourceVersion": pool.version, "annotations": notes}, "spec": spec}
    api.call("PATCH", f"{api_path('cephblockpools', namespace)}/{pool.name}", body, content_type=MERGE)
