"""One node in a line, and what needs attention, as `status` and `explain` both show them."""

from collections.abc import Sequence

from agent.api import keys, timestamps
from agent.api.output.figures import DatedVolumeOutput
from agent.api.output.status import Concern, NodeSummary, OverrideOutput, UnpausedOutput
from agent.api.record import VolumeFigures
from agent.cli.shared import terminal
from agent.cli.shared.situation import Situation
from agent.kube.node import Node
from agent.rules.nearness import Tier
from agent.rules.outputs import DEGRADED, PROBE_FAILED, Status


def of_node(node: Node, found: Situation) -> NodeSummary:
    saved = node.record
    paths = saved.deciding_paths() if saved else []
    unpaused = saved.unpaused if saved else None
    return NodeSummary(
        name=node.name,
        hypervisor=(saved.place or None) if saved else None,
        tier=node.tier,
        health=_health(node),
        io_blocked=bool(saved and saved.blocked_pools),
        slow_link=bool(saved and saved.spans_a_slow_link),
        taints=dict(node.taints),
        fenced=found.is_fenced(node) if found.sees_pods else None,
        reserved=keys.RESERVED in node.taints,
        rtt_seconds=max(filter(None, (path.rtt_seconds for path in paths)), default=None),
        throughput_bits_per_second=min(
            filter(None, (path.throughput_bits_per_second for path in paths)), default=None
        ),
        upload_bits_per_second=min(
            filter(None, (path.upload_bits_per_second for path in paths)), default=None
        ),
        volume=DatedVolumeOutput.of(saved.volume if saved and saved.volume else VolumeFigures()),
        evidence_age_seconds=(timestamps.now() - saved.time).total_seconds() if saved else None,
        stranded_pods=[pod.title for pod in found.stranded_on(node)] if found.sees_pods else None,
        pin=_override(node, keys.PIN),
        pause=_override(node, keys.PAUSE),
        unpaused=UnpausedOutput(unpaused.tier, unpaused.degraded or None) if unpaused else None,
    )


def _health(node: Node) -> str:
    if not node.conditions:
        return "NoAgent"
    conditions = [node.conditions[kind] for kind in (DEGRADED, PROBE_FAILED) if kind in node.conditions]
    for status in (Status.TRUE, Status.UNKNOWN):
        if reasons := [condition.reason for condition in conditions if condition.status is status]:
            return reasons[0]
    return "ok"


def _override(node: Node, key: str) -> OverrideOutput | None:
    stored = node.hold(key)
    return OverrideOutput(stored.reason, stored.until) if stored else None


def actual_tier(node: NodeSummary) -> Tier | None:
    """Whatever a pause holds."""
    return node.unpaused.tier if node.unpaused else node.tier


def health_word(node: NodeSummary) -> str:
    """The worst thing that a volume on the node meets."""
    if node.io_blocked:
        return "IOBlocked"
    return "SlowLink" if node.slow_link and node.health == "ok" else node.health


def leading(concerns: Sequence[Concern]) -> terminal.Block:
    """Each finding, with the command that cures or explains it beneath."""
    lines = []
    for each in concerns:
        lines += [*terminal.leveled(each.level, each.message), *terminal.command(each.cure)]
    return lines
