"""Store policy's state in the evidence annotation, and start from it again after a restart."""

from dataclasses import replace

from agent.kube import keys, record
from agent.kube.node import Node
from agent.kube.record import Degraded, Host, Limits, PathFigures, ProbeFault, Record
from agent.policy.inputs import Effect, Evidence, Override, Rules, Symptom, Tier
from agent.policy.outputs import (
    DEGRADED,
    PROBE_FAILED,
    Figure,
    Identity,
    Placing,
    State,
    Status,
    Trouble,
    Verdict,
)
from probes.results import Cause, Endpoint, Fault, Hypervisor
from probes.text import printable

MAX_HOSTS = 8


def remember(verdict: Verdict, evidence: Evidence, override: Override, rules: Rules) -> Record:
    state, identity, trouble = verdict.state, verdict.state.identity, verdict.state.trouble

    def telling(figure: Figure) -> tuple[bool, bool, float]:
        speed = figure.throughput or figure.at_most or float("inf")
        return not (trouble and trouble.host == figure.host), figure.host not in state.near, speed

    homes = sorted(state.homes, key=lambda host: (host not in state.near, host))[:MAX_HOSTS]
    degraded = None
    if trouble and verdict.degraded:
        degraded = Degraded(
            id=trouble.id,
            reason=trouble.symptom,
            host=trouble.host,
            address=trouble.endpoint.address,
            port=trouble.endpoint.port,
            message=trouble.message,
            confirmed=trouble.confirmed,
        )
    return Record(
        schema_version=1,
        time=record.now(),
        tier=state.tier,
        pinned=verdict.tier if verdict.tier is not state.tier else None,
        override=override.note,
        placing=("left" if state.placing.left else "open") if state.placing else None,
        hypervisor=_host(identity.hypervisor) if identity.hypervisor else None,
        source=identity.source,
        sources={
            s.source: s.hypervisor.name if s.hypervisor else printable(f"no answer: {s.problem}", 140)
            for s in evidence.sightings
        },
        conflict=identity.conflict,
        overruled=identity.overruled,
        osd_hosts=state.own,
        slow_osd_hosts=state.slow_own,
        local_osd_hosts=state.near,
        local_unsure=state.near_unsure,
        osd_host_count=state.host_count,
        homes={host: _host(state.homes[host]) for host in homes},
        link_speeds=dict(state.link_speeds),
        paths=tuple(map(path_figures, sorted(state.figures, key=telling)[:MAX_HOSTS])),
        measured=state.measured,
        path_known=state.path_known,
        probes_known=state.probes_known,
        degraded=degraded,
        fault=ProbeFault(reason=state.fault.cause, message=state.fault.message) if state.fault else None,
        vouches=state.vouches,
        effect=state.effect,
        held_back=verdict.held_back,
        limits=Limits(
            min_throughput_bits_per_second=rules.min_throughput,
            max_latency_seconds=rules.max_latency,
            max_loss_ratio=rules.max_loss,
            recovery_delay_seconds=rules.recovery_delay,
            effect=rules.effect,
        ),
    )


def _host(hypervisor: Hypervisor) -> Host:
    return Host(name=hypervisor.name, chassis=hypervisor.chassis)


def path_figures(figure: Figure) -> PathFigures:
    def rounded(value: float | None) -> float | None:
        return None if value is None else float(f"{value:.4g}")

    return PathFigures(
        host=figure.host,
        address=figure.address,
        rtt_seconds=rounded(figure.rtt),
        loss_ratio=rounded(figure.loss),
        read_latency_seconds=rounded(figure.latency),
        throughput_bits_per_second=rounded(figure.throughput),
        at_most_bits_per_second=rounded(figure.at_most),
    )


def figures_of(saved: Record) -> tuple[Figure, ...]:
    return tuple(
        Figure(
            path.host,
            path.address,
            path.rtt_seconds,
            path.loss_ratio,
            path.read_latency_seconds,
            path.throughput_bits_per_second,
            path.at_most_bits_per_second,
        )
        for path in saved.paths
    )


def recall(node: Node, now: float) -> State:
    saved = node.record
    if saved is None:
        return _from_labels(node, now)
    here, degraded, trouble = saved.hypervisor, saved.degraded, None
    if degraded:
        endpoint = Endpoint(degraded.address, degraded.port)
        trouble = Trouble(degraded.id, degraded.reason, degraded.host, endpoint, degraded.message, now)
        trouble = replace(trouble, confirmed=degraded.confirmed)
    return State(
        identity=Identity(
            hypervisor=Hypervisor(here.name, here.chassis) if here else None,
            source=saved.source,
            seen_at=now,
            conflict=saved.conflict,
            overruled=saved.overruled,
        ),
        tier=saved.tier,
        placing=Placing(now, left=saved.placing == "left") if saved.placing else None,
        own=saved.osd_hosts,
        near=saved.local_osd_hosts,
        near_unsure=saved.local_unsure,
        homes={host: Hypervisor(home.name, home.chassis) for host, home in saved.homes.items()},
        link_speeds=saved.link_speeds,
        trouble=trouble,
        path_known=saved.path_known,
        fault=_fault(saved.fault.reason, saved.fault.message, now) if saved.fault else None,
        probes_known=saved.probes_known,
        slow_own=saved.slow_osd_hosts,
        effect=saved.effect,
        host_count=saved.osd_host_count,
        figures=figures_of(saved),
        measured=saved.measured,
    )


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
    trouble = None
    if path and path.status is Status.TRUE and path.reason in list(Symptom):
        trouble = Trouble(
            "restored", Symptom(path.reason), "", Endpoint("", 0), path.message.rstrip("."), now
        )
        trouble = replace(trouble, confirmed=keys.DEGRADED in node.taints)
    failed = probes is not None and probes.status is Status.TRUE
    return State(
        identity=Identity(Hypervisor(name), seen_at=now) if name else Identity(),
        tier=node.tier,
        placing=Placing(now) if node.tier in (Tier.ENABLED, Tier.LOCAL) else None,
        trouble=trouble,
        path_known=path is not None and path.status is Status.FALSE,
        fault=_fault(probes.reason, probes.message.rstrip("."), now) if probes and failed else None,
        probes_known=probes is not None and probes.status is Status.FALSE,
        effect=Effect.HARD if Effect.HARD in node.taints.values() else Effect.SOFT,
    )
