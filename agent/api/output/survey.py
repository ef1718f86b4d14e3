"""What `survey` reports."""

from collections.abc import Sequence
from dataclasses import dataclass

from agent.api.output.document import Document
from agent.api.output.figures import BoundedPathOutput, VolumeOutput
from agent.rules.nearness import Tier


@dataclass(frozen=True)
class MeasuredNode:
    """One node's figures for one pool, and the tier that the suggested threshold would give it."""

    name: str
    hypervisor: str | None
    tier: Tier | None
    problem: str | None
    paths: Sequence[BoundedPathOutput]
    volume: VolumeOutput


@dataclass(frozen=True)
class MeasuredPool:
    """The nodes as they stand to one pool."""

    name: str
    nodes: Sequence[MeasuredNode]


@dataclass(frozen=True)
class UnmeasuredNode:
    """A node on which the survey could not run."""

    name: str
    reason: str


@dataclass(frozen=True)
class SurveyDocument(Document):
    """The measurements and the threshold that they suggest. With no node measured, there is no suggestion."""

    pools: Sequence[MeasuredPool]
    unmeasured: Sequence[UnmeasuredNode]
    min_throughput: str | None
    reason: str | None
    notes: Sequence[str]
    install: str | None  # The Helm command.
