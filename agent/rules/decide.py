"""The one entry point of the rules: `decide` turns the evidence and the last state into a verdict.

It goes in four steps. assess.py works out where the node is and how its paths are. taints.py says what that
earns. witness.py answers other nodes' faults. plan.py says what to measure next.
"""

from collections.abc import Mapping
from dataclasses import replace

from agent.rules import assess, health, links, monitors, report, safety, sampling, taints, volume, witness
from agent.rules.deadlines import Deadlines
from agent.rules.inputs import Effect, Evidence, Fleet, Override, Peer, Rules
from agent.rules.nearness import Tier
from agent.rules.outputs import PeerRequest, Verdict
from agent.rules.plan import plan
from agent.rules.speed import Reading
from agent.rules.state import Degradation, HealthPhase, PoolState, State
from agent.rules.witness import CrossCheck


def decide(
    state: State, evidence: Evidence, fleet: Fleet, override: Override, rules: Rules, now: float
) -> Verdict:
    """Pass the verdict's state to the next call."""
    clock = Deadlines(now)
    node, pool, readings, waiting_for = assess.step(state, evidence, fleet, override, rules, clock)
    node = replace(node, osd_pod_until=safety.osd_pod_until(node.osd_pod_until, fleet, clock))

    tier = _published_tier(pool.tier_state.tier, override)
    shown = _published_degradations(pool, tier)
    earned = taints.earned(tier, shown, pool.effect, node.osd_pod_until > now, override.paused, fleet, rules)

    me = Peer(evidence.node, tier, osd_hosts=pool.topology.own_hosts, degraded=bool(pool.health.degradations))
    cross_checks = [] if override.paused else _cross_checks(me, pool, readings, fleet, rules)
    confirmed = witness.confirm_own_path(pool.witnessed_incidents, cross_checks, evidence, rules)

    pool = replace(pool, witnessed_incidents=confirmed, effect=earned.effect)
    state = State(node, _with_figures(pool, state.pool, readings, evidence, fleet, override, rules, now))
    peer_request = _peer_request(me, shown, earned.is_any_due, evidence, fleet, rules)
    return Verdict(
        state=state,
        tier=tier,
        degradations=shown,
        conditions=report.conditions(state, tier, shown, waiting_for, evidence, override, rules),
        remote_taint=earned.remote,
        degraded_taint=earned.degraded,
        taint_withheld_reason=earned.withheld_reason,
        waiting_for=waiting_for,
        plan=plan(state, readings, cross_checks, evidence, rules, clock, peer_request),
        next_deadline=clock.next_deadline,
    )


def _published_tier(proven: Tier | None, override: Override) -> Tier | None:
    """Other nodes find storage by the enabled tier, so a pin cannot take it away."""
    if proven is Tier.ENABLED:
        return proven
    return override.pin or proven


def _published_degradations(pool: PoolState, tier: Tier | None) -> tuple[Degradation, ...]:
    """A remote node is expected to be slow, so only its other faults are published."""
    if tier is Tier.REMOTE:
        return tuple(each for each in pool.health.degradations if not each.symptom.is_slowness)
    return pool.health.degradations


def _cross_checks(
    me: Peer, pool: PoolState, readings: Mapping[str, Reading], fleet: Fleet, rules: Rules
) -> list[CrossCheck]:
    """The other nodes' faults that this node must look for on its own paths."""
    if fleet.others_degraded > witness.MAX_CONFIRMATIONS and health.too_many(fleet, rules):
        return []  # No taint can follow, and every agent would be sent each confirmation.
    return witness.without_stalls(witness.cross_checks(me, readings, fleet), pool.storage.stalling_hosts)


def _with_figures(
    pool: PoolState,
    last: PoolState,
    readings: Mapping[str, Reading],
    evidence: Evidence,
    fleet: Fleet,
    override: Override,
    rules: Rules,
    now: float,
) -> PoolState:
    """Bring the published figures up to date. Without Ceph's map, those of the paths stay as they are."""
    pool = replace(pool, measured=_is_measured(pool, last, readings, evidence))
    if evidence.paths:
        pool = replace(
            pool,
            figures=report.figures(last, pool.tier_state, readings, evidence, rules),
            slow_links=links.slow(pool, fleet),
            cluster_network=evidence.cluster_network,
            durability=evidence.durability,
        )
    return replace(pool, volume=volume.follow(last, pool, evidence, fleet, now, override.read_location))


def _is_measured(
    pool: PoolState, last: PoolState, readings: Mapping[str, Reading], evidence: Evidence
) -> bool:
    """Whether fio has read from each deciding host since the last move."""
    has_moved = any(
        report.has_fallen(host, last.tier_state, pool.tier_state) for host in pool.tier_state.speeds
    )
    if pool.measured and not has_moved:
        return True
    deciding = (readings[host] for host in sampling.deciding(evidence, pool.topology))
    readable = [each for each in deciding if each.path.readable]
    return bool(readable) and all(each.fio_runs for each in readable)


def _peer_request(
    me: Peer, shown: tuple[Degradation, ...], tainted: bool, evidence: Evidence, fleet: Fleet, rules: Rules
) -> PeerRequest:
    """What this node must find out about the nodes that it does not watch."""
    awaiting_witness = tuple(
        each.id for each in shown if each.phase in (HealthPhase.SUSPECTED, HealthPhase.WITNESSED)
    )
    has_eligible_storage_node = any(peer.osd_hosts and peer.eligible for peer in fleet.peers)
    may_lock_out = tainted and rules.effect is Effect.HARD and not has_eligible_storage_node
    # In a shared outage no witness confirms a fault, so nobody has to count.
    needs_count = fleet.overflowed and any(
        each.tainted or witness.confirmed_by(each, fleet) for each in shown
    )
    needs_sample = (
        bool(awaiting_witness)
        or needs_count
        or may_lock_out
        or monitors.is_cut_off(evidence)
        or witness.needs_peer_sample(me, fleet)
    )
    # The sample is fetched again at once when this changes: for a new fault or tier, or twice the degraded.
    waits_for = awaiting_witness, me.tier, fleet.others_degraded.bit_length()
    return PeerRequest(
        peer_sample=waits_for if needs_sample else None,
        count=needs_count,
        on_call=bool(fleet.others_degraded) and witness.is_on_call(me, fleet),
    )
