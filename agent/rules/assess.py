"""Bring the state up to date with the evidence: the node's place, its tier, and what is faulty."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from agent.rules import (
    changes,
    faults,
    health,
    location,
    monitors,
    reach,
    sampling,
    speed,
    storage,
    tiers,
    unnamed,
)
from agent.rules.deadlines import NEVER, Deadlines
from agent.rules.faults import ObservedFault
from agent.rules.inputs import Evidence, Fleet, Override, Rules, Symptom
from agent.rules.nearness import Tier
from agent.rules.speed import Reading, SpeedCriteria
from agent.rules.state import (
    Degradation,
    Health,
    HostSpeed,
    NodeState,
    PoolState,
    SpeedClass,
    State,
    TierCause,
    TierPhase,
)


class Assessment(NamedTuple):
    """The new state, with the readings that it rests on."""

    node: NodeState
    pool: PoolState
    readings: Mapping[str, Reading]  # For each OSD host that is up.
    waiting_for: str = ""  # What keeps the tier from being settled.


def step(
    state: State, evidence: Evidence, fleet: Fleet, override: Override, rules: Rules, clock: Deadlines
) -> Assessment:
    if override.paused:
        # A source that is silent throughout the pause still gets its full hold time afterwards.
        node = replace(state.node, identity=replace(state.node.identity, seen_at=clock.now))
        return Assessment(node, state.pool, _readings(state.pool, evidence, rules))

    node, causes = changes.follow(state.node, evidence, override, rules, clock)
    node = unnamed.count(node, evidence)
    pool = _relocated(state.pool, node, causes, evidence, fleet, rules, clock)
    readings = _readings(pool, evidence, rules)
    if hosts := unnamed.outdated(pool, node, readings, clock):
        pool = replace(
            pool, tier_state=tiers.follow(pool.tier_state, TierCause.SLOW_FOR_GOOD, hosts, clock.now)
        )
        readings = _readings(pool, evidence, rules)

    knows_hypervisor = node.identity.hypervisor is not None
    tier_state, waiting_for = tiers.settle(
        pool.tier_state, pool.topology, readings, evidence, fleet, knows_hypervisor, rules, clock
    )
    pool = replace(pool, tier_state=tier_state)
    pool = replace(pool, health=_path_health(pool, readings, evidence, fleet, rules, clock))
    storage_health = storage.assess(pool.storage, pool.topology, pool.health, readings, evidence, clock)
    return Assessment(node, replace(pool, storage=storage_health), readings, waiting_for)


def _relocated(
    pool: PoolState,
    node: NodeState,
    causes: list[TierCause],
    evidence: Evidence,
    fleet: Fleet,
    rules: Rules,
    clock: Deadlines,
) -> PoolState:
    """Follow whatever has outdated some measurement: a move, new thresholds or a slow OSD."""
    tier_state, topology, now = pool.tier_state, pool.topology, clock.now
    thresholds = rules.min_throughput, rules.max_latency
    if tier_state.thresholds not in (None, thresholds):
        causes = [TierCause.THRESHOLDS_CHANGED, *causes]
    tier_state = tier_state._replace(thresholds=thresholds)
    for cause in causes:
        tier_state = tiers.follow(tier_state, cause, tier_state.speeds, now)

    if evidence.paths:
        topology, moved = location.locate(topology, node.identity.hypervisor, evidence, fleet, rules, clock)
        tier_state = tiers.follow_pool(tier_state, pool.topology, topology, moved, evidence, now)
    elif TierCause.NODE_MOVED in causes:
        topology = replace(topology, cohosted_hosts=topology.own_hosts, cohosted_unsure=False)

    times_writes = rules.writes and not evidence.write_fault
    storage_health = storage.hear_own_agents(pool.storage, fleet, now)
    return replace(
        pool,
        topology=topology,
        tier_state=tier_state,
        storage=storage.follow_timings(storage_health, evidence, times_writes, now),
        link_events=unnamed.hear(pool.link_events, fleet, now),
    )


def _readings(pool: PoolState, evidence: Evidence, rules: Rules) -> dict[str, Reading]:
    return {
        path.host: speed.read(path, _criteria(pool, path.host), rules) for path in evidence.paths if path.up
    }


def _criteria(pool: PoolState, host: str) -> SpeedCriteria:
    host_speed = pool.tier_state.speeds.get(host) or HostSpeed()
    is_trusted = host_speed.current is SpeedClass.FAST or host in pool.topology.cohosted_hosts
    symptoms = [each.symptom for each in pool.health.degradations if each.host == host]
    return SpeedCriteria(
        valid_from=max(host_speed.valid_from, pool.storage.slow_until.get(host, NEVER)),
        throughput_band=is_trusted and Symptom.LOW_THROUGHPUT not in symptoms,
        latency_band=is_trusted and Symptom.HIGH_LATENCY not in symptoms,
        is_own=host in pool.topology.own_hosts,
        osd_slow=host in pool.storage.self_reported_slow or host in pool.storage.stalling_hosts,
    )


def _path_health(
    pool: PoolState,
    readings: Mapping[str, Reading],
    evidence: Evidence,
    fleet: Fleet,
    rules: Rules,
    clock: Deadlines,
) -> Health:
    """Move each fault of a path one step on. `pool` has the new tier and the old health."""
    old, degradations = pool.health, pool.health.degradations
    held = faults.held_to_speed(pool.tier_state, pool.topology, fleet, clock)
    changed_at = old.others_changed_at if fleet.others_degraded == old.others_degraded else clock.now
    inputs = health.HealthInputs(evidence.node, fleet, changed_at, rules, clock)
    if evidence.paths:
        observed = faults.find(readings, held, pool.topology, evidence, rules, clock)
        was_reported = any(each.host == monitors.HOST for each in degradations)
        observed |= _fault_of_monitors(degradations, was_reported, evidence, fleet, clock)
        inputs = inputs._replace(observed=observed, readings=readings, held=held, reopened=_reopened(pool))
        degradations = health.advance(degradations, inputs)
    elif evidence.fault:
        degradations = _without_a_map(degradations, evidence, inputs)

    known = old.known and pool.tier_state.phase is not TierPhase.OPEN
    if not known and pool.tier_state.tier and not degradations:
        deciding = [readings[host] for host in sampling.deciding(evidence, pool.topology)]
        known = faults.shown_healthy(deciding, held, pool.topology, evidence, rules)
    paths = (each.path for each in readings.values())
    is_doubted = any(reach.in_doubt(path, rules) or path.silent_since is not None for path in paths)
    return Health(
        degradations=degradations,
        known=known,
        doubted_at=clock.now if is_doubted else old.doubted_at,
        others_degraded=fleet.others_degraded,
        others_changed_at=changed_at,
    )


def _reopened(pool: PoolState) -> list[str]:
    """The hosts whose speed is being shown again, and whose faults stand meanwhile."""
    tier = pool.tier_state.tier
    unproven = {host: each for host, each in pool.tier_state.speeds.items() if each.current is None}
    if tier is None:
        # With no tier, only a queue that was reported from this place stands, as after a restart.
        queued_since = {each.host: each.began_at for each in pool.health.degradations if each.others_traffic}
        return [host for host, each in unproven.items() if queued_since.get(host, NEVER) > each.valid_from]
    if tier is Tier.REMOTE or pool.topology.tier:
        return []
    return list(unproven)


def _without_a_map(
    degradations: tuple[Degradation, ...], evidence: Evidence, inputs: health.HealthInputs
) -> tuple[Degradation, ...]:
    """What was known of the OSD hosts stands and can go no further. Only the monitors can still be judged."""
    observed = _fault_of_monitors(degradations, bool(degradations), evidence, inputs.fleet, inputs.clock)
    inputs = inputs._replace(observed=observed)
    of_monitors = tuple(each for each in degradations if each.host == monitors.HOST)
    of_osd_hosts = (each for each in degradations if each.host != monitors.HOST)
    return *health.advance(of_monitors, inputs), *(
        health.without_a_map(each, inputs) for each in of_osd_hosts
    )


def _fault_of_monitors(
    degradations: tuple[Degradation, ...], reported: bool, evidence: Evidence, fleet: Fleet, clock: Deadlines
) -> dict[tuple[str, Symptom], ObservedFault]:
    """It is needed only while no path to an OSD host has earned the taint."""
    if any(each.tainted and each.host != monitors.HOST for each in degradations):
        return {}
    observed = monitors.observed(evidence, fleet, reported, clock)
    return {(monitors.HOST, observed.symptom): observed} if observed else {}
