"""The verdict that a pause holds back. It is shown and measured for, and nothing acts on it."""

from dataclasses import replace

from agent.rules.decide import decide
from agent.rules.inputs import Evidence, Fleet, Override, Rules
from agent.rules.outputs import Verdict
from agent.rules.state import State


def foresee(
    state: State, evidence: Evidence, fleet: Fleet, override: Override, rules: Rules, now: float
) -> Verdict:
    """Begin with the state at the start of the pause, and pass the verdict's to the next call."""
    peers = (replace(each, hypervisor=each.unpaused_hypervisor or each.hypervisor) for each in fleet.peers)
    return decide(
        state, evidence, replace(fleet, peers=tuple(peers)), replace(override, paused=False), rules, now
    )
