"""What `map` draws, which is also its JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from agent.api.output.document import Document
from agent.api.output.status import Concern, NodeSummary


@dataclass(frozen=True)
class LinkOutput:
    """The measured link between two places, of which at least one has an OSD host."""

    between: tuple[str, str]
    bits_per_second: float  # In the slower direction.
    rtt_seconds: float | None
    fast: bool


@dataclass(frozen=True)
class PlaceOutput:
    """A hypervisor with its VMs, or a machine whose hypervisor is not known."""

    name: str
    is_hypervisor: bool
    osd_hosts: Sequence[str]
    nodes: Sequence[NodeSummary]


@dataclass(frozen=True)
class PoolMap:
    """The cluster as it stands to one pool."""

    pool: str
    places: Sequence[PlaceOutput]
    links: Sequence[LinkOutput]


@dataclass(frozen=True)
class MapDocument(Document):
    """What needs attention, and a map for each pool."""

    time: datetime
    attention: Sequence[Concern]
    pools: Sequence[PoolMap]
