"""What probes return. Times are monotonic seconds, and rates are bits per second."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, StrEnum
from functools import cached_property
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
    """A probe that failed: the cause, a message with the cure, and when it began."""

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
    """An OSD's address and port."""

    address: str
    port: int

    def __str__(self) -> str:
        return f"[{self.address}]:{self.port}" if ":" in self.address else f"{self.address}:{self.port}"


class Banner(Enum):
    """How an OSD answered a connection. A healthy one sends Ceph's banner at once."""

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


class Transfer(NamedTuple):
    """The speed of one direction."""

    own: float  # what we got, and so the least that the path carries
    total: float  # the same, if the NIC's other traffic is counted
    most: float  # what we could have got with a CPU to ourselves


@dataclass(frozen=True)
class Read:
    """The speed of the path to one OSD host, by a full speed check or by fio."""

    at: float
    download: Transfer
    upload: Transfer | None  # a speed check needs none after a slow download
    latency: float  # of 4k reads: fio's median, or a speed check's worst
    least_rtt: float | None = None
    usual_rtt: float | None = None  # of pings while none of our own bytes were under way
    worst_rtt: float = 0.0
    load: float = 0.0  # the NICs' other traffic, in the busier direction
    nics: tuple[str, ...] = ()  # those on whose counters the bytes showed
    size: int = 0  # the bytes that a speed check moved
    by_fio: bool = False
    lost_a_ping: bool = False  # loss makes any read slow, so this one says nothing of the link

    @cached_property
    def slower(self) -> Transfer:
        """Each figure, for the direction in which it is lower."""
        return Transfer(*map(min, self.download, self.upload or self.download))


class Timing(NamedTuple):
    """One 4k read or write over the standing session."""

    at: float
    seconds: float
    waited: float = 0.0  # for a CPU of our own
    rtt: float | None = 0.0  # of a ping that followed if it took long, and None if that was lost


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


def reader_of(replicas: Sequence[str], location: str) -> str:
    """The OSD host that serves a read, under read affinity for `location`. The primary is first."""
    return location if location in replicas else replicas[0]


@dataclass(frozen=True)
class CrushTake:
    """One `take` of a CRUSH rule: it picks `count` failure domains, and `per_domain` parts of each."""

    count: int
    per_domain: int
    domains: tuple[tuple[tuple[str, ...], ...], ...]  # Each domain's parts, and each part's OSD hosts.
    down: tuple[int, ...] = ()  # For each domain with an OSD that is down, how many of its parts have one.


@dataclass(frozen=True)
class PoolCopies:
    """Tenants' pools that are placed alike. With fewer than `min_size` copies, their I/O stops."""

    names: tuple[str, ...]
    size: int
    min_size: int
    takes: tuple[CrushTake, ...]


@dataclass(frozen=True)
class Durability:
    """What Ceph needs in order to go on serving tenants. Agents store it, so its fields' names must stay."""

    pools: tuple[PoolCopies, ...]
    monitors: Mapping[str, str]  # Each one's address, by its name.
    versions: tuple[str, ...]  # Those that the OSDs run.


@dataclass(frozen=True)
class Link:
    """This node's route to one address."""

    interface: str
    mtu: int
    speed: int | None  # as the driver reports it; virtio reports none
    local: bool  # the address is this host's own
    nics: tuple[str, ...] = ()  # where its traffic and the node's other traffic meet, beneath any tunnel
    leaves_machine: bool = True  # False where the route may end in one of this machine's pods
    other_nics: tuple[tuple[str, int | None], ...] = ()  # Those that are up, each with its speed.


@dataclass(frozen=True)
class Hypervisor:
    """The machine that a VM runs on."""

    name: str
    chassis: str | None = None  # from LLDP; tells apart two hosts that share a name
    guest: str = field(default="", compare=False)  # what it calls this VM: `proxmox:VMID`, or just `libvirt`


@dataclass(frozen=True)
class HypervisorReport:
    """One identity source's current answer, or the reason why it has none."""

    source: str
    hypervisor: Hypervisor | None
    changed_at: float | None = None  # when the answer last differed from the one before
    problem: str = ""
    ambiguous: bool = False  # the source hears two hypervisors at once
