"""The rules that keep a hypervisor's own balancer from making bad moves. Pure.

None ties VMs together: under Proxmox HA, such a rule drags the storage VM after a worker.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from agent.api.output.plan import HypervisorRule, RulesDocument
from agent.cli.plan.planner import Planner
from agent.cli.shared.situation import Situation
from agent.controller.redundancy.alarms import alarms
from agent.kube.node import Node
from agent.rules.units import listed
from probes.hypervisors import proxmox, vsphere


def _proxmox_ids(nodes: Sequence[Node]) -> list[str] | None:
    ids = [proxmox.vm_id(node.machine(), node.guest) for node in nodes]
    return [each for each in ids if each] if all(ids) else None


def _rule(
    found: Situation, name: str, names: Sequence[str], hosts: Sequence[str], why: str
) -> HypervisorRule:
    """With `hosts` the VMs prefer those, and with none they are kept apart."""
    name = f"storage-proximity-{re.sub('[^a-z0-9]+', '-', name.lower())}"
    nodes = [found.cluster.node[each] for each in names]
    uuids = [uuid for node in nodes if (uuid := vsphere.vm_uuid(node.machine(), node.guest))]
    commands = []
    if ids := _proxmox_ids(nodes):
        commands = proxmox.rule_commands(name, ids, hosts)
    elif len(uuids) == len(nodes):
        commands = vsphere.rule_commands(name, uuids, hosts)
    return HypervisorRule(name, "hosts" if hosts else "apart", names, hosts, why, commands)


def _storage_groups(found: Situation, planner: Planner) -> list[list[str]]:
    """Each pool's storage VMs. A VM that serves several pools stands only in the first."""
    groups, seen = [], set[str]()
    for nodes in found.cluster.views.values():
        group = sorted(
            {n.name for n in nodes if n.record and n.record.osd_hosts} & planner.where.keys() - seen
        )
        seen.update(group)
        groups += [group] if group else []
    return groups


def _for_storage(
    found: Situation, planner: Planner, number: int, group: list[str]
) -> Iterator[HypervisorRule]:
    homes, hypervisors = [planner.where[name] for name in group], set(planner.where.values())
    is_proxmox = bool(_proxmox_ids([found.cluster.node[name] for name in group]))
    # With no hypervisor to spare, Proxmox's negative rule would leave a failed host's VM down.
    has_room = len(group) < len(hypervisors) if is_proxmox else len(group) <= len(hypervisors)
    if len(set(homes)) == len(group) > 1 and has_room:
        yield _rule(found, f"apart-{number}", group, (), f"Keep the storage VMs {listed(group, 20)} apart.")
        return
    for home in sorted(set(homes)):
        there = [name for name in group if planner.where[name] == home]
        why = f"Keep the storage VM{'s' if len(there) > 1 else ''} {listed(there, 20)} on {home}."
        yield _rule(found, f"storage-{number}-{home}", there, [home], why)


def document_of(found: Situation, planner: Planner) -> RulesDocument:
    if urgent := [each for each in alarms(found.daemons, found.cluster.nodes) if each.is_urgent]:
        note = "Make that move first, and run this again. Rules made now would keep the VMs together."
        return RulesDocument([each.message for each in urgent], [], [note])

    groups = _storage_groups(found, planner)
    rules = [rule for n, group in enumerate(groups, 1) for rule in _for_storage(found, planner, n, group)]
    warnings = []
    if any(rule.kind == "hosts" for rule in rules) and not found.daemons.exposures() and len(rules) > 1:
        warnings.append(
            "No hypervisor is to spare. So when one fails, its storage VM may restart beside another, and "
            "until it goes back, losing that hypervisor would stop I/O. A rule that kept them apart would "
            "leave the VM down instead."
        )

    storage, workers = {name for group in groups for name in group}, defaultdict(list)
    for name in sorted(planner.where.keys() - storage):
        near = planner.near_hypervisors(name)
        if near and set(near) != set(planner.where.values()):
            workers[tuple(near)].append(name)
    for number, (hosts, names) in enumerate(workers.items(), 1):
        why = f"Keep {listed(names, 20)}, where storage pods run, on {listed(hosts, 20)}, near storage."
        rules.append(_rule(found, f"workers-{number}", names, hosts, why))
    return RulesDocument(warnings, rules, [*_notes(rules)])


def _notes(rules: Sequence[HypervisorRule]) -> Iterator[str]:
    if not rules:
        yield "No rule is called for, or no node knows its hypervisor."
    if any(rule.kind == "hosts" for rule in rules):
        yield "A rule that names hypervisors is a preference, so its VMs still start when those are down."
    if any(command.startswith("ha-manager") for rule in rules for command in rule.commands):
        yield "They need Proxmox 9. `ha-manager add` puts a VM under HA, and fails for one that is already."
    if any("govc" in command for rule in rules for command in rule.commands):
        yield "Set GOVC_CLUSTER to the DRS cluster first."
    if not all(rule.commands for rule in rules):
        yield "Commands are printed only for VMs that Proxmox or vSphere is known to run."
