"""What `history` reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from agent.api.output.document import Document


@dataclass(frozen=True)
class HistoryLine:
    """Something that happened, in a sentence."""

    time: datetime
    node: str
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
class HistoryDocument(Document):
    """A node's or a pod's past, the oldest first."""

    since: datetime
    entries: Sequence[HistoryLine]
