"""From one node, a dead storage host and a cut path look alike. So another agent must find its own good."""

from collections.abc import Container, Mapping
from typing import NamedTuple

from agent.rules import faults, monitors, reach
from agent.rules.deadlines import Deadlines
from agent.rules.inputs import Evidence, Fleet, Incident, Peer, Rules, Symptom
from agent.rules.nearness import Tier
from agent.rules.speed import Reading
from agent.rules.state import Degradation
from probes.results import Banner, Check

WITNESSES = 3
MAX_CONFIRMATIONS = 64
# How long the count of degraded nodes must stand still before a witness beside the OSD host is enough.
DISTANT_TIMEOUT = 30.0


class CrossCheck(NamedTuple):
    """Another node's fault, which this node must look for on its own path to the same OSD host."""

    incident: Incident
    reading: Reading | None  # None if it is the monitors that are in question


def _is_able(peer: Peer) -> bool:
    return peer.tier is not None and peer.alive and not peer.degraded


def _network_peers(fleet: Fleet) -> list[str]:
    return sorted(peer.name for peer in fleet.peers if peer.tier is Tier.NETWORK and _is_able(peer))


def confirmed_by(fault: Degradation, fleet: Fleet) -> list[Peer]:
    return [peer for peer in fleet.peers if peer.alive and fault.id in peer.witnessed_incidents]


def is_confirmed_by_a_witness(
    fault: Degradation, fleet: Fleet, others_changed_at: float, clock: Deadlines
) -> bool:
    """An agent beside the OSD host shares none of its links, so its word is the last resort.

    If such a link is at fault, each `network` node that is called finds itself degraded, and the next is
    called. So all that share a fault are counted before any is tainted.
    """
    witnesses = confirmed_by(fault, fleet)
    if any(fault.host not in (*peer.osd_hosts, *peer.cohosted_hosts) for peer in witnesses):
        return True
    if not witnesses or not fleet.peer_sample_fresh:
        return False
    since = max(others_changed_at, fault.began_at)
    return not _network_peers(fleet) or clock.reached(since + DISTANT_TIMEOUT)


def cross_checks(me: Peer, readings: Mapping[str, Reading], fleet: Fleet) -> list[CrossCheck]:
    """The incidents for which this node is one of the three witnesses, the oldest first."""
    if not fleet.incidents or not _is_able(me):
        return []
    if needs_peer_sample(me, fleet) and not fleet.peer_sample_fresh:
        return []  # or each node that knows of no other would answer

    def called(incident: Incident) -> bool:
        # The host's own agent looks at once, since only it can tell that the OSD itself is slow.
        return (
            _is_among_first(me, incident.host, fleet)
            if incident.needs_confirmation
            else incident.host in me.osd_hosts
        )

    incidents = sorted(fleet.incidents, key=lambda incident: incident.seen_at)
    known = (each for each in incidents if each.host in readings or each.host == monitors.HOST)
    return [CrossCheck(each, readings.get(each.host)) for each in known if called(each)]


def _is_among_first(me: Peer, host: str | None, fleet: Fleet) -> bool:
    network_nodes = list(_network_peers(fleet))
    if me.tier is Tier.NETWORK:
        network_nodes.append(me.name)
    distant = min(network_nodes, default=None)

    def rank(peer: Peer) -> tuple[bool, bool, bool, bool, str]:
        return (
            host not in peer.osd_hosts,
            peer.name != distant,
            not peer.osd_hosts,
            peer.tier is Tier.REMOTE,
            peer.name,
        )

    return any(peer is me for peer in sorted([me, *filter(_is_able, fleet.peers)], key=rank)[:WITNESSES])


def is_on_call(me: Peer, fleet: Fleet) -> bool:
    """Whether there can be an incident that calls this node."""
    return _is_able(me) and (bool(me.osd_hosts) or _is_among_first(me, None, fleet))


def needs_peer_sample(me: Peer, fleet: Fleet) -> bool:
    """Whether this node may be a witness, and can tell only from nodes that are not watched."""
    if (
        not any(incident.needs_confirmation for incident in fleet.incidents)
        or me.osd_hosts
        or not _is_able(me)
    ):
        return False
    ahead = sum(name < me.name for name in _network_peers(fleet))
    few_storage_nodes = sum(bool(peer.osd_hosts) and _is_able(peer) for peer in fleet.peers) < WITNESSES
    return few_storage_nodes or (me.tier is Tier.NETWORK and ahead < WITNESSES)


def without_stalls(cases: list[CrossCheck], stalling_hosts: Container[str]) -> list[CrossCheck]:
    """A stalling OSD explains another node's slow reads, even if one of ours gets through between stalls."""
    return [
        each
        for each in cases
        if not (each.incident.symptom is Symptom.LOW_THROUGHPUT and each.incident.host in stalling_hosts)
    ]


def confirm_own_path(
    given: tuple[str, ...], cases: list[CrossCheck], evidence: Evidence, rules: Rules
) -> tuple[str, ...]:
    found = sorted(
        cross_check.incident.id
        for cross_check in cases
        if _good_since(cross_check, cross_check.incident.id in given, evidence, rules)
    )
    return tuple(found[:MAX_CONFIRMATIONS])


def needs_burst(incident: Incident) -> bool:
    """A few packets can slip through a lossy path by luck."""
    return incident.symptom is Symptom.PACKET_LOSS


def bears_on(incident: Incident, check: Check) -> bool:
    """It must be of the same address, since on a pod network one OSD can be gone while another answers."""
    is_thorough_enough = check.thorough or not needs_burst(incident)
    is_of_same_osd = check.endpoint.address == incident.endpoint.address
    return check.at >= incident.seen_at and is_of_same_osd and is_thorough_enough


def _good_since(cross_check: CrossCheck, already: bool, evidence: Evidence, rules: Rules) -> bool:
    incident, reading = cross_check
    if reading is None:
        return monitors.answered_since(incident.seen_at, evidence)
    path = reading.path
    if not reach.is_sound(path, rules) or path.checks[-1].banner is not Banner.ANSWERED:
        return False
    checks = [each for each in path.checks if bears_on(incident, each) and each.banner is Banner.ANSWERED]
    if not checks:
        return already  # its check has since left the window, and all is still well
    return faults.is_ruled_out(incident.symptom, checks[-1], reading, incident.seen_at, rules)
