"""A node's past, as the annotation storage.node/history stores it.

Each entry is what one pool showed from its time until the next entry's. agent/node/history.py adds them.
"""

from collections.abc import Mapping
from datetime import timedelta
from enum import StrEnum
from typing import Literal

from pydantic import Field

from agent.api import keys
from agent.api.stored import Stored
from agent.api.timestamps import Moment
from agent.rules.inputs import Symptom
from agent.rules.nearness import Tier
from probes.results import Cause

KEPT = timedelta(days=30)
GAP = "NoReport"
IO_BLOCKED, SLOW_LINK = "IOBlocked", "SlowLink"
SLOW_OSDS = (Cause.OSD_SLOW, Cause.OSD_FROZEN)


class Experience(StrEnum):
    """What a volume on the node met. Each moment counts as one of these."""

    NEAR = "near"
    FAR = "far"  # The node was remote, or its path was degraded.
    SLOW_STORAGE = "slowStorage"
    UNKNOWN = "unknown"


class Entry(Stored):
    """What a node showed for one pool during one stretch of time."""

    at: Moment
    hypervisor: str = ""
    tier: str = ""
    faults: tuple[str, ...] = ()  # the reasons of the conditions that were True, or GAP
    held: str = ""  # `pinned` or `paused`
    storage: str = ""  # IO_BLOCKED or SLOW_LINK, which no condition of the node shows
    latency: float | None = None  # In milliseconds: the worst figure for a 4k read.
    # In Mbit/s: the slowest path that the tier rests on, and what a volume got.
    throughput: float | None = None
    read: float | None = None
    write: float | None = None
    # An entry that stands for several shows the last. These say when that began, and what came before it.
    merged: int = 0
    settled: Moment | None = None
    seen: tuple[str, ...] = ()
    earlier_seconds: dict[str, int] = Field(default={})  # Until `settled`, for each `Experience`.
    earlier_latency: float | None = None

    @property
    def standing(self) -> tuple[str, ...]:
        return self.tier, *self.faults, self.storage, self.held, self.hypervisor

    @property
    def path_fault(self) -> str:
        return next((each for each in self.faults if each in list(Symptom)), "")

    @property
    def experience(self) -> Experience:
        if self.storage == IO_BLOCKED:
            return Experience.SLOW_STORAGE
        if self.tier == Tier.REMOTE or self.path_fault:
            return Experience.FAR
        if self.storage or any(each in SLOW_OSDS for each in self.faults):
            return Experience.SLOW_STORAGE
        return Experience.NEAR if self.tier else Experience.UNKNOWN


class History(Stored):
    """The whole annotation: each pool's entries, the oldest first."""

    schema_version: Literal[1]
    node: str  # whose it is, since annotations get copied
    pools: dict[str, tuple[Entry, ...]] = Field(default={})

    @classmethod
    def of(cls, node: str, annotations: Mapping[str, str]) -> "History":
        saved = cls.parse(annotations.get(keys.HISTORY))
        return saved if saved and saved.node == node else cls(schema_version=1, node=node)
