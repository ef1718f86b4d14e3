"""What `explain` reports, for a node, a hypervisor or a pod."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from agent.api.output.document import Document
from agent.api.output.figures import BoundedPathOutput, ConditionOutput, DatedVolumeOutput
from agent.api.output.map import LinkOutput
from agent.api.output.status import Concern, NodeSummary, UnpausedOutput
from agent.rules.inputs import Effect
from agent.rules.nearness import Tier


@dataclass(frozen=True)
class Comparison:
    """One figure of a path beside its threshold, in words."""

    measure: str
    figure: str
    threshold: str
    result: str


@dataclass(frozen=True)
class ExplainedPath(BoundedPathOutput):
    """A path's figures, and how each stands to its threshold."""

    read_at: datetime | None
    checks: Sequence[Comparison]


@dataclass(frozen=True)
class ThresholdsOutput:
    """The settings that the node's agent goes by."""

    min_throughput_bits_per_second: float
    max_latency_seconds: float
    max_loss_ratio: float
    recovery_delay_seconds: float
    effect: Effect


@dataclass(frozen=True)
class Sentences:
    """The explanation itself, by topic."""

    hypervisor: Sequence[str]
    unpaused: str
    volume: Sequence[str]
    taints: Sequence[str]
    next: Sequence[str]


@dataclass(frozen=True)
class ExplainedPool(NodeSummary):
    """Why the node has its verdict for one pool."""

    pool: str
    storage_classes: Sequence[str]
    conditions: Sequence[ConditionOutput]
    paths: Sequence[ExplainedPath]
    thresholds: ThresholdsOutput
    words: Sentences


@dataclass(frozen=True)
class NodeDocument(Document):
    """`explain NODE`."""

    attention: Sequence[Concern]
    pools: Sequence[ExplainedPool]


@dataclass(frozen=True)
class PoolOfHypervisor:
    """How a hypervisor stands to one pool."""

    pool: str
    osd_hosts: Sequence[str]
    nodes: Sequence[NodeSummary]
    links: Sequence[LinkOutput]


@dataclass(frozen=True)
class HypervisorDocument(Document):
    """`explain HYPERVISOR`."""

    hypervisor: str
    attention: Sequence[Concern]
    loss_stops_io: str | None  # Why losing the hypervisor would stop I/O, if it would.
    pools: Sequence[PoolOfHypervisor]


@dataclass(frozen=True)
class PoolOfPod:
    """How a pod's node stands to one pool that the pod needs."""

    pool: str
    hypervisor: str | None
    tier: Tier | None
    health: str
    fenced: bool | None
    volume: DatedVolumeOutput
    unpaused: UnpausedOutput | None


@dataclass(frozen=True)
class PodDocument(Document):
    """`explain pod/NAME`."""

    namespace: str
    name: str
    node: str | None
    state: str  # Near, Stranded, Blocked, Unproven, Pending or NoStorage.
    reasons: Sequence[str]
    storage_classes: Sequence[str]
    pools: Sequence[PoolOfPod]
