"""Keep GPU nodes for GPU pods, and let such a pod through a fence where the operator has chosen that."""

from collections.abc import Collection, Iterator
from functools import partial

from agent.config.schema import Config
from agent.kube import keys, rescues, resources, runtimeclasses, writes
from agent.kube.api import Api
from agent.kube.cluster import Cluster, ClusterWatcher
from agent.kube.node import Node
from agent.kube.pods import Pod
from agent.policy.inputs import Effect
from agent.steering import room
from agent.steering.duty import Duty
from agent.steering.fit import NodeFit


def behind_a_fence(fit: NodeFit, pod: Pod, pools: Collection[str]) -> Node | None:
    """A remote node that has the GPUs for it. A degraded one would not do: its path may be cut."""
    if not resources.gpus(pod.requests):
        return None
    views = [[node.for_pool(pool) for pool in pools] for node in fit.cluster.nodes]
    usable = {each[0].name for each in views if all(node.tier and not node.degraded for node in each)}
    return fit.first(pod, (node for node in fit.cluster.nodes if node.name in usable), past_fences=True)


def to_let_through(cluster: Cluster) -> Iterator[tuple[Pod, Node]]:
    """In the same order for every copy of `steer`, so that two do not give away one GPU."""
    waiting = [
        (pod, pools)
        for pod, pools in cluster.tenants
        if pod.refused and not (pod.node or pod.nominated or pod.leaving) and resources.gpus(pod.requests)
    ]
    if not waiting:
        return
    # A pod is not sent far for want of the room that a rescue holds, which may be for that very pod.
    fit = NodeFit(cluster, {pod.uid for pod in cluster.pods if rescues.is_hold(pod)})
    for pod, pools in sorted(waiting, key=lambda each: each[0].precedence):
        if node := fit.near(room.as_provisioned(pod, cluster), pools):
            fit.place(pod, node)
        elif node := behind_a_fence(fit, pod, pools):
            fit.place(pod, node)
            yield pod, node


class GpuTainter(Duty):
    """It also runs when switched off, to take its taints away."""

    nodes_only = True

    def __init__(self, config: Config, api: Api) -> None:
        super().__init__(config, api)
        self._runtimes = runtimeclasses.informer(api, self.wake.set)

    def start(self) -> None:
        if self.settings.gpu.reserve:
            self._runtimes.start()

    def step(self, cluster: Cluster, now: float) -> None:
        for runtime in self._runtimes.values():
            wanted = runtime.name in self.settings.gpu.runtime_classes
            change = partial(runtimeclasses.set_toleration, self.api, runtime, wanted)
            self.attempt(f"set the tolerations of RuntimeClass {runtime.name}", change)
        for node in cluster.nodes:
            wanted = self.settings.gpu.reserve and resources.gpus(node.allocatable) > 0
            if taints := writes.pending(node.taints, {keys.GPU: Effect.SOFT if wanted else None}):
                task = f"{'keep' if wanted else 'stop keeping'} {node.name} for GPU pods"
                self.attempt(task, partial(writes.patch, self.api, node, taints=taints))


class GpuUsher(Duty):
    def synced(self, watcher: ClusterWatcher) -> bool:
        return watcher.current()

    def step(self, cluster: Cluster, now: float) -> None:
        for pod, node in to_let_through(cluster):
            if self.attempt(
                f"bind {pod.title} to {node.name}", partial(rescues.bind, self.api, pod, node.name)
            ):
                message = (
                    f"No node near its storage has the GPUs, so it runs on {node.name}, with slow volumes."
                )
                self.tell(pod.subject(), "LetThrough", message, warning=True)
