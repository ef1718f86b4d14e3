"""Which taints may be set, and how hard. A wrong taint is worse than a late one."""

from dataclasses import replace

from agent.policy.health import Finding
from agent.policy.inputs import Effect, Fleet, Rules, Tier
from agent.policy.outputs import State

# Agents that share a fault confirm it within one ping interval of each other. Waiting that long lets
# them all be counted before the first is tainted.
SETTLE = 1.2


def degraded_allowed(nodes: int, rules: Rules) -> int:
    return max(1, int(nodes * rules.max_degraded + 1e-9))


def confirm(state: State, found: list[Finding], fleet: Fleet, rules: Rules, now: float) -> tuple[State, str]:
    """Let a degraded path earn its taint: bad here, then good for a witness, then still bad here.

    Returns the state, and why the taint is held back.
    """
    trouble = state.trouble
    if trouble is None or trouble.confirmed:
        return state, ""
    if not found:
        return state, "the path is recovering"
    if not any(trouble.id in peer.vouches and peer.alive for peer in fleet.peers):
        state = replace(state, trouble=replace(trouble, witnessed_at=None))
        return state, f"no other agent has shown that its own path to {trouble.host} is good"
    witnessed_at = now if trouble.witnessed_at is None else trouble.witnessed_at
    state = replace(state, trouble=replace(trouble, witnessed_at=witnessed_at))
    if fleet.others_degraded + 1 > degraded_allowed(fleet.nodes, rules):
        return state, "more nodes are degraded than safety.maxDegraded allows"
    if found[0].at <= witnessed_at or now - trouble.since < SETTLE:
        return state, "the fault is being confirmed once more"
    return replace(state, trouble=replace(trouble, confirmed=True)), ""


def effect(state: State, tier: Tier | None, fleet: Fleet, rules: Rules) -> tuple[Effect, str]:
    """The hardest effect that cannot lock the cluster out, and why it is softer than configured."""
    if rules.effect is not Effect.HARD:
        return rules.effect, ""
    if tier is Tier.ENABLED or state.own:
        return Effect.SOFT, "a storage node is never tainted harder than PreferNoSchedule"
    if any(peer.eligible and (peer.osd_hosts or fleet.roster_fresh) for peer in fleet.peers):
        return Effect.HARD, ""
    if not fleet.roster_fresh and state.effect is Effect.HARD:
        return Effect.HARD, ""  # the roster is being fetched, and no news is no reason to change
    return Effect.SOFT, "no node is eligible for storage pods, so the taint is only PreferNoSchedule"
