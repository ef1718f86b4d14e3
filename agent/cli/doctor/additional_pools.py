"""Does every storage class have a probe pool on its own OSDs?"""

import json
from collections.abc import Iterator, Mapping, Sequence

from agent.cli.doctor.context import DoctorContext, Finding
from agent.cli.shared import installation
from agent.rook.blockpools import BlockPool
from agent.rook.placement import described
from agent.rules.units import listed

# Their scheduler does not try a pod again when its labels change (kubernetes/kubernetes#135394).
DEAF_TO_LABELS = ((1, 32), (1, 33), (1, 34))
FLUSH = "--pod-max-in-unschedulable-pods-duration"


def check(
    doctor: DoctorContext,
    pools: Sequence[BlockPool],
    backing: Mapping[str, BlockPool],
    uncovered: Mapping[str, list[str]],
) -> Iterator[Finding]:
    config, by_name = doctor.intent.config, {pool.name: pool for pool in pools}
    for entry in config.pools:
        ours = by_name.get(entry.pool)
        if not any(name in backing for name in entry.storage_classes):
            message = (
                f"No CephBlockPool is behind {listed(entry.storage_classes)}, which pool {entry.name} is for."
            )
            yield Finding("error", f"{message} Correct config.pools.", "kubectl get storageclasses -o yaml")
        elif ours and ours.ready:
            yield Finding(
                "ok", f"The probe pool for {listed(entry.storage_classes)} has {described(ours.placement)}."
            )
        elif not doctor.foreseeing:
            cure = doctor.kubectl("logs", "deployment/storage-proximity-prepare")
            yield Finding("error", f"Rook has not applied CephBlockPool {entry.pool}.", cure)
    if not uncovered:
        return
    entries: list[dict[str, object]] = [each.model_dump(mode="json", by_alias=True) for each in config.pools]
    for name, classes in uncovered.items():
        if known := next((each for each in entries if each["name"] == name), None):
            known["storageClasses"] = [*config.classes()[name], *classes]
        else:
            entries.append({"name": name, "pool": f"{config.ceph.pool}-{name}", "storageClasses": classes})
    names = listed([name for classes in uncovered.values() for name in classes], 8)
    if doctor.foreseeing and "pools" not in config.model_fields_set:
        by_hand = f"Under Argo CD, set config.pools to {json.dumps(entries)}."
        yield Finding("ok", f"Helm will add a probe pool for {names}. {by_hand}")
    else:
        message = f"The tenants of {names} are steered by the tier of other OSDs than their own."
        yield Finding("warning", message, settings={("config", "pools"): entries})


def retries(doctor: DoctorContext) -> Iterator[Finding]:
    """Without the admission policy, the scheduler may refuse a pod before `steer` has labelled it."""
    pools, api = [nodes for _, nodes in doctor.by_pool()], doctor.api
    if len(pools) < 2 or installation.kubernetes_version(api) not in DEAF_TO_LABELS:
        return
    everywhere = any(all(view.peer().eligible for view in views) for views in zip(*pools, strict=True))
    if not (
        everywhere or installation.has_policy(api, "storage-proximity-claims")
    ) and installation.has_fences(api, doctor.namespace):
        yield Finding(
            "warning",
            "No node is near every pool, so this scheduler can leave a storage pod that is made again "
            f"Pending for five minutes. Give kube-scheduler {FLUSH}=10s, unless it has that already.",
            f"kubectl -n kube-system get pods -l component=kube-scheduler -o yaml | grep -e {FLUSH}",
        )
