"""How many rescues may run at once, and what a failure stops. Pure."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta

from agent.api import timestamps
from agent.api.rescues import Rescue
from agent.controller.cluster import Cluster
from agent.controller.rescue.movable import Unproven
from agent.controller.rescue.rescue_lease import Lease
from agent.kube.pods import Pod
from agent.rules.backoff import Backoff

# Rescues go one at a time, but after so many seconds a slow one no longer keeps the next waiting.
HEAD_START = 60.0
MAX_AT_ONCE, MAX_AT_ONCE_PER_TENANT = 3, 2
# With no success between them, failures of so many workloads stop their tenant's rescues, and failures of so
# many tenants stop all.
FAILURES_TO_HALT = 3
BACKOFF = Backoff(first=3600.0, longest=7 * 86400.0, factor=4)
REMEMBERED_FOR = timedelta(days=1)  # after its back-off, so that another failure counts as the next
AKASH_OWNER = "akash.network/lease.id.owner"  # Akash gives each lease a namespace of its own


def tenant_of(pod: Pod, cluster: Cluster) -> str:
    return cluster.namespace_labels.get(pod.namespace, {}).get(AKASH_OWNER, pod.namespace)


def _by_tenant(rescues: Sequence[Rescue]) -> Counter[str]:
    return Counter(each.tenant or each.namespace for each in rescues)


def _recent_failures(lease: Lease) -> Counter[str]:
    return _by_tenant([each for each in lease.failed if not each.forgiven])


def why_halted(lease: Lease) -> str | None:
    """Only deleting the Lease ends a halt."""
    if lease.unreadable:
        return "their Lease is unreadable"
    if len(_recent_failures(lease)) >= FAILURES_TO_HALT:
        return f"those of {FAILURES_TO_HALT} tenants failed one after another"
    return None


def retry_at(failed: Rescue, now: datetime) -> datetime:
    back_off = timedelta(seconds=BACKOFF.pause(failed.failures - 1))
    return (failed.failed_at or now) + back_off


def backing_off(lease: Lease, now: datetime) -> list[Rescue]:
    return [each for each in lease.failed if now < retry_at(each, now)]


def is_forgotten(failed: Rescue, lease: Lease, now: datetime) -> bool:
    return now > retry_at(failed, now) + REMEMBERED_FOR and not why_halted(lease)


def check_failures(pod: Pod, cluster: Cluster, lease: Lease, now: datetime) -> None:
    """That no earlier failure stands in the way of this pod's rescue."""
    if reason := why_halted(lease):
        raise Unproven(f"rescues have stopped, since {reason}")
    for failed in backing_off(lease, now):
        if failed.whose == (pod.namespace, pod.workload):
            next_try = timestamps.stamp(retry_at(failed, now))
            raise Unproven(f"the last rescue of {pod.workload} failed, and the next waits until {next_try}")
    if _recent_failures(lease)[tenant_of(pod, cluster)] >= FAILURES_TO_HALT:
        raise Unproven(f"{FAILURES_TO_HALT} of this tenant's rescues failed one after another")


def has_a_slot(pod: Pod, cluster: Cluster, lease: Lease) -> bool:
    in_hand = lease.in_hand
    return (
        len(in_hand) < MAX_AT_ONCE
        and _by_tenant(in_hand)[tenant_of(pod, cluster)] < MAX_AT_ONCE_PER_TENANT
        and all(each.whose != (pod.namespace, pod.workload) for each in in_hand)
    )


def after_success(lease: Lease, rescue: Rescue) -> list[Rescue]:
    others = (each for each in lease.rescues if each.whose != rescue.whose)
    return [each.model_copy(update={"forgiven": True}) if each.failed else each for each in others]


def after_failure(lease: Lease, rescue: Rescue, reason: str, now: datetime) -> list[Rescue]:
    """The failed rescue comes last, and stands for its workload's earlier failures too."""
    earlier = sum(each.failures for each in lease.failed if each.whose == rescue.whose)
    failed = {"phase": "failed", "failure": reason, "failed_at": now, "failures": earlier + 1}
    return [*(each for each in lease.rescues if each.whose != rescue.whose), rescue.model_copy(update=failed)]
