"""The one entry point of the rules: `decide` turns the evidence and the last state into a verdict."""

from collections.abc import Mapping
from dataclasses import replace

from agent.rules import (
    changes,
    faults,
    health,
    links,
    location,
    monitors,
    reach,
    report,
    safety,
    sampling,
    speed,
    storage,
    tiers,
    unnamed,
    volume,
    witness,
)
from agent.rules.deadlines import NEVER, Deadlines
from agent.rules.inputs import Effect, Evidence, Fleet, Override, Peer, Rules, Symptom, Tier
from agent.rules.outputs import PeerRequest, Verdict
from agent.rules.plan import plan
from agent.rules.speed import Reading, SpeedCriteria
from agent.rules.state import (
    Degradation,
    Health,
    HealthPhase,
    HostSpeed,
    NodeState,
    PoolState,
    SpeedClass,
    State,
    TierCause,
    TierPhase,
)


def decide(
    state: State, evidence: Evidence, fleet: Fleet, override: Override, rules: Rules, now: float
) -> Verdict:
    """Pass the verdict's state to the next call."""
    clock, node, last, waiting_for = Deadlines(now), state.node, state.pool, ""
    if override.paused:
        # A source that is silent throughout the pause still gets its full hold time afterwards.
        node = replace(node, identity=replace(node.identity, seen_at=now))
        pool, readings = last, _readings(last, evidence, rules)
    else:
        node, causes = changes.follow(node, evidence, override, rules, clock)
        node = unnamed.count(node, evidence)
        pool = _relocated(last, node, causes, evidence, fleet, rules, clock)
        readings = _readings(pool, evidence, rules)
        if hosts := unnamed.outdated(pool, node, readings, clock):
            placed = tiers.follow(pool.tier_state, TierCause.SLOW_FOR_GOOD, hosts, now)
            pool = replace(pool, tier_state=placed)
            readings = _readings(pool, evidence, rules)
        pool, waiting_for = _assessed(pool, node, readings, evidence, fleet, rules, clock)

    # Other nodes find storage by the enabled tier, so a pin cannot take it away.
    proven = pool.tier_state.tier
    tier = proven if proven is Tier.ENABLED else override.pin or proven
    shown = tuple(d for d in pool.health.degradations if not (tier is Tier.REMOTE and d.symptom.is_slowness))
    earned = any(each.tainted for each in shown)
    tainted = tier is Tier.REMOTE or earned
    node = replace(node, osd_pod_until=safety.osd_pod_until(node.osd_pod_until, fleet, clock))
    effect, softened = safety.effect(pool.effect, tier, node.osd_pod_until > now, fleet, rules)
    only_queued = not any(each.tainted and not each.others_traffic for each in shown)
    for_path, softened = safety.for_queue(effect, softened) if earned and only_queued else (effect, softened)
    taint_withheld_reason = (
        health.taint_withheld_reason(shown[0], fleet, rules)
        if shown and not (earned or override.paused)
        else ""
    )

    me = Peer(evidence.node, tier, osd_hosts=pool.topology.own_hosts, degraded=bool(pool.health.degradations))
    # No taint can follow, and every agent would be sent each confirmation.
    futile = fleet.others_degraded > witness.MAX_CONFIRMATIONS and health.too_many(fleet, rules)
    cross_checks = [] if override.paused or futile else witness.cross_checks(me, readings, fleet)
    cross_checks = witness.without_stalls(cross_checks, pool.storage.stalling_hosts)
    sample = [readings[host] for host in sampling.ranked(evidence, pool.topology)[: sampling.DECIDING]]
    readable = [each for each in sample if each.path.readable]
    fallen = any(report.has_fallen(host, last.tier_state, pool.tier_state) for host in pool.tier_state.speeds)
    pool = replace(
        pool,
        witnessed_incidents=witness.confirm_own_path(pool.witnessed_incidents, cross_checks, evidence, rules),
        effect=effect if tainted else Effect.SOFT,
        figures=report.figures(last, pool.tier_state, readings, evidence) if evidence.paths else pool.figures,
        measured=(pool.measured and not fallen)
        or (bool(readable) and all(_has_figure(each) for each in readable)),
    )
    if evidence.paths:
        pool = replace(pool, slow_links=links.slow(pool, fleet), cluster_network=evidence.cluster_network)
    pool = replace(pool, volume=volume.follow(last, pool, evidence, fleet, now))

    state = State(node, pool)
    peer_request = _peer_request(me, shown, tainted, evidence, fleet, rules)
    return Verdict(
        state=state,
        tier=tier,
        degradations=shown,
        conditions=report.conditions(state, tier, shown, waiting_for, evidence, override, rules),
        remote_taint=effect if tier is Tier.REMOTE else Effect.NONE,
        degraded_taint=for_path if earned else Effect.NONE,
        taint_withheld_reason=taint_withheld_reason or (softened if tainted else ""),
        waiting_for=waiting_for,
        plan=plan(state, readings, cross_checks, evidence, rules, clock, peer_request),
        next_deadline=clock.next_deadline,
    )


def _has_figure(reading: Reading) -> bool:
    return any(each.at >= reading.valid_from for each in reading.path.fio_reads)


def _peer_request(
    me: Peer, shown: tuple[Degradation, ...], tainted: bool, evidence: Evidence, fleet: Fleet, rules: Rules
) -> PeerRequest:
    unheard = tuple(each.id for each in shown if each.phase in (HealthPhase.SUSPECTED, HealthPhase.WITNESSED))
    unsure_of_effect = rules.effect is Effect.HARD and not any(
        p.osd_hosts and p.eligible for p in fleet.peers
    )
    # In a shared outage no witness confirms a fault, so nobody has to count.
    count = fleet.overflowed and any(each.tainted or witness.confirmed_by(each, fleet) for each in shown)
    peer_sample = None
    cut_off = monitors.is_cut_off(evidence)
    if unheard or count or cut_off or witness.needs_peer_sample(me, fleet) or (tainted and unsure_of_effect):
        peer_sample = unheard, me.tier, fleet.others_degraded.bit_length()
    return PeerRequest(peer_sample, count, bool(fleet.others_degraded) and witness.is_on_call(me, fleet))


def _relocated(
    pool: PoolState,
    node: NodeState,
    causes: list[TierCause],
    evidence: Evidence,
    fleet: Fleet,
    rules: Rules,
    clock: Deadlines,
) -> PoolState:
    """Follow whatever has outdated some proof."""
    placed, topology, now = pool.tier_state, pool.topology, clock.now
    if placed.thresholds != (thresholds := (rules.min_throughput, rules.max_latency)):
        if placed.thresholds:
            causes = [TierCause.THRESHOLDS_CHANGED, *causes]
        placed = placed._replace(thresholds=thresholds)
    for cause in causes:
        placed = tiers.follow(placed, cause, placed.speeds, now)
    if evidence.paths:
        topology, moved = location.locate(topology, node.identity.hypervisor, evidence, fleet, rules, clock)
        placed = tiers.follow_pool(placed, pool.topology, topology, moved, evidence, now)
    elif TierCause.NODE_MOVED in causes:
        topology = replace(topology, cohosted_hosts=topology.own_hosts, cohosted_unsure=False)
    heard = storage.hear_own_agents(pool.storage, fleet, now)
    return replace(
        pool,
        topology=topology,
        tier_state=placed,
        storage=storage.follow_timings(heard, evidence, rules.writes and not evidence.write_fault, now),
        link_events=unnamed.hear(pool.link_events, fleet, now),
    )


def _readings(pool: PoolState, evidence: Evidence, rules: Rules) -> dict[str, Reading]:
    """For each host that is up."""
    accused = {(each.host, each.symptom) for each in pool.health.degradations}
    readings = {}
    for path in evidence.paths:
        if path.up:
            host, host_speed = path.host, pool.tier_state.speeds.get(path.host) or HostSpeed()
            trusted = host_speed.current is SpeedClass.FAST or host in pool.topology.cohosted_hosts
            standing = SpeedCriteria(
                valid_from=max(host_speed.valid_from, pool.storage.slow_until.get(host, NEVER)),
                throughput_band=trusted and (host, Symptom.LOW_THROUGHPUT) not in accused,
                latency_band=trusted and (host, Symptom.HIGH_LATENCY) not in accused,
                is_own=host in pool.topology.own_hosts,
                osd_slow=host in (*pool.storage.self_reported_slow, *pool.storage.stalling_hosts),
            )
            readings[host] = speed.read(path, standing, rules)
    return readings


def _fault_of_monitors(
    degradations: tuple[Degradation, ...], reported: bool, evidence: Evidence, fleet: Fleet, clock: Deadlines
) -> dict[tuple[str, Symptom], faults.ObservedFault]:
    """It is needed only while no path to an OSD host has earned the taint."""
    if any(each.tainted and each.host != monitors.HOST for each in degradations):
        return {}
    observed = monitors.observed(evidence, fleet, reported, clock)
    return {(monitors.HOST, observed.symptom): observed} if observed else {}


def _assessed(
    pool: PoolState,
    node: NodeState,
    readings: Mapping[str, Reading],
    evidence: Evidence,
    fleet: Fleet,
    rules: Rules,
    clock: Deadlines,
) -> tuple[PoolState, str]:
    """Step both state machines, and find storage's own faults."""
    topology, old, now = pool.topology, pool.health, clock.now
    here = node.identity.hypervisor
    placed, waiting_for = tiers.settle(
        pool.tier_state, topology, readings, evidence, fleet, bool(here), rules, clock
    )
    held = faults.held_to_speed(placed, topology, clock)
    changed_at = old.others_changed_at if fleet.others_degraded == old.others_degraded else now
    degradations = old.degradations
    if evidence.paths:
        stands = placed.tier not in (None, Tier.REMOTE) and not topology.tier
        # With no tier, a queue that was reported from this place stands too, as after a restart.
        queued = {
            each.host: each.began_at for each in degradations if each.others_traffic and not placed.tier
        }
        reopened = [
            host
            for host, host_speed in placed.speeds.items()
            if host_speed.current is None and (stands or queued.get(host, NEVER) > host_speed.valid_from)
        ]
        found = faults.find(readings, held, topology, evidence, rules, clock)
        found |= _fault_of_monitors(
            degradations, any(each.host == monitors.HOST for each in degradations), evidence, fleet, clock
        )
        inputs = health.HealthInputs(
            evidence.node, found, readings, held, reopened, fleet, changed_at, rules, clock
        )
        degradations = health.advance(degradations, inputs)
    elif evidence.fault:
        # Without a map, what was known of the OSD hosts stands, and can go no further.
        standing = tuple(each for each in degradations if each.host != monitors.HOST)
        found = _fault_of_monitors(degradations, bool(degradations), evidence, fleet, clock)
        inputs = health.HealthInputs(evidence.node, found, {}, [], [], fleet, changed_at, rules, clock)
        of_monitors = health.advance(tuple(each for each in degradations if each not in standing), inputs)
        degradations = *of_monitors, *(health.without_a_map(each, inputs) for each in standing)
    known = old.known and placed.phase is not TierPhase.OPEN
    if not known and placed.tier and not degradations:
        deciding = [readings[host] for host in sampling.ranked(evidence, topology)[: sampling.DECIDING]]
        known = faults.shown_healthy(deciding, held, topology, evidence, rules)
    doubted = any(
        reach.in_doubt(each.path, rules) or each.path.silent_since is not None for each in readings.values()
    )
    new = Health(degradations, known, now if doubted else old.doubted_at, fleet.others_degraded, changed_at)
    assessed = storage.assess(pool.storage, topology, new, readings, evidence, clock)
    return replace(pool, tier_state=placed, health=new, storage=assessed), waiting_for
