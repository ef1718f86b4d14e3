"""What probes return. Times are monotonic seconds, and rates are bits per second."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, StrEnum
from typing import NamedTuple

from probes.secrets import redacted


class Cause(StrEnum):
    """Why storage cannot be probed. The values are the reasons of the StorageProbeFailed condition."""

    CONFIG_INVALID = "CephConfigInvalid"
    CLIENT_MISSING = "CephClientMissing"
    FIO_MISSING = "FioMissing"
    AUTH_FAILED = "AuthFailed"
    MONITORS_UNREACHABLE = "MonitorsUnreachable"
    POOL_MISSING = "PoolMissing"
    POOL_FULL = "PoolFull"
    IMAGE_MISSING = "ImageMissing"
    IMAGE_SPARSE = "ImageSparse"
    IMAGE_COVERAGE = "ImageCoverage"
    OSD_DOWN = "OSDDown"
    OSD_FROZEN = "OSDFrozen"
    OSD_SLOW = "OSDSlow"
    READ_FAILED = "ReadFailed"


@dataclass(frozen=True)
class Fault:
    cause: Cause
    message: str
    at: float = 0.0


class ProbeError(Exception):
    """A probe could not run. The message is one line that names the cause and the cure."""

    def __init__(self, cause: Cause, message: str) -> None:
        super().__init__(redacted(message))
        self.cause = cause

    def fault(self, at: float) -> Fault:
        return Fault(self.cause, str(self), at)


class Endpoint(NamedTuple):
    address: str
    port: int

    def __str__(self) -> str:
        return f"[{self.address}]:{self.port}" if ":" in self.address else f"{self.address}:{self.port}"


class Banner(Enum):
    ANSWERED = "answered"
    REFUSED = "refused"  # the host is there and the OSD is not
    SILENT = "silent"  # the kernel accepted and the OSD said nothing
    NO_ANSWER = "no answer"


@dataclass(frozen=True)
class Check:
    """A look at one OSD by ping and TCP, between `at` and `until`."""

    at: float
    until: float
    endpoint: Endpoint
    banner: Banner
    rtt: float | None  # the least seen
    loss: float | None  # None where ICMP is filtered or rate-limited
    full_size: bool | None  # whether full-size don't-fragment pings came back
    busy: bool  # the interface was loaded, so delay and loss say nothing of the path
    thorough: bool
    jitter: float | None = None  # of a burst: how much longer its typical ping took than its quickest
    starved: bool = False  # the CPUs were saturated


@dataclass(frozen=True)
class BandwidthCeiling:
    """The most that a path can carry, by large pings. It can show slow, never fast."""

    at: float
    rate: float  # infinite when the pings showed no limit
    rtt: float | None = None  # the least of the small pings between them
    disturbed: bool = False  # others' traffic or our own got in the way, so a retry may show more


class Delay(NamedTuple):
    """Of a round trip behind ballast, in seconds. Both are infinite if it was dropped."""

    wait: float  # from the ballast's end; a sender that stalls lets the queue drain, and shortens it
    span: float  # from its start, which nothing can shorten


class Calibration(NamedTuple):
    """What one path does to large pings, and how long a round trip waits behind ballast of three sizes."""

    fragments: bool  # they pass
    shallow: Delay | None  # None where none could be sent
    within_deep: Delay | None
    beyond_deep: Delay | None


class Upload(NamedTuple):
    own: float
    total: float  # with the interface's other traffic added


@dataclass(frozen=True)
class Read:
    """One fio run against one OSD host, and the upload that followed it."""

    at: float
    own: float  # what fio got
    total: float  # with the interface's other traffic added
    latency: float | None  # median of 4k reads; a cold run has none
    starved: bool  # the CPUs were saturated, so a low figure proves nothing
    worst_rtt: float = 0.0  # of pings during the run, which wait in the same queues as the reads
    least_rtt: float | None = None
    load: float = 0.0  # the NICs' other traffic, in the busier direction
    upload: Upload | None = None

    @property
    def speed(self) -> float:
        """In the slower direction."""
        return min(self.own, self.upload.own) if self.upload else self.own

    @property
    def capacity(self) -> float:
        """The same, with other traffic added."""
        return min(self.total, self.upload.total) if self.upload else self.total


@dataclass(frozen=True)
class VolumeRun:
    """fio over all OSD hosts at once, as a tenant's volume uses them."""

    at: float
    moved: int  # bytes
    # The share of a volume's bytes that each set of replicas holds. A set's first host is its primary.
    replicas: Mapping[tuple[str, ...], float]
    read: float
    write: float | None = None
    write_latency: float | None = None  # median of 4k writes
    upload: float | None = None  # to the primaries, where nothing is written


@dataclass(frozen=True)
class Link:
    interface: str
    mtu: int
    speed: int | None  # as the driver reports it; virtio reports none
    local: bool  # the address is this host's own
    nics: tuple[str, ...] = ()  # where its traffic and the node's other traffic meet, beneath any tunnel
    tunnelled: bool = False
    leaves_machine: bool = True  # False where the route may end in one of this machine's pods


@dataclass(frozen=True)
class Hypervisor:
    name: str
    chassis: str | None = None  # from LLDP; tells apart two hosts that share a name
    guest: str = field(default="", compare=False)  # what it calls this VM: `proxmox:VMID`, or just `libvirt`


@dataclass(frozen=True)
class Sighting:
    """One identity source's current answer, or the reason why it has none."""

    source: str
    hypervisor: Hypervisor | None
    changed_at: float | None = None  # when the answer last differed from the one before
    problem: str = ""
    ambiguous: bool = False  # the source hears two hypervisors at once
