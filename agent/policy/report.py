"""Turn the state into figures and the three conditions."""

from dataclasses import replace

from agent.policy import speed
from agent.policy.inputs import Evidence, Override, Path, Rules, Tier
from agent.policy.outputs import DEGRADED, PROBE_FAILED, REMOTE, Condition, Figure, State, Status
from agent.policy.units import listed, rate, seconds

TIER_REASONS = {
    Tier.ENABLED: "StorageNode",
    Tier.LOCAL: "SameHypervisor",
    Tier.NETWORK: "FastNetwork",
    Tier.REMOTE: "SlowNetwork",
}
NO_EVIDENCE = "NoEvidence"
# Reads this close together are one window, whose best is the figure.
WINDOW = 60.0


def with_figures(state: State, evidence: Evidence, rules: Rules) -> State:
    if not evidence.paths:
        return state
    old = {figure.host: figure for figure in state.figures}
    figures = tuple(_figure(state, path, old.get(path.host), rules) for path in evidence.paths)
    sampled = [path for path in speed.sample(evidence, state) if path.readable]
    measured = bool(sampled) and all(speed.slow_run(path, state, rules)[0] for path in sampled)
    return replace(state, figures=figures, measured=state.measured or measured)


def _figure(state: State, path: Path, old: Figure | None, rules: Rules) -> Figure:
    """The old figure stands until there is a new one, as it must after a restart."""
    if not path.up:
        return Figure(path.host, path.address)
    old = old or Figure(path.host, path.address)
    rtt, loss, latency, throughput, at_most = old.rtt, old.loss, old.latency, old.throughput, old.at_most
    if path.checks and (last := path.checks[-1]).at >= state.moved_at:
        rtt, loss = last.rtt, 1.0 if last.rtt is None else last.loss
    if path.reads:
        reads, slow = speed.slow_run(path, state, rules)
        if window := [read for read in slow or reads if read.at >= reads[-1].at - WINDOW]:
            latency = min((read.latency for read in window if read.latency), default=None)
            throughput, at_most = max(read.total for read in window), None
    if path.bound and throughput is None and speed.throughput(path, state, rules) is speed.Speed.BOUNDED:
        at_most = path.bound.rate
    return Figure(path.host, path.address, rtt, loss, latency, throughput, at_most)


def slowest(figures: tuple[Figure, ...]) -> Figure | None:
    known = [figure for figure in figures if figure.throughput or figure.at_most or figure.rtt]
    return min(known, key=lambda f: (f.throughput or f.at_most or float("inf"), -(f.rtt or 0)), default=None)


def conditions(
    state: State, tier: Tier | None, degraded: bool, evidence: Evidence, override: Override, rules: Rules
) -> tuple[Condition, ...]:
    found = (_remote(state, tier, rules), _degraded(state, degraded), _probes(state, evidence))
    note = f" ({override.note})" if override.note else ""
    return tuple(replace(condition, message=f"{condition.message}{note}.") for condition in found)


def _describe(figure: Figure) -> str:
    parts = []
    if figure.throughput:
        parts.append(f"reads at {rate(figure.throughput)}")
    elif figure.at_most:
        parts.append(f"carries at most {rate(figure.at_most)}")
    if figure.rtt:
        parts.append(f"has a round trip of {seconds(figure.rtt)}")
    return " and ".join(parts)


def _remote(state: State, tier: Tier | None, rules: Rules) -> Condition:
    figure = slowest(state.figures)
    path = f"slowest path, to {figure.host}, {_describe(figure)}" if figure else "path is not measured yet"
    here = state.identity.hypervisor
    conflict = f"; the hypervisor is unknown: {state.identity.conflict}" if state.identity.conflict else ""
    if tier is None:
        return Condition(
            REMOTE, Status.UNKNOWN, NO_EVIDENCE, f"Nothing proves the path fast or slow yet{conflict}"
        )
    if tier is not state.tier:
        message = f"The evidence says {state.tier or 'nothing yet'}, and the {path}"
    elif tier in (Tier.ENABLED, Tier.LOCAL):
        where = (
            "This node runs OSDs"
            if state.own
            else f"Hypervisor {here.name if here else '?'} also runs storage"
        )
        share = "at least 1" if state.near_unsure else len(state.near)
        names = "" if state.near_unsure else f": {listed(state.near)}"
        message = f"{where} ({share} of {state.host_count} OSD hosts local{names}); the {path}"
    else:
        message = (
            f"The {path}; storage speed is {rate(rules.min_throughput)} within {seconds(rules.max_latency)}"
        )
    status = Status.TRUE if tier is Tier.REMOTE else Status.FALSE
    return Condition(REMOTE, status, TIER_REASONS[tier], message + conflict)


def _degraded(state: State, degraded: bool) -> Condition:
    if state.trouble and degraded:
        return Condition(DEGRADED, Status.TRUE, state.trouble.symptom, state.trouble.message)
    if not state.path_known and not state.trouble:
        return Condition(
            DEGRADED, Status.UNKNOWN, NO_EVIDENCE, "The path has not been shown healthy or faulty yet"
        )
    rtts = [figure.rtt for figure in state.figures if figure.rtt]
    within = f", within {seconds(max(rtts))}" if rtts else ""
    return Condition(
        DEGRADED, Status.FALSE, "PathHealthy", f"Every running OSD host that was tried answers{within}"
    )


def _probes(state: State, evidence: Evidence) -> Condition:
    if state.fault:
        return Condition(PROBE_FAILED, Status.TRUE, state.fault.cause, state.fault.message)
    if not state.probes_known:
        message = (
            "fio has not read from Ceph yet" if evidence.has_key else "fio does not run without a Ceph key"
        )
        return Condition(PROBE_FAILED, Status.UNKNOWN, NO_EVIDENCE, message)
    latencies = [figure.latency for figure in state.figures if figure.latency]
    within = f", and a 4k read takes at most {seconds(max(latencies))}" if latencies else ""
    return Condition(PROBE_FAILED, Status.FALSE, "ProbesWorking", f"fio reads the probe image{within}")
