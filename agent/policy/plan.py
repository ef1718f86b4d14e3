"""What to measure next, so that expensive probes run only when a verdict hangs on them."""

from collections.abc import Mapping
from typing import NamedTuple

from agent.policy import placement, reach, sampling, speed, volume, witness
from agent.policy.clock import Clock
from agent.policy.inputs import Evidence, Path, Rules, Symptom, Tier
from agent.policy.outputs import PeerRequest, Plan, ProbeRequest
from agent.policy.speed import Reading, Speed
from agent.policy.state import PROVISIONAL, Degradation, Grade, HealthPhase, PlacementPhase, PoolState, Proof
from agent.policy.witness import Duty
from probes.results import Banner

# Between bursts to a host whose delay is not yet known to be distance or a queue.
CLOUDED_PAUSE = 10.0
# A read that begins this soon after a hint was made for it.
HINT_LIFETIME = 10.0
MOST_DOUBTED_WATCHED, MOST_COHOSTED_WATCHED = 3, 2
# Large pings this far above a slow read hint that the path has been repaired.
REPAIR_FACTOR = speed.SHAPER_FACTOR * 1.5


class Host(NamedTuple):
    """One OSD host, and what the verdict needs to know of it."""

    reading: Reading
    proof: Proof
    faults: list[Degradation]
    standing: bool  # it is always measured
    cohosted: bool
    unproven: bool  # the tier, or what is said of replication, may hang on it
    hurried: bool  # the tier waits, and no other node is measuring for the same reason


def plan(
    pool: PoolState,
    readings: Mapping[str, Reading],
    duties: list[Duty],
    evidence: Evidence,
    rules: Rules,
    clock: Clock,
    peer_request: PeerRequest,
) -> Plan:
    site, proofs, faults = pool.site, pool.placement.proofs, pool.health.degradations
    ranked = sampling.ranked(evidence, site)
    waiting = pool.placement.phase is not PlacementPhase.SETTLED
    sample = ranked[: sampling.DECIDING if waiting else sampling.MEASURED]
    judged = tuple(host for host in readings if not site.tier or host in site.cohosted_hosts)
    hurried = waiting and pool.placement.reassessment.cause in placement.SOLITARY
    slow = tuple(name for name, proof in proofs.items() if proof.current is Grade.SLOW)
    checks, trains, reads = {}, {}, {}
    for name in ranked:
        proof, own_faults = proofs.get(name) or Proof(), [each for each in faults if each.host == name]
        standing = name in sample or proof.newcomer or proof.grade is Grade.SLOW or bool(own_faults)
        if not standing and not readings[name].path.checks:
            continue
        cohosted = name in site.cohosted_hosts
        unproven = not cohosted and proof.current in (None, *PROVISIONAL) and not slow
        host = Host(readings[name], proof, own_faults, standing, cohosted, unproven, hurried)
        if request := _check(host, clock):
            checks[name] = request
        if name not in site.own_hosts and (request := _train(host)):
            trains[name] = request
        if may_read(evidence, host.reading.path) and (request := _read(host, waiting, rules)):
            reads[name] = request
    if pool.storage.fault and not (reads or evidence.write_fault):
        usable = [name for name in sample if may_read(evidence, readings[name].path)]
        reads = {name: ProbeRequest("to learn when the storage fault has passed") for name in usable[:1]}
    for duty in duties:
        if duty.incident.id not in pool.witnessed_incidents:
            _summon(duty, evidence, checks, reads)
    doubted = [name for name in ranked if reach.is_unwell(readings[name].path, rules)]
    watch = (
        *(each.host for each in faults if each.host in readings),
        *checks,
        *doubted[:MOST_DOUBTED_WATCHED],
        *site.cohosted_hosts[:MOST_COHOSTED_WATCHED],
    )
    links = tuple(name for name in sample if name not in judged)
    near = tuple(name for name in judged if name not in site.own_hosts)
    remote = pool.placement.tier is Tier.REMOTE
    fast = {name for name, proof in proofs.items() if proof.grade in (Grade.FAST, *PROVISIONAL)}
    fast.update(site.cohosted_hosts)
    return Plan(
        watch=tuple(dict.fromkeys(watch)),
        judged=judged,
        links=links,
        slow=slow,
        own_hosts=site.own_hosts,
        speed_checked=() if remote else tuple(name for name in near or links if name in fast),
        cohosted=bool(near and site.tier),
        checks=checks,
        trains=trains,
        reads=reads,
        volume=volume.request(pool, evidence, rules),
        peer_request=peer_request,
    )


def may_read(evidence: Evidence, path: Path) -> bool:
    answering = not path.checks or path.checks[-1].banner is Banner.ANSWERED
    return path.up and answering and reach.can_read(evidence, path)


def _summon(
    duty: Duty, evidence: Evidence, checks: dict[str, ProbeRequest], reads: dict[str, ProbeRequest]
) -> None:
    incident, reading = duty
    path, burst, why = reading.path, witness.needs_burst(incident), f"as a witness of incident {incident.id}"
    if not any(
        check.at >= incident.seen_at
        and check.endpoint.address == incident.endpoint.address
        and check.thorough >= burst
        for check in path.checks
    ):
        checks[path.host] = ProbeRequest(why, incident.seen_at, thorough=burst, endpoint=incident.endpoint)
    unsettled = reading.last_read_at < incident.seen_at or (
        path.host in reads and reading.throughput is Speed.SUSPECT
    )
    if incident.symptom is Symptom.LOW_THROUGHPUT and may_read(evidence, path) and unsettled:
        reads[path.host] = ProbeRequest(why, incident.seen_at, urgent=True)


def _check(host: Host, clock: Clock) -> ProbeRequest | None:
    reading, checks = host.reading, host.reading.path.checks
    if not checks or checks[-1].at < reading.valid_from:
        # A few packets can slip through a lossy path by luck.
        burst = any(fault.symptom is Symptom.PACKET_LOSS for fault in host.faults)
        first = ProbeRequest("there is no check from this place", reading.valid_from, thorough=burst)
        return first if host.standing else None
    for fault in host.faults:
        by_pings = fault.symptom is not Symptom.LOW_THROUGHPUT
        if by_pings and fault.phase is HealthPhase.WITNESSED and fault.seen_at <= fault.phase_since:
            return ProbeRequest("to confirm the fault after its witness", fault.phase_since, thorough=True)
    if reading.latency is Speed.SUSPECT and not checks[-1].busy:
        return ProbeRequest("to confirm a long round trip", checks[-1].until, thorough=True)
    if host.unproven and not reading.capped and Speed.SLOW in (reading.latency, reading.throughput):
        # The first bursts come at once, and further ones while a queue hides the truth come seldom.
        last = max((check.until for check in checks if check.thorough), default=reading.valid_from)
        due = last + CLOUDED_PAUSE * (
            reading.crowded or [check.thorough for check in checks[-2:]] == [True, True]
        )
        if clock.reached(due):
            return ProbeRequest("to tell distance from a queue", max(due, checks[-1].until), thorough=True)
    return None


def _train(host: Host) -> ProbeRequest | None:
    """Large pings go first while there is no proof, and after each slow read to tell link from OSD."""
    reading = host.reading
    reads = reading.reads
    if reading.slow_reads and reading.throughput is Speed.SUSPECT:
        request = ProbeRequest("to tell a slow link from a slow OSD", reading.last_read_at)
    elif len(reads) > 1 and not reading.slow_reads and reads[-2].capacity < reads[-1].capacity / 2:
        # The next slowdown is noticed by comparing with the last ceiling.
        request = ProbeRequest("the path has become faster", reading.last_read_at)
    elif host.standing and not host.cohosted and host.proof.current is None:
        request = ProbeRequest("there is no proof from this place", reading.valid_from)
    else:
        return None
    ceiling = reading.path.ceiling
    return request if ceiling is None or ceiling.at < request.after else None


def _read(host: Host, waiting: bool, rules: Rules) -> ProbeRequest | None:
    reading = host.reading
    path, last = reading.path, reading.last_read_at
    if path.full_size_lost_at is not None and last < path.full_size_lost_at:
        return ProbeRequest("full-size pings vanish", path.full_size_lost_at, urgent=True)
    if not reading.reads:
        refuted = host.proof.current is Grade.BORROWED and reading.capped
        outdated = any(fault.began_at <= reading.valid_from for fault in host.faults)
        urgent = host.hurried or refuted or outdated
        first = ProbeRequest(
            "there is no read from this place", reading.valid_from, urgent, cold=host.hurried
        )
        return first if host.standing else None
    if path.failed_reads:
        return ProbeRequest("the last read failed")
    if reading.reads[-1].latency is None and not waiting:
        return ProbeRequest("the last run took no 4k reads")
    if path.ceiling and path.ceiling.at > last and _contradicts(path.ceiling.rate, reading, rules):
        return ProbeRequest("large pings show a change", path.ceiling.at, urgent=not reading.slow_reads)
    if path.hinted_at > last and not reading.slow_reads:
        return ProbeRequest("there is a hint of a slowdown", path.hinted_at, urgent=True)
    if path.hinted_at > last and reading.throughput is Speed.SLOW:
        return ProbeRequest("there is a hint of a repair", path.hinted_at)
    spoilt = reading.throughput is Speed.LOADED or reach.is_late(reading.reads[-1].least_rtt, rules)
    matters = spoilt or host.unproven or host.faults
    if path.calm_since > last and reading.slow_reads and matters and not reading.capped:
        return ProbeRequest("the load has gone", path.calm_since, patient=True)
    for fault in host.faults:
        if fault.symptom is Symptom.LOW_THROUGHPUT:
            return _while_degraded(fault, last, rules)
    for fault in host.faults:
        if fault.others_traffic and fault.phase is not HealthPhase.RECOVERING:
            ripe_at = fault.began_at + rules.slow_for
            why = "to learn whether the path carries the threshold despite the queue"
            return ProbeRequest(why, ripe_at) if last < ripe_at else ProbeRequest(why)
    return _for_proof(host, rules)


def _for_proof(host: Host, rules: Rules) -> ProbeRequest | None:
    reading, proof = host.reading, host.proof
    if proof.grade is Grade.SLOW and reading.latency is Speed.FAST and reading.last_read_at <= proof.slow_at:
        if reading.throughput is not Speed.SLOW:
            return ProbeRequest("it no longer looks slow", proof.slow_at)
        # Reads from before a repair must not help to confirm those that other nodes spoilt after it.
        speeds = [read.speed for read in reading.slow_reads]
        if (len(speeds) == speed.CONFIRMING_READS or max(speeds) > 2 * speeds[0]) and not reading.capped:
            return ProbeRequest("for a second opinion, since fio alone made it slow")
    if reading.throughput is Speed.SUSPECT:
        hinted = reading.slow_reads[0].at - HINT_LIFETIME < reading.path.hinted_at
        return ProbeRequest("to confirm a slow read", urgent=host.hurried or hinted)
    if reading.throughput is Speed.OSD_SLOW:
        return ProbeRequest("to learn when the OSD is fast again")
    if host.unproven and reading.throughput is not Speed.FAST and proof.current is None:
        return ProbeRequest("load or a queue spoilt the last read")
    return None


def _contradicts(ceiling: float, reading: Reading, rules: Rules) -> bool:
    """Whether large pings hint that the path is no longer as fio last found it."""
    if slow := reading.slow_reads:
        return len(slow) >= speed.CONFIRMING_READS and ceiling > REPAIR_FACTOR * slow[-1].speed
    return reading.capped or ceiling < speed.SHAPER_FACTOR * rules.min_throughput


def _while_degraded(fault: Degradation, last_read: float, rules: Rules) -> ProbeRequest:
    if fault.phase is HealthPhase.RECOVERING:
        return ProbeRequest("to confirm the recovery", fault.phase_since + rules.recovery_delay, urgent=True)
    if fault.phase is HealthPhase.WITNESSED and last_read <= fault.phase_since:
        return ProbeRequest("to confirm the fault after its witness", fault.phase_since, urgent=True)
    ripe_at = fault.began_at + rules.slow_for if fault.phase is HealthPhase.CONGESTED else None
    return ProbeRequest("to learn when the path is fast again", by=ripe_at)
