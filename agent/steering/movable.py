"""May this stranded pod be moved now, and where to? Pure. Each answer of "no" is a reason for its Event."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from agent.config.schema import Steering
from agent.kube import keys, rescues
from agent.kube.cluster import Cluster
from agent.kube.node import Node
from agent.kube.pods import Pod
from agent.kube.rescues import Controller
from agent.policy.inputs import NEAR, Symptom
from agent.policy.outputs import PROBE_FAILED, Status
from agent.policy.units import listed
from agent.steering.fit import NodeFit, Trial

CUT = (Symptom.UNREACHABLE, Symptom.MTU_BLACK_HOLE)


def exemption(pod: Pod, cluster: Cluster, settings: Steering) -> str:
    """Why it is never moved, or nothing."""
    of_namespace = cluster.namespace_labels.get(pod.namespace, {}).get(keys.RESCUE, "true").lower() == "true"
    if not (of_namespace if pod.consent is None else pod.consent):
        return "it opts out"
    if pod.namespace == settings.namespace:
        return "it is in Rook's namespace"
    if pod.owner is None:
        return "it has no controller to make it again"
    if (pod.owner.api_version, pod.owner.kind) not in rescues.CONTROLLERS:
        return "its controller is no StatefulSet, ReplicaSet or ReplicationController"
    if pod.local_data and not pod.consent:
        return f"the data in its volume {pod.local_data[0]} would be lost"
    return pod.puzzle


def standstill(cluster: Cluster, pools: Collection[str]) -> str:
    """Why no tenant of these pools is moved for now, or nothing."""
    if any(node.hold(keys.PAUSE) for node in cluster.nodes):
        return "verdicts are paused"
    for pool in pools:
        reporting = [
            node for node in cluster.views[pool] if node.conditions and node.ready and not node.silent
        ]
        if (degraded := sum(node.degraded for node in reporting)) > max(len(reporting) / 2, 1):
            return "there is a shared outage"
        # A node that is cut off cannot read either, and that says nothing of the storage.
        probes = (
            n.conditions.get(PROBE_FAILED) for n in reporting if not n.degraded or degraded == len(reporting)
        )
        if faults := [each.reason for each in probes if each and each.status is Status.TRUE]:
            return f"there is a storage fault ({min(faults)})"
    return ""


def successor(pod: Pod) -> Pod:
    """The pod as its controller will make it again, before `steer` can label it."""
    kept = {
        k: v for k, v in pod.labels.items() if pod.pools_by_admission or not k.startswith(keys.NEEDS_POOL)
    }
    return replace(pod, labels=kept)


def destination(
    pod: Pod, pools: Collection[str], fit: NodeFit, among: Collection[str] | None = None
) -> tuple[Node | None, str]:
    """A node to hold room on, or why there is none. `fit` is the cluster without the pod."""
    cluster, born = fit.cluster, successor(pod)
    if reason := _source_doubt(cluster.node[pod.node], pools):
        return None, reason
    trial = Trial(fit, born)
    for pool in pools:
        unsafe = (node for node in cluster.views[pool] if node.tier not in NEAR or node.degraded)
        if open_to_it := sorted(node.name for node in unsafe if not trial.barrier(node)):
            return None, f"nothing would keep its replacement off {listed(open_to_it)}"
    near = [node for node in cluster.near(pools) if among is None or node.name in among]
    if (node := fit.first(born, near)) is None:
        return None, no_room(trial, near)
    if _would_preempt(born, node, fit, cluster.near(pools)):
        return None, "its replacement would preempt other pods while the room is held"
    return node, ""


def no_room(trial: Trial, near: Sequence[Node]) -> str:
    nearest = min(near, key=lambda node: (bool(trial.barrier(node)), node.name), default=None)
    why = f"on {nearest.name}, {trial.obstacle(nearest)}" if nearest else "none is near and well"
    return f"no near node has room for it: {why}"


def _source_doubt(source: Node, pools: Collection[str]) -> str:
    if not source.ready or source.silent:
        return f"{source.name} does not report"
    for record in (source.for_pool(pool).record for pool in pools):
        if record and record.placing == "left":
            return f"{source.name} is being placed again"
        if record and record.degraded and record.degraded.reason in CUT:
            return f"{source.name} is cut off from storage, so it could not let go of the volume"
    return ""


def _would_preempt(pod: Pod, target: Node, fit: NodeFit, near: Sequence[Node]) -> bool:
    """The scheduler sees the replacement before `steer` does. Pods below priority 0 are fair game."""
    names = {node.name for node in near}
    if not pod.preempts or not any(0 <= p.priority < pod.priority and n.name in names for p, n in fit.placed):
        return False
    held = fit.copy()
    held.place(Pod("", "hold", "", requests=pod.requests), target)
    return held.first(pod, near) is None


def controller_doubt(pod: Pod, controller: Controller | None, siblings: Sequence[Pod]) -> str:
    """Why the controller might not make the same pod again at once, or nothing."""
    if controller is None or controller.replicas <= sum(not each.leaving for each in siblings):
        return "its controller is removing it, or one like it"
    template = controller.template
    if template.node:
        return "its template names a node"
    same = (
        controller.revision in ("", pod.labels.get("controller-revision-hash"))
        and all(amount <= pod.requests.get(kind, 0) for kind, amount in template.requests.items())
        and set(template.node_selector) <= set(pod.node_selector)
        and template.node_terms in ((), pod.node_terms)
        and not template.puzzle
    )
    if not same:
        return "its controller's template has changed since it was made"
    if controller.ordered:
        before = (each for each in siblings if (len(each.name), each.name) < (len(pod.name), pod.name))
        if unready := [each.name for each in before if each.leaving or not each.ready]:
            return f"its StatefulSet makes no pod until {min(unready)} is Ready"
    return ""


def siblings(cluster: Cluster, pod: Pod) -> list[Pod]:
    return [each for each in cluster.pods if each.owner == pod.owner and each.uid != pod.uid]


def refuge(pod: Pod, source: str, cluster: Cluster) -> tuple[Node | None, bool]:
    """For a replacement that stays Pending: a node, and whether it is near. Our fences give way for it."""
    fit = NodeFit(cluster, {pod.uid})
    pools = cluster.needs.pools(pod.volumes) or cluster.pools
    if node := fit.first(pod, cluster.near(pools), past_fences=True):
        return node, True
    well = [node for node in cluster.nodes if not any(node.for_pool(pool).degraded for pool in pools)]
    home = [node for node in cluster.nodes if node.name == source]
    return fit.first(pod, home, past_fences=True) or fit.first(pod, well, past_fences=True), False
