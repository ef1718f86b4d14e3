"""Store the rules' state in the evidence annotation, and start from it again after a restart."""

import math
from collections.abc import Mapping
from typing import Literal

from agent.api import keys, migrations, timestamps
from agent.api.record import (
    Degraded,
    Limits,
    ProbeFault,
    Record,
    StoredCondition,
    StoredHypervisor,
    StoredProof,
    Unpaused,
)
from agent.kube.node import Node
from agent.node import figures
from agent.node.schedule.pool_monitor import PoolMonitor
from agent.rules.deadlines import NEVER
from agent.rules.inputs import MAIN_POOL, Effect, Evidence, Override, Rules, Symptom
from agent.rules.outputs import DEGRADED, PROBE_FAILED, Status, Verdict
from agent.rules.state import (
    Degradation,
    Health,
    HealthPhase,
    HostSpeed,
    HypervisorIdentity,
    NodeState,
    OsdTopology,
    PoolState,
    Reassessment,
    SpeedClass,
    State,
    StorageHealth,
    TierCause,
    TierPhase,
    TierState,
)
from probes.results import Cause, Endpoint, Fault, Hypervisor
from probes.text import printable

MAX_FIGURES, MAX_PROOFS = 8, 24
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
) -> Record:
    """Every pool must have a verdict."""
    records = {}
    for name, pool_monitor in pool_monitors.items():
        assert pool_monitor.verdict
        records[name] = _record(
            pool_monitor.verdict, pool_monitor.evidence, overrides[name], pool_monitor.rules, now
        )
        if pool_monitor.unpaused:
            free = _record(
                pool_monitor.unpaused, pool_monitor.evidence, overrides[name], pool_monitor.rules, now
            )
            reason = free.degraded.reason if free.degraded else ""
            would = Unpaused(tier=pool_monitor.unpaused.tier, hypervisor=free.hypervisor, degraded=reason)
            shown = {"unpaused": would, "paths": free.paths, "volume": free.volume}
            records[name] = records[name].model_copy(update=shown)
        if name != MAIN_POOL:
            conditions = tuple(StoredCondition(**each._asdict()) for each in pool_monitor.verdict.conditions)
            own = {"storage_classes": classes[name], "conditions": conditions, "sources": {}}
            records[name] = records[name].model_copy(update=own)
    return records.pop(MAIN_POOL).model_copy(update={"pools": records})


def _record(verdict: Verdict, evidence: Evidence, override: Override, rules: Rules, now: float) -> Record:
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
    return Record(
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
        slow_links=pool.slow_links[:MAX_FIGURES],
        cluster_network=pool.cluster_network,
        guest=max((s.hypervisor.guest for s in evidence.hypervisor_reports if s.hypervisor), default=""),
    )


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


def _hypervisor(host: StoredHypervisor | None) -> Hypervisor | None:
    return Hypervisor(host.name, host.chassis) if host else None


def recall(node: Node, now: float) -> State:
    saved = node.record
    if saved is None:
        return _from_labels(node, now)
    here, limits = _hypervisor(saved.hypervisor), saved.limits
    identity = HypervisorIdentity(here, saved.source, now, conflict=saved.conflict, overruled=saved.overruled)
    phase = {None: TierPhase.SETTLED, "open": TierPhase.REOPENED, "left": TierPhase.MOVED}[saved.placing]
    tier_state = TierState(
        saved.tier,
        Reassessment(phase if saved.tier else TierPhase.OPEN, TierCause.STARTED, now),
        {
            host: HostSpeed(SpeedClass(each.grade), each.stale)
            for host, each in migrations.proofs(saved).items()
            if each.grade in list(SpeedClass)
        },
        (limits.min_throughput_bits_per_second, limits.max_latency_seconds) if limits else None,
    )
    homes = {host: Hypervisor(home.name, home.chassis) for host, home in saved.homes.items()}
    stored = [
        each for each in (saved.degraded, *saved.also_degraded) if each and each.reason in list(Symptom)
    ]
    fault = _fault(saved.fault.reason, saved.fault.message, now) if saved.fault else None
    pool = PoolState(
        OsdTopology(
            saved.osd_hosts, saved.local_osd_hosts, saved.local_unsure, homes, {}, saved.osd_host_count
        ),
        tier_state,
        Health(tuple(_degradation(each, limits, now) for each in stored), saved.path_known),
        StorageHealth(
            fault,
            saved.probes_known,
            saved.slow_osd_hosts,
            stalling_hosts=saved.stalling_osd_hosts,
            stalling_writes=saved.stalling_writes,
        ),
        effect=saved.effect,
        figures=tuple(figures.recalled_path(path, now) for path in saved.paths),
        measured=saved.measured,
        volume=figures.recalled_volume(saved.volume, now),
        slow_links=saved.slow_links,
        cluster_network=saved.cluster_network,
    )
    last = here or _hypervisor(saved.last_hypervisor)
    return State(
        NodeState(identity, last, saved.link_speeds, saved.reassessed, link_events=saved.link_events), pool
    )


def _degradation(each: Degraded, limits: Limits | None, now: float) -> Degradation:
    phase = migrations.health_phase(each)
    lapsing = phase in (HealthPhase.SUSPECTED, HealthPhase.CONGESTED) and limits
    until = (
        (now + limits.recovery_delay_seconds if lapsing and limits else math.inf) if each.confirmed else NEVER
    )
    endpoint = Endpoint(each.address, each.port)
    found = Degradation(
        each.host, Symptom(each.reason), phase, each.id, endpoint, each.message, now, now, now, until
    )
    return found._replace(others_traffic=True, queue_seen_at=now) if each.others_traffic else found


def _fault(reason: str, message: str, now: float) -> Fault:
    return Fault(next((cause for cause in Cause if cause == reason), Cause.READ_FAILED), message, now)


def _from_labels(node: Node, now: float) -> State:
    """With the annotation gone, the labels and conditions that an agent wrote still stand for a while.

    A tier label with no condition beside it was set by hand, and is not evidence.
    """
    if not node.conditions:
        return State()
    name = node.labels.get(keys.HYPERVISOR)
    path, probes = node.conditions.get(DEGRADED), node.conditions.get(PROBE_FAILED)
    degradations: tuple[Degradation, ...] = ()
    if path and path.status is Status.TRUE and path.reason in list(Symptom):
        tainted, message = keys.DEGRADED in node.taints, path.message.rstrip(".")
        stored = Degraded(
            id="restored", reason=path.reason, host="", address="", port=0, message=message, confirmed=tainted
        )
        degradations = (_degradation(stored, None, now),)
    failed = probes is not None and probes.status is Status.TRUE
    phase = TierPhase.REOPENED if node.tier else TierPhase.OPEN
    pool = PoolState(
        tier_state=TierState(node.tier, Reassessment(phase, TierCause.STARTED, now)),
        health=Health(degradations, known=path is not None and path.status is Status.FALSE),
        storage=StorageHealth(
            _fault(probes.reason, probes.message.rstrip("."), now) if probes and failed else None,
            probes_known=probes is not None and probes.status is Status.FALSE,
        ),
        effect=Effect.HARD if Effect.HARD in node.taints.values() else Effect.SOFT,
    )
    return State(
        NodeState(HypervisorIdentity(Hypervisor(name), seen_at=now) if name else HypervisorIdentity()), pool
    )
