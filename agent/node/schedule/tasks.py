"""What the daemon can be told to do, and what each order gives back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from agent.rules.inputs import Peer
from probes.ceph.osdmap import Extent, OsdMap
from probes.results import Endpoint, Link


@dataclass(frozen=True, eq=False)
class ProbeTask:
    why: str


@dataclass(frozen=True, eq=False)
class ReadMap(ProbeTask):
    """Gives a Mapped."""


@dataclass(frozen=True, eq=False)
class FindRoutes(ProbeTask):
    """Gives the Link to each address that has a route."""

    addresses: frozenset[str]


@dataclass(frozen=True, eq=False)
class ListNames(ProbeTask):
    """Gives every Node's name, or None if the API server failed."""


@dataclass(frozen=True, eq=False)
class ListPeers(ProbeTask):
    """Gives a Roster, or None if the API server failed."""

    count: bool = False  # the degraded nodes too


@dataclass(frozen=True, eq=False)
class PathTask(ProbeTask):
    host: str
    endpoint: Endpoint
    nics: tuple[str, ...]
    load_limit: float


@dataclass(frozen=True, eq=False)
class ReachabilityProbe(PathTask):
    """Gives a Check."""

    thorough: bool


@dataclass(frozen=True, eq=False)
class ContinuousPing(PathTask):
    """Ping for a while. Gives an Alarm as soon as there is cause, and otherwise a quick Check at the end."""

    seconds: float
    pings: bool  # if not, it only waits
    interval: float
    by_tcp: bool
    timeout: float
    minds_loss: bool
    late_above: float
    was_late: bool  # it is a change from this, in several pings running, that raises the alarm
    minds_change_after: float


@dataclass(frozen=True, eq=False)
class CephTask(PathTask):
    """Each of these gives a Fault if it fails, and None if another host has taken over the extent."""

    extent: Extent
    osds: tuple[int, ...]
    by_tcp: bool  # ICMP is filtered, so a connection stands in for a ping


@dataclass(frozen=True, eq=False)
class TimeRead(CephTask):
    """Gives a Timing."""

    ping_above: float  # one that takes longer is followed by a ping, to tell the OSD from the path


@dataclass(frozen=True, eq=False)
class TimeWrite(CephTask):
    """The same for a write. It goes to any host, and only the ping goes to this one."""

    ping_above: float


@dataclass(frozen=True, eq=False)
class RoutineSpeedCheck(CephTask):
    """A routine speed check, short in at least one direction. Gives the most that the path carries."""

    download: int
    upload: int
    rtt: float  # the path's usual round trip


@dataclass(frozen=True, eq=False)
class FullSpeedCheck(CephTask):
    """A full one, which is long in both directions. Gives a Read."""

    slow_below: float
    fast_above: float


@dataclass(frozen=True, eq=False)
class HostFio(CephTask):
    """Gives a Read."""

    size: int
    upload_size: int


@dataclass(frozen=True, eq=False)
class VolumeFio(ProbeTask):
    """Gives a VolumeRun or a Fault."""

    size: int
    writes: bool


class MapResult(NamedTuple):
    found: OsdMap
    routes: Mapping[str, Link]


class PeerSample(NamedTuple):
    peers: tuple[Peer, ...]
    nodes: int
    degraded: int | None = None


class PingAlarm(NamedTuple):
    at: float
    silent: bool  # nothing came back, even on a second try
