"""Note on each node which pods were stranded there, and when they left."""

from collections import defaultdict
from functools import partial

from agent.kube import keys, stays, writes
from agent.kube.cluster import Cluster
from agent.kube.stays import Stay, Stays
from agent.steering.duty import Duty


class StayRecorder(Duty):
    least_pause = 0.2

    def step(self, cluster: Cluster, now: float) -> None:
        far, stranded = {pod.uid for pod, _ in cluster.stranded}, defaultdict(list)
        for pod, pools in cluster.tenants:
            if pod.uid in far:
                stranded[pod.node].append(Stay.of(pod, pools))
        running = {pod.uid for pod in cluster.pods}
        for node in cluster.nodes:
            old = stays.on(node)
            if (new := stays.followed(old, stranded[node.name], running, self.clock.now())) != old:
                text = Stays(schema_version=1, node=node.name, stays=new).text()
                write = partial(writes.patch, self.api, node, annotations={keys.STAYS: text})
                self.attempt(f"note the stranded pods of {node.name}", write)
