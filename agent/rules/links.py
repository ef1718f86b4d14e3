"""The links between OSD hosts, as a node beside storage sees them. A slow one slows tenants on every node."""

from collections.abc import Mapping, Sequence

from agent.rules import proof
from agent.rules.clock import Clock
from agent.rules.inputs import Fleet, Rules
from agent.rules.speed import Reading, Speed
from agent.rules.state import Grade, PoolState, Proof, Site


def weigh(
    proofs: Mapping[str, Proof],
    site: Site,
    readings: Mapping[str, Reading],
    rules: Rules,
    clock: Clock,
) -> dict[str, Proof]:
    """No tier rests on these proofs, so a fast one gives way to whatever is shown next."""
    weighed = dict(proofs)
    for host, reading in readings.items():
        if host not in site.cohosted_hosts:
            old = proofs[host]
            fallen = old.grade is Grade.FAST and Speed.SLOW in (reading.latency, reading.throughput)
            weighed[host] = proof.weigh(old._replace(stale=old.stale or fallen), reading, rules, clock)
    return weighed


def slow(pool: PoolState, fleet: Fleet) -> tuple[str, ...]:
    """The hosts that are a slow link away from those beside this node.

    A node's own NIC may be the slow part, so it speaks only for OSD hosts that have no agent to do so.
    """
    site = pool.site
    claimed = {host for peer in fleet.peers if peer.alive for host in peer.osd_hosts}
    if pool.health.degradations or not (site.own_hosts or set(site.cohosted_hosts) - claimed):
        return ()
    proofs = pool.placement.proofs
    return tuple(
        host for host in proofs if proofs[host].grade is Grade.SLOW and host not in site.cohosted_hosts
    )


def near_end(own_hosts: Sequence[str], cohosted_hosts: Sequence[str]) -> str:
    """The OSD host that a node's slow links are said to start from."""
    return next(iter(own_hosts or cohosted_hosts), "")
