"""What one agent knows of the other nodes.

It watches only the storage nodes and the degraded ones, so its steady cost does not grow with the cluster.
A bounded sample of the rest is fetched only while a verdict hangs on them. When a crowd is degraded, only the
witnesses go on watching it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from agent.node.schedule.batch import TaskBatch
from agent.node.schedule.tasks import ListPeers, PeerSample
from agent.rules.backoff import Backoff
from agent.rules.deadlines import NEVER
from agent.rules.inputs import Fleet, Incident, OsdPod, Peer
from agent.rules.outputs import PeerRequest

PEER_SAMPLE_FRESH = 60.0
POLL_BACKOFF = Backoff(first=0.3, longest=30.0, factor=1.5)
CROWD_POLL_BACKOFF = POLL_BACKOFF._replace(first=8.0)


class WatchedPeers(NamedTuple):
    """What the watches show now."""

    storage_nodes: Sequence[Peer] = ()
    complaints: Mapping[str, Sequence[Incident]] = {}  # for each degraded node
    osd_pods: Mapping[int, OsdPod] | None = None  # None without Rook
    overflowed: bool = False  # `complaints` has stopped at more than a crowd


class FleetView:
    """Joins the watched nodes and the sampled ones into the `Fleet` that the rules are given."""

    def __init__(self, node: str, polls: bool, crowd: int) -> None:
        self._node, self._polls, self._crowd = node, polls, crowd
        self._watched, self._peer_sample = WatchedPeers(), PeerSample((), 1)
        self._seen: dict[str, float] = {}
        self._asked_at = self._listed_at = self._answered_at = NEVER
        self._backoff, self._polls_made = POLL_BACKOFF, 0
        self._reason: object = None
        self._running = False
        self._fleet: Fleet | None = None
        self._count = 0  # the last of this overflow
        self._peer_sample_owed = False  # there is none since the overflow began
        self.hears_all = False

    @property
    def ready(self) -> bool:
        """A restart starts from what the Node says, so nothing is decided before the others are known."""
        return not self._polls or self._listed_at > NEVER

    def see(self, watched: WatchedPeers) -> None:
        if watched.overflowed != self._watched.overflowed:
            self._peer_sample, self._count = self._peer_sample._replace(degraded=None), 0
            self._peer_sample_owed = watched.overflowed
        if watched != self._watched:
            self._watched, self._fleet = watched, None

    def fleet(self, now: float) -> Fleet:
        """The same object for as long as nothing has changed."""
        fresh = not self._polls or now < self._listed_at + PEER_SAMPLE_FRESH
        if self._fleet is None or self._fleet.peer_sample_fresh != fresh:
            self._fleet = self._assemble(fresh, now)
        return self._fleet

    def _assemble(self, fresh: bool, now: float) -> Fleet:
        watched = self._watched
        heard = {} if watched.overflowed else watched.complaints
        complaints = {name: found for name, found in heard.items() if name != self._node}
        incidents = [incident for found in complaints.values() for incident in found]
        self._seen = {incident.id: self._seen.get(incident.id, now) for incident in incidents}
        peers = {peer.name: peer for peer in (*self._peer_sample.peers, *watched.storage_nodes)}
        peers.pop(self._node, None)
        return Fleet(
            peers=tuple(replace(p, degraded=True) if name in complaints else p for name, p in peers.items()),
            incidents=tuple(replace(incident, seen_at=self._seen[incident.id]) for incident in incidents),
            others_degraded=max(self._count - 1, self._crowd) if watched.overflowed else len(complaints),
            nodes=self._peer_sample.nodes,
            peer_sample_fresh=fresh,
            has_rook=watched.osd_pods is not None,
            osd_pods=watched.osd_pods or {},
            overflowed=watched.overflowed,
            counted=not watched.overflowed or (fresh and self._peer_sample.degraded is not None),
        )

    def step(self, peer_request: PeerRequest, batch: TaskBatch) -> None:
        """Poll for as long as there is a reason: at once when it changes, then less and less often."""
        watched = self._watched
        crowded = watched.overflowed or len(watched.complaints) > self._crowd
        self.hears_all = crowded and peer_request.on_call and not self._peer_sample_owed
        reason = peer_request.peer_sample, peer_request.count, self._peer_sample_owed
        if reason != self._reason and self.ready:
            # In a crowd all are polling, so only a witness and the nodes whose faults it confirms may hurry.
            hurried = (
                not watched.overflowed or peer_request.on_call or (peer_request.count and not self._count)
            )
            self._backoff, self._polls_made = POLL_BACKOFF if hurried else CROWD_POLL_BACKOFF, 0
            self._reason, self._answered_at = reason, self._asked_at
        needed = peer_request.peer_sample is not None or self._peer_sample_owed or not self.ready
        if (
            self._polls
            and not self._running
            and needed
            and batch.is_due(self._answered_at + self._backoff.pause(self._polls_made))
        ):
            self._running, self._asked_at = True, batch.now
            self._polls_made += 1
            batch.start.append(ListPeers("a verdict hangs on other nodes", peer_request.count))

    def finish(self, peer_sample: PeerSample | None, now: float) -> None:
        self._running, self._answered_at = False, now
        if peer_sample:
            self._listed_at, self._peer_sample_owed = self._asked_at, False
            if peer_sample != self._peer_sample:
                self._peer_sample, self._fleet = peer_sample, None
                self._count = peer_sample.degraded or self._count
