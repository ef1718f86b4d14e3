"""Note on each node which storage pods have run there, and when."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from functools import partial

from agent.api import keys
from agent.api.history import KEPT
from agent.api.stays import Stay, Stays
from agent.controller.cluster import Cluster
from agent.controller.reconciler import Environment, Reconciler
from agent.kube import writes
from agent.kube.pods import Pod

# For each node, in bytes of JSON. That is about 300 stays, and a quarter of what a Node's annotations may be.
MAX_SIZE = 64 << 10
MAX_CLAIMS = 8
# When room runs out, a pod that came back to the same node within this time counts as having stayed.
RESTART = timedelta(minutes=10)


def followed(
    old: Sequence[Stay], present: Sequence[Stay], running: Collection[str], now: datetime
) -> tuple[Stay, ...]:
    """The stays after this step. `running` holds the uids of the pods that still exist."""
    stays = [
        each if each.until or each.uid in running else each.model_copy(update={"until": now}) for each in old
    ]
    known = {each.uid for each in stays}
    stays += (each for each in present if each.uid not in known)
    if stays == list(old):
        return tuple(old)  # expiry alone is not worth a write
    stays = [each for each in stays if not each.until or each.until > now - KEPT]
    stays.sort(key=lambda each: (each.since, each.uid))
    sizes = Counter[str]()
    for each in stays:
        sizes[each.namespace] += _size(each)
    while sizes.total() > MAX_SIZE:
        # The namespace that takes most room gives way, so that one tenant's churn costs no other its past.
        namespace = max(sizes, key=sizes.__getitem__)
        sizes[namespace] -= _shorten(stays, namespace)
    return tuple(stays)


def _size(stay: Stay) -> int:
    return len(stay.text()) + 1


def _shorten(stays: list[Stay], namespace: str) -> int:
    """Join a namespace's oldest restart, or else drop its oldest stay. Returns the bytes that are saved."""
    own = [number for number, each in enumerate(stays) if each.namespace == namespace]
    last_of: dict[object, int] = {}
    for number in own:
        stay = stays[number]
        workload = stay.owner or stay.pod, stay.claims
        before = stays[last_of[workload]] if workload in last_of else None
        if before and before.until and abs(stay.since - before.until) < RESTART:
            restarts = before.restarts + stay.restarts + 1
            joined = stay.model_copy(update={"since": before.since, "restarts": restarts})
            stays[last_of[workload]] = joined
            return _size(before) + _size(stays.pop(number)) - _size(joined)
        last_of[workload] = number
    return _size(stays.pop(next((number for number in own if stays[number].until), own[-1])))


def stay_of(pod: Pod, pools: Collection[str]) -> Stay:
    owner = pod.owner.uid if pod.owner and pod.owner.kind != "StatefulSet" else ""
    return Stay(
        pod=pod.title,
        uid=pod.uid,
        since=datetime.fromisoformat(pod.started or pod.created),
        owner=owner,
        pools=tuple(sorted(pools)),
        claims=tuple(name for _, name in pod.volumes.claims[:MAX_CLAIMS]),
    )


class StayRecorder(Reconciler):
    """Keeps each Node's storage.node/stays annotation, from which `history` tells a tenant's past."""

    def __init__(self, env: Environment) -> None:
        super().__init__(env)
        # For each node that needed no write: its annotation, and the uids of its storage pods.
        self._settled: dict[str, tuple[str | None, set[str]]] = {}

    def step(self, cluster: Cluster, now: float) -> None:
        far, tenants = {pod.uid for pod, _ in cluster.stranded}, defaultdict(list)
        for pod, pools in cluster.tenants:
            if pod.started or pod.uid in far:
                tenants[pod.node].append((pod, pools))
        running, settled = {pod.uid for pod in cluster.pods}, {}
        for node in cluster.nodes:
            seen = node.annotations.get(keys.STAYS), {pod.uid for pod, _ in tenants[node.name]}
            if self._settled.get(node.name) == seen:
                settled[node.name] = seen
                continue
            old = Stays.on(node.name, node.annotations)
            new = followed(old, [stay_of(*each) for each in tenants[node.name]], running, self.clock.now())
            if new != old:
                text = Stays(schema_version=1, node=node.name, stays=new).text()
                write = partial(writes.patch, self.api, node, annotations={keys.STAYS: text})
                self.attempt(f"note the storage pods of {node.name}", write)
            elif all(each.until or each.uid in seen[1] for each in old):
                settled[node.name] = seen
        self._settled = settled
