"""`remote` means that a nearer place exists. Where storage itself is spread over a slow link, none does."""

from collections.abc import Container, Iterable, Mapping

from agent.rules.deadlines import NEVER
from agent.rules.inputs import Fleet
from agent.rules.nearness import Tier
from agent.rules.state import HostSpeed, SpeedClass, TierState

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


def hosts_reached(fleet: Fleet) -> dict[str, tuple[str, ...]]:
    """For each OSD host, the hosts that its own node reaches at storage speed."""
    return {host: peer.fast_hosts for peer in fleet.peers if peer.alive for host in peer.osd_hosts}


def follow(
    last: TierState, speeds: Mapping[str, HostSpeed], up: Container[str], fleet: Fleet, now: float
) -> dict[str, HostSpeed]:
    """Note, for each slow path that would make this node remote, after when it must have measured slow.

    A slow path that makes no node remote is checked seldom, so its last measurement may predate a repair or a
    move. When such a path begins to matter, it is measured again first.
    """
    speeds = _without_outdated(last, speeds, up, now)
    # A stale speed counts while it is being renewed, which that of a host that is down is not.
    classes = {host: each.speed_class if host in up else each.current for host, each in speeds.items()}
    fast_hosts = [
        host for host, each in classes.items() if each in (SpeedClass.FAST, SpeedClass.ASSUMED_FAST)
    ]
    reached = hosts_reached(fleet)

    followed = {}
    for host, speed in speeds.items():
        if speed.speed_class is not SpeedClass.SLOW or not is_nearer_elsewhere(host, fast_hosts, reached):
            followed[host] = speed._replace(has_nearer_place=False, recheck_after=NEVER)
        else:
            recheck_after = _recheck_after(last, host, speed, bool(fast_hosts), host in up, now)
            followed[host] = speed._replace(has_nearer_place=True, recheck_after=recheck_after)
    return followed


def _recheck_after(
    last: TierState, host: str, speed: HostSpeed, has_fast_host: bool, is_up: bool, now: float
) -> float:
    """After when a far host must have measured slow. It is NEVER where any measurement will do."""
    if last.tier is Tier.REMOTE:
        return NEVER
    is_waiting = speed.recheck_after > NEVER
    if has_fast_host:
        # The link between the OSD hosts may have slowed too, so their agents get time to notice.
        return speed.recheck_after if is_waiting else now + CLAIM_LAG
    # No host is fast any more, so a path that was slow without making the node remote now decides.
    was_slow = last.speeds.get(host, HostSpeed()).current is SpeedClass.SLOW
    was_tolerated = was_slow and (is_waiting or not speed.has_nearer_place)
    if last.tier is Tier.NETWORK and was_tolerated and is_up:
        return min(speed.recheck_after, now) if is_waiting else now
    return NEVER


def _without_outdated(
    last: TierState, speeds: Mapping[str, HostSpeed], up: Container[str], now: float
) -> Mapping[str, HostSpeed]:
    """Forget that a host which is down was slow, if another slow path has become fast.

    The node may have moved.
    """
    was_slow = [host for host, each in last.speeds.items() if each.speed_class is SpeedClass.SLOW]
    if not any(speeds[host].speed_class is SpeedClass.FAST for host in was_slow):
        return speeds
    return {**speeds, **{host: HostSpeed(valid_from=now) for host in was_slow if host not in up}}


def far_hosts(speeds: Mapping[str, HostSpeed]) -> list[str]:
    """The slow hosts that make this node remote."""
    return [
        host for host, each in speeds.items() if each.has_nearer_place and each.slow_at >= each.recheck_after
    ]
