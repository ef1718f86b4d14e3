"""Stop the agents, the controller and `prepare`, which would restore what an uninstall removes."""

import time

from agent.kube.api import Api
from agent.kube.node import fetch_all
from agent.kube.pods import UNFINISHED

WRITERS = "app.kubernetes.io/name=storage-proximity,app.kubernetes.io/component in (agent,steer,prepare)"
WORKLOADS = (
    "daemonsets/storage-proximity",
    "deployments/storage-proximity-steer",
    "deployments/storage-proximity-prepare",
)
TIMEOUT = 90


def stop_writers(api: Api, namespace: str) -> list[str]:
    """Delete their workloads and wait. Returns the pods that did not stop on a Ready node."""
    for workload in WORKLOADS:
        path = f"/apis/apps/v1/namespaces/{namespace}/{workload}"
        api.unless({404}, "DELETE", path, {"propagationPolicy": "Background"})
    deadline = time.monotonic() + TIMEOUT
    while True:
        # A pod on a dead node never finishes stopping, and its token dies with its account.
        ready = {node.name for node in fetch_all(api) if node.ready}
        pods = api.items(
            f"/api/v1/namespaces/{namespace}/pods", labelSelector=WRITERS, fieldSelector=UNFINISHED
        )
        left = [pod["metadata"]["name"] for pod in pods if pod["spec"].get("nodeName") in ready]
        if not left or time.monotonic() > deadline:
            return left
        time.sleep(1)
