"""The truth about a made-up provider. It knows nothing of agents."""

from dataclasses import dataclass, field
from typing import NamedTuple

FAST, SLOW, CRAWL, SAME_HOST = 9.4e9, 0.94e9, 0.094e9, 40e9
NEAR_RTT, FAR_RTT = 0.0002, 0.005
OF_A_HOST = ("down", "dead", "vanished", "frozen", "sluggish", "killed", "paused")
EVERYWHERE, MAIN = "*", "default"


@dataclass
class Machine:
    hypervisor: str
    osd: bool = False
    agent: bool = True
    named: bool = True  # it has a source that names its hypervisor
    address: int = 0  # counts the addresses that its OSD has had
    layout: int = 0  # counts the times that its objects of the probe image have moved
    pools: tuple[str, ...] = (MAIN,)  # those that use its OSD


class Way(NamedTuple):
    """From one machine to one OSD host."""

    download: float
    upload: float
    rtt: float
    congested: bool
    cut: bool
    lossy: bool
    mtu: bool

    @property
    def rate(self):
        return min(self.download, self.upload)

    @property
    def is_distant(self):
        return self.rtt == FAR_RTT


@dataclass
class World:
    uplinks: dict[str, float]
    machines: dict[str, Machine]
    threshold: float = 1.5e9
    rook: bool = False  # OSDs are pods behind an overlay, and the agents watch those pods
    pingless: bool = False  # ICMP is filtered
    bucket: int = 0  # bytes that every path lets through at any speed
    share_left: float = 0.1  # of a link that others' traffic fills
    faults: dict[tuple[str, str], int] = field(default_factory=dict)  # they may overlap, so they are counted
    pins: dict[str, str] = field(default_factory=dict)
    blocked: set[tuple[str, str]] = field(default_factory=set)  # from one node to one OSD host only
    throttled: set[tuple[str, str]] = field(default_factory=set)  # the same, and slow instead of cut

    def has(self, fault, target=EVERYWHERE):
        return self.faults.get((fault, target), 0) > 0

    def set(self, fault, target, on):
        self.faults[fault, target] = max(0, self.faults.get((fault, target), 0) + (1 if on else -1))

    @property
    def nodes(self):
        return [name for name, machine in self.machines.items() if machine.agent]

    @property
    def hosts(self):
        return [name for name, machine in self.machines.items() if machine.osd]

    @property
    def pool(self):
        return [host for host in self.hosts if not self.has("out", host)]

    @property
    def pools(self):
        additional = {pool for host in self.hosts for pool in self.machines[host].pools} - {MAIN}
        return [MAIN, *sorted(additional)]

    def crossed(self, node, host):
        ends = {self.machines[node].hypervisor, self.machines[host].hypervisor}
        return ends if len(ends) > 1 else set()

    def way(self, node, host):
        if node == host:
            return Way(SAME_HOST, SAME_HOST, NEAR_RTT / 4, False, False, False, False)
        crossed = self.crossed(node, host)
        rates = [CRAWL if self.has("slowed", each) else self.uplinks[each] for each in crossed]

        def terminating(machine):
            one_way = crossed and self.has("one-way", self.machines[machine].hypervisor)
            return CRAWL if one_way or (node, host) in self.throttled else min(rates, default=SAME_HOST / 2)

        return Way(
            download=terminating(host),
            upload=terminating(node),
            rtt=FAR_RTT if any(self.has("delayed", each) for each in crossed) else NEAR_RTT,
            congested=any(self.has("congested", each) for each in crossed),
            cut=self.has("cut", node)
            or self.has("cut", host)
            or self.has("dead", host)
            or (node, host) in self.blocked,
            lossy=self.has("lossy", node) or self.has("lossy", host),
            mtu=self.has("mtu", node) or self.has("mtu", host),
        )

    def is_slow(self, node, host):
        way = self.way(node, host)
        return way.rate < self.threshold or way.is_distant

    def is_troubled(self, node, host):
        """Whether anything stands in the way of measuring that path."""
        way = self.way(node, host)
        of_host = any(self.has(fault, host) for fault in OF_A_HOST)
        of_node = any(self.has(fault, node) for fault in ("killed", "dead", "loaded"))
        return of_host or of_node or way.cut or way.lossy or way.mtu or way.congested or self.has("api")

    def was_pinned(self, node):
        return ("pinned", node) in self.faults


class PoolWorld:
    """The same world, in which only one pool's hosts run OSDs."""

    def __init__(self, world, name):
        self._world = world
        self.hosts = [host for host in world.hosts if name in world.machines[host].pools]

    def __getattr__(self, attribute):
        return getattr(self._world, attribute)

    pool = World.pool
