from dataclasses import replace

import pytest

from agent.rules import pools
from agent.rules.decide import decide
from agent.rules.inputs import Effect, Fleet, Override
from agent.rules.nearness import Tier
from agent.rules.state import State
from tests.rules.given import RULES, evidence, failure

NONE, SOFT, HARD = Effect
UNKNOWN = decide(State(), evidence(), Fleet(), Override(), RULES, 0)
BROKEN = decide(State(), evidence(fault=failure()), Fleet(), Override(), RULES, 0)
NEAR = replace(UNKNOWN, tier=Tier.NETWORK)


@pytest.mark.parametrize(
    ("each", "remote", "degraded"),
    [
        ([(HARD, HARD)], HARD, HARD),
        ([(NONE, SOFT)], NONE, SOFT),
        ([(HARD, NONE), (HARD, NONE)], HARD, NONE),
        ([(HARD, NONE), (SOFT, NONE)], SOFT, NONE),
        ([(HARD, NONE), (NONE, NONE)], NONE, NONE),
        ([(NONE, HARD), (NONE, NONE)], NONE, NONE),
        ([(NONE, HARD), (HARD, NONE)], NONE, HARD),
        ([(NONE, HARD), (NONE, SOFT)], NONE, SOFT),
    ],
)
def test_a_node_is_tainted_only_as_hard_as_every_pool_calls_for(each, remote, degraded):
    verdicts = [replace(NEAR, remote_taint=one, degraded_taint=other) for one, other in each]
    assert (pools.remote_taint(verdicts), pools.degraded_taint(verdicts)) == (remote, degraded)


def test_a_new_node_opens_once_each_pool_has_a_tier_or_cannot_be_probed():
    cases = [NEAR], [NEAR, BROKEN], [NEAR, UNKNOWN], [BROKEN]
    assert [pools.is_probed(each) for each in cases] == [True, True, False, False]
