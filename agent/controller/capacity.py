"""What is free near each storage class, and the largest pod that still fits there."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from prometheus_client import Metric

from agent.config.steering import SteeringConfig
from agent.controller import room
from agent.controller.cluster import Cluster
from agent.controller.fit import NodeFit
from agent.controller.reconciler import Reconciler
from agent.controller.rescue import movable
from agent.kube import resources
from agent.kube.resources import Amounts
from agent.serving import family

# Past this age the picture is not to be trusted.
STALE_AFTER = 30.0


class Room(NamedTuple):
    """What is free on each open node near one storage class."""

    free: Mapping[str, Amounts]  # by node

    def total(self, kind: str) -> int:
        """A node with no pod slot has nothing to give."""
        return sum(each.get(kind, 0) for each in self.free.values() if each.get(resources.PODS))

    def largest(self, kind: str) -> tuple[str, Amounts] | None:
        """The node that takes the pod with most of that kind, and all that is free there."""
        usable = (each for each in self.free.items() if each[1].get(resources.PODS) and each[1].get(kind))
        return max(
            usable,
            key=lambda each: [each[1].get(k, 0) for k in (kind, resources.CPU, resources.MEMORY)],
            default=None,
        )


def spoken_for(cluster: Cluster, settings: SteeringConfig) -> NodeFit:
    """With room taken for the storage pods that are Pending, or that wait for a rescue."""
    stranded = (pod for pod, _ in cluster.stranded) if settings.rescue.evicts else ()
    return room.promised(cluster, {pod.uid for pod in stranded if movable.is_movable(pod, cluster)})


def by_class(fit: NodeFit) -> dict[str, Room]:
    return {
        name: Room(
            {
                node.name: {k: max(fit.free[node.name][k], 0) for k in room.SHOWN if node.allocatable.get(k)}
                for node in room.open_nodes(fit.cluster, [pool])
            }
        )
        for name, pool in sorted(room.pool_by_class(fit.cluster).items())
    }


class RoomReporter(Reconciler):
    """Works out the free room near each storage class, and publishes it as metrics."""

    leader_only = False
    _latest: tuple[float, NodeFit] | None = None

    def step(self, cluster: Cluster, now: float) -> None:
        self._latest = self.clock.monotonic(), spoken_for(cluster, self.settings)

    def current_fit(self) -> NodeFit | None:
        latest = self._latest
        return latest[1] if latest and self.clock.monotonic() < latest[0] + STALE_AFTER else None

    def metrics(self) -> Iterator[Metric]:
        fit, totals, largest = self.current_fit(), [], []
        for name, near in (by_class(fit) if fit else {}).items():
            for kind in room.SHOWN:
                if kind not in resources.GPUS or any(kind in each for each in near.free.values()):
                    labels = {"storage_class": name, "resource": kind}
                    unit = 1000 if kind == resources.CPU else 1  # CPU is held in millicores.
                    totals.append((labels, near.total(kind) / unit))
                    if kind != resources.PODS:
                        largest.append((labels, best[1][kind] / unit if (best := near.largest(kind)) else 0))
        yield family("free_room", "What is free on the nodes that are open to a class.", totals)
        yield family("largest_pod", "The most that one pod can get near a class.", largest)
