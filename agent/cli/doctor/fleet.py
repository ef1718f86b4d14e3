"""What the agents report, and what follows from it."""

from collections import defaultdict
from collections.abc import Iterator

from agent.api import keys
from agent.api.output.status import Concern
from agent.cli.doctor.context import DoctorContext, Finding
from agent.cli.shared import attention, cures, slow_links, verdicts
from agent.controller.fences.keeper import closed_pools
from agent.kube.node import Node
from agent.rules.units import listed
from probes.ceph import osdmap
from probes.ceph.access import Access
from probes.results import Cause

# Faults that `prepare` mends, or whose cause its log gives.
OF_THE_IMAGE = (Cause.POOL_MISSING, Cause.IMAGE_MISSING, Cause.IMAGE_SPARSE, Cause.IMAGE_COVERAGE)
OF_THE_CLIENT = (Cause.CONFIG_INVALID, Cause.CLIENT_MISSING, Cause.FIO_MISSING, Cause.AUTH_FAILED)


def _explain(node: str) -> str:
    return cures.run("explain", node)


def _finding(concern: Concern) -> Finding:
    return Finding(concern.level, concern.message, concern.cure)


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


def present(doctor: DoctorContext) -> Iterator[Finding]:
    """What `status` leads with, less what other checks say; then the fences and the reserve."""
    if not doctor.release:
        return
    found = doctor.situation
    for each in attention.concerns(found):
        if each.topic not in ("agents", "ceph", "links", "identity", "eligible"):
            yield _finding(each)
    if found.fenced:
        yield Finding("ok", f"Fences keep storage pods off {listed(sorted(found.fenced), 20)}.")
    if reserved := [node.name for node in doctor.nodes if keys.RESERVED in node.taints]:
        yield Finding("ok", f"Reserved for storage pods: {listed(reserved, 20)}.")


def ceph(doctor: DoctorContext) -> Iterator[Finding]:
    faults = defaultdict(list)
    for which, nodes in doctor.by_pool():
        for node in nodes:
            if node.record and node.record.fault:
                faults[which, node.record.fault.reason, node.record.fault.message].append(node.name)
    for (which, reason, message), names in faults.items():
        yield Finding(
            "error", f"{which}{reason} on {listed(names)}: {message}.", _next_step(doctor, reason, names[0])
        )
    settings = doctor.config.ceph
    if settings.conf or settings.monitors or settings.monitors_file:
        yield from (_from_here(doctor, access) for access in doctor.config.accesses().values())
    elif not faults and any(node.record and node.record.probes_known for node in doctor.nodes):
        yield Finding("ok", "The agents read the probe image, which covers every OSD host.")


def _from_here(doctor: DoctorContext, access: Access) -> Finding:
    found = osdmap.read(access)
    image = f"probe image in {access.pool}" if doctor.config.pools else "probe image"
    if error := found.error or found.write_error:
        return Finding("error", f"From this machine: {error}.", _next_step(doctor, error.cause, ""))
    if missed := [host.name for host in found.hosts or () if host.uncovered]:
        cure = _next_step(doctor, Cause.IMAGE_COVERAGE, "")
        return Finding("error", f"The {image} has no object on {listed(missed)}.", cure)
    return Finding("ok", f"The key in --config works, and the {image} covers every OSD host.")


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
    yield from map(_finding, verdicts.unknown_hypervisors(doctor.nodes))
    if records and all(saved.hypervisor for saved in records.values()):
        yield Finding("ok", "Every agent knows its hypervisor.")


def links(doctor: DoctorContext) -> Iterator[Finding]:
    for which, nodes in doctor.by_pool():
        yield from map(_finding, slow_links.concerns(which, nodes))


def under_no_schedule(doctor: DoctorContext) -> Iterator[Finding]:
    for which, nodes in doctor.by_pool():
        yield from map(_finding, verdicts.no_eligible_node(which, nodes))
        if any(node.peer().eligible for node in nodes):
            yield _closed(which, nodes)


def _closed(which: str, nodes: list[Node]) -> Finding:
    names = listed(sorted(closed_pools(nodes, [nodes[0].pool])), 20) or "no node"
    near = sum(node.peer().eligible for node in nodes)
    means = "A preset would keep its tenants off" if which else "NoSchedule would taint"
    return Finding("ok", f"{which}{means} {names}, and leave {near} eligible.")
