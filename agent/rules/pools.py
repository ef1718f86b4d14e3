"""One Node's taints from the verdicts of several pools. A taint repels the tenants of them all."""

from collections.abc import Collection

from agent.rules.inputs import Effect
from agent.rules.outputs import Verdict

_hardness = list(Effect).index


def remote_taint(verdicts: Collection[Verdict]) -> Effect:
    return min((each.remote_taint for each in verdicts), key=_hardness)


def degraded_taint(verdicts: Collection[Verdict]) -> Effect:
    """Only if each pool calls for one taint or the other."""
    if all(each.degraded_taint is Effect.NONE for each in verdicts):
        return Effect.NONE
    return min(
        (max(each.remote_taint, each.degraded_taint, key=_hardness) for each in verdicts), key=_hardness
    )


def is_probed(verdicts: Collection[Verdict]) -> bool:
    """A pool that cannot be probed must not keep a new node from the tenants of one that can."""
    return any(each.tier for each in verdicts) and all(
        each.tier or each.state.pool.storage.fault for each in verdicts
    )
