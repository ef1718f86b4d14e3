"""What policy returns: the verdict, the state to pass to the next call, and what to measure next."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from agent.policy.clock import NEVER
from agent.policy.inputs import Effect, Tier
from agent.policy.state import Degradation, State
from probes.results import Endpoint

REMOTE, DEGRADED, PROBE_FAILED = "StorageRemote", "StoragePathDegraded", "StorageProbeFailed"
CONDITION_TYPES = (REMOTE, DEGRADED, PROBE_FAILED)


class Status(StrEnum):
    TRUE = "True"
    FALSE = "False"
    UNKNOWN = "Unknown"


class Condition(NamedTuple):
    type: str
    status: Status
    reason: str
    message: str


class ProbeRequest(NamedTuple):
    """A measurement that began after `after`. If there already is one, it asks for another, in good time."""

    why: str
    after: float = NEVER
    urgent: bool = False  # for a read: do not wait for this node's turn
    patient: bool = False  # for a read: leave a gap after the last
    by: float | None = None  # for a read: let no pause put it off past this time
    cold: bool = False  # for a read: try a cold run first, since the tier is waiting
    thorough: bool = False  # for a check
    endpoint: Endpoint | None = None  # for a check: this OSD and no other


class VolumeRequest(NamedTuple):
    measured_at: float | None  # None while there is no figure that stands
    writes: bool
    rate: float  # of the fastest path


class SharedRead(NamedTuple):
    """Reads that every node of a hypervisor wants at once, and that one can make for all."""

    since: float
    hypervisor: str  # empty if it is not known
    alone: bool  # storage has left this hypervisor, so no other has the same to do
    measuring: tuple[str, ...] = ()  # the siblings that may yet have proof to lend


@dataclass(frozen=True)
class PeerRequest:
    """What the verdict needs of the nodes that are not watched."""

    roster: object = None  # while it hangs on them: what it waits for
    count: bool = False  # of the degraded ones, which are too many to listen to
    on_call: bool = False  # this node may be a witness, so it must listen to all the same
    shared_read: SharedRead | None = None


@dataclass(frozen=True)
class Plan:
    watch: tuple[str, ...] = ()  # hosts to ping all the time, besides those taken in turn
    judged: tuple[str, ...] = ()  # hosts whose speed matters to the verdict
    links: tuple[str, ...] = ()  # the others, whose speed matters to replication
    slow: tuple[str, ...] = ()  # proven so
    own_hosts: tuple[str, ...] = ()  # no link leads to these
    speed_checked: tuple[str, ...] = ()  # those to which a slowdown must be noticed within seconds
    cohosted: bool = False  # those are on this node's hypervisor
    checks: Mapping[str, ProbeRequest] = field(default_factory=dict)
    trains: Mapping[str, ProbeRequest] = field(default_factory=dict)
    reads: Mapping[str, ProbeRequest] = field(default_factory=dict)
    volume: VolumeRequest | None = None
    peer_request: PeerRequest = PeerRequest()


@dataclass(frozen=True)
class Verdict:
    state: State
    tier: Tier | None  # the state's, unless pinned
    degradations: tuple[Degradation, ...]  # those that are published; the first gives the condition
    conditions: tuple[Condition, ...]
    remote_taint: Effect
    degraded_taint: Effect
    held_back: str  # why a taint is missing or softer than configured
    waiting_for: str  # what keeps the tier from being settled
    plan: Plan
    next_deadline: float  # when to ask again, even if nothing is measured

    @property
    def degraded(self) -> bool:
        return bool(self.degradations)
