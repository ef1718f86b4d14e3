"""What needs attention now, the gravest first. `status`, `explain` and `doctor` lead with it."""

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import timedelta

from agent.api import keys, timestamps
from agent.api.output.status import Concern
from agent.cli.shared import slow_links, verdicts
from agent.cli.shared.cures import deletion, explain_pod, run
from agent.cli.shared.situation import Situation
from agent.controller.fences.keeper import closed_pools
from agent.controller.locality import outdated
from agent.controller.redundancy.alarms import alarms
from agent.controller.rescue import limits, rescue_lease
from agent.kube.node import Node
from agent.kube.pods import Pod
from agent.rules import units
from agent.rules.nearness import Tier
from agent.rules.units import listed
from probes.text import printable

LEADERLESS_AFTER = timedelta(minutes=5)  # As in the alert StorageSteerHasNoLeader.


def concerns(found: Situation, among: Collection[str] | None = None) -> list[Concern]:
    """With `among`, only those of these nodes, and those that bear on every node.

    Errors come first. Within each level, what hurts tenants now comes before what may hurt them later.
    """
    cluster = found.cluster
    nodes = [node for node in cluster.nodes if among is None or node.name in among]
    every = [*verdicts.blocked_io(cluster.nodes), *_shared_hypervisors(found)]
    for which, views in found.by_pool():
        every += verdicts.shared_outage(which, views)
        every += verdicts.no_eligible_node(which, views)
        every += slow_links.concerns(which, views)
    every += [*_rescue(found), *_missing_fences(found, nodes), *_pods(found, among)]
    every += _outdated_locations(found, nodes)
    for which, views in found.by_pool():
        every += verdicts.of_nodes(which, [node for node in views if among is None or node.name in among])
    every += [*verdicts.missing_agents(nodes), *_no_leader(found), *verdicts.unknown_hypervisors(nodes)]
    every += _holds(nodes)
    if among is None:
        every += _all_remote(found)
    return sorted(every, key=lambda each: each.level != "error")


def _shared_hypervisors(found: Situation) -> Iterator[Concern]:
    for alarm in alarms(found.daemons, found.cluster.nodes):
        if alarm.is_urgent:
            first_move = next(iter((alarm.cure or {}).items()), None)
            cure = run("plan", "move", *first_move) if first_move else run("plan", "rules")
            yield Concern("error", "redundancy", alarm.message, cure, alarm.exposure.nodes)


def _outdated_locations(found: Situation, nodes: Sequence[Node]) -> Iterator[Concern]:
    every_pod, plugins_on = outdated.pods(found.cluster), outdated.plugins_by_node(found.cluster)
    mends = " Rescues are on, and mend that where it is safe." if found.steering.rescue.evicts else ""
    for node in nodes:
        drivers, pods = outdated.drivers(node), [pod for pod in every_pod if pod.node == node.name]
        if drivers:
            hosts = listed(sorted(set(drivers.values())))
            told = f"New volumes on {node.name} would read from {hosts}, which is on another hypervisor now."
            running = plugins_on.get(node.name, ())
            plugins = [pod for pod in running if pod.plugin and pod.plugin.driver in drivers]
            advice, cure = _restart_advice(found, node, plugins)
            yield Concern("warning", "read-location", f"{told} {advice}{mends}", cure, [node.name])
        if pods:
            told = f"On {node.name}, every read of {listed([pod.title for pod in pods])} crosses the network."
            advice = f"{'Then restart' if drivers else 'Restart'} each, so that its volume is mapped again."
            yield Concern(
                "warning", "read-location", f"{told} {advice}{mends}", explain_pod(pods[0]), [node.name]
            )


def _restart_advice(found: Situation, node: Node, plugins: Sequence[Pod]) -> tuple[str, str]:
    """What to say about restarting these CSI plug-ins, and the command to run."""
    for pod in plugins:
        if obstacle := outdated.restart_obstacle(pod, node, found.cluster):
            return f"Its CSI plug-in cannot restart safely: {obstacle}.", run("explain", node.name)
    return "Restart its CSI plug-in.", " &&\n".join(map(deletion, plugins)) or run("doctor")


def _rescue(found: Situation) -> Iterator[Concern]:
    lease, now = found.lease, timestamps.now()
    resume = shlex.join(["kubectl", "-n", found.steering.namespace, "delete", "lease", rescue_lease.LEASE])
    if reason := limits.why_halted(lease):
        yield Concern("error", "rescue", f"Rescues have stopped, since {reason}.", resume)
    for each in limits.backing_off(lease, now):
        next_try = timestamps.stamp(limits.retry_at(each, now))
        message = (
            f"The rescue of {each.namespace}/{each.pod} failed: {printable(each.failure)}. "
            f"{each.whose[1]} is left alone until {next_try}."
        )
        yield Concern("error", "rescue", message, resume)
    for each in lease.in_hand:
        what = "moved to make room" if each.room_for else "rescued"
        message = f"{each.namespace}/{each.pod} is being {what}, from {each.source} to {each.target}."
        yield Concern("warning", "rescue", message, run("explain", f"pod/{each.pod}", "-n", each.namespace))


def _missing_fences(found: Situation, nodes: Sequence[Node]) -> Iterator[Concern]:
    if not (found.steering.fence.enabled and found.sees_pods):
        return
    wanted = closed_pools(found.cluster.nodes, found.cluster.pools)
    missing = {name for name in wanted if name not in found.fenced}
    if names := [node.name for node in nodes if node.name in missing and not node.cordoned]:
        message = f"No fence stands on {listed(names)}, so storage pods may land there."
        cure = "kubectl get events -n default --field-selector reason=FenceMissing"
        yield Concern("error", "fence", message, cure, names)


def _pods(found: Situation, among: Collection[str] | None) -> Iterator[Concern]:
    cluster, rescue = found.cluster, found.steering.rescue
    if stranded := [pod for pod, _ in found.unpaused.stranded if among is None or pod.node in among]:
        nodes = sorted({pod.node for pod in stranded})
        fenced = ", behind a fence" if all(name in found.fenced for name in nodes) else ""
        outlook = "Rescues are on." if rescue.evicts else "Rescues are off, so nothing will move."
        if any(node.hold(keys.PAUSE) for node in cluster.nodes):
            outlook = "Nothing will move during the pause."
        message = (
            f"Stranded far from storage on {listed(nodes)}{fenced}: {listed([p.title for p in stranded])}."
        )
        yield Concern("warning", "stranded", f"{message} {outlook}", explain_pod(stranded[0]), nodes)
    waiting = [pod for pod, _ in cluster.tenants if pod.unschedulable and not pod.node]
    if waiting and among is None:
        message = f"Storage pods are Pending: {listed([pod.title for pod in waiting])}."
        yield Concern("warning", "pending", message, explain_pod(waiting[0]))


def _no_leader(found: Situation) -> Iterator[Concern]:
    if found.leader_seen_at and timestamps.now() > found.leader_seen_at + LEADERLESS_AFTER:
        message = "No copy of steer leads, so fences, the reserve and rescues do not follow a migration."
        logs = ["kubectl", "-n", found.steering.namespace, "logs", f"deployment/{found.steering.deployment}"]
        yield Concern("warning", "steer", message, shlex.join(logs))


def _all_remote(found: Situation) -> Iterator[Concern]:
    for pool, nodes in found.cluster.views.items():
        workers = [node.record for node in nodes if node.record and node.tier is not Tier.ENABLED]
        thresholds = workers[0].limits if workers else None
        if thresholds is None or any(each.tier is not Tier.REMOTE for each in workers):
            continue
        best = max(min(filter(None, (path.speed for path in each.paths)), default=0) for each in workers)
        if best and thresholds.is_slow(best):
            which = f" from pool {pool}" if found.cluster.additional else ""
            message = (
                f"Every worker is remote{which}. The fastest gets {units.rate(best)}, "
                f"and thresholds.minThroughput is {units.rate(thresholds.min_throughput_bits_per_second)}."
            )
            yield Concern("warning", "threshold", message, run("survey", "-n", found.steering.namespace))


def _holds(nodes: Sequence[Node]) -> Iterator[Concern]:
    paused = defaultdict(list)
    for node in nodes:
        if hold := node.hold(keys.PAUSE):
            paused[f"paused until {timestamps.stamp(hold.until)}: {printable(hold.reason, 200)}"].append(
                node.name
            )
    for note, names in paused.items():
        whose = "Verdicts are" if len(names) == len(nodes) else f"Verdicts of {listed(names)} are"
        yield Concern("warning", "pause", f"{whose} {note}.", run("pause", "--undo"), names)
    for node in nodes:
        for key in node.ignored_holds():
            needs = "schemaVersion 1, reason, until"
            if key == keys.PIN:
                needs += " and a tier other than enabled"
            message = (
                f"Annotation {key} of {node.name} is ignored. It must be JSON of up to 128 KiB, with {needs}."
            )
            yield Concern(
                "warning", "annotation", message, f"kubectl annotate node {node.name} {key}-", [node.name]
            )
        for pin in {node.for_pool(pool).hold(keys.PIN) for pool in node.pools} - {None}:
            if pin:
                which = f" for pool {printable(pin.pool, 40)}" if pin.pool else ""
                until = f"until {timestamps.stamp(pin.until)}: {printable(pin.reason, 200)}"
                message = f"{node.name} is pinned to {pin.tier}{which} {until}."
                yield Concern("warning", "pin", message, run("pin", node.name, "--undo"), [node.name])
