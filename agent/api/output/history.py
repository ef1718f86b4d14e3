"""What `history` reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from agent.api.output.document import Document


@dataclass(frozen=True)
class HistoryLine:
    """Something that happened, in a sentence."""

    time: datetime
    node: str | None  # None with --for-tenant.
    message: str


@dataclass(frozen=True)
class PoolHistoryLine(HistoryLine):
    """A change in how the node stands to one pool, with what held from then on."""

    pool: str
    hypervisor: str | None
    tier: str | None
    faults: Sequence[str]
    throughput_bits_per_second: float | None
    read_bits_per_second: float | None
    write_bits_per_second: float | None


@dataclass(frozen=True)
class CauseOutput:
    """One reason for which volumes were far or slow, with the time that it cost in all."""

    experience: str  # "far" or "slowStorage".
    message: str
    seconds: int
    first_at: datetime


@dataclass(frozen=True)
class SummaryOutput:
    """How the time was spent. With several pods or VMs, their times add up."""

    near_seconds: int
    far_seconds: int
    slow_storage_seconds: int
    unknown_seconds: int
    worst_read_latency_seconds: float | None
    causes: Sequence[CauseOutput]  # The costliest first.


@dataclass(frozen=True)
class HistoryDocument(Document):
    """A summary of the past, and its changes, the oldest first."""

    since: datetime
    until: datetime
    summary: SummaryOutput
    entries: Sequence[HistoryLine]
