"""Answer Akash's price script: would this order fit near its storage, and how scarce is that room?"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from prometheus_client import Metric

from agent.config.schema import Config, Steering
from agent.kube import keys, resources
from agent.kube.api import Api
from agent.kube.cluster import Cluster
from agent.kube.node import Node
from agent.kube.pods import Pod
from agent.kube.selectors import Toleration
from agent.listener import Reply
from agent.policy.inputs import MAIN_POOL, Effect
from agent.serving import family
from agent.steering import gpus, labels, room
from agent.steering.capacity import RoomReporter, by_class
from agent.steering.fit import NodeFit
from agent.steering.orders import BadOrder, Order, Service


class Answer(NamedTuple):
    fits: bool
    reason: str = ""
    factor: float = 1.0  # for the price


class _Replica(NamedTuple):
    pod: Pod
    pools: set[str]  # none for a service with no persistent storage
    service: Service


def _replicas(order: Order, cluster: Cluster) -> Iterator[_Replica]:
    pools = room.pool_by_class(cluster)
    default = next((each.name for each in cluster.classes if each.is_default), "")
    for service in order.resources:
        pod = service.pod(order.overcommit, cluster.nodes)
        # Akash gives a claim of its class `default` no class at all.
        needed = {pools.get(default if name == "default" else name, MAIN_POOL) for name in service.classes}
        if needed:
            # A hard reserve comes with the admission policy, which gives that toleration.
            named = {**pod.labels, **labels.for_pools(cluster, needed)}
            pod = replace(pod, labels=named, tolerations=(Toleration(keys.RESERVED, "Exists"),))
        yield from [_Replica(pod, needed, service)] * service.count


def _place(replicas: Sequence[_Replica], fit: NodeFit, settings: Steering) -> str:
    """Why they do not all fit, or nothing."""
    cluster = fit.cluster
    for pod, pools, service in replicas:
        node = fit.near(pod, pools) if pools else fit.first(pod, cluster.nodes)
        if node is None and pools and settings.gpu.when_fenced == "allow":
            node = gpus.behind_a_fence(fit, pod, pools)
        if node is None:
            where = f"near {' and '.join(service.classes)}" if pools else "outside the reserve"
            return f"no node {where} has room for {service}"
        fit.place(pod, node)
    return ""


def judge(order: Order, fit: NodeFit, settings: Steering) -> Answer:
    cluster = fit.cluster
    # Akash takes no notice of taints, so it counts a reserved node's room as open to any lease.
    walled = any(node.taints.get(keys.RESERVED) == Effect.HARD for node in cluster.nodes)
    counted = order.model_copy(update={"resources": [s for s in order.resources if s.classes or walled]})
    if sum(each.count for each in counted.resources) > room.free_on(fit, cluster.nodes)[resources.PODS]:
        return Answer(False, "it has more pods than there are free slots")
    replicas = sorted(
        _replicas(counted, cluster),
        key=lambda each: (resources.gpus(each.pod.requests), each.service.cpu, each.service.memory),
    )
    # The scheduler spreads pods as they come, and their order is not ours to choose.
    for sequence in (replicas, replicas[::-1]):
        if reason := _place(sequence, after := fit.copy(), settings):
            return Answer(False, reason)
    scarcity = 0.0
    for pool in set().union(*(each.pools for each in replicas)):
        nodes = room.open_nodes(cluster, [pool])
        if _takes_room(fit, after, nodes):
            scarcity = max(scarcity, room.share_in_use(after, nodes))
    if scarcity > 1 - settings.bids.margin + 1e-9:
        return Answer(False, f"it would leave less than {settings.bids.margin:.0%} free near its storage")
    return Answer(True, factor=1 + settings.bids.premium * scarcity)


def _takes_room(before: NodeFit, after: NodeFit, nodes: Sequence[Node]) -> bool:
    return any(before.free[node.name] != after.free[node.name] for node in nodes)


class BidGate(RoomReporter):
    least_pause = 0.2

    def __init__(self, config: Config, api: Api) -> None:
        super().__init__(config, api)
        self._answers = {"accepted": 0, "declined": 0}

    def answer(self, path: str, body: bytes | None) -> Reply | None:
        if (path, body is None) not in (("/bid", False), ("/room", True)):
            return None
        if (fit := self.current_fit()) is None:
            return _json(503, reason="steer has no current picture of the cluster; see its log")
        if body is None:
            return _json(200, classes={name: near.free for name, near in by_class(fit).items()})
        try:
            answer = judge(Order.read(body), fit, self.settings)
        except BadOrder as error:
            return _json(400, fits=False, reason=str(error))
        self._answers["accepted" if answer.fits else "declined"] += 1
        return _json(200, fits=answer.fits, reason=answer.reason, factor=round(answer.factor, 4))

    def metrics(self) -> Iterator[Metric]:
        answers = [({"answer": answer}, count) for answer, count in self._answers.items()]
        yield family("bids_total", "Orders that the price script asked about.", answers)
        yield from super().metrics()


def _json(status: int, **fields: object) -> Reply:
    return Reply(status, json.dumps({"schemaVersion": 1, **fields}).encode() + b"\n", "application/json")
