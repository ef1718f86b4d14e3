"""The tiers that nodes would have if some VMs were elsewhere. Pure, and from what the agents have measured.

A place is a hypervisor, or a machine that is on none that we know.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from datetime import datetime
from enum import StrEnum
from functools import cache
from itertools import combinations
from typing import NamedTuple

from agent.api.history import Entry, History
from agent.api.timestamps import stamp
from agent.cli.shared import places
from agent.kube.node import Node, hypervisors
from agent.rules import units
from agent.rules.nearness import Tier
from probes.hypervisors.names import same_host

Moves = Mapping[str, str]  # from a node to its new hypervisor


class Basis(StrEnum):
    """What a forecast rests on, the firmest first."""

    IDENTITY = "identity"
    MEASURED = "measured"
    EARLIER = "earlier"
    INFERRED = "inferred"
    UNKNOWN = "unknown"


class LinkForecast(NamedTuple):
    """Whether the link between two places is expected to be fast. `fast` is None if nothing tells."""

    fast: bool | None
    basis: Basis
    why: str


class TierForecast(NamedTuple):
    """The tier that a node is expected to have after some moves, and what that rests on."""

    tier: Tier | None
    basis: Basis
    why: str


def _where(past: Sequence[Entry], at: datetime) -> str:
    """The hypervisor that a node was on then, if its history says."""
    entry = next((each for each in reversed(past) if each.at <= at), None)
    return entry.hypervisor if entry and (entry.settled or entry.at) <= at else ""


class Forecaster:
    """Forecasts the nodes' tiers for one pool."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._place = places.of_nodes(nodes)
        self._places = sorted({*hypervisors(nodes).values()})
        records = {node.name: node.record for node in nodes if node.record}
        self.node_of = {host: name for name, saved in records.items() for host in saved.osd_hosts}
        self._home = places.of_osd_hosts(nodes, self._place)
        self._storage_nodes = sorted(set(self.node_of.values()))
        self._homes_by_layout: dict[tuple[str | None, ...], dict[str, str]] = {}
        self._link = cache(self._forecast_link)
        self._seen: dict[frozenset[str], dict[bool, str]] = defaultdict(dict)
        self._own: dict[tuple[str, str], LinkForecast] = {}
        for node in nodes:
            self._learn(node)
        self._recalled: set[frozenset[str]] = set()
        self._recall(nodes)
        self._island = self._islands()
        self._apart = {
            frozenset(self._island.get(end, end) for end in ends): seen[False]
            for ends, seen in self._seen.items()
            if list(seen) == [False]
        }

    def _learn(self, node: Node) -> None:
        saved = node.record
        if not (saved and saved.limits) or node.silent or node.degraded or saved.placing == "left":
            return
        for path in saved.paths:
            ends = frozenset((self._place[node.name], self._home[path.host]))
            if len(ends) == 2 and (fast := saved.limits.is_fast(path)) is not None:
                told = f"{node.name} gets {units.rate(path.speed)} and {units.seconds(path.rtt_seconds)}"
                told += f" between {self._place[node.name]} and {self._home[path.host]}"
                self._seen[ends].setdefault(fast, told)
                self._own[node.name, path.host] = LinkForecast(fast, Basis.MEASURED, told)

    def _recall(self, nodes: Sequence[Node]) -> None:
        """For a link that no node is measuring now, the last that any history says of it."""
        pasts = {
            node.name: History.of(node.name, node.annotations).pools.get(node.pool, ()) for node in nodes
        }
        limits = {node.name: node.record.limits for node in nodes if node.record and node.record.limits}
        entries = [(name, e) for name in limits for e in pasts[name] if not (e.merged or e.faults or e.held)]
        for name, entry in sorted(entries, key=lambda each: each[1].at, reverse=True):
            rate = (entry.throughput or 0) * 1e6
            fast = not limits[name].is_slow(rate)
            if rate and entry.hypervisor and entry.tier == (Tier.NETWORK if fast else Tier.REMOTE):
                homes = {
                    _where(pasts[self.node_of[host]], entry.at) if host in self.node_of else home
                    for host, home in self._home.items()
                }
                # Of several links, a slow figure does not say which.
                for home in homes - {""} if fast or len(homes) == 1 else ():
                    ends = frozenset(map(self._spelled, (entry.hypervisor, home)))
                    if len(ends) == 2 and ends not in self._seen:
                        told = f"{name} got {units.rate(rate)} between {entry.hypervisor} and {home}"
                        self._seen[ends][fast] = f"{told} at {stamp(entry.at)}"
                        self._recalled.add(ends)

    def _spelled(self, name: str) -> str:
        return next((place for place in self._places if same_host(place, name)), name)

    def _islands(self) -> dict[str, str]:
        """A name for each set of places that fast links join."""
        islands: dict[str, set[str]] = {}
        for ends, seen in self._seen.items():
            if list(seen) == [True]:
                joined = set(ends).union(*(islands.get(end, ()) for end in ends))
                islands |= dict.fromkeys(joined, joined)
        return {place: min(joined) for place, joined in islands.items()}

    def _forecast_link(self, here: str, there: str) -> LinkForecast:
        seen = self._seen.get(frozenset((here, there)), {})
        if len(seen) == 2:
            return LinkForecast(None, Basis.UNKNOWN, f"{seen[True]}, but {seen[False]}")
        for fast, told in seen.items():
            return LinkForecast(
                fast, Basis.EARLIER if {here, there} in self._recalled else Basis.MEASURED, told
            )
        # Places that are fast to each other are taken to be equally far from any other.
        islands = frozenset(self._island.get(end, end) for end in (here, there))
        if len(islands) == 1 and islands not in self._apart:
            return LinkForecast(
                True, Basis.INFERRED, f"{here} and {there} are joined by links that measure fast"
            )
        if len(islands) == 2 and islands in self._apart:
            return LinkForecast(
                False, Basis.INFERRED, f"{here} to {there} should be no faster, where {self._apart[islands]}"
            )
        return LinkForecast(None, Basis.UNKNOWN, f"nothing has measured the link between {here} and {there}")

    def homes(self, moves: Moves) -> dict[str, str]:
        """Where each OSD host would be."""
        layout = tuple(map(moves.get, self._storage_nodes))
        if layout not in self._homes_by_layout:
            homes = {host: moves.get(self.node_of.get(host, ""), home) for host, home in self._home.items()}
            self._homes_by_layout[layout] = homes
        return self._homes_by_layout[layout]

    def likeness(self, node: Node) -> Hashable:
        """Nodes for which this is equal get the same tier from any move of other VMs."""
        own = (self._own.get((node.name, host)) for host in self._home)
        pinned = node.record.pinned if node.record else "no record"
        return self._place[node.name], node.tier, pinned, tuple(link and link.fast for link in own)

    def slow_links(self, moves: Moves) -> int:
        """How many pairs of OSD hosts a slow link would lie between. It slows tenants on every node."""
        pairs = combinations(self.homes(moves).values(), 2)
        return sum(one != other and self._link(one, other).fast is False for one, other in pairs)

    def outlook(self, node: Node, moves: Moves) -> TierForecast | None:
        """None if those moves do not bear on the node."""
        saved, here, homes = node.record, moves.get(node.name, self._place[node.name]), self.homes(moves)
        if saved is None or (here == self._place[node.name] and homes == self._home):
            return None
        if node.tier is Tier.ENABLED or saved.pinned:
            return TierForecast(node.tier, Basis.IDENTITY, "it is pinned" if saved.pinned else "it runs OSDs")
        if beside := sorted(host for host, home in homes.items() if home == here):
            return TierForecast(
                Tier.LOCAL, Basis.IDENTITY, f"it would share {here} with {units.listed(beside)}"
            )
        links = list(self._links(node, here, homes)) or [
            LinkForecast(None, Basis.UNKNOWN, "no OSD host is known")
        ]
        order = list(Basis).index
        # A host that is at storage speed is as far from the others as this node is, so no place is nearer.
        if fast := [link for link in links if link.fast]:
            firmest = min(fast, key=lambda link: order(link.basis))
            return TierForecast(Tier.NETWORK, firmest.basis, firmest.why)
        weakest = max(links, key=lambda link: order(link.basis))
        return TierForecast(None if weakest.fast is None else Tier.REMOTE, weakest.basis, weakest.why)

    def _links(self, node: Node, here: str, homes: Mapping[str, str]) -> Iterator[LinkForecast]:
        for host, home in homes.items():
            unmoved = (here, home) == (self._place[node.name], self._home[host])
            yield (unmoved and self._own.get((node.name, host))) or self._link(here, home)
