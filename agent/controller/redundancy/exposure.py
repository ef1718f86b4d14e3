"""Which hypervisors hold too much of Ceph, now or after some moves, and which moves would cure that. Pure."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations, islice, product
from typing import NamedTuple

from agent.api.history import History
from agent.kube.node import Node, hypervisors
from agent.kube.pods import Pod
from agent.rules import copies
from agent.rules.units import listed
from probes.hypervisors.names import same_host
from probes.results import Durability

Moves = Mapping[str, str]  # From a node to its new hypervisor.
MONITOR_APP = "rook-ceph-mon"
MONITOR_PODS = f"app={MONITOR_APP}"
MAX_TRIED = 500  # sets of moves, in the search for a cure
NOTHING = Durability((), {}, ())


class Exposure(NamedTuple):
    """One hypervisor whose loss would stop I/O."""

    hypervisor: str
    hosts: tuple[str, ...]  # The OSD hosts on it.
    nodes: tuple[str, ...]  # Those of its nodes that run OSDs or monitors.
    pools: tuple[str, ...]  # Those that would stop.
    monitors: tuple[str, ...]  # Those on it, if the others have no quorum.
    # Something stops only because VMs share it. Otherwise, one VM's loss alone would stop the same.
    is_from_sharing: bool
    # Some of that has a part on another hypervisor, so it was not built to stand on this one alone.
    is_partial: bool

    @property
    def causes(self) -> str:
        parts = []
        if self.pools:
            pools = f"pool{'s' if len(self.pools) > 1 else ''} {listed(self.pools, 8)}"
            parts.append(f"without {listed(self.hosts)}, {pools} would have fewer copies than min_size")
        if self.monitors:
            parts.append(f"without monitor {listed(self.monitors)}, there would be no quorum")
        return "; ".join(parts)

    @property
    def message(self) -> str:
        return f"Losing hypervisor {self.hypervisor} would stop I/O: {self.causes}."


def monitor_nodes(pods: Iterable[Pod], rook_namespace: str) -> dict[str, str]:
    """The node of each of Rook's monitors, by the monitor's name."""
    return {
        pod.labels["ceph_daemon_id"]: pod.node
        for pod in pods
        if pod.namespace == rook_namespace
        and pod.labels.get("app") == MONITOR_APP
        and "ceph_daemon_id" in pod.labels
        and pod.node
    }


class _Place(NamedTuple):
    """Where an OSD host or a monitor runs: on a node, or else on a hypervisor but on no node."""

    node: str = ""
    hypervisor: str = ""


class Daemons:
    """Where Ceph's OSD hosts and monitors are, from what the agents report."""

    def __init__(self, nodes: Sequence[Node], rook_monitors: Mapping[str, str]) -> None:
        self._nodes, self.where = nodes, hypervisors(nodes)
        reports = [node.record for node in nodes if node.record and node.record.durability]
        newest = max(reports, key=lambda each: each.time, default=None)
        self.durability = (newest and newest.durability) or NOTHING
        records = [(n.name, each) for n in nodes if n.record for each in n.record.by_pool().values()]
        self._hosts = {
            host: _Place(hypervisor=self.where.get(name, ""))
            for name, record in records
            for host in record.local_osd_hosts
            if not record.local_unsure
        }
        self._hosts |= {host: _Place(node=name) for name, record in records for host in record.osd_hosts}
        at_address = {path.address: path.host for _, record in records for path in record.paths}
        self._monitors = {
            name: _Place(node=rook_monitors[name])
            if name in rook_monitors
            else self._hosts.get(at_address.get(address, "")) or self._named(name)
            for name, address in self.durability.monitors.items()
        }

    def _named(self, monitor: str) -> _Place:
        """Without Rook, a monitor is usually named after its machine."""
        if node := next((each.name for each in self._nodes if same_host(each.name, monitor)), None):
            return _Place(node=node)
        return _Place(hypervisor=next((each for each in self.where.values() if same_host(each, monitor)), ""))

    def _homes(self, places: Mapping[str, _Place], moves: Moves) -> dict[str, str]:
        """The hypervisor of each, where that is known."""
        homes = {n: p.hypervisor or moves.get(p.node) or self.where.get(p.node) for n, p in places.items()}
        return {name: home for name, home in homes.items() if home}

    def unplaced_hosts(self) -> list[str]:
        """The OSD hosts of tenants' pools whose hypervisor is not known."""
        every = {host for pool in self.durability.pools for host in copies.hosts_of(pool)}
        return sorted(every - self._homes(self._hosts, {}).keys())

    def exposures(self, moves: Moves | None = None) -> list[Exposure]:
        hosts, monitors = self._homes(self._hosts, moves or {}), self._homes(self._monitors, moves or {})
        found = (self._of(name, hosts, monitors) for name in sorted({*hosts.values(), *monitors.values()}))
        return [each for each in found if each.pools or each.monitors]

    def _of(self, hypervisor: str, homes: Mapping[str, str], monitor_homes: Mapping[str, str]) -> Exposure:
        hosts = sorted(host for host, home in homes.items() if home == hypervisor)
        stopped = [pool for pool in self.durability.pools if copies.stops_without(pool, hosts)]
        shared = [pool for pool in stopped if not any(copies.stops_without(pool, [host]) for host in hosts)]
        is_partial = any(homes.get(h, hypervisor) != hypervisor for p in shared for h in copies.hosts_of(p))

        monitors = sorted(name for name, home in monitor_homes.items() if home == hypervisor)
        total = len(self._monitors)
        if not copies.loses_quorum(total, len(monitors)):
            monitors = []
        on_one_machine = Counter(self._monitors[name] for name in monitors)
        shares_monitors = bool(monitors) and not copies.loses_quorum(total, max(on_one_machine.values()))

        places = [*(self._hosts[host] for host in hosts), *on_one_machine]
        return Exposure(
            hypervisor=hypervisor,
            hosts=tuple(hosts),
            nodes=tuple(sorted({place.node for place in places} - {""})),
            pools=tuple(name for pool in stopped for name in pool.names),
            monitors=tuple(monitors),
            is_from_sharing=bool(shared) or shares_monitors,
            # Moving monitors gains nothing while the pools would stop with this hypervisor anyway.
            is_partial=is_partial or (shares_monitors and not stopped),
        )

    def new_exposures(self, moves: Moves, before: Moves | None = None) -> list[Exposure]:
        """Those that the moves would create. VMs that share a hypervisor may move on together."""
        old = self.exposures(before)
        pools, had_monitors = {name for each in old for name in each.pools}, any(e.monitors for e in old)
        return [
            each
            for each in self.exposures(moves)
            if not pools.issuperset(each.pools) or (each.monitors and not had_monitors)
        ]

    def cure(self, exposure: Exposure) -> dict[str, str] | None:
        """The fewest VM moves after which nothing stops for sharing there, or anywhere new."""
        others = {each.hypervisor for each in self.exposures()} - {exposure.hypervisor}
        for moves in islice(self._candidates(exposure), MAX_TRIED):
            if all(not e.is_from_sharing or e.hypervisor in others for e in self.exposures(moves)):
                return moves
        return None

    def _candidates(self, exposure: Exposure) -> Iterator[dict[str, str]]:
        """A VM that has just come is tried first. The hypervisor that it left may have no node by now."""
        arrived: dict[str, float] = {}
        known = set(self.where.values())
        for node in (each for each in self._nodes if each.name in exposure.nodes):
            for entry in History.of(node.name, node.annotations).pools.get(node.pool, ()):
                if entry.hypervisor and not same_host(entry.hypervisor, exposure.hypervisor):
                    arrived[node.name] = entry.at.timestamp()
                    if not any(same_host(entry.hypervisor, each) for each in known):
                        known.add(entry.hypervisor)
        movers = sorted(exposure.nodes, key=lambda name: -arrived.get(name, 0))
        storage = Counter(self._homes(self._hosts, {}).values())
        targets = sorted(known - {exposure.hypervisor}, key=lambda name: (storage[name], name))
        for count in range(1, len(movers)):
            for names in combinations(movers, count):
                for places in product(targets, repeat=count):
                    yield dict(zip(names, places, strict=True))
