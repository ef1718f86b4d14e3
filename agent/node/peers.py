"""The watches and lists by which an agent knows of the other nodes and of Rook's OSD pods."""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from agent.api import keys, migrations
from agent.api.record import Record
from agent.kube.api import NODES, Api, Json
from agent.kube.errors import ApiError
from agent.kube.informer import Informer
from agent.kube.node import Node
from agent.node.schedule.fleet import WatchedPeers
from agent.node.schedule.tasks import PeerSample
from agent.rook.rook_cluster import OSD_PODS
from agent.rules.inputs import Incident, OsdPod, Peer, Symptom
from agent.rules.state import HealthPhase
from agent.rules.witness import WITNESSES
from probes.results import Endpoint

log = logging.getLogger(__name__)
PEER_SAMPLE_SIZE = 10  # of each tier


def incidents(saved: Record | None) -> tuple[Incident, ...]:
    """Those of a node's degradations that a witness should look into."""
    found = []
    for each in saved.degradations if saved else ():
        phase = migrations.health_phase(each)
        # A later release may have symptoms that we cannot check.
        if phase in (HealthPhase.SUSPECTED, HealthPhase.CONGESTED) and each.reason in list(Symptom):
            endpoint, needs_confirmation = Endpoint(each.address, each.port), phase == HealthPhase.SUSPECTED
            found.append(Incident(each.id, Symptom(each.reason), each.host, endpoint, 0, needs_confirmation))
    return tuple(found)


def peer_sample_of(
    healthy: Callable[[str, int], Iterable[Peer]], nodes: int, degraded: int | None
) -> PeerSample:
    """`healthy` lists the first so many undegraded nodes of a tier."""
    peers = [*healthy("network", PEER_SAMPLE_SIZE), *healthy("local", PEER_SAMPLE_SIZE)]
    return PeerSample(
        (*peers, *(healthy("remote", WITNESSES) if len(peers) < WITNESSES else ())), nodes, degraded
    )


def osd_host_names(api: Api) -> dict[str, str]:
    """Ceph's name for each OSD address that the storage nodes have published."""
    records = (Node.of(raw).record for raw in api.items(NODES, labelSelector=f"{keys.TIER}=enabled"))
    return {path.address: path.host for saved in records if saved for path in saved.paths}


def _complaint(pool: str, raw: Json) -> tuple[str, tuple[Incident, ...]]:
    metadata = raw["metadata"]
    saved = Record.of(metadata["name"], metadata.get("annotations") or {})
    return metadata["name"], incidents(saved.by_pool().get(pool) if saved else None)


def _peer(pool: str, raw: Json) -> Peer:
    return Node.of(raw).for_pool(pool).peer()


class _Pod(NamedTuple):
    terminating: bool
    osd: str
    uid: str
    version: str


def _pod(raw: Json) -> _Pod:
    metadata = raw["metadata"]
    terminating = "deletionTimestamp" in metadata
    return _Pod(terminating, metadata["labels"]["ceph-osd-id"], metadata["uid"], metadata["resourceVersion"])


class PoolPeers:
    """The other nodes, as they stand to one pool."""

    def __init__(self, api: Api, pool: str, changed: Callable[[], None]) -> None:
        self._api, self._pool, self._failing = api, pool, False
        self._tier, self._degraded = keys.of_pool(keys.TIER, pool), keys.of_pool(keys.DEGRADED, pool)
        enabled, degraded = (
            {"labelSelector": each} for each in (f"{self._tier}=enabled", f"{self._degraded}=true")
        )
        self.storage = Informer(api, "storage nodes", NODES, enabled, partial(_peer, pool), changed)
        self.complaints = Informer(
            api, "degraded nodes", NODES, degraded, partial(_complaint, pool), changed, metadata_only=True
        )

    def names(self) -> list[str] | None:
        try:
            return self._api.names(NODES)
        except ApiError as error:
            log.debug("keeping the last order of turns: %s", error)
            return None

    def peer_sample(self, count: bool) -> PeerSample | None:
        try:
            page = next(self._api.pages(NODES, {"limit": "1"}, metadata_only=True))
            nodes = len(page["items"]) + page["metadata"].get("remainingItemCount", 0)
            degraded = self._api.names(NODES, labelSelector=f"{self._degraded}=true") if count else None
            found = peer_sample_of(self._healthy, nodes, None if degraded is None else len(degraded))
        except ApiError as error:
            log.log(logging.DEBUG if self._failing else logging.WARNING, "cannot list nodes: %s", error)
            self._failing = True
            return None
        self._failing = False
        return found

    def _healthy(self, tier: str, most: int) -> list[Peer]:
        found = self._api.items(
            NODES, labelSelector=f"{self._tier}={tier},!{self._degraded}", limit=str(most)
        )
        return [_peer(self._pool, raw) for raw in islice(found, most)]


class FleetWatcher:
    """Holds the watches of every pool's storage nodes and degraded nodes, and of Rook's OSD pods."""

    def __init__(
        self,
        api: Api,
        name: str,
        pools: Iterable[str],
        rook_namespace: str | None,
        crowd: int,
        changed: Callable[[], None],
    ) -> None:
        self.peers = {pool: PoolPeers(api, pool, changed) for pool in pools}
        # An OSD's address does not say where it runs, when it is on the pod network.
        self._pods = {
            here: Informer(
                api,
                "Rook's OSD pods",
                f"/api/v1/namespaces/{rook_namespace}/pods",
                {"labelSelector": OSD_PODS, "fieldSelector": selector},
                _pod,
                changed,
                metadata_only=True,
            )
            for here, selector in (
                (False, f"spec.nodeName!={name},spec.nodeName!="),
                (True, f"spec.nodeName={name}"),
            )
            if rook_namespace
        }
        self._all: list[Informer[Any]] = [*self._pods.values()]
        for each in self.peers.values():
            self._all += [each.storage, each.complaints]
            each.complaints.limit(crowd)
        self._crowd = crowd

    def hear_all(self, pool: str, wanted: bool) -> None:
        """Whether to follow the degraded nodes even when they are a crowd."""
        self.peers[pool].complaints.limit(None if wanted else self._crowd)

    def start(self) -> None:
        for informer in self._all:
            informer.start()

    def synced(self) -> bool:
        return all(each.synced.is_set() for each in self._all)

    def pods_refused(self) -> ApiError | None:
        """Without the pods, a storage node could pass for any other."""
        errors = (each.error for each in self._pods.values() if not each.synced.is_set())
        return next((error for error in errors if error and error.status == 403), None)

    def watched(self, pool: str) -> WatchedPeers:
        pods = sorted(
            ((pod, here) for here, each in self._pods.items() for pod in each.values()), reverse=True
        )
        # Of an OSD's two pods, the one that stays comes last. A pod that is leaving counts as replaced.
        by_osd = {
            int(pod.osd): OsdPod(here, f"{pod.uid}-terminating" if pod.terminating else pod.uid, pod.version)
            for pod, here in pods
            if pod.osd.isdecimal()
        }
        peers = self.peers[pool]
        complaints, known_pods = dict(peers.complaints.values()), by_osd if self._pods else None
        return WatchedPeers(peers.storage.values(), complaints, known_pods, peers.complaints.overflowed)
