"""`remote` means that a nearer place exists. Where storage itself is spread over a slow link, none does."""

from collections.abc import Container, Iterable, Mapping

from agent.rules.deadlines import Deadlines
from agent.rules.inputs import Fleet, Tier
from agent.rules.state import SpeedClass, TierState

# A storage node checks its paths in turn, and may take this long to find that one has slowed for it too.
CLAIM_LAG = 300.0


def is_nearer_elsewhere(
    slow_host: str, fast_hosts: Iterable[str], reached: Mapping[str, Container[str]]
) -> bool:
    """Whether a node's slow path is its own, and not a slow link that lies between the OSD hosts.

    It is its own if each host that the node is fast to is itself fast to the slow one. `reached` gives the
    hosts that each OSD host's own node reaches at storage speed.
    """
    return all(slow_host in reached.get(host, ()) for host in fast_hosts)


def far_hosts(tier_state: TierState, up: Container[str], fleet: Fleet, clock: Deadlines) -> list[str]:
    """The slow hosts that make this node remote."""
    speeds = tier_state.speeds
    # A stale proof counts while it is being renewed, which that of a host that is down is not.
    speed_classes = {host: each.speed_class if host in up else each.current for host, each in speeds.items()}
    near = [
        host
        for host, speed_class in speed_classes.items()
        if speed_class in (SpeedClass.FAST, SpeedClass.ASSUMED_FAST)
    ]
    claims = {host: peer.fast_hosts for peer in fleet.peers if peer.alive for host in peer.osd_hosts}

    def is_far(host: str) -> bool:
        if not is_nearer_elsewhere(host, near, claims):
            return False
        return (
            not near or tier_state.tier is Tier.REMOTE or clock.reached(speeds[host].slow_since + CLAIM_LAG)
        )

    return [host for host, each in speeds.items() if each.speed_class is SpeedClass.SLOW and is_far(host)]
