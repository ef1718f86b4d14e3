"""`doctor`'s checks. Each yields findings, and each finding that is not fine has its cure."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from agent.config.schema import Config
from agent.kube import installation, keys
from agent.kube.api import Api
from agent.kube.errors import ApiError
from agent.kube.installation import Permission
from agent.kube.node import Node, fetch_all
from agent.policy.inputs import Effect, Tier
from agent.policy.units import listed
from agent.steering.rules import hard_taintable
from probes.ceph import osdmap
from probes.identity.names import same_host


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "warning", "error"]
    message: str
    cure: str = ""


@dataclass(frozen=True)
class Patient:
    api: Api
    config: Config
    namespace: str
    nodes: list[Node]
    installed: bool


def permissions(patient: Patient) -> Iterator[Finding]:
    api, namespace = patient.api, patient.namespace
    if patient.installed:
        needed = [Permission(verb, "nodes") for verb in ("get", "list", "watch", "patch")]
        needed += [Permission("patch", "nodes/status"), Permission("create", "events", namespace="default")]
        if installation.has_rook(api, namespace):
            needed.append(Permission("list", "pods", namespace=namespace))
        who, account, cure = (
            "The agents",
            (namespace, "storage-proximity"),
            "Run `helm upgrade` to restore the roles.",
        )
    else:
        needed = [
            Permission("create", "clusterroles", "rbac.authorization.k8s.io"),
            Permission("create", "validatingadmissionpolicies", "admissionregistration.k8s.io"),
            Permission("create", "daemonsets", "apps", namespace),
        ]
        who, account, cure = "You", None, "Install as a cluster administrator."
    if lacking := [f"{p.verb} {p.resource}" for p in needed if not installation.allowed(api, p, account)]:
        yield Finding("error", f"{who} may not {', '.join(lacking)}.", cure)
    else:
        yield Finding("ok", f"{who} may {', '.join(f'{p.verb} {p.resource}' for p in needed)}.")
    if (level := installation.pod_security(api, namespace)) not in (None, "privileged"):
        yield Finding(
            "error",
            f"Namespace {namespace} enforces Pod Security level {level}, which forbids the host's network.",
            f"kubectl label namespace {namespace} pod-security.kubernetes.io/enforce=privileged --overwrite",
        )


def agents(patient: Patient) -> Iterator[Finding]:
    if not patient.installed:
        yield Finding(
            "ok", f"Not installed in {patient.namespace} yet, so only what can be known now is checked."
        )
    elif absent := [node.name for node in patient.nodes if not node.record or node.silent]:
        cure = f"kubectl -n {patient.namespace} get pods -o wide -l app.kubernetes.io/component=agent"
        yield Finding("error", f"No agent reports from {listed(absent)}.", cure)
    else:
        yield Finding("ok", f"Agents report from all {len(patient.nodes)} nodes.")


def ceph(patient: Patient) -> Iterator[Finding]:
    faults = defaultdict(list)
    for node in patient.nodes:
        if node.record and node.record.fault:
            faults[node.record.fault.reason, node.record.fault.message].append(node.name)
    for (reason, message), names in faults.items():
        yield _fault(f"{reason} on {listed(names)}: ", message)
    settings = patient.config.ceph
    if settings.conf or settings.monitors or settings.monitors_file:
        found = osdmap.read(settings.access())
        if found.error:
            yield _fault("From this machine: ", str(found.error))
        elif missed := [host.name for host in found.hosts or () if host.uncovered]:
            yield Finding(
                "error", f"The probe image has no object on {listed(missed)}.", "Run `prepare` again."
            )
        else:
            yield Finding("ok", "The key in --config works, and the probe image covers every OSD host.")
    elif any(node.record and node.record.probes_known for node in patient.nodes):
        if not faults:
            yield Finding("ok", "The agents read the probe image, which covers every OSD host.")
    elif installation.has_rook(patient.api, patient.namespace):
        yield Finding("ok", "Rook is here, and the chart takes the monitors and keys from it.")
    elif not faults:
        cure = "Pass --namespace if Rook is elsewhere, or --config with a key to try external Ceph."
        yield Finding("warning", f"There is no Rook in {patient.namespace}, so Ceph was not checked.", cure)


def _fault(prefix: str, message: str) -> Finding:
    cause, _, cure = message.rpartition("; ")
    return Finding("error", f"{prefix}{cause}.", f"{cure[:1].upper()}{cure[1:]}.")


def identity(patient: Patient) -> Iterator[Finding]:
    records = {node.name: node.record for node in patient.nodes if node.record}
    for name, saved in records.items():
        if saved.conflict:
            yield Finding(
                "error", f"On {name}, {saved.conflict}.", "Repair or drop the stale identity source."
            )
    if unknown := [name for name, saved in records.items() if not saved.hypervisor and not saved.conflict]:
        yield Finding(
            "warning",
            f"The hypervisor of {listed(unknown)} is unknown, which is right only for bare metal.",
            f"Set up a source from docs/platforms.md; `explain {unknown[0]}` shows what each one says.",
        )
    elif records and all(saved.hypervisor for saved in records.values()):
        yield Finding("ok", "Every agent knows its hypervisor.")


def tolerations(patient: Patient) -> Iterator[Finding]:
    in_use = {keys.REMOTE, keys.DEGRADED} | {key for node in patient.nodes for key in node.taints}
    hard = any(
        Effect.HARD in node.taints.values()
        or (node.record and node.record.limits and node.record.limits.effect is Effect.HARD)
        for node in patient.nodes
    )
    mutated = installation.rook_pods_get_tolerations(patient.api)
    fine = True
    for workload in installation.node_bound_workloads(patient.api, patient.namespace):
        if (missing := sorted(in_use & set(workload.repelled_by))) and not (
            mutated and workload.kind == "Deployment"
        ):
            fine = False
            where = "its pod template" if workload.kind == "DaemonSet" else "the CephCluster's placement.all"
            yield Finding(
                "error" if hard else "warning",
                f"{workload.kind} {workload.name} cannot restart on a node with a NoSchedule taint of ours.",
                f"Add to {where} a toleration with operator Exists for {' and '.join(missing)}.",
            )
    if fine:
        yield Finding("ok", "Every DaemonSet and Rook daemon tolerates our taints.")


def redundancy(patient: Patient) -> Iterator[Finding]:
    sharing: dict[str, list[str]] = {}
    for node in patient.nodes:
        if node.record and node.record.hypervisor and node.record.osd_hosts:
            name = node.record.hypervisor.name
            name = next((known for known in sharing if same_host(known, name)), name)
            sharing.setdefault(name, []).extend(node.record.osd_hosts)
    for hypervisor, hosts in sharing.items():
        if len(hosts) > 1:
            yield Finding(
                "warning",
                f"OSD hosts {listed(hosts)} share hypervisor {hypervisor}, so their replicas fail together.",
                "Move them apart; manifests/examples/spread-osds.yaml keeps OSD pods so.",
            )


def read_affinity(patient: Patient) -> Iterator[Finding]:
    partly = [
        n.name
        for n in patient.nodes
        if n.record and 0 < len(n.record.local_osd_hosts) < n.record.osd_host_count
    ]
    if partly and installation.read_affinity(patient.api, patient.namespace) is False:
        yield Finding(
            "warning",
            f"Read affinity is off, so {listed(partly)} may pass over a replica on their own hypervisor.",
            "Set spec.csi.readAffinity.enabled in the CephCluster, with a CRUSH location label that a "
            "hypervisor's nodes share.",
        )


def under_no_schedule(patient: Patient) -> Iterator[Finding]:
    if not any(node.tier for node in patient.nodes):
        return
    if not any(node.peer().eligible for node in patient.nodes):
        cure = "Uncordon or repair a near node. Until then no taint is harder than PreferNoSchedule."
        yield Finding("error", "No node is eligible for storage pods.", cure)
        return
    names = sorted(hard_taintable(patient.nodes))
    near = sum(node.tier is not Tier.REMOTE and node.peer().eligible for node in patient.nodes)
    yield Finding(
        "ok", f"NoSchedule would taint {listed(names, 20) or 'no node'}, and leave {near} eligible."
    )


CHECKS: dict[str, Callable[[Patient], Iterator[Finding]]] = {
    "permissions": permissions,
    "agents": agents,
    "ceph": ceph,
    "identity": identity,
    "tolerations": tolerations,
    "redundancy": redundancy,
    "read-affinity": read_affinity,
    "taints": under_no_schedule,
}


def examine(api: Api, config: Config, namespace: str) -> Iterator[tuple[str, Finding]]:
    patient = Patient(api, config, namespace, fetch_all(api), installation.installed(api, namespace))
    for name, check in CHECKS.items():
        try:
            yield from ((name, finding) for finding in check(patient))
        except ApiError as error:
            reason = str(error).partition(";")[0]
            yield name, Finding("warning", f"Not checked: {reason}.", "Run it as a cluster administrator.")
