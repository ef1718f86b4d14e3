"""Every key of the configuration file, with its default. docs/configuration.md is checked against this."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from agent.api import migrations
from agent.config import quantities
from agent.config.intervals import ProbeIntervals
from agent.rules.inputs import MAIN_POOL, Effect, Rules
from probes.ceph.access import Access


def _quantity(parse: Callable[[object], float], default: str) -> Any:
    """A field that is written with a unit and held in base units."""
    field = Field(default, validate_default=True)
    field.metadata.append(BeforeValidator(parse))
    return field


def _https(url: str) -> str:
    if not re.fullmatch(r"https://[^/@\s]+(/\S*)?", url):
        raise ValueError("it must be an https:// address with no password in it")
    return url.rstrip("/")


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


def _count_or_share(value: object) -> str:
    text = str(value).strip()
    return text if text.isdecimal() else f"{quantities.share(text) * 100:g}%"


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _in_any_case(choices: Iterable[str]) -> BeforeValidator:
    spellings = {choice.lower(): choice for choice in choices}
    return BeforeValidator(
        lambda value: spellings.get(value.lower(), value) if isinstance(value, str) else value
    )


Url = Annotated[str, AfterValidator(_https)]
CephName = Annotated[str, AfterValidator(_ceph_name)]
Names = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
SourceName = Literal["lldp", "fw-cfg", "hyperv", "file", "node-label", "proxmox", "vsphere"]
Source = Annotated[SourceName, _in_any_case(get_args(SourceName))]


class Section(BaseModel):
    """One section of the config file. Its keys are in camel case, and an unknown key is an error."""

    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", frozen=True, defer_build=True)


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
            self.user,
            self.pool,
            self.image,
            conf,
            self.monitors,
            self.monitors_file,
            self.keyring,
            self.key_file,
        )


class PoolConfig(Section):
    """An entry of `pools`: an additional probe pool, and the storage classes whose OSDs it shares."""

    name: Annotated[str, AfterValidator(_pool_name)]
    pool: CephName
    storage_classes: Names


class LldpConfig(Section):
    """`identity.lldp`: where to listen, and which ports of a hypervisor face its VMs."""

    interfaces: Names = ()
    ports: Names = ("tap*", "vnet*", "macvtap*")


class ProxmoxConfig(Section):
    """`identity.proxmox`: how to reach Proxmox VE's API."""

    url: Url | None = None
    token_file: str | None = None
    ca_file: str | None = None
    interval: float = _quantity(quantities.period, "60s")


class VsphereConfig(Section):
    """`identity.vsphere`: how to reach vCenter's API."""

    url: Url | None = None
    user: str | None = None
    password_file: str | None = None
    ca_file: str | None = None
    interval: float = _quantity(quantities.period, "60s")


class IdentityConfig(Section):
    """`identity`: the sources that name this node's hypervisor, and how long to trust each answer."""

    sources: Annotated[tuple[Source, ...], BeforeValidator(_as_list)] = ("lldp", "fw-cfg", "hyperv")
    file: str = "/etc/hypervisor"
    node_label: str | None = None
    fw_cfg_file: str = "/sys/firmware/qemu_fw_cfg/by_name/opt/storage.node/hypervisor/raw"
    hyperv_file: str = "/var/lib/hyperv/.kvp_pool_3"
    lldp: LldpConfig = Field(default_factory=LldpConfig)
    proxmox: ProxmoxConfig = Field(default_factory=ProxmoxConfig)
    vsphere: VsphereConfig = Field(default_factory=VsphereConfig)
    hold_time: float = _quantity(quantities.duration, "1h")
    # Longer than the five minutes that a cloud controller takes to refresh its label.
    conflict_timeout: float = _quantity(quantities.duration, "6m")
    # Longer than lldpd's default period.
    wait: float = _quantity(quantities.duration, "35s")

    @model_validator(mode="after")
    def _sources_are_set_up(self) -> Self:
        needs = {
            "node-label": {"nodeLabel": self.node_label},
            "proxmox": {"proxmox.url": self.proxmox.url, "proxmox.tokenFile": self.proxmox.token_file},
            "vsphere": {
                "vsphere.url": self.vsphere.url,
                "vsphere.user": self.vsphere.user,
                "vsphere.passwordFile": self.vsphere.password_file,
            },
        }
        for source in self.sources:
            if missing := [key for key, value in needs.get(source, {}).items() if not value]:
                raise ValueError(
                    f"the {source} source needs identity.{missing[0]}; set it or drop the source"
                )
        return self


class StorageConfig(Section):
    """`storage`: the hypervisors that run OSD hosts which have no agent to say so."""

    hosts: Names = ()


class ThresholdsConfig(Section):
    """`thresholds`: what a path must achieve to count as fast and healthy."""

    # Faster than any 1G link.
    min_throughput: float = _quantity(quantities.rate, "1500Mbit/s")
    max_latency: float = _quantity(quantities.interval, "2ms")
    max_loss: float = _quantity(quantities.share, "5%")


class TaintsConfig(Section):
    """`taints`: how hard our taints are, and how long a queue must last to earn one."""

    effect: Annotated[Effect, _in_any_case(Effect)] = Effect.SOFT
    # Longer than a backup or a neighbour's migration usually fills a link.
    slow_for: float = _quantity(quantities.duration, "10m")


class SafetyConfig(Section):
    """`safety`: the share of degraded nodes past which a fault counts as an outage, and taints nobody."""

    max_degraded: float = _quantity(quantities.share, "50%")


class ProbesConfig(Section):
    """`probes`: how much traffic the probes may make, and whether they may write."""

    budget: float = _quantity(quantities.hourly, "250MiB/h")
    writes: bool = False

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, stored: object) -> object:
        return migrations.probes_config(stored)


class IntervalsConfig(Section):
    """`intervals`: how often each probe runs, and how often the Node is written."""

    ping: float = _quantity(quantities.period, "1s")
    check: float = _quantity(quantities.period, "20s")
    speed: float = _quantity(quantities.period, "70s")
    latency: float = _quantity(quantities.period, "5s")
    map: float = _quantity(quantities.period, "15m")
    heartbeat: float = _quantity(quantities.period, "5m")
    turn: float = _quantity(quantities.period, "1s")


class MetricsConfig(Section):
    """`metrics`: where metrics and health are served."""

    listen: Annotated[str, AfterValidator(_listen)] = "127.0.0.1:9847"


class FenceConfig(Section):
    """`steering.fence`: whether `steer` makes fences, and the image of their pods."""

    enabled: bool = False
    image: str = ""
    image_pull_secrets: Names = ()
    priority_class: str = "storage-proximity-fence"


class RescueConfig(Section):
    """`steering.rescue`: whether and when `steer` moves a stranded pod."""

    enabled: bool = False
    # Longer than a VM is usually away for a hypervisor's reboot.
    after: float = _quantity(quantities.duration, "10m")
    timeout: float = _quantity(quantities.period, "10m")
    dry_run: bool = False

    @property
    def evicts(self) -> bool:
        return self.enabled and not self.dry_run


class BidsConfig(Section):
    """`steering.bids`: how `steer` answers Akash's price script."""

    enabled: bool = False
    # For leases that are won and not yet deployed, which nothing shows.
    margin: float = _quantity(quantities.share, "10%")
    premium: float = _quantity(quantities.share, "0%")


class GpuConfig(Section):
    """`steering.gpu`: how `steer` treats GPU nodes and GPU pods."""

    reserve: bool = False
    runtime_classes: Names = ("nvidia",)
    when_fenced: Annotated[Literal["decline", "allow"], _in_any_case(("decline", "allow"))] = "decline"


class SteeringConfig(Section):
    """`steering`: all that only `steer` and the commands read."""

    namespace: str = "rook-ceph"
    deployment: str = "storage-proximity-steer"
    storage_pods: Names = ("storage.node/needs-storage=true",)
    fence: FenceConfig = Field(default_factory=FenceConfig)
    reserve: Annotated[str, BeforeValidator(_count_or_share)] = "0"
    reserve_max: Annotated[str, BeforeValidator(_count_or_share)] = "0"
    reserve_headroom: float = _quantity(quantities.share, "25%")
    reserve_cooldown: float = _quantity(quantities.duration, "5m")
    reserve_soft: bool = False
    rescue: RescueConfig = Field(default_factory=RescueConfig)
    bids: BidsConfig = Field(default_factory=BidsConfig)
    gpu: GpuConfig = Field(default_factory=GpuConfig)

    @property
    def reserve_follows_demand(self) -> bool:
        return self.reserve_max not in ("0", "0%")

    @property
    def reserves(self) -> bool:
        return self.reserve_follows_demand or self.reserve not in ("0", "0%")

    @model_validator(mode="after")
    def _usable(self) -> Self:
        for on, what in ((self.fence.enabled, "fences"), (self.rescue.enabled, "rescues")):
            if on and not self.fence.image:
                raise ValueError(f"{what} need steering.fence.image; set it to an image that has `sleep`")
        for selector in self.storage_pods:
            if not re.fullmatch(r"[\w./-]+(=[\w.-]+)?(,[\w./-]+(=[\w.-]+)?)*", selector, re.ASCII):
                raise ValueError(
                    f'cannot read storagePods entry "{selector}"; write it like key=value,otherKey'
                )
        return self


class Config(Section):
    """The whole config file. Its methods give each part of the program its own plain settings."""

    ceph: CephConfig = Field(default_factory=CephConfig)
    pools: Annotated[tuple[PoolConfig, ...], AfterValidator(_distinct)] = ()
    identity: IdentityConfig = Field(default_factory=IdentityConfig)
    storage: StorageConfig = Field(default_factory=StorageConfig)
    thresholds: ThresholdsConfig = Field(default_factory=ThresholdsConfig)
    taints: TaintsConfig = Field(default_factory=TaintsConfig)
    safety: SafetyConfig = Field(default_factory=SafetyConfig)
    recovery_delay: float = _quantity(quantities.duration, "30s")
    probes: ProbesConfig = Field(default_factory=ProbesConfig)
    intervals: IntervalsConfig = Field(default_factory=IntervalsConfig)
    metrics: MetricsConfig = Field(default_factory=MetricsConfig)
    steering: SteeringConfig = Field(default_factory=SteeringConfig)

    @model_validator(mode="after")
    def _pools_are_further(self) -> Self:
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
            each.ping, each.check, each.speed, each.latency, each.map, each.turn, self.probes.budget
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
