"""Holds: the sleeping pods that guard a rescue until the replacement has a node.

One takes up the room on the target. One keeps the old room on the source. Any others close a node where the
replacement would come to harm, or do harm. Each one's name begins with the rescue's id. While pods are moved
to make room, one more keeps that room for the stranded pod.
"""

from agent.api.rescues import Rescue
from agent.config.steering import SteeringConfig
from agent.controller import placeholder_pods
from agent.controller.cluster import Cluster
from agent.kube import pod_requests, resources
from agent.kube.api import Api, Json
from agent.kube.pods import REQUIRED, Pod
from agent.kube.resources import CPU, DISK, MEMORY, PODS
from agent.kube.selectors import Selector

COMPONENT = "hold"
BACK = "-back"  # ends the name of the hold that keeps the old room
PRIORITY = 1_000_000_000  # that of the chart's PriorityClass
ANNOTATIONS = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    **placeholder_pods.NOT_TO_BE_EVICTED,
}
# How long a hold outlives the pod's grace period. Then the kubelet ends it, whether or not `steer` is there.
TARGET_OUTLIVES, CLOSURE_OUTLIVES = 90, 300
# A quota may want limits, and `sleep` must be able to start within them.
MIN_LIMITS = {CPU: 100, MEMORY: 32 << 20}


def on_target(rescue: Rescue) -> str:
    return f"storage-hold-{rescue.id}"


def on_source(rescue: Rescue) -> str:
    return on_target(rescue) + BACK


def closing(rescue: Rescue) -> dict[str, str]:
    """By node."""
    return {node: f"{on_target(rescue)}-{number}" for number, node in enumerate(rescue.closed)}


def names(rescue: Rescue) -> list[str]:
    return [on_target(rescue), on_source(rescue), *closing(rescue).values()]


def for_stranded(uid: str) -> str:
    return f"storage-hold-for-{uid}"


def standing(cluster: Cluster) -> dict[str, Pod]:
    """Every hold, by name."""
    return {pod.name: pod for pod in cluster.pods if cluster.is_ours(pod, COMPONENT)}


def keep_room_for(api: Api, settings: SteeringConfig, uid: str, replacement: Pod, node: str) -> None:
    """A nomination takes up room bit by bit, as other pods leave it."""
    spec = _never_scheduled(settings, replacement)
    placeholder_pods.create(api, settings, for_stranded(uid), spec, ANNOTATIONS)
    nominate(api, settings, for_stranded(uid), node)


def hold_room(api: Api, settings: SteeringConfig, rescue: Rescue, replacement: Pod) -> None:
    """On the target and on the source."""
    spec = placeholder_pods.spec(settings, COMPONENT, rescue.target, resources=_room(replacement))
    spec["activeDeadlineSeconds"] = rescue.grace + TARGET_OUTLIVES
    placeholder_pods.create(api, settings, on_target(rescue), spec, ANNOTATIONS)
    placeholder_pods.create(
        api, settings, on_source(rescue), _never_scheduled(settings, replacement), ANNOTATIONS
    )
    keep_old_room(api, settings, rescue)


def close_nodes(api: Api, settings: SteeringConfig, rescue: Rescue, workload: Selector) -> None:
    """`workload` selects the pods of the replacement's controller."""
    term = {
        "labelSelector": {"matchExpressions": [each.raw() for each in workload]},
        "namespaces": [rescue.namespace],
        "topologyKey": "kubernetes.io/hostname",
    }
    for node, name in closing(rescue).items():
        spec = placeholder_pods.spec(settings, COMPONENT, node)
        spec["affinity"] = {"podAntiAffinity": {REQUIRED: [term]}}
        spec["activeDeadlineSeconds"] = rescue.grace + CLOSURE_OUTLIVES
        placeholder_pods.create(api, settings, name, spec, ANNOTATIONS)


def _room(pod: Pod) -> Json:
    requests = {CPU: 0, MEMORY: 0} | {kind: amount for kind, amount in pod.requests.items() if kind != PODS}
    limits = {kind: max(amount, MIN_LIMITS.get(kind, 0)) for kind, amount in requests.items() if kind != DISK}
    return {"requests": resources.quantities(requests), "limits": resources.quantities(limits)}


def _never_scheduled(settings: SteeringConfig, replacement: Pod) -> Json:
    """The source's kubelet would refuse a hold while the old pod still has the room.

    So this one fits no node, and is nominated for the source. That keeps the room from the moment at which
    the old pod goes, and a replacement can be bound there without first letting the room go.
    """
    ports = [
        {"protocol": kind, "containerPort": port, "hostPort": port} for kind, port in replacement.host_ports
    ]
    spec = placeholder_pods.spec(settings, COMPONENT, "", resources=_room(replacement), ports=ports)
    return spec | {"nodeSelector": {"storage.node/hold": "never-scheduled"}}


def keep_old_room(api: Api, settings: SteeringConfig, rescue: Rescue) -> None:
    nominate(api, settings, on_source(rescue), rescue.source)


def nominate(api: Api, settings: SteeringConfig, hold: str, node: str) -> None:
    pod_requests.nominate(api, f"{placeholder_pods.path(settings)}/{hold}", node)
