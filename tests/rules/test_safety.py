from dataclasses import replace

import pytest

from agent.rules import safety
from agent.rules.deadlines import NEVER, Deadlines
from agent.rules.inputs import Effect, Fleet, OsdPod
from agent.rules.nearness import Tier
from tests.rules.given import RULES, peer, storage_node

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
    found = safety.effect(last, Tier.REMOTE, False, Fleet(peers, peer_sample_fresh=fresh), RULES)
    assert found == ((Effect.HARD, "") if hard else (Effect.SOFT, NOBODY))


@pytest.mark.parametrize("configured", [Effect.SOFT, Effect.HARD])
@pytest.mark.parametrize(("tier", "has_osd_pod"), [(Tier.ENABLED, False), (Tier.REMOTE, True)])
def test_a_node_that_runs_osds_gets_no_taint(configured, tier, has_osd_pod):
    rules = replace(RULES, effect=configured)
    effect, why = safety.effect(Effect.HARD, tier, has_osd_pod, Fleet((peer("w"),)), rules)
    assert effect is Effect.NONE and "runs OSDs" in why


def test_an_osd_pod_that_is_being_replaced_still_counts():
    here, gone = Fleet(osd_pods={7: OsdPod(True, "uid", "1")}), Fleet(osd_pods={7: OsdPod(False, "new", "2")})
    until = safety.osd_pod_until(safety.osd_pod_until(NEVER, here, Deadlines(0)), gone, Deadlines(1000))
    assert safety.osd_pod_until(until, gone, Deadlines(1299)) > 1299
    assert safety.osd_pod_until(until, gone, Deadlines(1301)) == NEVER


@pytest.mark.parametrize("effect", [Effect.NONE, Effect.SOFT])
def test_a_softer_effect_is_as_configured(effect):
    assert safety.effect(Effect.HARD, Tier.REMOTE, False, Fleet(), replace(RULES, effect=effect)) == (
        effect,
        "",
    )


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
