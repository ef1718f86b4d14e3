"""What a tenant's volume gets on this node. It decides no tier: a slow disk shows here and nowhere else."""

from collections.abc import Iterator, Mapping

from agent.rules import reach
from agent.rules.deadlines import NEVER
from agent.rules.inputs import Evidence, Fleet, Rules
from agent.rules.outputs import VolumeRequest
from agent.rules.state import PoolState, SpeedClass, TierPhase, VolumeState
from probes.results import Fault, VolumeRun, reader_of


def follow(
    last: PoolState, pool: PoolState, evidence: Evidence, fleet: Fleet, now: float, location: str = ""
) -> VolumeState:
    """A figure stands until a run replaces it, or the paths, OSDs or read affinity have changed."""
    stands = _basis(last) == _basis(pool) and last.volume.location == location
    old = last.volume if stands else VolumeState(valid_from=now, location=location)
    run = evidence.volume
    if run is None or run.at < old.valid_from:
        return old
    if isinstance(run, Fault):
        return old._replace(problem=run.message)
    bound = min([run.upload, *_replication_limits(run, pool, evidence, fleet)]) if run.upload else None
    replicas = max(map(len, run.replicas), default=0)
    return VolumeState(
        valid_from=old.valid_from,
        measured_at=run.at,
        read=run.read,
        write=run.write,
        write_latency=run.write_latency,
        write_at_most=bound,
        replicas=replicas,
        location=location,
        local_read_share=_local_share(run, location, pool),
    )


def _local_share(run: VolumeRun, location: str, pool: PoolState) -> float | None:
    if pool.topology.cohosted_unsure:
        return None
    local = pool.topology.cohosted_hosts
    return sum(share for hosts, share in run.replicas.items() if reader_of(hosts, location) in local)


def _basis(pool: PoolState) -> object:
    """Everything whose change outdates a volume's figures."""
    speeds, storage = pool.tier_state.speeds, pool.storage
    stalls = storage.stalling_hosts, storage.stalling_writes, storage.self_reported_slow
    moves = {host: each.valid_from for host, each in speeds.items() if each.valid_from > NEVER}
    slowed_hosts = {each.host for each in pool.health.degradations if each.is_slow_now}
    return pool.topology.host_count, stalls, moves, _slow_hosts(pool), slowed_hosts


def _slow_hosts(pool: PoolState) -> set[str]:
    """A link may be repaired before it is proven slow, so until there is a proof its figure counts."""
    proofs = {host: each.speed_class for host, each in pool.tier_state.speeds.items()}
    min_throughput, _ = pool.tier_state.thresholds or (0, 0)
    unproven = {host for host in proofs if proofs[host] is None} - set(pool.topology.cohosted_hosts)
    seem_slow = {figure.host for figure in pool.figures if figure.speed < min_throughput}
    return {host for host in proofs if proofs[host] is SpeedClass.SLOW} | (unproven & seem_slow)


def _replication_limits(run: VolumeRun, pool: PoolState, evidence: Evidence, fleet: Fleet) -> Iterator[float]:
    """The most that a volume can be written at, by each path that its replicas take."""
    if evidence.cluster_network:
        return
    ours = {figure.host: figure.upload for figure in pool.figures if figure.upload}
    peers = [peer for peer in fleet.peers if peer.osd_hosts and peer.alive]
    uploads: dict[str, Mapping[str, float]] = {
        host: peer.uploads for peer in peers for host in peer.osd_hosts
    }
    uploads |= dict.fromkeys(pool.topology.own_hosts, ours)
    for host in {host for hosts in run.replicas for host in hosts}:
        stored = {hosts: share for hosts, share in run.replicas.items() if host in hosts}
        # All that a host stores comes in by its hypervisor's link, which its fastest path from outside shows.
        if host in ours and host not in pool.topology.cohosted_hosts:
            outside = [peer.uploads.get(host, 0) for peer in peers if host not in peer.cohosted_hosts]
            yield max([ours[host], *outside]) / sum(stored.values())
        for primary in {hosts[0] for hosts in stored} - {host}:
            if rate := uploads.get(primary, {}).get(host):
                yield rate / sum(share for hosts, share in stored.items() if hosts[0] == primary)


def request(pool: PoolState, evidence: Evidence, rules: Rules) -> VolumeRequest | None:
    """None while a run would fail, or would get in the way of a verdict."""
    settled = pool.tier_state.phase is TierPhase.SETTLED and pool.measured
    well = all(not path.down and not reach.is_unwell(path, rules) for path in evidence.paths)
    if not (settled and well and any(reach.can_read(evidence, path) for path in evidence.paths)):
        return None
    writes, volume = rules.writes and evidence.write_fault is None, pool.volume
    fastest = max((figure.throughput or 0 for figure in pool.figures), default=0)
    return VolumeRequest(
        volume.measured_at if (volume.write is not None) == writes else None, writes, fastest, volume.location
    )
