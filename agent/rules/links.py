"""The links between OSD hosts, as a node beside storage sees them. A slow one slows tenants on every node."""

from collections.abc import Mapping, Sequence

from agent.rules import host_speeds
from agent.rules.deadlines import Deadlines
from agent.rules.inputs import Fleet, Rules
from agent.rules.speed import Reading, Speed
from agent.rules.state import HostSpeed, OsdTopology, PoolState, SpeedClass


def weigh(
    speeds: Mapping[str, HostSpeed],
    topology: OsdTopology,
    readings: Mapping[str, Reading],
    rules: Rules,
    clock: Deadlines,
) -> dict[str, HostSpeed]:
    """No tier rests on these proofs, so a fast one gives way to whatever is shown next."""
    weighed = dict(speeds)
    for host, reading in readings.items():
        if host not in topology.cohosted_hosts:
            old = speeds[host]
            fallen = old.speed_class is SpeedClass.FAST and Speed.SLOW in (
                reading.latency,
                reading.throughput,
            )
            weighed[host] = host_speeds.weigh(old._replace(stale=old.stale or fallen), reading, rules, clock)
    return weighed


def slow(pool: PoolState, fleet: Fleet) -> tuple[str, ...]:
    """The hosts that are a slow link away from those beside this node.

    A node's own NIC may be the slow part, so it speaks only for OSD hosts that have no agent to do so.
    """
    topology = pool.topology
    claimed = {host for peer in fleet.peers if peer.alive for host in peer.osd_hosts}
    if pool.health.degradations or not (topology.own_hosts or set(topology.cohosted_hosts) - claimed):
        return ()
    speeds = pool.tier_state.speeds
    return tuple(
        host
        for host in speeds
        if speeds[host].speed_class is SpeedClass.SLOW and host not in topology.cohosted_hosts
    )


def near_end(own_hosts: Sequence[str], cohosted_hosts: Sequence[str]) -> str:
    """The OSD host that a node's slow links are said to start from."""
    return next(iter(own_hosts or cohosted_hosts), "")
