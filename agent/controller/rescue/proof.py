"""The whole proof that must come before an eviction: the pure checks, and the dry runs between them."""

import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from agent.api.rescues import Rescue
from agent.controller.cluster import Cluster
from agent.controller.fit import NodeFit
from agent.controller.locality import outdated
from agent.controller.rescue import controllers, limits, movable, route
from agent.controller.rescue.controllers import Controller
from agent.controller.rescue.movable import Unproven
from agent.controller.rescue.route import Route
from agent.kube import pod_requests
from agent.kube.api import Api, Json
from agent.kube.errors import ApiError
from agent.kube.pod_requests import Reference
from agent.kube.pods import Pod

MAX_REFERENCES = 50  # each takes a request, during which other rescues wait


class Proof(NamedTuple):
    """What was shown before an eviction: who makes the replacement, what it will be, and where it goes."""

    controller: Controller
    replacement: Pod  # as admission would leave it
    route: Route


def prove(api: Api, pod: Pod, pools: Collection[str], fit: NodeFit, only: str = "") -> Proof:
    """Raises `Unproven`. `fit` is the cluster without the pod. With `only`, no other target will do."""
    cluster = fit.cluster
    movable.check_pod(pod, cluster)
    movable.check_storage(cluster, pools)
    with _asking("its controller cannot be read"):
        controller = pod.owner and controllers.fetch(api, pod.namespace, pod.owner)
    if not controller:
        raise Unproven("its controller is being removed")
    movable.check_workload(pod, controller, cluster)

    template = controller.replacement(pod)
    with _asking("its replacement would be refused"):
        admitted = pod_requests.admitted(api, template)
    replacement = Pod.unsaved(admitted)
    movable.check_replacement(pod, Pod.unsaved(template), replacement)
    found = route.find(cluster.node[pod.node], replacement, pools, fit, only, _to_avoid(pod, pools, cluster))
    _check_references(api, admitted, cluster)

    with _asking("it could not be sent back if the move failed"):
        pod_requests.bind(api, pod, pod.node, dry_run=True)
    with _asking("its eviction would be refused"):
        evict(api, pod, dry_run=True)
    return Proof(controller, replacement, found)


def _to_avoid(pod: Pod, pools: Collection[str], cluster: Cluster) -> Collection[str]:
    """The near nodes that its replacement must not go to. A pod without storage moves only to make room."""
    if not pools:
        return (pod.node,)
    return () if movable.is_stranded(pod, cluster) else outdated.places_to_avoid(pod, cluster)


def new_rescue(pod: Pod, found: Proof, cluster: Cluster, room_for: str = "") -> Rescue:
    return Rescue(
        schema_version=1,
        id=uuid.uuid4().hex[:12],
        phase="holding",
        namespace=pod.namespace,
        pod=pod.name,
        uid=pod.uid,
        owner=found.controller.owner,
        source=pod.node,
        target=found.route.target.name,
        grace=pod.grace,
        was_ready=pod.ready,
        siblings=tuple(each.uid for each in movable.siblings(cluster, pod)),
        workload=pod.workload,
        tenant=limits.tenant_of(pod, cluster),
        room_for=room_for,
        closed=found.route.closed,
    )


def evict(api: Api, pod: Pod, dry_run: bool = False) -> None:
    try:
        pod_requests.evict(api, pod, dry_run)
    except ApiError as error:
        if error.status == 429:
            raise Unproven("a disruption budget forbids it") from None
        raise


@contextmanager
def _asking(doubt: str) -> Iterator[None]:
    """Whatever keeps the API server from saying yes, such as a tenant's webhook, concerns only this pod."""
    try:
        yield
    except ApiError as error:
        note = " (a quota counts the running pod too)" if "exceeded quota" in error.reason else ""
        raise Unproven(f"{doubt}: {error.reason}{note}") from None


def _check_references(api: Api, replacement: Json, cluster: Cluster) -> None:
    """A running pod outlives the deletion of its ConfigMap or Secret, and its replacement would not start."""
    needed = set(pod_requests.references(replacement))
    for volume in cluster.storage.volumes_of(Pod.unsaved(replacement).volumes):
        needed.update(Reference("Secret", *name) for name in volume.secrets)
    if len(needed) > MAX_REFERENCES:
        raise Unproven(f"it needs over {MAX_REFERENCES} ConfigMaps and Secrets, too many to check")
    for each in sorted(needed):
        with _asking(f"we cannot tell whether {each.kind} {each.name} exists"):
            if not pod_requests.exists(api, each):
                raise Unproven(f"its replacement needs {each.kind} {each.name}, which is gone", warning=True)
