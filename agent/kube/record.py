"""The JSON in our annotations. docs/reference.md describes it.

Released agents have written these, and mixed versions read each other's during an upgrade: add fields with
defaults, and never rename or retype one.
"""

import time
from datetime import UTC, datetime
from typing import Literal, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from agent.policy.inputs import Effect, Symptom, Tier


class Stored(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, populate_by_name=True, frozen=True, defer_build=True, allow_inf_nan=False
    )

    @classmethod
    def parse(cls, text: str | None) -> Self | None:
        """None for what is absent or unreadable: one node's bad annotation must not stop another's agent."""
        try:
            return cls.model_validate_json(text) if text else None
        except ValidationError:
            return None

    def text(self) -> str:
        return self.model_dump_json(by_alias=True, exclude_defaults=True)


class Host(Stored):
    name: str
    chassis: str | None = None


class PathFigures(Stored):
    host: str
    address: str
    rtt_seconds: float | None = None
    loss_ratio: float | None = None
    read_latency_seconds: float | None = None
    throughput_bits_per_second: float | None = None
    at_most_bits_per_second: float | None = None


class Degraded(Stored):
    id: str
    reason: Symptom
    host: str
    address: str
    port: int
    message: str
    confirmed: bool = False


class ProbeFault(Stored):
    reason: str
    message: str


class Limits(Stored):
    min_throughput_bits_per_second: float
    max_latency_seconds: float
    max_loss_ratio: float
    recovery_delay_seconds: float
    effect: Effect


class Record(Stored):
    """storage.node/evidence: what other agents, the commands and this agent's next start need to know."""

    schema_version: Literal[1]
    time: AwareDatetime
    tier: Tier | None = None  # by the evidence
    pinned: Tier | None = None
    override: str = ""
    placing: Literal["open", "left"] | None = None
    hypervisor: Host | None = None
    source: str = ""
    sources: dict[str, str] = {}
    conflict: str = ""
    overruled: tuple[tuple[str, str], ...] = ()
    osd_hosts: tuple[str, ...] = ()
    slow_osd_hosts: tuple[str, ...] = ()
    local_osd_hosts: tuple[str, ...] = ()
    local_unsure: bool = False
    osd_host_count: int = 0
    homes: dict[str, Host] = {}
    link_speeds: dict[str, int] = {}
    paths: tuple[PathFigures, ...] = ()
    measured: bool = False
    path_known: bool = False
    probes_known: bool = False
    degraded: Degraded | None = None
    fault: ProbeFault | None = None
    vouches: tuple[str, ...] = ()
    effect: Effect = Effect.SOFT
    held_back: str = ""
    limits: Limits | None = None

    def gist(self) -> object:
        """The part whose change is worth a write. Figures ride along."""
        return self.model_dump(
            exclude={"time": True, "paths": True, "source": True, "sources": True, "degraded": {"message"}}
        )


class Hold(Stored):
    """storage.node/pin and storage.node/pause."""

    schema_version: Literal[1]
    reason: str
    until: AwareDatetime
    tier: Tier | None = None

    def active(self) -> bool:
        return now() < self.until


def now() -> datetime:
    return datetime.fromtimestamp(int(time.time()), UTC)


def stamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
