"""Note on each node which pods were stranded there, and when they left."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from functools import partial

from agent.api import keys
from agent.api.history import KEPT
from agent.api.stays import Stay, Stays
from agent.controller.cluster import Cluster
from agent.controller.reconciler import Reconciler
from agent.kube import writes
from agent.kube.pods import Pod

MAX_STAYS = 64


def followed(
    old: Sequence[Stay], stranded: Sequence[Stay], running: Collection[str], now: datetime
) -> tuple[Stay, ...]:
    """`running` holds uids. Stays that have ended make room for new ones, the oldest first."""
    stays = [
        each if each.until or each.uid in running else each.model_copy(update={"until": now}) for each in old
    ]
    known = {each.uid for each in stays}
    room = max(MAX_STAYS - sum(not each.until for each in stays), 0)
    stays += sorted((each for each in stranded if each.uid not in known), key=lambda each: each.uid)[:room]
    if stays == list(old):
        return tuple(old)  # expiry alone is not worth a write
    stays = [each for each in stays if not each.until or each.until > now - KEPT]
    return tuple(sorted(stays, key=lambda each: (not each.until, each.until or now))[-MAX_STAYS:])


def stay_of(pod: Pod, pools: Collection[str]) -> Stay:
    owner = pod.owner.uid if pod.owner and pod.owner.kind != "StatefulSet" else ""
    since = datetime.fromisoformat(pod.created)
    return Stay(pod=pod.title, uid=pod.uid, since=since, owner=owner, pools=tuple(sorted(pools)))


class StayRecorder(Reconciler):
    """Keeps each Node's storage.node/stays annotation, from which `history` tells a pod's past."""

    least_pause = 0.2

    def step(self, cluster: Cluster, now: float) -> None:
        far, stranded = {pod.uid for pod, _ in cluster.stranded}, defaultdict(list)
        for pod, pools in cluster.tenants:
            if pod.uid in far:
                stranded[pod.node].append(stay_of(pod, pools))
        running = {pod.uid for pod in cluster.pods}
        for node in cluster.nodes:
            old = Stays.on(node.name, node.annotations)
            if (new := followed(old, stranded[node.name], running, self.clock.now())) != old:
                text = Stays(schema_version=1, node=node.name, stays=new).text()
                write = partial(writes.patch, self.api, node, annotations={keys.STAYS: text})
                self.attempt(f"note the stranded pods of {node.name}", write)
