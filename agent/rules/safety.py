"""Never lock the cluster out: how hard a taint or fence may be. The agent and `steer` both ask here."""

import math
from collections.abc import Iterable

from agent.rules.deadlines import NEVER, Deadlines
from agent.rules.inputs import Effect, Fleet, Peer, Rules
from agent.rules.nearness import Tier

# An OSD's pod that is being replaced is nowhere for a while.
OSD_POD_HOLD = 300.0


def why_soft(tier: Tier | None, any_eligible: bool) -> str:
    """Why a node must not be closed to storage pods altogether; empty if it may be."""
    if tier is Tier.ENABLED:
        return "a storage node is never tainted harder than PreferNoSchedule"
    return (
        "" if any_eligible else "no node is eligible for storage pods, so the taint is only PreferNoSchedule"
    )


def may_be_closed(nodes: Iterable[Peer]) -> set[str]:
    """The nodes that have earned a taint and may have a hard one, whatever taints.effect is."""
    nodes = list(nodes)
    any_eligible = any(node.eligible for node in nodes)
    return {node.name for node in nodes if node.nearness.is_far and not why_soft(node.tier, any_eligible)}


def for_queue(effect: Effect, why_softened: str) -> tuple[Effect, str]:
    """The effect that others' traffic may earn, where a fault of the path would earn this one."""
    if effect is Effect.HARD:
        return Effect.SOFT, "it is others' traffic, so the taint is only PreferNoSchedule"
    return effect, why_softened


def osd_pod_until(last: float, fleet: Fleet, clock: Deadlines) -> float:
    """Until when this node counts as having one of Rook's OSD pods, of whatever pool."""
    if any(pod.here for pod in fleet.osd_pods.values()):
        return math.inf
    until = min(last, clock.now + OSD_POD_HOLD)
    return NEVER if clock.reached(until) else until


def effect(
    last: Effect, tier: Tier | None, has_osd_pod: bool, fleet: Fleet, rules: Rules
) -> tuple[Effect, str]:
    """The effect for this node's taints, and why it is softer than configured."""
    if rules.effect is not Effect.NONE and (tier is Tier.ENABLED or has_osd_pod):
        return Effect.NONE, "a node that runs OSDs gets no taint, which would keep Rook from upgrading them"
    if rules.effect is not Effect.HARD:
        return rules.effect, ""
    # While the sample of peers is being fetched, no news is no reason to change.
    any_eligible = any(peer.eligible and (peer.osd_hosts or fleet.peer_sample_fresh) for peer in fleet.peers)
    reason = why_soft(tier, any_eligible or (not fleet.peer_sample_fresh and last is Effect.HARD))
    return Effect.SOFT if reason else Effect.HARD, reason
