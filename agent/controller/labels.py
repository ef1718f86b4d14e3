"""The labels that tell the fences which pools a waiting storage pod, or a whole Akash lease, can do without.

A lease's volumes are fixed when it is won. So a pod that is made again in its namespace is known before it
exists, which matters where the scheduler is slow to try a refused pod again.
"""

from collections import defaultdict
from collections.abc import Collection, Container, Iterator
from functools import partial
from typing import NamedTuple

from agent.api import keys
from agent.controller.cluster import NAMESPACES, Cluster
from agent.controller.reconciler import Environment, Reconciler
from agent.kube import writes
from agent.kube.selectors import Labels
from agent.kube.volumes import Name, PodVolumes
from agent.rules.inputs import MAIN_POOL

LEASE = "akash.network/lease.id.dseq"
# Akash makes a lease's services one after another, so its claims must be this old to be all of them.
LEASE_SETTLES = 10.0


class Relabelling(NamedTuple):
    """The labels that one pod or namespace should have, and does not."""

    path: str
    uid: str
    labels: Labels


def for_pools(cluster: Cluster, needed: Collection[str]) -> dict[str, str]:
    return {keys.NEEDS_POOL + pool: str(pool in needed).lower() for pool in cluster.pools}


def mislabelled(cluster: Cluster, settled: Container[Name]) -> Iterator[Relabelling]:
    for pod in cluster.pods:
        # Where the class is not known, the admission policy may have seen a claim that we have not yet.
        if pod.node or not cluster.is_labelled(pod) or cluster.storage.ceph_use(pod.volumes).undecided:
            continue
        labels = for_pools(cluster, cluster.pools_of(pod) or {MAIN_POOL})
        if not labels.items() <= pod.labels.items():
            yield Relabelling(pod.path, pod.uid, labels)
    claims = defaultdict(list)
    for claim in cluster.claims:
        claims[claim.name[0]].append(claim.name)
    for name, uid, have in cluster.namespaces:
        if LEASE in have and (own := claims[name]):
            use = cluster.storage.ceph_use(PodVolumes(tuple(own)))
            needed = None if use.undecided else use.pools or {MAIN_POOL}
            labelled = any(key.startswith(keys.NEEDS_POOL) for key in have)
            due = labelled or (needed and all(claim in settled for claim in own))
            if due and not (labels := for_pools(cluster, needed or cluster.pools)).items() <= have.items():
                yield Relabelling(f"{NAMESPACES}/{name}", uid, labels)


class Labeller(Reconciler):
    """Labels waiting storage pods and Akash leases with the pools that they need."""

    least_pause = 0.0  # the label must be there before the pod's volume is

    def __init__(self, env: Environment) -> None:
        super().__init__(env)
        self._seen_at: dict[Name, float] = {}

    def step(self, cluster: Cluster, now: float) -> None:
        self._seen_at = {name: self._seen_at.get(name, now) for name in cluster.storage.claims}
        settled = {claim for claim, at in self._seen_at.items() if now > at + LEASE_SETTLES}
        for each in mislabelled(cluster, settled):
            self.attempt("label a pod or lease with its pools", partial(writes.label, self.api, *each))
