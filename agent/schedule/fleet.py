"""What one agent knows of the other nodes.

It watches only the storage nodes and the degraded ones, so its steady cost does not grow with the cluster.
A bounded roster of the rest is fetched only while a verdict hangs on them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from agent.policy.clock import NEVER
from agent.policy.inputs import Fleet, Incident, OsdPod, Peer
from agent.schedule.agenda import Agenda
from agent.schedule.orders import ListPeers, Roster

ROSTER_FRESH = 60.0
FASTEST_POLL, SLOWEST_POLL, POLL_GROWTH = 0.3, 30.0, 1.5


class Watched(NamedTuple):
    """What the watches show now."""

    storage_nodes: Sequence[Peer] = ()
    complaints: Mapping[str, Sequence[Incident]] = {}  # for each degraded node
    osd_pods: Mapping[int, OsdPod] | None = None  # None without Rook


class FleetView:
    def __init__(self, node: str, polls: bool) -> None:
        self._node, self._polls = node, polls
        self._watched, self._roster = Watched(), Roster((), 1)
        self._seen: dict[str, float] = {}
        self._asked_at = self._listed_at = self._answered_at = NEVER
        self._pause = FASTEST_POLL
        self._reason: object = None
        self._running = False
        self._fleet: Fleet | None = None

    @property
    def ready(self) -> bool:
        """A restart starts from what the Node says, so nothing is decided before the others are known."""
        return not self._polls or self._listed_at > NEVER

    def see(self, watched: Watched) -> None:
        if watched != self._watched:
            self._watched, self._fleet = watched, None

    def fleet(self, now: float) -> Fleet:
        """The same object for as long as nothing has changed."""
        fresh = not self._polls or now < self._listed_at + ROSTER_FRESH
        if self._fleet is None or self._fleet.roster_fresh != fresh:
            self._fleet = self._assemble(fresh, now)
        return self._fleet

    def _assemble(self, fresh: bool, now: float) -> Fleet:
        watched = self._watched
        complaints = {name: found for name, found in watched.complaints.items() if name != self._node}
        incidents = [incident for found in complaints.values() for incident in found]
        self._seen = {incident.id: self._seen.get(incident.id, now) for incident in incidents}
        peers = {peer.name: peer for peer in (*self._roster.peers, *watched.storage_nodes)}
        peers.pop(self._node, None)
        return Fleet(
            peers=tuple(replace(p, degraded=True) if name in complaints else p for name, p in peers.items()),
            incidents=tuple(replace(incident, seen_at=self._seen[incident.id]) for incident in incidents),
            others_degraded=len(complaints),
            nodes=self._roster.nodes,
            roster_fresh=fresh,
            has_rook=watched.osd_pods is not None,
            osd_pods=watched.osd_pods or {},
        )

    def step(self, reason: object, agenda: Agenda) -> None:
        """Poll for as long as there is a reason: at once when it changes, then less and less often."""
        if reason != self._reason and self.ready:
            self._reason, self._pause, self._answered_at = reason, FASTEST_POLL, self._asked_at
        wanted = self._polls and not self._running and (reason is not None or not self.ready)
        if wanted and agenda.is_due(self._answered_at + self._pause):
            self._running, self._asked_at = True, agenda.now
            self._pause = min(self._pause * POLL_GROWTH, SLOWEST_POLL)
            agenda.start.append(ListPeers("a verdict hangs on other nodes"))

    def finish(self, roster: Roster | None, now: float) -> None:
        self._running, self._answered_at = False, now
        if roster:
            self._listed_at = self._asked_at
            if roster != self._roster:
                self._roster, self._fleet = roster, None
