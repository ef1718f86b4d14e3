"""The rescuer's metrics, and the words of its Events. An Event names no other tenant's pod."""

from collections.abc import Iterator, Mapping
from datetime import datetime

from prometheus_client import Metric

from agent.api.rescues import Rescue
from agent.controller.rescue import limits, shortfall
from agent.controller.rescue.rescue_lease import Lease
from agent.controller.rescue.room_maker import Move
from agent.controller.rescue.shortfall import Shortfall
from agent.kube.pods import Pod
from agent.serving import family

RESULTS = ("rescued", "made_room", "called_off", "failed")
FOR_ANOTHER = "to make room for a pod that needs to be near its storage"


def _in_the_way(pod: Pod, found: Shortfall) -> str:
    return shortfall.named([each for each, _ in found.moves], reader=pod.namespace)


def foreseen(pod: Pod, move: Move) -> str:
    if found := move.shortfall:
        return f"A rescue would move it to {found.node.name}, after moving {_in_the_way(pod, found)} away."
    return f"A rescue would move it to {move.proof.route.target.name}."


def making_room(pod: Pod, found: Shortfall) -> str:
    return f"Moving {_in_the_way(pod, found)} off {found.node.name}, to make room for it."


def started(rescue: Rescue) -> str:
    why = f" It must leave {rescue.source}, {FOR_ANOTHER}." if rescue.room_for else ""
    return f"Holding room for it on {rescue.target}.{why}"


def evicted(rescue: Rescue, is_stranded: bool) -> str:
    why = "which is far from its storage" if is_stranded else "to map its volume afresh"
    return f"Evicted from {rescue.source}, {FOR_ANOTHER if rescue.room_for else why}."


def arrived(rescue: Rescue, node: str) -> tuple[str, str]:
    """The Event's reason and message."""
    if rescue.room_for:
        return "MadeRoom", f"Moved from {rescue.source} to {node}, {FOR_ANOTHER}."
    return "Rescued", f"Moved from {rescue.source} to {node}, near its storage."


def metrics(lease: Lease, results: Mapping[str, int], waiting: int, now: datetime) -> Iterator[Metric]:
    ended = [({"result": result}, count) for result, count in results.items()]
    yield family("rescues_total", "Rescues that this copy of steer ended.", ended)
    failed = (each.whose for each in limits.backing_off(lease, now))
    rows = [({"pod_namespace": namespace, "workload": workload}, 1) for namespace, workload in failed]
    yield family("rescue_backoff", "1 for each workload that is left alone after a failed rescue.", rows)
    for name, text, value in (
        ("rescue_active", "1 while a pod is being moved.", bool(lease.in_hand)),
        ("rescue_halted", "1 while failures stop every rescue.", bool(limits.why_halted(lease))),
        ("rescue_waiting_pods", "Pods that are due, and are not being moved.", waiting),
    ):  # fmt: skip
        yield family(name, text, [({}, value)])
