"""What `capacity` reports."""

from collections.abc import Sequence
from dataclasses import dataclass

from agent.api.output.document import Document


@dataclass(frozen=True)
class AmountsOutput:
    """Room for pods."""

    cpu_cores: float
    memory_bytes: int
    gpus: int
    pods: int


@dataclass(frozen=True)
class PodShape(AmountsOutput):
    """All that one pod could get on a node."""

    node: str


@dataclass(frozen=True)
class LargestPods:
    """The largest pod that still fits, by each kind of resource. None where none fits."""

    by_cpu: PodShape | None
    by_memory: PodShape | None
    by_gpus: PodShape | None


@dataclass(frozen=True)
class NodeRoom:
    """What is free on one near node."""

    name: str
    free: AmountsOutput


@dataclass(frozen=True)
class ClassRoom:
    """What is free near one storage class."""

    name: str
    pool: str
    free: AmountsOutput
    largest_pod: LargestPods
    nodes: Sequence[NodeRoom]


@dataclass(frozen=True)
class CapacityDocument(Document):
    """The room near each Ceph storage class."""

    classes: Sequence[ClassRoom]
