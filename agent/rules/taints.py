"""Which taints one pool's tier and faults earn the node, and why one is missing or softer than configured."""

from typing import NamedTuple

from agent.rules import health, safety
from agent.rules.inputs import Effect, Fleet, Rules
from agent.rules.nearness import Tier
from agent.rules.state import Degradation


class EarnedTaints(NamedTuple):
    """The effects of the two taints for one pool. pools.py joins those of several pools."""

    remote: Effect
    degraded: Effect
    is_any_due: bool  # The tier or a fault calls for a taint, even if safety then withholds it.
    effect: Effect  # What the next call is told was the last effect.
    withheld_reason: str


def earned(
    tier: Tier | None,
    degradations: tuple[Degradation, ...],
    last_effect: Effect,
    has_osd_pod: bool,
    paused: bool,
    fleet: Fleet,
    rules: Rules,
) -> EarnedTaints:
    confirmed = [each for each in degradations if each.tainted]
    is_any_due = tier is Tier.REMOTE or bool(confirmed)
    effect, why_softened = safety.effect(last_effect, tier, has_osd_pod, fleet, rules)

    degraded = effect if confirmed else Effect.NONE
    if confirmed and all(each.others_traffic for each in confirmed):
        degraded, why_softened = safety.for_queue(effect, why_softened)

    if degradations and not confirmed and not paused:
        withheld_reason = health.taint_withheld_reason(degradations[0], fleet, rules)
    else:
        withheld_reason = why_softened if is_any_due else ""
    return EarnedTaints(
        remote=effect if tier is Tier.REMOTE else Effect.NONE,
        degraded=degraded,
        is_any_due=is_any_due,
        effect=effect if is_any_due else Effect.SOFT,
        withheld_reason=withheld_reason,
    )
