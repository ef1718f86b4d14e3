"""The one entry point of policy."""

from dataclasses import replace

from agent.policy import health, placement, report, safety, storage, witness
from agent.policy.inputs import Effect, Evidence, Fleet, Override, Rules, Tier
from agent.policy.outputs import State, Verdict
from agent.policy.plan import plan


def decide(
    state: State, evidence: Evidence, fleet: Fleet, override: Override, rules: Rules, now: float
) -> Verdict:
    """Pass the verdict's state to the next call."""
    held_back, cases = "", []
    if override.paused:
        # A source that is silent throughout the pause still gets its full hold time afterwards.
        state = replace(state, vouches=(), identity=replace(state.identity, seen_at=now))
    else:
        state = storage.hear_own_agents(state, fleet, now)
        state = placement.place(state, evidence, fleet, rules, now)
        found = health.findings(state, evidence, rules)
        state = health.assess(state, evidence, found, rules, now)
        state = storage.assess(state, evidence, rules, now)
        state, held_back = safety.confirm(state, found, fleet, rules, now)
        cases = witness.duties(state, evidence, fleet)
        state = witness.testify(state, cases, rules)
    state = report.with_figures(state, evidence, rules)

    # Other nodes find storage by the enabled tier, so a pin cannot take it away.
    tier = state.tier if state.tier is Tier.ENABLED else override.pin or state.tier
    trouble = state.trouble
    if trouble and tier is Tier.REMOTE and trouble.symptom.is_slowness:
        trouble, held_back = None, ""
    earned = bool(trouble and trouble.confirmed)
    effect, softened = safety.effect(state, tier, fleet, rules)
    tainted = tier is Tier.REMOTE or earned
    state = replace(state, effect=effect if tainted else Effect.SOFT)

    storage_peers = [peer for peer in fleet.peers if peer.osd_hosts]
    few_witnesses = sum(peer.alive and not peer.degraded for peer in storage_peers) < witness.WITNESSES
    roster = (
        bool(trouble and not earned)
        or (bool(fleet.incidents) and few_witnesses and not trouble and not state.own)
        or (tainted and rules.effect is Effect.HARD and not any(peer.eligible for peer in storage_peers))
    )
    return Verdict(
        state=state,
        tier=tier,
        degraded=trouble is not None,
        conditions=report.conditions(state, tier, trouble is not None, evidence, override, rules),
        remote_taint=effect if tier is Tier.REMOTE else Effect.NONE,
        degraded_taint=effect if earned else Effect.NONE,
        held_back=held_back or (softened if tainted else ""),
        plan=plan(state, evidence, cases, rules, roster),
    )
