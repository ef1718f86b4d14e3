"""`remote` means that a nearer place exists. Where storage itself is spread over a slow link, none does."""

from collections.abc import Container

from agent.rules.deadlines import Deadlines
from agent.rules.inputs import Fleet, Tier
from agent.rules.state import SpeedClass, TierState

# A storage node checks its paths in turn, and may take this long to find that one has slowed for it too.
CLAIM_LAG = 300.0


def far_hosts(tier_state: TierState, up: Container[str], fleet: Fleet, clock: Deadlines) -> list[str]:
    """The slow hosts that make this node remote.

    One does not if this node is fast to another host, unless that other's agent is fast to it.
    """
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
        if not all(host in claims.get(other, ()) for other in near):
            return False
        return (
            not near or tier_state.tier is Tier.REMOTE or clock.reached(speeds[host].slow_since + CLAIM_LAG)
        )

    return [host for host, each in speeds.items() if each.speed_class is SpeedClass.SLOW and is_far(host)]
