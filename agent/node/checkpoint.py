"""Store the rules' state as the checkpoint in the evidence annotation. recall.py reads it back."""

from collections.abc import Mapping
from typing import Literal

from agent.api import timestamps
from agent.api.checkpoint import Checkpoint
from agent.api.record import (
    Degraded,
    Limits,
    ProbeFault,
    Route,
    StoredCondition,
    StoredHypervisor,
    StoredProof,
    Unpaused,
)
from agent.node import figures
from agent.node.schedule.pool_monitor import PoolMonitor
from agent.rules import copies, report
from agent.rules.inputs import MAIN_POOL, Evidence, Override, Rules
from agent.rules.nearness import Tier
from agent.rules.outputs import Verdict
from agent.rules.state import (
    Degradation,
    HealthPhase,
    HostSpeed,
    PathFigure,
    PoolState,
    SpeedClass,
    TierPhase,
)
from probes.results import Cause, Hypervisor
from probes.text import printable

MAX_FIGURES, MAX_PROOFS, MAX_BLOCKED_POOLS = 8, 24, 32
STORED_ONCE: dict[str, object] = {"sources": {}, "durability": None}
PLACING: dict[TierPhase, Literal["open", "left"]] = {
    TierPhase.OPEN: "open",
    TierPhase.REOPENED: "open",
    TierPhase.MOVED: "left",
}


def remember(
    pool_monitors: Mapping[str, PoolMonitor],
    overrides: Mapping[str, Override],
    classes: Mapping[str, tuple[str, ...]],
    now: float,
) -> Checkpoint:
    """Every pool must have a verdict. `classes` gives each additional pool's storage classes."""
    checkpoints = {}
    for name, pool_monitor in pool_monitors.items():
        verdict, evidence, rules = pool_monitor.verdict, pool_monitor.evidence, pool_monitor.rules
        assert verdict
        saved = _record(verdict, evidence, overrides[name], rules, now)
        if unpaused := pool_monitor.unpaused:
            saved = _with_unpaused(
                saved, unpaused.tier, _record(unpaused, evidence, overrides[name], rules, now)
            )
        if name != MAIN_POOL:
            # Only the first pool's conditions are real Node conditions, and some fields are stored once.
            conditions = tuple(StoredCondition(**each._asdict()) for each in verdict.conditions)
            saved = saved.model_copy(
                update={"storage_classes": classes[name], "conditions": conditions, **STORED_ONCE}
            )
        checkpoints[name] = saved
    return Checkpoint.of_pools(checkpoints)


def _with_unpaused(held: Checkpoint, tier: Tier | None, unpaused: Checkpoint) -> Checkpoint:
    """During a pause the figures stay current, and the verdict that is held back stands beside the old."""
    reason = unpaused.degraded.reason if unpaused.degraded else ""
    would_be = Unpaused(tier=tier, hypervisor=unpaused.hypervisor, degraded=reason)
    return held.model_copy(update={"unpaused": would_be, "paths": unpaused.paths, "volume": unpaused.volume})


def _record(verdict: Verdict, evidence: Evidence, override: Override, rules: Rules, now: float) -> Checkpoint:
    node, pool = verdict.state.node, verdict.state.pool
    identity, topology, placed, storage = node.identity, pool.topology, pool.tier_state, pool.storage
    accused = {each.host for each in verdict.degradations}

    def importance(host: str) -> tuple[bool, bool, bool, bool, str]:
        speed_class = placed.speeds.get(host, HostSpeed()).speed_class
        return (
            host not in accused,
            host not in topology.cohosted_hosts,
            speed_class is not SpeedClass.SLOW,
            not speed_class,
            host,
        )

    kept = sorted({*placed.speeds, *topology.hypervisor_by_osd_host}, key=importance)[:MAX_PROOFS]
    paths = sorted(pool.figures, key=lambda figure: (*importance(figure.host)[:2], figure.speed))
    degraded = [_stored(each) for each in verdict.degradations]
    return Checkpoint(
        schema_version=1,
        time=timestamps.now(),
        node=evidence.node,
        tier=placed.tier,
        pinned=verdict.tier if verdict.tier is not placed.tier else None,
        override=override.note,
        placing=PLACING.get(placed.phase),
        waiting_for=verdict.waiting_for,
        reassessed=node.reassessed,
        proofs={
            h: StoredProof(grade=p.speed_class, stale=p.stale)
            for h in kept
            if (p := placed.speeds.get(h)) and p.speed_class
        },
        hypervisor=_host(identity.hypervisor),
        last_hypervisor=None if identity.hypervisor else _host(node.last_hypervisor),
        source=identity.source,
        sources={
            s.source: s.hypervisor.name if s.hypervisor else printable(f"no answer: {s.problem}", 140)
            for s in evidence.hypervisor_reports
        },
        conflict=identity.conflict,
        overruled=identity.overruled,
        osd_hosts=topology.own_hosts,
        slow_osd_hosts=storage.slow_own_hosts,
        stalling_osd_hosts=storage.stalling_hosts,
        stalling_writes=storage.stalling_writes,
        local_osd_hosts=topology.cohosted_hosts,
        local_unsure=topology.cohosted_unsure,
        osd_host_count=topology.host_count,
        homes={host: home for host in kept if (home := _host(topology.hypervisor_by_osd_host.get(host)))},
        link_speeds=dict(node.link_speeds),
        link_events=node.link_events if topology.own_hosts else 0,
        paths=tuple(figures.stored_path(each, now) for each in paths[:MAX_FIGURES]),
        measured=pool.measured,
        path_known=pool.health.known,
        probes_known=storage.probes_known,
        degraded=degraded[0] if degraded else None,
        also_degraded=tuple(degraded[1:]),
        fault=ProbeFault(reason=storage.fault.cause, message=storage.fault.message)
        if storage.fault
        else None,
        blocked_pools=_blocked_pools(pool),
        stall_seconds=_stall_seconds(evidence, storage.stalling_hosts),
        vouches=pool.witnessed_incidents,
        effect=pool.effect,
        held_back=verdict.taint_withheld_reason,
        limits=Limits(
            min_throughput_bits_per_second=rules.min_throughput,
            max_latency_seconds=rules.max_latency,
            max_loss_ratio=rules.max_loss,
            recovery_delay_seconds=rules.recovery_delay,
            effect=rules.effect,
        ),
        volume=figures.stored_volume(pool.volume, now),
        route=_route(evidence, pool.figures),
        slow_links=pool.slow_links[:MAX_FIGURES],
        cluster_network=pool.cluster_network,
        durability=pool.durability if topology.cohosted_hosts else None,
        guest=max((s.hypervisor.guest for s in evidence.hypervisor_reports if s.hypervisor), default=""),
    )


def _blocked_pools(pool: PoolState) -> tuple[str, ...]:
    fault = pool.storage.fault
    if pool.durability is None or fault is None or fault.cause is not Cause.OSD_DOWN:
        return ()
    return copies.blocked_pools(pool.durability)[:MAX_BLOCKED_POOLS]


def _stall_seconds(evidence: Evidence, hosts: tuple[str, ...]) -> float | None:
    timings = (each for path in evidence.paths if path.host in hosts for each in path.timings)
    return max((round(each.seconds - each.waited, 4) for each in timings), default=None)


def _route(evidence: Evidence, known: tuple[PathFigure, ...]) -> Route | None:
    slowest = report.slowest(known)
    link = next((path.link for path in evidence.paths if slowest and path.host == slowest.host), None)
    if link is None or not link.leaves_machine:
        return None
    others: dict[str, float | None] = dict(link.other_nics[:MAX_FIGURES])
    return Route(interface=link.interface, bits_per_second=link.speed, other_nics=others)


def _stored(each: Degradation) -> Degraded:
    return Degraded(
        id=each.id,
        reason=each.symptom,
        host=each.host,
        address=each.endpoint.address,
        port=each.endpoint.port,
        message=each.message,
        confirmed=each.tainted,
        others_traffic=each.others_traffic,
        # Witnesses go on as they were, so this step is not worth a write.
        phase=HealthPhase.SUSPECTED if each.phase is HealthPhase.WITNESSED else each.phase,
    )


def _host(hypervisor: Hypervisor | None) -> StoredHypervisor | None:
    return StoredHypervisor(name=hypervisor.name, chassis=hypervisor.chassis) if hypervisor else None
