"""What has changed about the node itself, and so for every pool."""

from dataclasses import replace

from agent.rules import identity
from agent.rules.deadlines import Deadlines
from agent.rules.inputs import Evidence, Override, Rules
from agent.rules.state import NodeState, TierCause


def follow(
    old: NodeState, evidence: Evidence, override: Override, rules: Rules, clock: Deadlines
) -> tuple[NodeState, list[TierCause]]:
    found = identity.resolve(old.identity, evidence.hypervisor_reports, rules, clock)
    here, last, causes = found.hypervisor, old.last_hypervisor, []
    # Learning a name, or losing one, is no move.
    if here and last and identity.differs(here, last):
        causes.append(TierCause.NODE_MOVED)
    speeds = {
        path.link.interface: path.link.speed for path in evidence.paths if path.link and path.link.speed
    }
    if any(old.link_speeds.get(interface, speed) != speed for interface, speed in speeds.items()):
        causes.append(TierCause.LINK_CHANGED)
    if override.reassess not in ("", old.reassessed):
        causes.append(TierCause.REASSESSED)
    # A link that is down reports no speed, and its last one is what the next must be compared with.
    return replace(
        old,
        identity=found,
        last_hypervisor=here or last,
        link_speeds=speeds or old.link_speeds,
        reassessed=override.reassess or old.reassessed,
    ), causes
