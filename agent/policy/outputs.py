"""What policy returns: the verdict, the state to pass to the next call, and what to measure next."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from agent.policy.inputs import Effect, Symptom, Tier
from probes.results import Endpoint, Fault, Hypervisor

NEVER = -math.inf
REMOTE, DEGRADED, PROBE_FAILED = "StorageRemote", "StoragePathDegraded", "StorageProbeFailed"
CONDITION_TYPES = (REMOTE, DEGRADED, PROBE_FAILED)


@dataclass(frozen=True)
class Identity:
    hypervisor: Hypervisor | None = None
    source: str = ""
    seen_at: float = NEVER
    conflict_since: float | None = None
    conflict: str = ""  # both answers, once a conflict has lasted
    overruled: tuple[tuple[str, str], ...] = ()  # source and name of answers that a fresher one beat


@dataclass(frozen=True)
class Placing:
    """The tier is open: the old one, if any, stands only until it is replaced."""

    since: float
    left: bool = False  # the old tier described a place where the node no longer is
    alone: bool = False  # only this node moved, so its measurements need not wait for a turn


@dataclass(frozen=True)
class Trouble:
    id: str  # a witness echoes it, which shows without any clock that its evidence is newer
    symptom: Symptom
    host: str
    endpoint: Endpoint
    message: str
    since: float
    clear_since: float | None = None
    witnessed_at: float | None = None
    confirmed: bool = False  # it has earned the taint


@dataclass(frozen=True)
class Figure:
    host: str
    address: str
    rtt: float | None = None
    loss: float | None = None
    latency: float | None = None
    throughput: float | None = None
    at_most: float | None = None  # by large pings, where fio has no figure


@dataclass(frozen=True)
class State:
    identity: Identity = Identity()
    tier: Tier | None = None
    placing: Placing | None = None
    moved_at: float = NEVER
    own: tuple[str, ...] = ()
    near: tuple[str, ...] = ()  # OSD hosts on this node or its hypervisor
    near_unsure: bool = False  # one of `near` is, but which is not known
    homes: Mapping[str, Hypervisor] = field(default_factory=dict)  # where each OSD host last was
    link_speeds: Mapping[str, int] = field(default_factory=dict)
    trouble: Trouble | None = None
    path_bad_at: float = NEVER
    path_known: bool = False
    fault: Fault | None = None
    probes_known: bool = False
    slow_own: tuple[str, ...] = ()  # own OSD hosts that are slow even from here
    excused: tuple[str, ...] = ()  # OSD hosts that their own agents call slow
    excused_until: Mapping[str, float] = field(default_factory=dict)
    vouches: tuple[str, ...] = ()
    effect: Effect = Effect.SOFT
    host_count: int = 0
    figures: tuple[Figure, ...] = ()
    measured: bool = False  # every sampled host has been read since the last move

    @property
    def near_count(self) -> int:
        return 1 if self.near_unsure else len(self.near)


class Status(StrEnum):
    TRUE = "True"
    FALSE = "False"
    UNKNOWN = "Unknown"


@dataclass(frozen=True)
class Condition:
    type: str
    status: Status
    reason: str
    message: str


@dataclass(frozen=True)
class Want:
    """A measurement that began after `after`. If there already is one, it asks for another, in good time."""

    after: float = NEVER
    urgent: bool = False  # for a read: do not wait for this node's turn
    cold: bool = False  # for a read: try a cold run first, since the tier is waiting
    thorough: bool = False  # for a check
    endpoint: Endpoint | None = None  # for a check: this OSD and no other


@dataclass(frozen=True)
class Plan:
    watch: tuple[str, ...] = ()  # hosts to ping all the time, besides those taken in turn
    judged: tuple[str, ...] = ()  # hosts whose speed matters
    checks: Mapping[str, Want] = field(default_factory=dict)
    trains: Mapping[str, Want] = field(default_factory=dict)
    reads: Mapping[str, Want] = field(default_factory=dict)
    roster: bool = False  # the verdict hangs on nodes that are not watched


@dataclass(frozen=True)
class Verdict:
    state: State
    tier: Tier | None  # the state's, unless pinned
    degraded: bool
    conditions: tuple[Condition, ...]
    remote_taint: Effect
    degraded_taint: Effect
    held_back: str  # why a taint is missing or softer than configured
    plan: Plan
