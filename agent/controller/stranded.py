"""Report the storage pods that run far from their storage."""

from collections.abc import Iterator, Sequence

from prometheus_client import Metric

from agent.controller.cluster import Cluster
from agent.controller.reconciler import Reconciler
from agent.kube.pods import Pod
from agent.serving import family


class StrandedReporter(Reconciler):
    """Gives each stranded pod an Event and a metric."""

    _pods: Sequence[Pod] = ()

    def step(self, cluster: Cluster, now: float) -> None:
        self._pods = [pod for pod, _ in cluster.stranded]
        evicts = self.settings.rescue.evicts
        outlook = "It will be moved if that is safe." if evicts else "Nothing evicts it; move it when safe."
        for pod in self._pods:
            message = f"Node {pod.node} is far from this pod's storage. {outlook}"
            self.tell(pod.subject(), "Stranded", message, warning=True)

    def metrics(self) -> Iterator[Metric]:
        rows = [({"node": p.node, "pod_namespace": p.namespace, "pod_name": p.name}, 1) for p in self._pods]
        yield family("stranded_pod", "1 for each storage pod on a node that is far from its storage.", rows)
