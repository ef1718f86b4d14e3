"""Are the replicas on different hypervisors, and do volumes read from the one that is beside them?"""

from collections.abc import Iterator

from agent.api import keys
from agent.api.record import VolumeFigures
from agent.cli.doctor.context import DoctorContext, Finding
from agent.cli.shared import cures, read_affinity, situation
from agent.cli.shared.read_affinity import Reader
from agent.cli.shared.situation import Situation
from agent.controller.locality import outdated
from agent.controller.redundancy.alarms import alarms
from agent.kube.node import Node
from agent.rules.units import listed


def redundancy(doctor: DoctorContext) -> Iterator[Finding]:
    """The urgent cases are among what `status` leads with."""
    if not doctor.release:
        return
    daemons = doctor.situation.daemons
    raised = alarms(daemons, doctor.nodes)
    for alarm in raised:
        if not alarm.is_urgent:
            yield Finding("warning", alarm.message, "kubectl proximity plan rules")
    if daemons.durability.pools and not raised and not daemons.unplaced_hosts():
        yield Finding("ok", "I/O would go on without any one hypervisor.")


def affinity(doctor: DoctorContext) -> Iterator[Finding]:
    views = [(node, node.record) for _, nodes in doctor.by_pool() for node in nodes if node.record]
    readers = [
        Reader(
            node.labels, each.osd_host_count, each.local_osd_hosts, each.paths, each.volume or VolumeFigures()
        )
        for node, each in views
        if keys.HOST in node.labels and each.local_osd_hosts
    ]
    if not readers:
        return
    present = read_affinity.setup(doctor.api, doctor.cluster)
    of_hosts = {host: node.labels for node, each in views for host in each.osd_hosts}
    advice = read_affinity.advise(readers, of_hosts, present, doctor.situation.daemons.durability.versions)
    if advice and not advice.command:
        yield Finding("warning", advice.message, "ceph versions")
    elif advice:
        restarts, _ = _restarts(situation.look(doctor.api, doctor.config, doctor.nodes, whole=True))
        steps = [advice.command] if advice.command.startswith("#") else [advice.command, *restarts]
        yield Finding(
            "warning", f"Read affinity by {keys.HOST} is off. {advice.message}", " &&\n".join(steps)
        )
    elif present.is_ours:
        yield _in_effect(doctor)


def _lacks_a_location(node: Node, once_enabled: bool = False) -> bool:
    plugins = [each for each in node.reads.plugins.values() if each.is_rbd] if node.reads else []
    hosts = (each.host if once_enabled else each.location for each in plugins)
    return keys.HOST in node.labels and not any(outdated.is_local(host, node) for host in hosts)


def _restarts(found: Situation) -> tuple[list[str], list[str]]:
    """The commands that restart the RBD plug-ins which have not read our label, and why some must stay."""
    cluster, commands, obstacles = found.cluster, [], []
    for name, plugins in outdated.plugins_by_node(cluster).items():
        node = cluster.node.get(name)
        for pod in plugins if node and _lacks_a_location(node, once_enabled=True) else ():
            if not (node and pod.plugin and pod.plugin.is_rbd):
                continue
            if obstacle := outdated.restart_obstacle(pod, node, cluster):
                obstacles.append(f"The one on {name} cannot restart safely: {obstacle}.")
            else:
                commands.append(cures.deletion(pod))
    return commands, obstacles


def _in_effect(doctor: DoctorContext) -> Finding:
    found = situation.look(doctor.api, doctor.config, doctor.nodes, whole=True)
    with_plugins = outdated.plugins_by_node(found.cluster)
    lacking = [node.name for node in doctor.nodes if node.name in with_plugins and _lacks_a_location(node)]
    if with_plugins and not lacking:
        return Finding("ok", "Read affinity is in effect on every node, for each volume mapped from now on.")
    restarts, obstacles = _restarts(found)
    message = (
        f"Read affinity is set, and not known to be in effect on {listed(lacking) or 'any node'}. An RBD "
        f"plug-in reads {keys.HOST} only when it starts, and `steer` must see that happen."
    )
    cure = " &&\n".join(restarts) or doctor.kubectl("logs", "deployment/storage-proximity-steer")
    return Finding("warning", " ".join([message, *obstacles[:3]]), cure)
