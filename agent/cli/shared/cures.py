"""The commands that findings name as their cures."""

import shlex

from agent.kube.pods import Pod


def run(*words: str) -> str:
    return shlex.join(["kubectl", "proximity", *words])


def explain_pod(pod: Pod) -> str:
    return run("explain", f"pod/{pod.name}", "-n", pod.namespace)


def deletion(pod: Pod) -> str:
    return shlex.join(["kubectl", "-n", pod.namespace, "delete", "pod", pod.name])
