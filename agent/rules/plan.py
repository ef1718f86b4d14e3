"""What to measure next, so that expensive probes run only when a verdict hangs on them."""

from collections.abc import Mapping

from agent.rules import monitors, reach, requests, sampling, stalls, tiers, volume, witness
from agent.rules.deadlines import NEVER, Deadlines
from agent.rules.inputs import Evidence, Rules, Symptom, Tier
from agent.rules.outputs import PeerRequest, Plan, ProbeRequest
from agent.rules.requests import HostStatus
from agent.rules.speed import Reading, Speed
from agent.rules.state import HostSpeed, LinkEvents, PoolState, SpeedClass, State, TierPhase
from agent.rules.witness import CrossCheck

MAX_DOUBTED_WATCHED, MAX_COHOSTED_WATCHED = 3, 2


def plan(
    state: State,
    readings: Mapping[str, Reading],
    cross_checks: list[CrossCheck],
    evidence: Evidence,
    rules: Rules,
    clock: Deadlines,
    peer_request: PeerRequest,
) -> Plan:
    pool, hosts = state.pool, _hosts(state, readings, evidence)
    checks, speed_checks, reads = {}, {}, {}
    for name, host in hosts.items():
        if request := requests.for_pings(host, rules, clock):
            checks[name] = request
        if reach.may_check(evidence, host.reading.path) and (request := requests.for_speed(host, rules)):
            speed_checks[name] = request
        if reach.may_read(evidence, host.reading.path) and (request := requests.for_fio(host, rules)):
            reads[name] = request
    standing = [name for name, host in hosts.items() if host.standing]
    if pool.storage.fault and not (reads or evidence.write_fault or pool.storage.is_stalling):
        usable = [name for name in standing if reach.may_read(evidence, readings[name].path)]
        reads = {name: ProbeRequest("to learn when the storage fault has passed") for name in usable[:1]}
    owed = [
        cross_check for cross_check in cross_checks if cross_check.incident.id not in pool.witnessed_incidents
    ]
    for cross_check in owed:
        _summon(cross_check, evidence, checks, speed_checks)
    timed = tuple(name for name in standing if reach.may_check(evidence, readings[name].path))
    retimed = tuple(name for name in timed if _timings_are_changing(hosts[name]))
    doubted = [name for name, host in hosts.items() if reach.is_unwell(host.reading.path, rules)]
    watch = (
        *(name for name, host in hosts.items() if host.faults),
        *checks,
        *(*doubted, *retimed)[:MAX_DOUBTED_WATCHED],
        *pool.topology.cohosted_hosts[:MAX_COHOSTED_WATCHED],
    )
    quiet = {name: hosts[name] for name in timed if name not in speed_checks and not hosts[name].faults}
    glanced, rechecked = _routine(pool, quiet)
    well = not doubted and not any(path.down for path in evidence.paths) and evidence.fault is None
    return Plan(
        watch=tuple(dict.fromkeys(watch)),
        judged=tuple(
            host for host in readings if not pool.topology.tier or host in pool.topology.cohosted_hosts
        ),
        glanced=glanced,
        rechecked=rechecked,
        timed=timed,
        retimed=retimed,
        times_writes=rules.writes and well and evidence.write_fault is None,
        checks=checks,
        speed_checks=speed_checks,
        reads=reads,
        map_after=max((d.incident.seen_at for d in owed if d.incident.host == monitors.HOST), default=NEVER),
        volume=volume.request(pool, evidence, rules),
        peer_request=peer_request,
    )


def _hosts(state: State, readings: Mapping[str, Reading], evidence: Evidence) -> dict[str, HostStatus]:
    """Those that are always measured, and any other that has been."""
    pool, placed = state.pool, state.pool.tier_state
    ranked, waiting = sampling.ranked(evidence, pool.topology), placed.phase is not TierPhase.SETTLED
    sample = ranked[: sampling.size(placed) if waiting else sampling.MEASURED]
    hosts = {}
    for name in ranked:
        host_speed = placed.speeds.get(name) or HostSpeed()
        faults = [each for each in pool.health.degradations if each.host == name]
        standing = (
            name in sample or host_speed.newcomer or host_speed.speed_class is SpeedClass.SLOW or bool(faults)
        )
        if standing or readings[name].path.checks:
            hosts[name] = HostStatus(
                readings[name],
                host_speed,
                faults,
                standing,
                unproven=name not in pool.topology.cohosted_hosts
                and host_speed.current in (None, SpeedClass.ASSUMED_FAST),
                hurried=waiting and placed.reassessment.cause in tiers.SOLITARY,
                stalling=name in pool.storage.stalling_hosts,
                own_event_at=state.node.link_event_at,
                host_event_at=pool.link_events.get(name, LinkEvents(0)).heard_at,
            )
    return hosts


def _routine(pool: PoolState, hosts: Mapping[str, HostStatus]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The hosts to which a slowdown must be noticed within seconds, and those that may wait for minutes."""
    topology = pool.topology
    fast = [
        name
        for name, host in hosts.items()
        if host.host_speed.speed_class in (SpeedClass.FAST, SpeedClass.ASSUMED_FAST)
    ]
    beside = [name for name in topology.cohosted_hosts if name not in topology.own_hosts]
    near = [] if pool.tier_state.tier is Tier.REMOTE else beside or fast
    glanced = [name for name in near if name in hosts and name not in topology.own_hosts]
    return tuple(glanced), tuple(name for name in hosts if name not in glanced)


def _timings_are_changing(host: HostStatus) -> bool:
    reading, path, stalling = host.reading, host.reading.path, host.stalling
    if reading.throughput is Speed.SUSPECT and not stalling:
        last = reading.reads[-1]
        if stalls.is_sluggish(last.latency, last.worst_rtt, path):
            return True
    return stalls.is_changing(path.timings, path, stalls.READ_ALLOWANCE, stalling)


def _summon(
    cross_check: CrossCheck,
    evidence: Evidence,
    checks: dict[str, ProbeRequest],
    speed_checks: dict[str, ProbeRequest],
) -> None:
    incident, reading = cross_check
    if reading is None:
        return
    path, burst, why = reading.path, witness.needs_burst(incident), f"as a witness of incident {incident.id}"
    if not any(
        check.at >= incident.seen_at
        and check.endpoint.address == incident.endpoint.address
        and check.thorough >= burst
        for check in path.checks
    ):
        checks[path.host] = ProbeRequest(why, incident.seen_at, thorough=burst, endpoint=incident.endpoint)
    unsettled = reading.last_read_at < incident.seen_at or reading.throughput in (
        Speed.SUSPECT,
        Speed.UNCLEAR,
    )
    if incident.symptom is Symptom.LOW_THROUGHPUT and reach.may_check(evidence, path) and unsettled:
        speed_checks[path.host] = ProbeRequest(why, incident.seen_at, urgent=True)
