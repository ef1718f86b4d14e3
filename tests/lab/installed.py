"""The chart on the real kubelet of the node `worker`."""

import psutil

from lab.kube import NAMESPACE
from lab.provider import CHART
from lab.sandbox import wait_for

PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"


def stable(node):
    """A Node without what the kubelet and the API server keep changing."""
    metadata = {
        key: value
        for key, value in node["metadata"].items()
        if key not in ("resourceVersion", "managedFields")
    }
    return metadata, node["spec"], [condition["type"] for condition in node["status"]["conditions"]]


def helm(lab, verb, *flags):
    lab.kube.helm(verb, "storage-proximity", CHART, "-f", lab.values, *flags)
    wait_rolled_out(lab)


def wait_rolled_out(lab):
    """`kubectl rollout status` would wait for the dead node's agent for ever."""
    daemons = f"/apis/apps/v1/namespaces/{NAMESPACE}/daemonsets/storage-proximity"

    def updated():
        found = lab.kube.get(daemons)
        (pod,) = agent_pods(lab) or [None]
        return (
            pod
            and pod["metadata"]["labels"]["pod-template-generation"] == str(found["metadata"]["generation"])
            and any(
                c["type"] == "Ready" and c["status"] == "True" for c in pod["status"].get("conditions", [])
            )
        )

    wait_for("the agent", updated, 240, every=0.5)
    lab.kube.kubectl(
        "-n", NAMESPACE, "rollout", "status", "deployment/storage-proximity-prepare", "--timeout=240s"
    )


def agent_pods(lab):
    chosen = "labelSelector=app.kubernetes.io/component=agent&fieldSelector=spec.nodeName=worker"
    found = lab.kube.get(f"{PODS}?{chosen}")["items"]
    return [pod for pod in found if "deletionTimestamp" not in pod["metadata"]]


def agent_pod(lab):
    (pod,) = agent_pods(lab)
    return pod["metadata"]["name"]


def in_agent(lab, *args):
    return "kubectl", "-n", NAMESPACE, "exec", agent_pod(lab), "--", "storage-proximity", *args


def agent_process(lab):
    family = psutil.process_iter(["cmdline"])
    listening = f"--listen={lab.machines['worker'].management}:9847"
    return next(process for process in family if listening in (process.info["cmdline"] or []))
