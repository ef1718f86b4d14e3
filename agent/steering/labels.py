"""The labels that tell the fences which pools a waiting storage pod, or a whole Akash lease, can do without.

A lease's volumes are fixed when it is won. So a pod that is made again in its namespace is known before it
exists, which matters where the scheduler is slow to try a refused pod again.
"""

from collections import defaultdict
from collections.abc import Collection, Container, Iterator
from functools import partial
from typing import NamedTuple

from agent.config.schema import Config
from agent.kube import keys, writes
from agent.kube.api import Api
from agent.kube.classes import Claim, Volumes
from agent.kube.cluster import NAMESPACES, Cluster
from agent.kube.selectors import Labels
from agent.steering.duty import Duty

LEASE = "akash.network/lease.id.dseq"
# Akash makes a lease's services one after another, so its claims must be this old to be all of them.
LEASE_SETTLES = 10.0


class Relabelling(NamedTuple):
    path: str
    uid: str
    labels: Labels


def for_pools(cluster: Cluster, needed: Collection[str]) -> dict[str, str]:
    return {keys.NEEDS_POOL + pool: str(pool in needed).lower() for pool in cluster.pools}


def mislabelled(cluster: Cluster, settled: Container[Claim]) -> Iterator[Relabelling]:
    for pod in cluster.pods:
        # Where the class is not known, the admission policy may have seen a claim that we have not yet.
        needed = cluster.needs.pools(pod.volumes) if not pod.node and cluster.is_labelled(pod) else None
        if needed and not (labels := for_pools(cluster, needed)).items() <= pod.labels.items():
            yield Relabelling(pod.path, pod.uid, labels)
    claims = defaultdict(list)
    for claim, _ in cluster.claims:
        claims[claim[0]].append(claim)
    for name, uid, have in cluster.namespaces:
        if LEASE in have and (own := claims[name]):
            needed = cluster.needs.pools(Volumes(tuple(own), inline_ceph=False))
            labelled = any(key.startswith(keys.NEEDS_POOL) for key in have)
            due = labelled or (needed and all(claim in settled for claim in own))
            if due and not (labels := for_pools(cluster, needed or cluster.pools)).items() <= have.items():
                yield Relabelling(f"{NAMESPACES}/{name}", uid, labels)


class Labeller(Duty):
    least_pause = 0.0  # the label must be there before the pod's volume is

    def __init__(self, config: Config, api: Api) -> None:
        super().__init__(config, api)
        self._seen_at: dict[Claim, float] = {}

    def step(self, cluster: Cluster, now: float) -> None:
        self._seen_at = {claim: self._seen_at.get(claim, now) for claim, _ in cluster.claims}
        settled = {claim for claim, at in self._seen_at.items() if now > at + LEASE_SETTLES}
        for each in mislabelled(cluster, settled):
            self.attempt("label a pod or lease with its pools", partial(writes.label, self.api, *each))
