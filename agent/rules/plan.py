"""What to measure next, so that expensive probes run only when a verdict hangs on them."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from agent.rules import monitors, reach, requests, sampling, stalls, tiers, volume, witness
from agent.rules.deadlines import NEVER, Deadlines
from agent.rules.inputs import Evidence, Rules, Symptom
from agent.rules.nearness import Tier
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
    checkable = {name: host for name, host in hosts.items() if reach.may_check(evidence, host.reading.path)}

    checks = _requests(hosts, lambda host: requests.for_pings(host, rules, clock))
    speed_checks = _requests(checkable, lambda host: requests.for_speed(host, rules))
    owed = [each for each in cross_checks if each.incident.id not in pool.witnessed_incidents]
    for cross_check in owed:
        if request := _ping_as_witness(cross_check):
            checks[cross_check.incident.host] = request
        if request := _speed_check_as_witness(cross_check, evidence):
            speed_checks[cross_check.incident.host] = request
    monitors_doubted_at = [each.incident.seen_at for each in owed if each.incident.host == monitors.HOST]

    timed = {name: host for name, host in checkable.items() if host.standing}
    retimed = tuple(name for name, host in timed.items() if _timings_are_changing(host))
    quiet = {name: host for name, host in timed.items() if name not in speed_checks and not host.faults}
    glanced, rechecked = _routine(pool, quiet)

    doubted = [name for name, host in hosts.items() if reach.is_unwell(host.reading.path, rules)]
    all_is_well = not doubted and not any(path.down for path in evidence.paths) and evidence.fault is None
    return Plan(
        watch=_watched(pool, hosts, checks, [*doubted, *retimed]),
        judged=_judged(pool, readings),
        glanced=glanced,
        rechecked=rechecked,
        timed=_slow_ones_first(timed),
        retimed=retimed,
        times_writes=rules.writes and all_is_well and evidence.write_fault is None,
        checks=checks,
        speed_checks=speed_checks,
        reads=_fio_runs(pool, hosts, evidence, rules),
        map_after=max(monitors_doubted_at, default=NEVER),
        volume=volume.request(pool, evidence, rules),
        peer_request=peer_request,
    )


def _hosts(state: State, readings: Mapping[str, Reading], evidence: Evidence) -> dict[str, HostStatus]:
    """The hosts that are always measured, and any other that has been."""
    pool, tier_state = state.pool, state.pool.tier_state
    ranked = sampling.ranked(evidence, pool.topology)
    tier_waits = tier_state.phase is not TierPhase.SETTLED
    sample = ranked[: sampling.size(tier_state) if tier_waits else sampling.MEASURED]
    hosts = {}
    for name in ranked:
        host_speed = tier_state.speeds.get(name) or HostSpeed()
        faults = [each for each in pool.health.degradations if each.host == name]
        is_slow = host_speed.speed_class is SpeedClass.SLOW
        standing = name in sample or host_speed.newcomer or is_slow or bool(faults)
        if not standing and not readings[name].path.checks:
            continue
        is_cohosted = name in pool.topology.cohosted_hosts
        hosts[name] = HostStatus(
            reading=readings[name],
            host_speed=host_speed,
            faults=faults,
            standing=standing,
            unproven=not is_cohosted and host_speed.current in (None, SpeedClass.ASSUMED_FAST),
            hurried=tier_waits and tier_state.reassessment.cause in tiers.SOLITARY,
            stalling=name in pool.storage.stalling_hosts,
            own_event_at=state.node.link_event_at,
            host_event_at=pool.link_events.get(name, LinkEvents(0)).heard_at,
        )
    return hosts


def _requests(
    hosts: Mapping[str, HostStatus], request_for: Callable[[HostStatus], ProbeRequest | None]
) -> dict[str, ProbeRequest]:
    return {name: request for name, host in hosts.items() if (request := request_for(host))}


def _fio_runs(
    pool: PoolState, hosts: Mapping[str, HostStatus], evidence: Evidence, rules: Rules
) -> dict[str, ProbeRequest]:
    readable = {name: host for name, host in hosts.items() if reach.may_read(evidence, host.reading.path)}
    runs = _requests(readable, lambda host: requests.for_fio(host, rules))
    # Only a run of fio ends a storage fault. A stall and a failing write are watched in their own ways.
    if not runs and pool.storage.fault and not evidence.write_fault and not pool.storage.is_stalling:
        for name, host in readable.items():
            if host.standing:
                return {name: ProbeRequest("to learn when the storage fault has passed")}
    return runs


def _watched(
    pool: PoolState, hosts: Mapping[str, HostStatus], checked: Iterable[str], doubted: Sequence[str]
) -> tuple[str, ...]:
    """The hosts to ping without a break, the most important first."""
    faulty = [name for name, host in hosts.items() if host.faults]
    cohosted = pool.topology.cohosted_hosts[:MAX_COHOSTED_WATCHED]
    return tuple(dict.fromkeys([*faulty, *checked, *doubted[:MAX_DOUBTED_WATCHED], *cohosted]))


def _judged(pool: PoolState, readings: Mapping[str, Reading]) -> tuple[str, ...]:
    """A node beside storage is judged only by the hosts beside it."""
    if pool.topology.tier:
        return tuple(host for host in readings if host in pool.topology.cohosted_hosts)
    return tuple(readings)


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


def _slow_ones_first(hosts: Mapping[str, HostStatus]) -> tuple[str, ...]:
    """A slow write is held against a ping of the first, since a queue on a slow link delays its replicas."""
    return tuple(sorted(hosts, key=lambda name: hosts[name].host_speed.speed_class is not SpeedClass.SLOW))


def _timings_are_changing(host: HostStatus) -> bool:
    reading, path, stalling = host.reading, host.reading.path, host.stalling
    if reading.throughput is Speed.SUSPECT and not stalling:
        last = reading.reads[-1]
        if stalls.is_sluggish(last.latency, last.worst_rtt, path):
            return True
    return stalls.is_changing(path.timings, path, stalls.READ_ALLOWANCE, stalling)


def _ping_as_witness(cross_check: CrossCheck) -> ProbeRequest | None:
    """A check of the very address that the other node complains of, unless one has been made since."""
    incident, reading = cross_check
    if reading is None or any(witness.bears_on(incident, check) for check in reading.path.checks):
        return None
    why, needs_burst = f"as a witness of incident {incident.id}", witness.needs_burst(incident)
    return ProbeRequest(why, incident.seen_at, thorough=needs_burst, endpoint=incident.endpoint)


def _speed_check_as_witness(cross_check: CrossCheck, evidence: Evidence) -> ProbeRequest | None:
    incident, reading = cross_check
    if reading is None or incident.symptom is not Symptom.LOW_THROUGHPUT:
        return None
    is_clear = reading.throughput not in (Speed.SUSPECT, Speed.UNCLEAR)
    if (is_clear and reading.last_read_at >= incident.seen_at) or not reach.may_check(evidence, reading.path):
        return None
    return ProbeRequest(f"as a witness of incident {incident.id}", incident.seen_at, urgent=True)
