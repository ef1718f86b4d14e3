"""What `reassess` reports."""

from collections.abc import Sequence
from dataclasses import dataclass

from agent.api.output.document import Document


@dataclass(frozen=True)
class AskedNode:
    """A node that was asked to measure again."""

    name: str
    waits_for: str | None  # What must happen before it can.


@dataclass(frozen=True)
class ReassessDocument(Document):
    """The nodes that were asked."""

    nodes: Sequence[AskedNode]
