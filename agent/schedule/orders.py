"""What the daemon can be told to do, and what each order gives back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from agent.policy.inputs import Peer, Sibling
from agent.policy.means import BallastUse
from probes.ceph.osdmap import Extent, OsdMap
from probes.results import Endpoint, Link


class Pace(NamedTuple):
    """The `intervals` and `probes` of the config. Budgets are in bytes an hour."""

    ping: float
    check: float
    speed: float
    map: float
    turn: float
    budget: float
    deep_budget: float  # on a node behind a deep token bucket
    ballast: BallastUse = BallastUse.AUTO
    crowd: int = 16  # of more nodes than this, not each can have a turn soon, nor each be listened to


@dataclass(frozen=True, eq=False)
class Order:
    why: str


@dataclass(frozen=True, eq=False)
class ReadMap(Order):
    """Gives a Mapped."""


@dataclass(frozen=True, eq=False)
class FindRoutes(Order):
    """Gives the Link to each address that has a route."""

    addresses: frozenset[str]


@dataclass(frozen=True, eq=False)
class ListNames(Order):
    """Gives every Node's name, or None if the API server failed."""

    by_hypervisor: bool = False  # its hypervisor's name instead, where it has one


@dataclass(frozen=True, eq=False)
class ListPeers(Order):
    """Gives a Roster, or None if the API server failed."""

    count: bool = False  # the degraded nodes too


@dataclass(frozen=True, eq=False)
class ListSiblings(Order):
    """Gives the Siblings on a hypervisor, or None if the API server failed."""

    hypervisor: str


@dataclass(frozen=True, eq=False)
class AwaitSibling(Order):
    """Gives that Sibling once it differs from this, or None if the API server failed."""

    known: Sibling


@dataclass(frozen=True, eq=False)
class Listen(Order):
    """Gives a host as soon as tenants write to it slowly, or None if the kernel will not say."""

    hosts: Mapping[Endpoint, str]
    interval: float
    level: float


@dataclass(frozen=True, eq=False)
class PathOrder(Order):
    host: str
    endpoint: Endpoint
    nics: tuple[str, ...]
    load_limit: float


@dataclass(frozen=True, eq=False)
class Look(PathOrder):
    """Gives a Check."""

    thorough: bool


@dataclass(frozen=True, eq=False)
class Watch(PathOrder):
    """Ping for a while. Gives an Alarm as soon as there is cause, and otherwise a quick Check at the end."""

    seconds: float
    pings: bool  # if not, it only waits
    interval: float
    by_tcp: bool
    patience: float
    minds_loss: bool
    late_above: float
    was_late: bool  # it is a change from this, in several pings running, that raises the alarm
    minds_change_after: float


@dataclass(frozen=True, eq=False)
class Train(PathOrder):
    """Gives a BandwidthCeiling."""


@dataclass(frozen=True, eq=False)
class Ballast(PathOrder):
    """Gives how long a round trip waits behind it, or None if that says nothing."""

    size: int
    by_tcp: bool
    tail: bool
    level: float  # a longer wait is tried again, and the lesser counts


@dataclass(frozen=True, eq=False)
class Calibrate(PathOrder):
    """Gives a Calibration, or None if the NIC was busy."""

    by_tcp: bool


@dataclass(frozen=True, eq=False)
class Fio(PathOrder):
    """Gives a Read, a Fault, or None if another host has taken over the extent."""

    extent: Extent
    osds: tuple[int, ...]
    size: int
    cold: bool

    @property
    def upload_size(self) -> int:
        """Half is enough, since its clock is finer than fio's."""
        return self.size // 2


@dataclass(frozen=True, eq=False)
class VolumeFio(Order):
    """Gives a VolumeRun or a Fault."""

    size: int
    writes: bool


class Wire(NamedTuple):
    host: str
    address: str
    level: float
    rising: bool  # it trips at or above the level, and otherwise below it


@dataclass(frozen=True, eq=False)
class Tripwire(Order):
    """Large pings without a gap. Gives the hosts whose wires tripped."""

    wires: tuple[Wire, ...]


class Mapped(NamedTuple):
    found: OsdMap
    routes: Mapping[str, Link]


class Roster(NamedTuple):
    peers: tuple[Peer, ...]
    nodes: int
    degraded: int | None = None


class Alarm(NamedTuple):
    at: float
    silent: bool  # nothing came back, even on a second try
