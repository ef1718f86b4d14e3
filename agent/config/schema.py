"""Every key of the configuration file, with its default. docs/configuration.md is checked against this."""

import re
from collections import Counter
from dataclasses import replace
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from agent.api import migrations
from agent.config import quantities
from agent.config.fields import Names, Section, in_any_case, quantity
from agent.config.identity import IdentityConfig
from agent.config.intervals import ProbeIntervals
from agent.config.steering import SteeringConfig
from agent.rules.inputs import MAIN_POOL, Effect, Rules
from probes.ceph.access import Access


def _ceph_name(name: str) -> str:
    if not re.fullmatch(r"[\w.][\w.-]*", name, re.ASCII):
        raise ValueError("it may hold only letters, digits, dots, dashes and underscores")
    return name


def _pool_name(name: str) -> str:
    """It becomes part of labels' keys."""
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?", name):
        raise ValueError("it must be up to 40 small letters, digits and dashes; write it like hdd")
    if name == MAIN_POOL:
        raise ValueError(f"{name} stands for ceph.pool; choose another name")
    return name


def _distinct(pools: "tuple[PoolConfig, ...]") -> "tuple[PoolConfig, ...]":
    if idle := [each.name for each in pools if not each.storage_classes]:
        raise ValueError(f"{idle[0]} has no storageClasses; name those that it stands for")
    for kind, names in (
        ("name", [each.name for each in pools]),
        ("pool", [each.pool for each in pools]),
        ("storage class", [name for each in pools for name in set(each.storage_classes)]),
    ):
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(f"two entries have the {kind} {repeated[0]}; keep it in one")
    return pools


def _listen(address: str) -> str:
    if address and quantities.host_and_port(address)[1] is None:
        raise ValueError("it has no port; write it like 127.0.0.1:9847")
    return address


CephName = Annotated[str, AfterValidator(_ceph_name)]


class CephConfig(Section):
    """`ceph`: how to reach Ceph, and the first probe pool."""

    conf: str | None = None
    monitors: Names = ()
    monitors_file: str | None = None
    user: Annotated[CephName, AfterValidator(lambda user: user.removeprefix("client."))] = "storage-proximity"
    keyring: str | None = None
    key_file: str | None = None
    pool: CephName = "storage-proximity"
    image: CephName = "storage-proximity-probe"
    rook_namespace: str | None = None

    @model_validator(mode="after")
    def _one_of_each(self) -> Self:
        if self.keyring and self.key_file:
            raise ValueError("keyring and keyFile are both set; keep one")
        if self.monitors and self.monitors_file:
            raise ValueError("monitors and monitorsFile are both set; keep one")
        return self

    def access(self) -> Access:
        conf = self.conf or (None if self.monitors or self.monitors_file else "/etc/ceph/ceph.conf")
        return Access(
            user=self.user,
            pool=self.pool,
            image=self.image,
            conf=conf,
            monitors=self.monitors,
            monitors_file=self.monitors_file,
            keyring=self.keyring,
            key_file=self.key_file,
        )


class PoolConfig(Section):
    """An entry of `pools`: an additional probe pool, and the storage classes whose OSDs it shares."""

    name: Annotated[str, AfterValidator(_pool_name)]
    pool: CephName
    storage_classes: Names


class StorageConfig(Section):
    """`storage`: the hypervisors that run OSD hosts which have no agent to say so."""

    hosts: Names = ()


class ThresholdsConfig(Section):
    """`thresholds`: what a path must achieve to count as fast and healthy."""

    # Faster than any 1G link.
    min_throughput: float = quantity(quantities.rate, "1500Mbit/s")
    max_latency: float = quantity(quantities.interval, "2ms")
    max_loss: float = quantity(quantities.share, "5%")


class TaintsConfig(Section):
    """`taints`: how hard our taints are, and how long a queue must last to earn one."""

    effect: Annotated[Effect, in_any_case(Effect)] = Effect.SOFT
    # Longer than a backup or a neighbour's migration usually fills a link.
    slow_for: float = quantity(quantities.duration, "10m")


class SafetyConfig(Section):
    """`safety`: the share of degraded nodes past which a fault counts as an outage, and taints nobody."""

    max_degraded: float = quantity(quantities.share, "50%")


class ProbesConfig(Section):
    """`probes`: how much traffic the probes may make, and whether they may write."""

    budget: float = quantity(quantities.hourly, "250MiB/h")
    writes: bool = False
    retired_keys = migrations.RETIRED_PROBES_KEYS

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, stored: object) -> object:
        return migrations.probes_config(stored)


class IntervalsConfig(Section):
    """`intervals`: how often each probe runs, and how often the Node is written."""

    ping: float = quantity(quantities.period, "1s")
    check: float = quantity(quantities.period, "20s")
    speed: float = quantity(quantities.period, "70s")
    latency: float = quantity(quantities.period, "5s")
    map: float = quantity(quantities.period, "15m")
    heartbeat: float = quantity(quantities.period, "5m")
    turn: float = quantity(quantities.period, "1s")


class MetricsConfig(Section):
    """`metrics`: where metrics and health are served."""

    listen: Annotated[str, AfterValidator(_listen)] = "127.0.0.1:9847"


class Config(Section):
    """The whole config file. Its methods give each part of the program its own plain settings."""

    ceph: CephConfig = Field(default_factory=CephConfig)
    pools: Annotated[tuple[PoolConfig, ...], AfterValidator(_distinct)] = ()
    identity: IdentityConfig = Field(default_factory=IdentityConfig)
    storage: StorageConfig = Field(default_factory=StorageConfig)
    thresholds: ThresholdsConfig = Field(default_factory=ThresholdsConfig)
    taints: TaintsConfig = Field(default_factory=TaintsConfig)
    safety: SafetyConfig = Field(default_factory=SafetyConfig)
    recovery_delay: float = quantity(quantities.duration, "30s")
    probes: ProbesConfig = Field(default_factory=ProbesConfig)
    intervals: IntervalsConfig = Field(default_factory=IntervalsConfig)
    metrics: MetricsConfig = Field(default_factory=MetricsConfig)
    steering: SteeringConfig = Field(default_factory=SteeringConfig)

    @model_validator(mode="after")
    def _pools_are_distinct(self) -> Self:
        if self.ceph.pool in (each.pool for each in self.pools):
            raise ValueError(f"{self.ceph.pool} is both ceph.pool and in pools; give each a pool of its own")
        return self

    def classes(self) -> dict[str, tuple[str, ...]]:
        """The storage classes of each additional pool."""
        return {each.name: each.storage_classes for each in self.pools}

    def accesses(self) -> dict[str, Access]:
        """By each pool's name, ceph.pool's first."""
        main = replace(self.ceph.access(), writes=self.probes.writes)
        return {MAIN_POOL: main} | {each.name: replace(main, pool=each.pool) for each in self.pools}

    def probe_intervals(self) -> ProbeIntervals:
        each = self.intervals
        return ProbeIntervals(
            ping=each.ping,
            check=each.check,
            speed=each.speed,
            latency=each.latency,
            map=each.map,
            turn=each.turn,
            budget=self.probes.budget,
        )

    def rules(self, pool: str = MAIN_POOL) -> Rules:
        entries = [[part.strip() for part in entry.split("=", 1)] for entry in self.storage.hosts]
        return Rules(
            min_throughput=self.thresholds.min_throughput,
            max_latency=self.thresholds.max_latency,
            max_loss=self.thresholds.max_loss,
            recovery_delay=self.recovery_delay,
            effect=self.taints.effect,
            max_degraded=self.safety.max_degraded,
            slow_for=self.taints.slow_for,
            identity_hold=self.identity.hold_time,
            identity_conflict=self.identity.conflict_timeout,
            identity_wait=self.identity.wait,
            storage_hypervisors=tuple(entry[0] for entry in entries if len(entry) == 1 and pool == MAIN_POOL),
            hypervisor_by_osd_host={entry[0]: entry[1] for entry in entries if len(entry) == 2},
            writes=self.probes.writes,
        )
