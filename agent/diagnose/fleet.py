"""What the agents report, and what follows from it."""

import shlex
from collections import defaultdict
from collections.abc import Iterator

from agent.diagnose.context import DoctorContext, Finding
from agent.policy.inputs import NEAR, Tier
from agent.policy.units import listed
from agent.steering.rules import hard_taintable
from probes.ceph import osdmap
from probes.identity.names import same_host
from probes.results import Cause

# Faults that `prepare` mends, or whose cause its log gives.
OF_THE_IMAGE = (Cause.POOL_MISSING, Cause.IMAGE_MISSING, Cause.IMAGE_SPARSE, Cause.IMAGE_COVERAGE)
OF_THE_CLIENT = (Cause.CONFIG_INVALID, Cause.CLIENT_MISSING, Cause.FIO_MISSING, Cause.AUTH_FAILED)


def _explain(node: str) -> str:
    return shlex.join(["kubectl", "proximity", "explain", node])


def agents(doctor: DoctorContext) -> Iterator[Finding]:
    if not doctor.release:
        yield Finding(
            "ok", f"Not installed in {doctor.namespace} yet, so only what can be known now is checked."
        )
    elif absent := [node.name for node in doctor.nodes if not node.record or node.silent]:
        cure = doctor.kubectl("get", "pods", "-o", "wide", "-l", "app.kubernetes.io/component=agent")
        yield Finding("error", f"No agent reports from {listed(absent)}.", cure)
    else:
        yield Finding("ok", f"Agents report from all {len(doctor.nodes)} nodes.")


def ceph(doctor: DoctorContext) -> Iterator[Finding]:
    faults = defaultdict(list)
    for node in doctor.nodes:
        if node.record and node.record.fault:
            faults[node.record.fault.reason, node.record.fault.message].append(node.name)
    for (reason, message), names in faults.items():
        yield Finding(
            "error", f"{reason} on {listed(names)}: {message}.", _next_step(doctor, reason, names[0])
        )
    settings = doctor.config.ceph
    if settings.conf or settings.monitors or settings.monitors_file:
        found = osdmap.read(settings.access())
        missed = [host.name for host in found.hosts or () if host.uncovered]
        if found.error:
            cure = _next_step(doctor, found.error.cause, "")
            yield Finding("error", f"From this machine: {found.error}.", cure)
        elif missed:
            cure = _next_step(doctor, Cause.IMAGE_COVERAGE, "")
            yield Finding("error", f"The probe image has no object on {listed(missed)}.", cure)
        else:
            yield Finding("ok", "The key in --config works, and the probe image covers every OSD host.")
    elif not faults and any(node.record and node.record.probes_known for node in doctor.nodes):
        yield Finding("ok", "The agents read the probe image, which covers every OSD host.")


def _next_step(doctor: DoctorContext, reason: str, node: str) -> str:
    if reason in OF_THE_IMAGE and doctor.release:
        return doctor.kubectl("logs", "deployment/storage-proximity-prepare")
    if reason in OF_THE_IMAGE:
        return 'storage-proximity prepare --config "${ADMIN_CONFIG:?set it to a config whose key may write}"'
    if reason in OF_THE_CLIENT:
        return _explain(node) if node else f"ceph auth get client.{doctor.config.ceph.user} | grep caps"
    if doctor.cluster:
        return doctor.kubectl("get", "cephcluster", doctor.cluster.name, "-o=jsonpath={.status.ceph.details}")
    return "ceph health detail"


def identity(doctor: DoctorContext) -> Iterator[Finding]:
    records = {node.name: node.record for node in doctor.nodes if node.record}
    for name, saved in records.items():
        if saved.conflict:
            yield Finding(
                "error", f"On {name}, {saved.conflict}. Repair or drop the stale source.", _explain(name)
            )
    if unknown := [name for name, saved in records.items() if not saved.hypervisor and not saved.conflict]:
        yield Finding(
            "warning",
            f"The hypervisor of {listed(unknown)} is unknown, which is right only for bare metal. "
            "Set up a source from docs/platforms.md.",
            _explain(unknown[0]),
        )
    elif records and all(saved.hypervisor for saved in records.values()):
        yield Finding("ok", "Every agent knows its hypervisor.")


def redundancy(doctor: DoctorContext) -> Iterator[Finding]:
    sharing: dict[str, list[str]] = {}
    for node in doctor.nodes:
        if node.record and node.record.hypervisor and node.record.osd_hosts:
            name = node.record.hypervisor.name
            name = next((known for known in sharing if same_host(known, name)), name)
            sharing.setdefault(name, []).extend(node.record.osd_hosts)
    for hypervisor, hosts in sharing.items():
        if len(hosts) > 1:
            yield Finding(
                "warning",
                f"OSD hosts {listed(hosts)} share hypervisor {hypervisor}, so they fail together. "
                "Migrate one; manifests/examples/spread-osds.yaml keeps OSD pods apart.",
                "kubectl get nodes -l storage.node/tier=enabled -L storage.node/hypervisor",
            )


def read_affinity(doctor: DoctorContext) -> Iterator[Finding]:
    partly = [
        n.name
        for n in doctor.nodes
        if n.record and 0 < len(n.record.local_osd_hosts) < n.record.osd_host_count
    ]
    if partly and doctor.cluster and not doctor.cluster.read_affinity:
        yield Finding(
            "warning",
            f"Read affinity is off, so {listed(partly)} may pass over a replica on their hypervisor. "
            "It also needs a CRUSH location label, such as topology.rook.io/chassis, "
            "that a hypervisor's nodes share.",
            doctor.patch(
                f"cephcluster/{doctor.cluster.name}", {"spec": {"csi": {"readAffinity": {"enabled": True}}}}
            ),
        )


def under_no_schedule(doctor: DoctorContext) -> Iterator[Finding]:
    if not any(node.tier for node in doctor.nodes):
        return
    if not any(node.peer().eligible for node in doctor.nodes):
        cordoned = [node.name for node in doctor.nodes if node.cordoned and node.tier in NEAR]
        yield Finding(
            "error",
            "No node is eligible for storage pods, so no taint is harder than PreferNoSchedule.",
            shlex.join(["kubectl", "uncordon", cordoned[0]]) if cordoned else "kubectl proximity status",
        )
        return
    names = sorted(hard_taintable(doctor.nodes))
    near = sum(node.tier is not Tier.REMOTE and node.peer().eligible for node in doctor.nodes)
    yield Finding(
        "ok", f"NoSchedule would taint {listed(names, 20) or 'no node'}, and leave {near} eligible."
    )
