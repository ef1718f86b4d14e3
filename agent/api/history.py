"""A node's past, as the annotation storage.node/history stores it.

Each entry is what one pool showed from its time until the next entry's. agent/node/history.py adds them.
"""

from collections.abc import Mapping
from datetime import timedelta
from typing import Literal

from pydantic import Field

from agent.api import keys
from agent.api.stored import Stored
from agent.api.timestamps import Moment

KEPT = timedelta(days=30)
GAP = "NoReport"


class Entry(Stored):
    """What a node showed for one pool during one stretch of time."""

    at: Moment
    hypervisor: str = ""
    tier: str = ""
    faults: tuple[str, ...] = ()  # the reasons of the conditions that were True, or GAP
    held: str = ""  # `pinned` or `paused`
    # In Mbit/s: the slowest path that the tier rests on, and what a volume got.
    throughput: float | None = None
    read: float | None = None
    write: float | None = None
    # An entry that stands for several shows the last. These say when that began, and what came before it.
    merged: int = 0
    settled: Moment | None = None
    seen: tuple[str, ...] = ()

    @property
    def standing(self) -> tuple[str, ...]:
        return self.tier, *self.faults, self.held, self.hypervisor


class History(Stored):
    """The whole annotation: each pool's entries, the oldest first."""

    schema_version: Literal[1]
    node: str  # whose it is, since annotations get copied
    pools: dict[str, tuple[Entry, ...]] = Field(default={})

    @classmethod
    def of(cls, node: str, annotations: Mapping[str, str]) -> "History":
        saved = cls.parse(annotations.get(keys.HISTORY))
        return saved if saved and saved.node == node else cls(schema_version=1, node=node)
