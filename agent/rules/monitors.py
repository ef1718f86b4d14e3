"""A node that is cut off cannot read Ceph's map. Its path to the monitors stands in for those to the OSDs.

It may know no OSD host at all, or only addresses that the OSDs have since left, which no witness can check.
"""

from agent.rules import reach
from agent.rules.deadlines import Deadlines
from agent.rules.faults import ObservedFault
from agent.rules.inputs import Evidence, Fleet, Path, Symptom
from probes.results import Cause

# In place of an OSD host's name, which has no spaces.
HOST = "the monitors"
# If the monitors are down, the other agents find out at their next long speed check, and this is longer.
TIMEOUT = 90.0


def are_silent(evidence: Evidence) -> bool:
    return evidence.fault is not None and evidence.fault.cause is Cause.MONITORS_UNREACHABLE


def is_cut_off(evidence: Evidence) -> bool:
    """Neither the monitors answer, nor any OSD host that the last map showed running."""
    return are_silent(evidence) and all(reach.is_silent(path) for path in evidence.paths if path.up)


def answered_since(at: float, evidence: Evidence) -> bool:
    return evidence.mapped_at >= at and evidence.fault is None


def observed(evidence: Evidence, fleet: Fleet, reported: bool, clock: Deadlines) -> ObservedFault | None:
    """The fault of this node's path to the monitors, if it is cut off while another agent reaches them."""
    if not is_cut_off(evidence) or not any(peer.alive and peer.reaches_monitors for peer in fleet.peers):
        return None
    if not reported and not clock.reached(evidence.monitors_silent_since + TIMEOUT):
        return None
    message = "No Ceph monitor answers this node, though they answer others"
    return ObservedFault(Symptom.UNREACHABLE, Path(HOST, ""), message, evidence.mapped_at)
