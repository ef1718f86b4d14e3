"""The labels that tell the fences which pools a waiting storage pod, or a whole Akash lease, can do without.

A lease's volumes are fixed when it is won. So a pod that is made again in its namespace is known before it
exists, which matters where the scheduler is slow to try a refused pod again.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from agent.kube import classes, keys
from agent.kube.api import MERGE, Api, Json
from agent.kube.classes import Claim, Needs, StorageClass, Volumes
from agent.kube.errors import ApiError
from agent.kube.informer import Informer
from agent.policy.inputs import MAIN_POOL

NAMESPACES, LEASE = "/api/v1/namespaces", "akash.network/lease.id.dseq"
# Akash makes a lease's services one after another, so its claims must be this old to be all of them.
LEASE_SETTLES = 10.0


class Subject(NamedTuple):
    path: str
    uid: str
    labels: Mapping[str, str]  # ours only


def _subject(path: str, metadata: Json) -> Subject:
    ours = {key: value for key, value in metadata["labels"].items() if key.startswith(keys.NEEDS_POOL)}
    return Subject(path, metadata["uid"], ours)


def _pod(raw: Json) -> tuple[Subject, Volumes]:
    metadata = raw["metadata"]
    return _subject(f"{NAMESPACES}/{metadata['namespace']}/pods/{metadata['name']}", metadata), Volumes.of(
        raw
    )


def _lease(raw: Json) -> tuple[str, Subject]:
    name = raw["metadata"]["name"]
    return name, _subject(f"{NAMESPACES}/{name}", raw["metadata"])


class Labeller:
    def __init__(
        self,
        api: Api,
        selectors: Sequence[str],
        further: Mapping[str, Sequence[str]],
        changed: Callable[[], None],
    ) -> None:
        self._api, self._further = api, further
        self._classes = Informer(api, "storage classes", classes.CLASSES, {}, StorageClass.of, changed)
        self._claims = Informer(api, "claims", classes.CLAIMS, {}, classes.class_of_claim, changed)
        self._leases = Informer(
            api, "leases", NAMESPACES, {"labelSelector": LEASE}, _lease, changed, metadata_only=True
        )
        queries = ({"labelSelector": selector, "fieldSelector": "spec.nodeName="} for selector in selectors)
        self._pods = [
            Informer(api, "storage pods", "/api/v1/pods", query, _pod, changed) for query in queries
        ]
        self._all: list[Informer[Any]] = [self._classes, self._claims, self._leases, *self._pods]
        self._seen_at: dict[Claim, float] = {}

    def start(self) -> None:
        for informer in self._all:
            informer.start()

    def mislabelled(self, now: float) -> Iterator[tuple[Subject, dict[str, str]]]:
        """Each with the labels that it should have."""
        if not all(informer.synced.is_set() for informer in self._all):
            return
        every = (MAIN_POOL, *self._further)
        for subject, needed in self._needs(now):
            if needed or subject.labels:
                labels = {keys.NEEDS_POOL + pool: str(pool in (needed or every)).lower() for pool in every}
                if not labels.items() <= subject.labels.items():
                    yield subject, labels

    def _needs(self, now: float) -> Iterator[tuple[Subject, set[str] | None]]:
        claims, by_namespace = self._claims.values(), defaultdict(list)
        needs = Needs(self._classes.values(), claims, self._further)
        self._seen_at = {claim: self._seen_at.get(claim, now) for claim, _ in claims}
        pods = {pod.uid: (pod, volumes) for informer in self._pods for pod, volumes in informer.values()}
        for pod, volumes in pods.values():
            # The admission policy may have seen a claim that we have not yet.
            if needed := needs.pools(volumes):
                yield pod, needed
        for claim in self._seen_at:
            by_namespace[claim[0]].append(claim)
        for name, lease in self._leases.values():
            own = by_namespace[name]
            if own and (lease.labels or all(now > self._seen_at[claim] + LEASE_SETTLES for claim in own)):
                yield lease, needs.pools(Volumes(tuple(own), inline_ceph=False))

    def label(self, subject: Subject, labels: Mapping[str, str]) -> None:
        # With the uid, a later object of the same name is not touched.
        body = {"metadata": {"uid": subject.uid, "labels": labels}}
        try:
            self._api.call("PATCH", subject.path, body, content_type=MERGE)
        except ApiError as error:
            if error.status != 404:
                raise
