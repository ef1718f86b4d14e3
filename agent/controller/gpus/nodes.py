"""Keep GPU nodes for GPU pods, and let such a pod through a fence where the operator has chosen that."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial

from agent.api import keys
from agent.controller import room
from agent.controller.cluster import Cluster
from agent.controller.fit import NodeFit, Waive
from agent.controller.gpus import runtimeclasses
from agent.controller.reconciler import Environment, Reconciler
from agent.controller.rescue import rescue_holds
from agent.kube import pod_requests, resources, writes
from agent.kube.errors import ApiError
from agent.kube.node import Node
from agent.kube.pods import Pod
from agent.rules.inputs import Effect


def behind_a_fence(cluster: Cluster, pools: Collection[str]) -> list[Node]:
    """The nodes to which a GPU pod may be let through. Not a degraded one, whose path may be cut."""
    well = cluster.reaching(pools)
    return [node for node in cluster.nodes if node.name in well]


def to_let_through(cluster: Cluster, bound: Mapping[str, str]) -> Iterator[tuple[Pod, Node]]:
    """`bound` has the node of each pod, by uid, that we have bound and that the watch may show as waiting."""
    waiting = [
        (pod, pools)
        for pod, pools in cluster.tenants
        if pod.unschedulable
        and not (pod.node or pod.nominated or pod.terminating)
        and resources.gpus(pod.requests)
    ]
    if not waiting:
        return
    # A pod is not sent far for want of the near room that a rescue holds, which may be for that very pod.
    near = {node.name for node in cluster.nodes} - set().union(*cluster.far.values())
    holds = (pod for pod in cluster.pods if cluster.is_ours(pod, rescue_holds.COMPONENT))
    fit = NodeFit(cluster, {pod.uid for pod in holds if pod.node in near})
    for pod, _ in waiting:
        if node := cluster.node.get(bound.get(pod.uid, "")):
            fit.place(pod, node)
    for pod, pools in sorted(waiting, key=lambda each: each[0].precedence):
        if pod.uid in bound:
            continue
        if node := fit.near(room.as_provisioned(pod, cluster), pools):
            fit.place(pod, node)
        elif node := fit.first(pod, behind_a_fence(cluster, pools), Waive.OUR_CLOSURES):
            fit.place(pod, node)
            yield pod, node


class GpuTainter(Reconciler):
    """It also runs when switched off, to take its taints away."""

    nodes_only = True

    def __init__(self, env: Environment) -> None:
        super().__init__(env)
        self._runtimes = runtimeclasses.informer(self.api, self.wake.set, self.clock)
        if self.settings.gpu.reserve:
            self.informers.append(self._runtimes)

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


class GpuBinder(Reconciler):
    """Binds a storage pod to a fenced node when only such a node has its GPUs."""

    def __init__(self, env: Environment) -> None:
        super().__init__(env)
        self._bound: dict[str, str] = {}

    def step(self, cluster: Cluster, now: float) -> None:
        unbound = {pod.uid for pod in cluster.pods if not pod.node}
        self._bound = {uid: node for uid, node in self._bound.items() if uid in unbound}
        for pod, node in to_let_through(cluster, dict(self._bound)):
            self.attempt(f"bind {pod.title} to {node.name}", partial(self._bind, pod, node.name))

    def _bind(self, pod: Pod, node: str) -> bool:
        try:
            if not pod_requests.bind(self.api, pod, node):
                return False
        except ApiError as error:
            if error.is_refusal:
                message = f"{node} has its GPUs, but the binding was refused: {error.reason}"
                self.tell(pod.subject(), "NotLetThrough", message, warning=True)
            raise
        self._bound[pod.uid] = node
        message = f"No node near its storage has the GPUs, so it runs on {node}, with slow volumes."
        self.tell(pod.subject(), "LetThrough", message, warning=True)
        return True
