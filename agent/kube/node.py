"""A Node, reduced to what we use."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from urllib.parse import quote

from agent.api import keys
from agent.api.overrides import Reassess, StoredOverride
from agent.api.reads import Reads
from agent.api.record import Record, as_hypervisor
from agent.api.timestamps import stamp
from agent.kube import resources
from agent.kube.api import AT_ONCE, NODES, Api, Json
from agent.rules.inputs import MAIN_POOL, Override, Peer
from agent.rules.nearness import Nearness, Tier
from agent.rules.outputs import CONDITION_TYPES, PROBE_FAILED, REMOTE, Condition, Status
from probes.hypervisors.names import same_host
from probes.hypervisors.source import Machine
from probes.text import printable


@dataclass(frozen=True)
class Node:
    """A Node's labels, and our own taints, conditions and annotations on it, as they stand for one pool."""

    name: str
    version: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str]  # ours only
    taints: Mapping[str, str]  # ours only: key -> effect
    conditions: Mapping[str, Condition]  # the agent's
    ready: bool
    cordoned: bool
    has_foreign_hard_taint: bool  # by someone else's hard taint
    uuid: str
    provider_id: str
    record: Record | None
    heartbeat: datetime | None
    # Taints are one atomic list, so a write must send everyone's back exactly as they came.
    raw_taints: tuple[Json, ...] = field(repr=False)
    allocatable: resources.Amounts = field(repr=False)
    pool: str = MAIN_POOL  # the one that its tier, conditions and record describe
    reads: Reads | None = None
    shared_hypervisor: Condition | None = None

    @classmethod
    def of(cls, raw: Json) -> "Node":
        metadata, spec, status = raw["metadata"], raw.get("spec", {}), raw.get("status", {})
        annotations = {k: v for k, v in (metadata.get("annotations") or {}).items() if k in keys.ANNOTATIONS}
        taints = spec.get("taints") or []
        conditions = {condition["type"]: condition for condition in status.get("conditions") or []}
        beat = conditions.get(REMOTE, {}).get("lastHeartbeatTime")
        shared = conditions.get(keys.SHARED_HYPERVISOR)
        return cls(
            name=metadata["name"],
            version=metadata["resourceVersion"],
            labels=metadata.get("labels") or {},
            annotations=annotations,
            taints={taint["key"]: taint["effect"] for taint in taints if taint["key"] in keys.TAINTS},
            conditions={kind: _condition(conditions[kind]) for kind in CONDITION_TYPES if kind in conditions},
            ready=conditions.get("Ready", {}).get("status") == "True",
            cordoned=bool(spec.get("unschedulable")),
            has_foreign_hard_taint=any(
                t["key"] not in keys.TAINTS and t["effect"] != "PreferNoSchedule" for t in taints
            ),
            uuid=status.get("nodeInfo", {}).get("systemUUID", ""),
            provider_id=spec.get("providerID", ""),
            record=Record.of(metadata["name"], annotations),
            heartbeat=datetime.fromisoformat(beat) if beat else None,
            raw_taints=tuple(taints),
            allocatable=resources.amounts(status.get("allocatable")),
            reads=Reads.on(metadata["name"], annotations),
            shared_hypervisor=_condition(shared) if shared else None,
        )

    @property
    def pools(self) -> list[str]:
        return list(self.record.by_pool()) if self.record else [MAIN_POOL]

    def for_pool(self, pool: str) -> "Node":
        """This Node as it would be if that pool were ceph.pool."""
        if pool == self.pool:
            return self
        saved = self.record.pools.get(pool) if self.record else None
        if saved and self.record:
            saved = saved.model_copy(update={"time": self.record.time, "sources": self.record.sources})
        labels = {key: value for key, value in self.labels.items() if key not in (keys.TIER, keys.DEGRADED)}
        for key in (keys.TIER, keys.DEGRADED):
            if value := self.labels.get(keys.of_pool(key, pool)):
                labels[key] = value
        conditions = {
            each.type: _condition(each.model_dump()) for each in (saved.conditions if saved else ())
        }
        return replace(
            self,
            pool=pool,
            record=saved,
            labels=labels,
            conditions=self.conditions if self.silent else conditions,
        )

    @property
    def tier(self) -> Tier | None:
        """From the evidence where there is some, since another tool may have wiped the labels."""
        if self.record:
            return self.record.pinned or self.record.tier
        return next((tier for tier in Tier if self.labels.get(keys.TIER) == tier), None)

    @property
    def degraded(self) -> bool:
        return bool(self.record.degraded) if self.record else keys.DEGRADED in self.labels

    @property
    def silent(self) -> bool:
        return REMOTE in self.conditions and self.conditions[REMOTE].reason == keys.SILENT

    @property
    def nearness(self) -> Nearness:
        record = self.record
        has_moved = record is not None and record.placing == "left"
        return Nearness(
            tier=self.tier,
            degraded=self.degraded,
            earned_taint=bool(record and record.degraded and record.degraded.closes),
            is_current=self.ready and not self.silent and not has_moved,
        )

    @property
    def probe_failure(self) -> str | None:
        """Why its agent cannot read the pool."""
        condition = self.conditions.get(PROBE_FAILED)
        return condition.reason if condition and condition.status is Status.TRUE else None

    def _stored_hold(self, key: str) -> StoredOverride | None:
        hold = StoredOverride.parse(self.annotations.get(key))
        return None if hold and key == keys.PIN and hold.tier in (None, Tier.ENABLED) else hold

    def ignored_holds(self) -> list[str]:
        return [
            key for key in (keys.PIN, keys.PAUSE) if key in self.annotations and not self._stored_hold(key)
        ]

    def hold(self, key: str) -> StoredOverride | None:
        hold = self._stored_hold(key)
        return hold if hold and hold.active() and hold.pool in ("", self.pool) else None

    def override(self) -> Override:
        pin, pause = self.hold(keys.PIN), self.hold(keys.PAUSE)
        which = f" for pool {printable(pin.pool, 40)}" if pin and pin.pool else ""
        notes = [
            f"{what} until {stamp(hold.until)}: {printable(hold.reason, 200)}"
            for what, hold in ((f"pinned to {pin and pin.tier}{which}", pin), ("paused", pause))
            if hold
        ]
        asked = Reassess.parse(self.annotations.get(keys.REASSESS))
        return Override(
            pin=pin.tier if pin else None,
            paused=pause is not None,
            note="; ".join(notes),
            reassess=asked.id if asked else "",
            read_location=self.reads.rbd_location if self.reads else "",
        )

    @property
    def guest(self) -> str:
        """What the hypervisor calls this VM, such as proxmox:104, if a source has said."""
        return self.record.guest if self.record else ""

    def machine(self) -> Machine:
        return Machine(self.name, self.uuid, self.provider_id, self.labels)

    def peer(self) -> Peer:
        """The node as the rules of another node's agent see it."""
        bare = Peer(
            name=self.name,
            tier=self.tier,
            degraded=self.degraded,
            earned_taint=self.nearness.earned_taint,
            alive=self.ready and not self.silent,
            schedulable=self.ready and not self.cordoned and not self.has_foreign_hard_taint,
        )
        return _with_evidence(bare, self.record) if self.record else bare


def _with_evidence(peer: Peer, record: Record) -> Peer:
    # Only a storage node's paths say anything of the links between OSD hosts.
    paths = record.paths if record.osd_hosts else ()
    return replace(
        peer,
        hypervisor=as_hypervisor(record.hypervisor),
        unpaused_hypervisor=as_hypervisor(record.unpaused.hypervisor) if record.unpaused else None,
        osd_hosts=record.osd_hosts,
        osd_addresses={path.host: path.address for path in paths if path.host in record.osd_hosts},
        cohosted_hosts=record.local_osd_hosts,
        uploads={path.host: path.upload_bits_per_second for path in paths if path.upload_bits_per_second},
        fast_hosts=record.fast_hosts() if record.osd_hosts and not peer.degraded else (),
        reaches_monitors=record.probes_known and not peer.degraded,
        self_reported_slow=record.slow_osd_hosts,
        witnessed_incidents=record.vouches,
        link_events=record.link_events,
    )


def _condition(raw: Json) -> Condition:
    status = next((status for status in Status if status == raw.get("status")), Status.UNKNOWN)
    return Condition(raw["type"], status, raw.get("reason", ""), raw.get("message", ""))


def classes_by_pool(nodes: Iterable[Node]) -> dict[str, tuple[str, ...]]:
    """The additional pools that the agents report, and their storage classes."""
    return {name: pool.storage_classes for n in nodes if n.record for name, pool in n.record.pools.items()}


def hypervisors(nodes: Sequence[Node]) -> dict[str, str]:
    """Of each node that knows its own, with one spelling for each."""
    names = sorted({node.record.place for node in nodes if node.record} - {""}, key=lambda n: (-len(n), n))
    spelled = {name: next(each for each in names if same_host(each, name)) for name in names}
    return {node.name: spelled[node.record.place] for node in nodes if node.record and node.record.place}


def path_of(name: str) -> str:
    return f"{NODES}/{quote(name, safe='')}"


def fetch(api: Api, name: str) -> Node:
    return Node.of(api.get(path_of(name)))


def fetch_all(api: Api) -> list[Node]:
    return [Node.of(raw) for raw in api.items(NODES, limit=AT_ONCE)]
