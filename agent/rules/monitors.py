"""A node that is cut off before it has Ceph's map knows no OSD host. Its path to the monitors stands in."""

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


def answered_since(at: float, evidence: Evidence) -> bool:
    return evidence.mapped_at >= at and evidence.fault is None


def observed(evidence: Evidence, fleet: Fleet, reported: bool, clock: Deadlines) -> ObservedFault | None:
    """There is one only while some other agent reaches them."""
    if not are_silent(evidence) or not any(peer.alive and peer.reaches_monitors for peer in fleet.peers):
        return None
    if not reported and not clock.reached(evidence.monitors_silent_since + TIMEOUT):
        return None
    message = "No Ceph monitor answers this node, though they answer others"
    return ObservedFault(Symptom.UNREACHABLE, Path(HOST, ""), message, evidence.mapped_at)
