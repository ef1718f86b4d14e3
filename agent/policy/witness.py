"""This node as a witness: from one node, a dead storage host and a cut path look alike."""

from dataclasses import replace

from agent.policy import reach, speed
from agent.policy.inputs import Evidence, Fleet, Incident, Path, Peer, Rules, Symptom, Tier
from agent.policy.outputs import State
from agent.policy.speed import Speed
from probes.results import Banner

WITNESSES = 3
MAX_VOUCHES = 64


def duties(state: State, evidence: Evidence, fleet: Fleet) -> list[tuple[Incident, Path]]:
    """The incidents for which this node is one of the three witnesses."""
    if state.tier is None or state.trouble or not fleet.incidents:
        return []
    me = Peer(evidence.node, state.tier, osd_hosts=state.own)
    able = [me, *(peer for peer in fleet.peers if peer.tier and peer.alive and not peer.degraded)]
    paths = {path.host: path for path in evidence.paths if path.up}

    def called(host: str) -> bool:
        def rank(peer: Peer) -> tuple[bool, bool, bool, str]:
            return host not in peer.osd_hosts, not peer.osd_hosts, peer.tier is Tier.REMOTE, peer.name

        return me in sorted(able, key=rank)[:WITNESSES]

    hosts = {
        host for host in {incident.host for incident in fleet.incidents} if host in paths and called(host)
    }
    return [(incident, paths[incident.host]) for incident in fleet.incidents if incident.host in hosts]


def testify(state: State, cases: list[tuple[Incident, Path]], rules: Rules) -> State:
    vouches = sorted(incident.id for incident, path in cases if _good_since(state, incident, path, rules))
    return replace(state, vouches=tuple(vouches[:MAX_VOUCHES]))


def needs_burst(incident: Incident) -> bool:
    """A few packets can slip through a lossy path by luck."""
    return incident.symptom is Symptom.PACKET_LOSS


def _good_since(state: State, incident: Incident, path: Path, rules: Rules) -> bool:
    if not reach.is_sound(path, rules) or path.checks[-1].banner is not Banner.ANSWERED:
        return False
    # The same address, since on a pod network one OSD of a host can be gone while another answers.
    checks = [
        check
        for check in path.checks
        if check.at >= incident.seen_at
        and check.endpoint.address == incident.endpoint.address
        and check.banner is Banner.ANSWERED
        and (check.thorough or not needs_burst(incident))
    ]
    if not checks:
        return incident.id in state.vouches  # its check has since left the window, and all is still well
    last = checks[-1]
    match incident.symptom:
        case Symptom.PACKET_LOSS:
            return last.loss is not None and last.loss <= rules.max_loss / 2
        case Symptom.MTU_BLACK_HOLE:
            return last.full_size is True
        case Symptom.HIGH_LATENCY:
            return last.rtt is not None and last.rtt <= rules.max_latency
        case Symptom.LOW_THROUGHPUT:
            fast = speed.throughput(path, state, rules) is Speed.FAST
            return fast and path.reads[-1].at >= incident.seen_at
    return True
