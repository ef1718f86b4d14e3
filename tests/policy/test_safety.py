from dataclasses import replace

import pytest

from agent.policy import safety
from agent.policy.inputs import Effect, Fleet, Tier
from tests.policy.given import RULES, peer, storage_node

NOBODY = "no node is eligible for storage pods, so the taint is only PreferNoSchedule"


@pytest.mark.parametrize(
    ("last", "peers", "fresh", "hard"),
    [
        (Effect.SOFT, (peer("w"),), True, True),
        (Effect.SOFT, (peer("w"),), False, False),
        (Effect.SOFT, (storage_node(),), False, True),
        (Effect.HARD, (), False, True),
        (Effect.HARD, (), True, False),
        (
            Effect.HARD,
            (peer("a", Tier.REMOTE), peer("b", degraded=True), peer("c", schedulable=False)),
            True,
            False,
        ),
    ],
)
def test_a_taint_is_hard_only_while_some_node_is_eligible(last, peers, fresh, hard):
    found = safety.effect(last, Tier.REMOTE, Fleet(peers, roster_fresh=fresh), RULES)
    assert found == ((Effect.HARD, "") if hard else (Effect.SOFT, NOBODY))


def test_a_storage_node_is_never_closed():
    found = safety.effect(Effect.HARD, Tier.ENABLED, Fleet((peer("w"),)), RULES)
    assert found == (Effect.SOFT, "a storage node is never tainted harder than PreferNoSchedule")


@pytest.mark.parametrize("effect", [Effect.NONE, Effect.SOFT])
def test_a_softer_effect_is_as_configured(effect):
    assert safety.effect(Effect.HARD, Tier.REMOTE, Fleet(), replace(RULES, effect=effect)) == (effect, "")


def test_fences_follow_the_same_rule():
    earned = {"degraded": True, "earned_taint": True}
    nodes = [
        peer("far", Tier.REMOTE),
        peer("cut", **earned),
        peer("unheard", degraded=True),
        storage_node(**earned),
    ]
    assert safety.may_be_closed(iter([*nodes, peer("w")])) == {"far", "cut"}
    assert safety.may_be_closed(nodes) == set()
