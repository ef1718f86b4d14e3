"""`remote` means that a nearer place exists. Where storage itself is spread over a slow link, none does."""

from collections.abc import Container

from agent.rules.clock import Clock
from agent.rules.inputs import Fleet, Tier
from agent.rules.state import Grade, Placement

# A storage node checks its paths in turn, and may take this long to find that one has slowed for it too.
CLAIM_LAG = 300.0


def far_hosts(placement: Placement, up: Container[str], fleet: Fleet, clock: Clock) -> list[str]:
    """The slow hosts that make this node remote.

    One does not if this node is fast to another host, unless that other's agent is fast to it.
    """
    proofs = placement.proofs
    # A stale proof counts while it is being renewed, which that of a host that is down is not.
    grades = {host: each.grade if host in up else each.current for host, each in proofs.items()}
    near = [host for host, grade in grades.items() if grade in (Grade.FAST, Grade.ASSUMED_FAST)]
    claims = {host: peer.fast_hosts for peer in fleet.peers if peer.alive for host in peer.osd_hosts}

    def is_far(host: str) -> bool:
        if not all(host in claims.get(other, ()) for other in near):
            return False
        return not near or placement.tier is Tier.REMOTE or clock.reached(proofs[host].slow_since + CLAIM_LAG)

    return [host for host, each in proofs.items() if each.grade is Grade.SLOW and is_far(host)]
