"""What `status` reports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from agent.api.output.document import ONLY_IF_ANY, Document
from agent.api.output.figures import DatedVolumeOutput
from agent.rules.nearness import Tier


@dataclass(frozen=True)
class Concern:
    """One thing that needs the operator's attention, and the command that deals with it."""

    level: Literal["error", "warning"]
    topic: str
    message: str
    cure: str  # A command.
    nodes: Sequence[str] = ()  # There are none if it is the whole cluster's.


@dataclass(frozen=True)
class OverrideOutput:
    """A pin or a pause."""

    reason: str
    until: datetime


@dataclass(frozen=True)
class UnpausedOutput:
    """The verdict that a pause holds back."""

    tier: Tier | None
    degraded: str | None


@dataclass(frozen=True)
class NodeSummary:
    """One node as it stands to one pool. The figures are those of the slowest path that it is judged on."""

    name: str
    hypervisor: str | None
    tier: Tier | None
    health: str  # "ok", or the reason of a condition.
    io_blocked: bool  # Too many OSDs are down for some tenants' pool.
    slow_link: bool  # The node is near storage, and its volumes still cross a slow link between OSD hosts.
    taints: Mapping[str, str]
    fenced: bool | None  # None if the user may not list pods.
    reserved: bool
    rtt_seconds: float | None
    throughput_bits_per_second: float | None
    upload_bits_per_second: float | None
    volume: DatedVolumeOutput
    evidence_age_seconds: float | None
    stranded_pods: Sequence[str] | None
    pin: OverrideOutput | None
    pause: OverrideOutput | None
    unpaused: UnpausedOutput | None


@dataclass(frozen=True)
class NodeWithPools(NodeSummary):
    """A node's own fields are those of the first pool that is shown."""

    pools: Sequence[NodeSummary] = field(metadata=ONLY_IF_ANY)  # The others, each under its pool's name.


@dataclass(frozen=True)
class StatusDocument(Document):
    """What needs attention, the gravest first, and the nodes by hypervisor and tier."""

    attention: Sequence[Concern]
    nodes: Sequence[NodeWithPools]
