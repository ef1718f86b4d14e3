"""One pod: what it needs, what it gets where it runs, and why it is Pending or stranded."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from agent.api import timestamps
from agent.cli.shared import verdicts
from agent.cli.shared.situation import Situation
from agent.controller import room
from agent.controller.admission.treatment import successor
from agent.controller.fit import NodeFit, PodFit
from agent.controller.locality import outdated
from agent.controller.rescue import limits, movable, route, shortfall
from agent.controller.rescue.movable import Unproven
from agent.kube.pods import Pod
from agent.rules import units
from agent.rules.units import listed


class PodStatus(NamedTuple):
    """Where a pod stands to its storage, with the reasons in sentences."""

    state: str  # Near, Stranded, Blocked, Unproven, Pending or NoStorage
    classes: list[str]
    pools: list[str]
    reasons: list[str]


def status_of(pod: Pod, found: Situation) -> PodStatus:
    cluster = found.unpaused
    needed = cluster.pools_of(pod)
    pools = [pool for pool in cluster.pools if pool in needed]
    if not pod.node:
        state, reasons = "Pending", [*_pending(pod, pools, found)]
    elif not pools:
        tied = "It belongs to its node, and is never moved."
        state, reasons = "NoStorage", [tied if pod.tied_to_its_node else "It has no Ceph volume."]
    elif blockage := _blockage(pod, pools, found):
        state, reasons = "Blocked", [blockage]
    elif far := [pool for pool in pools if pod.node in cluster.far[pool]]:
        state, reasons = "Stranded", [*_far(pod, far, found), _prospect(pod, pools, found)]
    elif any(node.name == pod.node for node in cluster.near(pools)):
        state, reasons = "Near", [f"{pod.node} is near its storage."]
    else:
        doubt = f"{pod.node} is not known to be near and well; `explain {pod.node}` says why."
        state, reasons = "Unproven", [doubt]
    if state in ("Near", "Stranded"):
        reasons += _storage_faults(pod, pools, found)
    if pod in outdated.pods(cluster):
        reasons.append(
            "Its volume prefers a replica that is on another hypervisor now, so every read crosses the "
            "network. That ends when the volume is mapped again, by a CSI plug-in that has restarted."
        )
    return PodStatus(state, sorted(cluster.storage.class_names(pod.volumes)), pools, reasons)


def _blockage(pod: Pod, pools: list[str], found: Situation) -> str:
    """Why the pod's reads and writes do not complete, or nothing."""
    storage, blocked = found.cluster.storage, verdicts.blocked_pools(found.cluster.nodes)
    node = found.cluster.node.get(pod.node)
    records = [saved for pool in pools if node and (saved := node.for_pool(pool).record)]
    classes = (storage.classes.get(name) for name in storage.class_names(pod.volumes))
    own_pools = {each.rbd_pool for each in storage.volumes_of(pod.volumes) if each.rbd_pool}
    own_pools.update(name for each in classes if each for name in each.rbd_pools)
    if not own_pools:  # The volume names no Ceph pool, so we go by the OSDs that its probe pool has.
        own_pools = {name for saved in records for name in saved.blocked_pools}
    if stopped := sorted(own_pools.intersection(blocked)):
        return (
            f"I/O is blocked. So many OSDs are down that data in Ceph pool {listed(stopped)} has fewer "
            "copies than min_size. `ceph osd tree down` lists them."
        )
    return ""


def _storage_faults(pod: Pod, pools: list[str], found: Situation) -> Iterator[str]:
    for pool in pools:
        saved = found.cluster.node[pod.node].for_pool(pool).record
        if saved and saved.fault:
            yield f"Storage has a fault, so the figures may not hold: {saved.fault.message}."


def _far(pod: Pod, pools: list[str], found: Situation) -> Iterator[str]:
    for pool in pools:
        node = found.cluster.node[pod.node].for_pool(pool)
        fault = node.record.degraded if node.record else None
        how = f"degraded ({fault.reason})" if fault else "remote"
        which = f" for pool {pool}" if found.cluster.additional else ""
        yield f"It is far from its storage, since {pod.node} is {how}{which}."
        if fault and fault.reason in route.CUT:
            yield f"Its I/O to OSD host {fault.host} is blocked."
        if found.is_fenced(node):
            yield "The node's fence keeps new pods off, and moves none that runs."


def _prospect(pod: Pod, pools: list[str], found: Situation) -> str:
    cluster, settings = found.cluster, found.steering
    if rescue := next((each for each in found.lease.in_hand if each.uid == pod.uid), None):
        return f"It is being rescued, to {rescue.target}."
    if making_room := next((each for each in found.lease.in_hand if each.room_for == pod.uid), None):
        return f"Room is being made for it on {making_room.source}."
    try:
        movable.check_pod(pod, cluster)
    except Unproven as doubt:
        return f"It is never rescued, since {doubt}. `plan cure` names the VM moves that would help."
    try:
        limits.check_failures(pod, cluster, found.lease, timestamps.now())
        movable.check_storage(cluster, pools)
        way = route.find(cluster.node[pod.node], successor(pod, cluster), pools, NodeFit(cluster, {pod.uid}))
    except route.NoRoom as doubt:
        lacking = shortfall.find(pod, doubt)
        is_left_to_us = (
            lacking and lacking.moves and not (settings.rescue.evicts and settings.rescue.make_room)
        )
        hint = " With rescues on, rescue.makeRoom lets `steer` do that." if is_left_to_us else ""
        return f"It cannot be rescued now: {shortfall.told(doubt, lacking, reader=None)}.{hint}"
    except Unproven as doubt:
        return f"It cannot be rescued now: {doubt}."
    if not settings.rescue.evicts:
        return f"Rescues are off. {way.target.name} has room for it."
    return (
        f"{way.target.name} has room for it. It moves once stranded for {units.age(settings.rescue.after)}, "
        "unless its replacement or its workload is in doubt, which a NotRescued Event would say."
    )


def _pending(pod: Pod, pools: list[str], found: Situation) -> Iterator[str]:
    cluster = found.cluster
    if unbound := [name for space, name in pod.volumes.claims if (space, name) not in cluster.storage.bound]:
        yield f"Claim {listed(unbound)} has no volume yet."
    trial = PodFit(NodeFit(cluster, {pod.uid}), room.as_provisioned(pod, cluster) if unbound else pod)
    obstacles = defaultdict(list)
    for node in cluster.nodes:
        obstacles[trial.obstacle(node)].append(node.name)
    if fitting := obstacles.pop("", None):
        late = (
            "the scheduler tries again within five minutes"
            if pod.unschedulable
            else "the scheduler has yet to place it"
        )
        yield f"It fits on {listed(fitting)}" + ("." if unbound else f", and {late}.")
    near = {node.name for node in cluster.near(pools)}
    for obstacle, names in sorted(obstacles.items(), key=lambda each: near.isdisjoint(each[1])):
        yield f"On {listed(names)}, {obstacle}."
