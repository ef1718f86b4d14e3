"""What policy is given. Times are monotonic seconds on this node; no rule compares two nodes' clocks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from probes.results import Bound, Check, Endpoint, Fault, Hypervisor, Link, Read, Sighting


class Tier(StrEnum):
    ENABLED = "enabled"
    LOCAL = "local"
    NETWORK = "network"
    REMOTE = "remote"


NEAR = (Tier.ENABLED, Tier.LOCAL, Tier.NETWORK)


class Effect(StrEnum):
    NONE = "None"
    SOFT = "PreferNoSchedule"
    HARD = "NoSchedule"


class Symptom(StrEnum):
    """Why a path is degraded, the gravest first."""

    UNREACHABLE = "Unreachable"
    PACKET_LOSS = "PacketLoss"
    MTU_BLACK_HOLE = "MTUBlackHole"
    HIGH_LATENCY = "HighLatency"
    LOW_THROUGHPUT = "LowThroughput"

    @property
    def is_slowness(self) -> bool:
        return self in (Symptom.HIGH_LATENCY, Symptom.LOW_THROUGHPUT)


@dataclass(frozen=True)
class Rules:
    min_throughput: float
    max_latency: float
    max_loss: float
    recovery_delay: float
    effect: Effect
    max_degraded: float
    identity_hold: float
    identity_conflict: float
    identity_wait: float
    storage_hypervisors: tuple[str, ...] = ()  # they run some OSD host, but which is not known
    storage_homes: Mapping[str, str] = field(default_factory=dict)  # OSD host -> hypervisor


@dataclass(frozen=True)
class Path:
    """Everything measured about one OSD host. Sequences are oldest first."""

    host: str
    address: str
    own: bool = False  # its OSDs run on this node
    up: bool = True  # Ceph's map has at least one of its OSDs up
    down: tuple[int, ...] = ()
    readable: bool = True  # the probe image has an object on it
    uncovered: bool = False
    link: Link | None = None
    checks: tuple[Check, ...] = ()
    full_size_lost_at: float | None = None  # when full-size pings began to vanish
    bound: Bound | None = None
    reads: tuple[Read, ...] = ()
    failed_reads: tuple[Fault, ...] = ()  # those since the last that worked


@dataclass(frozen=True)
class Evidence:
    node: str
    sightings: tuple[Sighting, ...] = ()  # in order of rank
    paths: tuple[Path, ...] = ()  # empty until the OSD hosts are known
    fault: Fault | None = None  # why Ceph's map or image cannot be used
    has_key: bool = True  # False under `probe --osd`


@dataclass(frozen=True)
class Peer:
    """Another node, as its agent and Kubernetes describe it."""

    name: str
    tier: Tier | None
    hypervisor: Hypervisor | None = None
    osd_hosts: tuple[str, ...] = ()
    slow_osd_hosts: tuple[str, ...] = ()
    vouches: tuple[str, ...] = ()
    degraded: bool = False
    alive: bool = True  # Ready, and `steer` has not found its agent silent
    schedulable: bool = True  # Ready, uncordoned and free of others' hard taints

    @property
    def eligible(self) -> bool:
        return self.tier in NEAR and not self.degraded and self.schedulable


@dataclass(frozen=True)
class Incident:
    """A peer's degraded path that no witness has confirmed yet."""

    id: str
    symptom: Symptom
    host: str
    endpoint: Endpoint
    seen_at: float


@dataclass(frozen=True)
class Fleet:
    peers: tuple[Peer, ...] = ()  # every storage node, and a bounded roster of the others
    incidents: tuple[Incident, ...] = ()
    others_degraded: int = 0
    nodes: int = 1
    roster_fresh: bool = True


@dataclass(frozen=True)
class Override:
    """An operator's pin or pause that has not expired."""

    pin: Tier | None = None
    paused: bool = False
    note: str = ""
