"""The annotation storage.node/evidence, in which an agent says what it has found.

Other agents, `steer` and the commands read it as a `Record`. checkpoint.py has the further fields that only
the same agent reads, after a restart. docs/reference.md describes the annotation. The fields' names are the
stored keys, so they keep the words of the first release.
"""

from collections.abc import Callable, Mapping
from typing import Literal, Self

from pydantic import (
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from agent.api import keys
from agent.api.stored import STORED, Stored
from agent.api.timestamps import Moment
from agent.rules.inputs import MAIN_POOL, Effect
from agent.rules.nearness import Tier
from agent.rules.thresholds import misses_thresholds
from probes.results import Durability, Hypervisor


class StoredHypervisor(Stored):
    """A hypervisor's name, and its LLDP chassis id if that is known."""

    name: str
    chassis: str | None = None


def as_hypervisor(stored: StoredHypervisor | None) -> Hypervisor | None:
    return Hypervisor(stored.name, stored.chassis) if stored else None


class PathFigures(Stored):
    """The latest measurements of the path to one OSD host."""

    host: str
    address: str
    rtt_seconds: float | None = None
    loss_ratio: float | None = None
    read_latency_seconds: float | None = None
    throughput_bits_per_second: float | None = None
    at_most_bits_per_second: float | None = None
    upload_bits_per_second: float | None = None
    read_at: Moment | None = None

    @property
    def speed(self) -> float | None:
        """In the slower direction."""
        rates = self.throughput_bits_per_second, self.upload_bits_per_second, self.at_most_bits_per_second
        return min(filter(None, rates), default=None)

    def is_fast(self, min_throughput: float, max_latency: float) -> bool | None:
        """None if the figures do not tell, since only a run of fio can show that a path is fast."""
        if misses_thresholds(self.speed, self.rtt_seconds, min_throughput, max_latency):
            return False
        return True if self.throughput_bits_per_second else None


class VolumeFigures(Stored):
    """What a tenant's volume gets on the node, by the last run of fio over all OSD hosts."""

    measured_at: Moment | None = None
    read_bits_per_second: float | None = None
    write_bits_per_second: float | None = None
    write_latency_seconds: float | None = None
    write_at_most_bits_per_second: float | None = None
    replicas: int = 0
    problem: str = ""
    read_location: str = ""  # The OSD host that read affinity preferred, if any.
    local_read_share: float | None = None


class Route(Stored):
    """The interface that leads to the slowest OSD host, and the NICs that the node could use instead."""

    interface: str
    bits_per_second: float | None = None  # As the driver reports it. A virtual NIC often reports none.
    other_nics: dict[str, float | None] = Field(default={})


class StoredCondition(Stored):
    """One of an additional pool's conditions. Only the first pool's are real Node conditions."""

    type: str
    status: str
    reason: str
    message: str


class Degraded(Stored):
    """One fault on the path to one OSD host. Other agents read it to act as its witnesses."""

    id: str
    reason: str  # 0.1.0 drops a whole record whose reason is not a Symptom that it knows
    host: str
    address: str
    port: int
    message: str
    confirmed: bool = False  # it has earned the taint
    phase: str = ""
    others_traffic: bool = False  # so that taint is soft, and there is no fence

    @property
    def closes(self) -> bool:
        """Whether it has earned a fence or a hard taint."""
        return self.confirmed and not self.others_traffic


class StoredProof(Stored):
    """Whether the path to one OSD host has been shown fast or slow, and whether that must be shown again."""

    grade: str
    stale: bool = False


class ProbeFault(Stored):
    """Why the agent cannot measure the pool, as the StorageProbeFailed condition says it."""

    reason: str
    message: str


class Unpaused(Stored):
    """What a node would show, but for a pause."""

    tier: Tier | None = None
    hypervisor: StoredHypervisor | None = None
    degraded: str = ""  # the reason


class Limits(Stored):
    """The thresholds that the agent was held to, so that a reader needs no copy of its config."""

    min_throughput_bits_per_second: float
    max_latency_seconds: float
    max_loss_ratio: float
    recovery_delay_seconds: float
    effect: Effect

    def is_slow(self, rate: float) -> bool:
        return misses_thresholds(rate, None, self.min_throughput_bits_per_second, self.max_latency_seconds)

    def is_fast(self, path: PathFigures) -> bool | None:
        return path.is_fast(self.min_throughput_bits_per_second, self.max_latency_seconds)


class Record(Stored):
    """A node's public status: the part of its evidence that other agents, `steer` and the commands read."""

    schema_version: Literal[1]
    time: Moment
    node: str = ""  # Whose evidence it is, since annotations get copied.

    # The verdict.
    tier: Tier | None = None  # By the evidence.
    pinned: Tier | None = None
    unpaused: Unpaused | None = None
    placing: Literal["open", "left"] | None = None
    waiting_for: str = ""
    held_back: str = ""
    limits: Limits | None = None

    # Where the node is.
    hypervisor: StoredHypervisor | None = None
    guest: str = ""
    bare_metal: bool = False
    source: str = ""
    sources: dict[str, str] = Field(default={})
    conflict: str = ""
    link_events: int = 0  # On a storage node that knows no hypervisor, each may have been a migration.

    # Where the pool's OSD hosts are.
    osd_hosts: tuple[str, ...] = ()
    local_osd_hosts: tuple[str, ...] = ()
    local_unsure: bool = False  # Only some of those are local, and it is not known which.
    osd_host_count: int = 0
    homes: dict[str, StoredHypervisor] = Field(default={})
    durability: Durability | None = None  # In the first pool's record, on the nodes beside its OSDs.

    # What was measured.
    paths: tuple[PathFigures, ...] = ()
    proofs: dict[str, StoredProof] = Field(default={})
    slow_links: tuple[str, ...] = ()
    cluster_network: bool = False
    volume: VolumeFigures | None = None
    route: Route | None = None

    # What is faulty, and which faults of other nodes this one has confirmed as a witness.
    degraded: Degraded | None = None
    also_degraded: tuple[Degraded, ...] = ()
    fault: ProbeFault | None = None
    probes_known: bool = False
    slow_osd_hosts: tuple[str, ...] = ()
    blocked_pools: tuple[str, ...] = ()  # Tenants' Ceph pools that have fewer copies up than min_size.
    stall_seconds: float | None = None  # The slowest recent 4k read from an OSD host that stalls.
    vouches: tuple[str, ...] = ()

    # The first pool's record holds those of the additional pools, and only they have the last two fields.
    pools: dict[str, Self] = Field(default={})
    storage_classes: tuple[str, ...] = ()
    conditions: tuple[StoredCondition, ...] = ()

    @classmethod
    def of(cls, node: str, annotations: Mapping[str, str]) -> Self | None:
        saved = cls.parse(annotations.get(keys.EVIDENCE))
        return saved if saved and saved.node in ("", node) else None

    @field_validator("*", mode="wrap")
    @classmethod
    def _pass_over_novelty(
        cls, value: object, validate: Callable[[object], object], info: ValidationInfo
    ) -> object:
        """A stored value from a later release costs only its own field. What we build is checked strictly."""
        try:
            return validate(value)
        except ValidationError:
            field = cls.model_fields[str(info.field_name)]
            if field.is_required() or info.context != STORED:
                raise
            return field.get_default()

    @property
    def place(self) -> str:
        """The hypervisor that the node is on now, whatever a pause holds."""
        host = self.unpaused.hypervisor if self.unpaused else self.hypervisor
        return host.name if host else ""

    def fast_hosts(self) -> tuple[str, ...]:
        """The OSD hosts that are beside the node, or proven fast from it."""
        proven = (host for host, proof in self.proofs.items() if proof.grade == "fast" and not proof.stale)
        return *self.local_osd_hosts, *proven

    @property
    def actual_tier(self) -> Tier | None:
        """The tier that the node would show, if no pause held its verdict."""
        return self.unpaused.tier if self.unpaused else self.pinned or self.tier

    @property
    def spans_a_slow_link(self) -> bool:
        """Whether the node is near storage, and yet some OSD host is a slow link away."""
        is_near = self.actual_tier not in (None, Tier.REMOTE) and self.actual_tier is self.tier
        return is_near and any(proof.grade == "slow" and not proof.stale for proof in self.proofs.values())

    def deciding_paths(self) -> list[PathFigures]:
        """Those whose speed the tier rests on."""
        local = () if self.unpaused and self.unpaused.tier is not self.tier else self.local_osd_hosts
        if not local and not self.unpaused and self.tier is Tier.NETWORK:
            slow = [host for host, proof in self.proofs.items() if proof.grade == "slow"]
            return [path for path in self.paths if path.host not in slow]
        return [path for path in self.paths if not local or path.host in local]

    @property
    def degradations(self) -> tuple[Degraded, ...]:
        """Every fault of the node's paths, the gravest first."""
        return (self.degraded, *self.also_degraded) if self.degraded else ()

    def by_pool(self) -> dict[str, Self]:
        """The record of each pool, so that a reader need not know that the first is stored apart."""
        return {MAIN_POOL: self, **self.pools}

    @classmethod
    def of_pools(cls, records: Mapping[str, Self]) -> Self:
        """The reverse of `by_pool`."""
        additional = {pool: each for pool, each in records.items() if pool != MAIN_POOL}
        return records[MAIN_POOL].model_copy(update={"pools": additional})
