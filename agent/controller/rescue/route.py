"""Where would a stranded pod's replacement go, and could it come back? Pure."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from agent.controller.cluster import Cluster
from agent.controller.fit import NodeFit, PodFit, Waive
from agent.controller.rescue.movable import Unproven
from agent.kube import resources
from agent.kube.node import Node
from agent.kube.pods import Pod
from agent.rules.inputs import Symptom

CUT = (Symptom.UNREACHABLE, Symptom.MTU_BLACK_HOLE)
PLATFORM = ("kubernetes.io/os", "kubernetes.io/arch")


class Route(NamedTuple):
    """Where a replacement is to go, and where it must not."""

    target: Node
    closed: tuple[str, ...]  # the nodes that holds must keep the replacement off


class NoRoom(Unproven):
    """No near node can take a replacement. shortfall.py works out from this what is in its way."""

    def __init__(self, fit: NodeFit, replacement: Pod, near: Sequence[Node]) -> None:
        self.fit, self.replacement, self.near = fit, replacement, near
        trial = PodFit(fit, replacement)

        def distance(node: Node) -> tuple[bool, float, str]:
            shares = (amount / replacement.requests[kind] for kind, amount in trial.missing(node).items())
            return bool(trial.barrier(node) or trial.lacks_driver(node)), sum(shares), node.name

        super().__init__(self.on(min(near, key=distance, default=None)))

    def on(self, node: Node | None) -> str:
        """The reason, as it stands on one node."""
        if node is None:
            return "no near node can take it: none is near, well and of its platform"
        trial = PodFit(self.fit, self.replacement)
        missing = {} if trial.barrier(node) else trial.missing(node)
        amount = f" ({resources.in_words(missing)} short)" if missing else ""
        return f"no near node can take it: on {node.name}, {trial.obstacle(node)}{amount}"


def _able(cluster: Cluster, pools: Collection[str], source: str) -> set[str]:
    """The nodes that reach those pools, and are of the one platform on which the image is known to run."""

    def platform(name: str) -> list[str | None]:
        return [cluster.node[name].labels.get(key) for key in PLATFORM]

    well = cluster.reaching(pools)
    return {name for name in well if source not in cluster.node or platform(name) == platform(source)}


def targets(cluster: Cluster, pools: Collection[str], source: str) -> list[Node]:
    """The near nodes to which a pod of that source may go, if it fits."""
    able = _able(cluster, pools, source)
    return [node for node in cluster.near(pools) if node.name in able]


def find(
    source: Node,
    replacement: Pod,
    pools: Collection[str],
    fit: NodeFit,
    only: str = "",
    avoid: Collection[str] = (),
) -> Route:
    """`fit` is the cluster without the stranded pod. With `only`, no other target will do.

    Holds keep the replacement off the nodes to `avoid`, however near they are.
    """
    _check_source(source, pools)
    trial = PodFit(fit, replacement)
    if source.name not in avoid and not trial.is_kept_off(source):
        raise Unproven(f"nothing would keep its replacement off {source.name}")
    near = (node for node in targets(fit.cluster, pools, source.name) if node.name not in avoid)
    candidates = [node for node in near if only in ("", node.name)]
    target = fit.first(replacement, candidates)
    if target is None:
        raise NoRoom(fit, replacement, candidates)
    if obstacle := PodFit(fit, replacement, Waive.EVERY_CLOSURE).obstacle(source):
        raise Unproven(f"it could not go back if the move failed: on {source.name}, {obstacle}")
    # Such a node has no slot for a hold, and preemption would make one for the replacement.
    if full := [name for name in _with_victims(replacement, fit) if fit.free[name][resources.PODS] <= 0]:
        raise Unproven(f"its replacement could preempt other pods on {min(full)}")
    return Route(target, tuple(sorted({*to_close(replacement, source.name, pools, fit), *avoid})))


def _is_cut_off(node: Node, pools: Collection[str]) -> bool:
    records = (node.for_pool(pool).record for pool in pools)
    return any(each and each.degraded and each.degraded.reason in CUT for each in records)


def _check_source(source: Node, pools: Collection[str]) -> None:
    if not source.ready or source.silent:
        raise Unproven(f"{source.name} does not report")
    if _is_cut_off(source, pools):
        raise Unproven(f"{source.name} is cut off from storage, so it could not let go of the volume")
    for view in (source.for_pool(pool) for pool in pools):
        if view.record and view.record.placing == "left":
            raise Unproven(f"{source.name} is being placed again")
        if view.probe_failure:
            raise Unproven(f"probes fail on {source.name} ({view.probe_failure})")


def _with_victims(replacement: Pod, fit: NodeFit) -> set[str]:
    """The nodes on which the scheduler could preempt a pod for the replacement."""
    if not replacement.preempts:
        return set()
    trial = PodFit(fit, replacement, Waive.OUR_CLOSURES)
    names = {node.name for pod, node in fit.placed if pod.priority < replacement.priority}
    return {name for name in names if not trial.is_kept_off(fit.cluster.node[name])}


def to_close(replacement: Pod, source: str, pools: Collection[str], fit: NodeFit) -> tuple[str, ...]:
    """The scheduler may choose any node that is open, and knows nothing of Ceph or of CSI drivers.

    Our fences and taints give way when no near node is left. So they are trusted to keep the replacement off
    a node that is merely slow, and not off one where it could not run or would preempt another pod.
    That may close the target itself, where the replacement is then bound: a binding preempts nobody.
    """
    cluster = fit.cluster
    today, without_fences = PodFit(fit, replacement), PodFit(fit, replacement, Waive.OUR_CLOSURES)
    able, near = _able(cluster, pools, source), {node.name for node in cluster.near(pools)}
    with_victims = _with_victims(replacement, fit)
    closed = []
    for node in cluster.nodes:
        if without_fences.is_kept_off(node) or fit.free[node.name][resources.PODS] <= 0:
            continue
        is_harmful = node.name in with_victims or node.name not in able or today.lacks_driver(node)
        if is_harmful or not (node.name in near or today.is_kept_off(node)):
            closed.append(node.name)
    return tuple(sorted(closed))


def fallback(replacement: Pod, source: str, pools: Collection[str], fit: NodeFit) -> Node | None:
    """For a replacement that no near node takes: where it ran before, or else any node that reaches Ceph."""
    cluster = fit.cluster
    home = [node for node in cluster.nodes if node.name == source]
    able = _able(cluster, pools, source)
    choices = (
        ([node for node in home if not _is_cut_off(node, pools)], Waive.OUR_CLOSURES),
        ([node for node in cluster.nodes if node.name in able], Waive.OUR_CLOSURES),
        # A cordon would not have stopped it there, had we left it alone.
        (home, Waive.EVERY_CLOSURE),
    )
    for nodes, waive in choices:
        if node := fit.first(replacement, nodes, waive):
            return node
    return None
