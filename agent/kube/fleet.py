"""What one agent knows of the other nodes.

It watches only the storage nodes and the degraded ones, so its steady cost does not grow with the cluster.
A bounded roster of the rest is fetched only while a verdict hangs on them.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import islice

from agent.kube import keys
from agent.kube.api import NODES, Api, Json
from agent.kube.errors import ApiError
from agent.kube.mirror import Mirror
from agent.kube.node import Node
from agent.kube.record import Record
from agent.kube.retry import Backoff
from agent.policy.inputs import Fleet, Incident, Peer
from agent.policy.witness import WITNESSES
from probes.results import Endpoint

ROSTER_SIZE = 20
ROSTER_FRESH = 60.0
FASTEST_POLL, SLOWEST_POLL = 0.3, 30.0


def storage_nodes(api: Api, changed: Callable[[], None]) -> Mirror[Peer]:
    query = {"labelSelector": f"{keys.TIER}=enabled"}
    return Mirror(api, "storage nodes", NODES, query, lambda raw: Node.of(raw).peer(), changed)


def osd_host_names(api: Api) -> dict[str, str]:
    """Ceph's name for each OSD address that the storage nodes have published."""
    records = (Node.of(raw).record for raw in api.items(NODES, labelSelector=f"{keys.TIER}=enabled"))
    return {path.address: path.host for saved in records if saved for path in saved.paths}


def _complaint(raw: Json) -> tuple[str, Incident | None]:
    saved = Record.parse((raw["metadata"].get("annotations") or {}).get(keys.EVIDENCE))
    found = saved.degraded if saved else None
    if found is None or found.confirmed:
        return raw["metadata"]["name"], None
    return raw["metadata"]["name"], Incident(
        found.id, found.reason, found.host, Endpoint(found.address, found.port), 0
    )


class FleetWatcher:
    def __init__(self, api: Api, name: str, changed: Callable[[], None]) -> None:
        self._api, self._name, self._changed = api, name, changed
        self._storage = storage_nodes(api, changed)
        query = {"labelSelector": f"{keys.DEGRADED}=true"}
        self._degraded = Mirror(api, "degraded nodes", NODES, query, _complaint, changed, metadata_only=True)
        self._seen: dict[str, float] = {}
        self._roster: tuple[Peer, ...] = ()
        self._nodes = 1
        self._surveyed_at = 0.0
        self._surveyed = threading.Event()
        self._reason: object = None
        self._prompt = threading.Event()
        threading.Thread(target=self._poll, name="roster", daemon=True).start()

    def synced(self) -> bool:
        return all(event.is_set() for event in (self._storage.synced, self._degraded.synced, self._surveyed))

    def fleet(self, now: float) -> Fleet:
        complaints = {name: incident for name, incident in self._degraded.values() if name != self._name}
        incidents = [incident for incident in complaints.values() if incident]
        self._seen = {incident.id: self._seen.get(incident.id, now) for incident in incidents}
        peers = {peer.name: peer for peer in (*self._roster, *self._storage.values())}
        peers.pop(self._name, None)
        return Fleet(
            peers=tuple(replace(p, degraded=True) if name in complaints else p for name, p in peers.items()),
            incidents=tuple(replace(incident, seen_at=self._seen[incident.id]) for incident in incidents),
            others_degraded=len(complaints),
            nodes=self._nodes,
            roster_fresh=now - self._surveyed_at < ROSTER_FRESH,
        )

    def need_roster(self, reason: object) -> None:
        """Poll for as long as there is a reason: at once when it changes, then less and less often."""
        if reason != self._reason:
            self._reason = reason
            self._prompt.set()

    def _poll(self) -> None:
        backoff, pause = Backoff("list nodes"), FASTEST_POLL
        while True:
            try:
                if self._reason is not None or not self._surveyed.is_set():
                    self._survey()
                    backoff.worked()
            except ApiError as error:
                backoff.failed(error)
                continue
            prompted = self._prompt.wait(None if self._reason is None else pause)
            self._prompt.clear()
            pause = FASTEST_POLL if prompted else min(pause * 1.5, SLOWEST_POLL)

    def _survey(self) -> None:
        started = time.monotonic()
        roster = self._healthy("local,network", ROSTER_SIZE)
        if len(roster) < WITNESSES:
            roster += self._healthy("remote", WITNESSES)
        page = next(self._api.pages(NODES, {"limit": "1"}, metadata_only=True))
        self._nodes = len(page["items"]) + page["metadata"].get("remainingItemCount", 0)
        self._roster, self._surveyed_at = tuple(roster), started
        self._surveyed.set()
        self._changed()

    def _healthy(self, tiers: str, most: int) -> list[Peer]:
        found = self._api.items(
            NODES, labelSelector=f"{keys.TIER} in ({tiers}),!{keys.DEGRADED}", limit=str(most)
        )
        return [Node.of(raw).peer() for raw in islice(found, most)]

    def names(self) -> list[str]:
        return [raw["metadata"]["name"] for raw in self._api.items(NODES, metadata_only=True)]

    def complaints(self) -> bool:
        """Whether any peer is waiting for a witness."""
        return bool(self._seen)
