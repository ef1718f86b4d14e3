"""A Pod, reduced to what decides where it can run and whether it may be moved."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from agent.kube import keys, resources, selectors
from agent.kube.api import Json
from agent.kube.classes import Volumes
from agent.kube.resources import Amounts
from agent.kube.selectors import Labels, NodeTerms, Selector, Toleration

PODS = "/api/v1/pods"
UNFINISHED = "status.phase!=Failed,status.phase!=Succeeded"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
# Annotations by which a pod asks other tools not to evict it. None stands for any value.
KEEP_OFF = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
    "descheduler.alpha.kubernetes.io/prefer-no-eviction": None,
}
DISPOSABLE = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
# Their data is elsewhere, or can be made again.
PORTABLE = {"persistentVolumeClaim", "configMap", "secret", "projected", "downwardAPI", "image"}
PORTABLE |= {"rbd", "cephfs", "nfs", "iscsi"}


class Owner(NamedTuple):
    kind: str
    name: str
    uid: str
    api_version: str = "apps/v1"


class PodTerm(NamedTuple):
    """One required term of pod affinity or anti-affinity."""

    selector: Selector
    topology: str
    namespaces: tuple[str, ...] = ()
    namespace_selector: Selector = selectors.NOTHING


class Spread(NamedTuple):
    selector: Selector
    topology: str
    max_skew: int
    min_domains: int = 1
    heeds_affinity: bool = True
    heeds_taints: bool = False


@dataclass(frozen=True, slots=True)
class Pod:
    namespace: str
    name: str
    uid: str
    labels: Labels = field(default_factory=dict)
    node: str = ""
    nominated: str = ""
    owner: Owner | None = None  # its controller
    created: str = ""
    ready: bool = False
    refused: bool = False  # the scheduler has found no node for it
    leaving: bool = False
    grace: int = 30
    priority: int = 0
    preempts: bool = True
    requests: Amounts = field(default_factory=dict)
    tolerations: tuple[Toleration, ...] = ()
    node_selector: Selector = ()
    node_terms: NodeTerms = ()
    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    spread: tuple[Spread, ...] = ()
    host_ports: frozenset[tuple[str, int]] = frozenset()
    volumes: Volumes = field(default=Volumes((), inline_ceph=False))
    puzzle: str = ""  # something in it whose effect on scheduling we cannot work out
    local_data: tuple[str, ...] = ()  # the volumes that would not come along
    consent: bool | None = None  # to being rescued, if it says either way
    pools_by_admission: bool = False  # its successor will be born with its pools' labels

    @classmethod
    def of(cls, raw: Json) -> "Pod":
        metadata, spec, status = raw["metadata"], raw["spec"], raw.get("status") or {}
        namespace, labels, notes = (
            metadata["namespace"],
            metadata.get("labels") or {},
            metadata.get("annotations") or {},
        )
        affinity = spec.get("affinity") or {}
        conditions = {each["type"]: each for each in status.get("conditions") or ()}
        owners = (each for each in metadata.get("ownerReferences") or () if each.get("controller"))
        return cls(
            namespace,
            metadata["name"],
            metadata["uid"],
            labels,
            node=spec.get("nodeName", ""),
            nominated=status.get("nominatedNodeName", ""),
            owner=next((Owner(o["kind"], o["name"], o["uid"], o["apiVersion"]) for o in owners), None),
            created=metadata.get("creationTimestamp") or "",
            ready=conditions.get("Ready", {}).get("status") == "True",
            refused=conditions.get("PodScheduled", {}).get("reason") == "Unschedulable",
            leaving="deletionTimestamp" in metadata,
            grace=spec.get("terminationGracePeriodSeconds", 30),
            priority=spec.get("priority", 0),
            preempts=spec.get("preemptionPolicy") != "Never",
            requests=resources.requests(spec, status),
            tolerations=tuple(map(Toleration.of, spec.get("tolerations") or ())),
            node_selector=selectors.of_labels(spec.get("nodeSelector") or {}),
            node_terms=selectors.node_terms((affinity.get("nodeAffinity") or {}).get(REQUIRED)),
            affinity=tuple(_terms(affinity.get("podAffinity"), namespace)),
            anti_affinity=tuple(_terms(affinity.get("podAntiAffinity"), namespace)),
            spread=tuple(_spread(spec, labels)),
            host_ports=frozenset(_host_ports(spec)),
            volumes=Volumes.of(raw),
            puzzle=_puzzle(spec),
            local_data=tuple(_local_data(spec, notes)),
            consent=_consent({**labels, **notes}),
            pools_by_admission="storage.node/claim-pools" in notes,
        )

    @property
    def title(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def path(self) -> str:
        return f"/api/v1/namespaces/{self.namespace}/pods/{self.name}"

    @property
    def precedence(self) -> tuple[int, str, str]:
        """Sorts as the scheduler's queue does, and alike for every copy of `steer`."""
        return -self.priority, self.created, self.uid

    @property
    def tied_to_its_node(self) -> bool:
        return self.owner is not None and self.owner.kind in ("DaemonSet", "Node")

    def subject(self) -> dict[str, str]:
        """As an Event names it."""
        return {"kind": "Pod", "namespace": self.namespace, "name": self.name, "uid": self.uid}


def _terms(raw: Json | None, own_namespace: str) -> Iterator[PodTerm]:
    for term in (raw or {}).get(REQUIRED) or ():
        chosen = term.get("namespaceSelector")
        named = tuple(term.get("namespaces") or ([own_namespace] if chosen is None else []))
        yield PodTerm(
            selectors.of_raw(term.get("labelSelector")), term["topologyKey"], named, selectors.of_raw(chosen)
        )


def _spread(spec: Json, labels: Labels) -> Iterator[Spread]:
    for each in spec.get("topologySpreadConstraints") or ():
        if each["whenUnsatisfiable"] == "DoNotSchedule":
            shared = {key: labels[key] for key in each.get("matchLabelKeys") or () if key in labels}
            yield Spread(
                (*selectors.of_raw(each.get("labelSelector")), *selectors.of_labels(shared)),
                each["topologyKey"],
                each["maxSkew"],
                each.get("minDomains") or 1,
                heeds_affinity=each.get("nodeAffinityPolicy") != "Ignore",
                heeds_taints=each.get("nodeTaintsPolicy") == "Honor",
            )


def _host_ports(spec: Json) -> Iterator[tuple[str, int]]:
    for container in (*spec["containers"], *(spec.get("initContainers") or ())):
        for port in container.get("ports") or ():
            if port.get("hostPort"):
                yield port.get("protocol", "TCP"), port["hostPort"]


def _puzzle(spec: Json) -> str:
    if spec.get("schedulerName", "default-scheduler") != "default-scheduler":
        return "another scheduler places it"
    if spec.get("resourceClaims"):
        return "it claims devices"
    return "it has scheduling gates" if spec.get("schedulingGates") else ""


def _local_data(spec: Json, notes: Mapping[str, str]) -> Iterator[str]:
    disposable = notes.get(DISPOSABLE, "").split(",")
    for volume in spec.get("volumes") or ():
        in_memory = (volume.get("emptyDir") or {}).get("medium")
        csi = volume.get("csi") or {}
        portable = PORTABLE & volume.keys() or in_memory or csi.get("readOnly")
        if not portable and volume["name"] not in disposable:
            yield volume["name"]


def _consent(said: Mapping[str, str]) -> bool | None:
    if keys.RESCUE in said:
        return said[keys.RESCUE].lower() == "true"
    return (
        False if any(key in said and value in (None, said[key]) for key, value in KEEP_OFF.items()) else None
    )
