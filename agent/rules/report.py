"""Turn the state into figures and the three conditions."""

import math
import statistics
from collections.abc import Mapping

from agent.rules.inputs import Evidence, Override, Path, Rules
from agent.rules.nearness import Tier
from agent.rules.outputs import DEGRADED, PROBE_FAILED, REMOTE, Condition, Status
from agent.rules.speed import Reading, Speed
from agent.rules.state import Degradation, PathFigure, PoolState, SpeedClass, State, TierState
from agent.rules.units import listed, rate, seconds
from probes.results import Read

TIER_REASONS = {
    Tier.ENABLED: "StorageNode",
    Tier.LOCAL: "SameHypervisor",
    Tier.NETWORK: "FastNetwork",
    Tier.REMOTE: "SlowNetwork",
}
NO_EVIDENCE = "NoEvidence"
# Reads this close together are one window, whose best is the figure.
WINDOW = 60.0
# An upload is worth a mention when it gets less than this share of what reads get.
LOPSIDED = 0.8


def figures(
    last: PoolState, tier_state: TierState, readings: Mapping[str, Reading], evidence: Evidence, rules: Rules
) -> tuple[PathFigure, ...]:
    """An old figure stands until there is a new one, as it must after a restart, unless its place is gone."""
    old = {
        figure.host: figure
        for figure in last.figures
        if not has_fallen(figure.host, last.tier_state, tier_state)
    }
    return tuple(_figure(path, readings.get(path.host), old.get(path.host), rules) for path in evidence.paths)


def has_fallen(host: str, before: TierState, after: TierState) -> bool:
    old, new = before.speeds.get(host), after.speeds.get(host)
    return bool(new and not new.speed_class and old and new.valid_from > old.valid_from)


def _figure(path: Path, reading: Reading | None, old: PathFigure | None, rules: Rules) -> PathFigure:
    if reading is None:
        return PathFigure(path.host, path.address)
    figure = (old or PathFigure(path.host, path.address))._replace(address=path.address)
    if path.checks and (last := path.checks[-1]).at >= reading.valid_from:
        figure = figure._replace(rtt=last.rtt, loss=1.0 if last.rtt is None else last.loss, pinged_at=last.at)
    if timings := [each.seconds for each in path.timings if each.at >= reading.valid_from]:
        figure = figure._replace(latency=statistics.median(timings))
    runs = reading.fio_runs
    if runs and not _is_outdated(runs[-1].slower.own, reading, rules):
        return _with_fio(figure, runs[-1], reading)
    still_holds = not runs and figure.throughput and not _is_outdated(figure.speed, reading, rules)
    if reading.throughput is Speed.SLOW and not still_holds:
        return figure._replace(throughput=None, upload=None, at_most=reading.reads[-1].slower.most)
    return figure


def _is_outdated(by_fio: float, reading: Reading, rules: Rules) -> bool:
    """Speed checks can show a fall long before fio has its turn again."""
    if reading.throughput is not Speed.SLOW:
        return False
    return by_fio >= rules.min_throughput or by_fio > 2 * reading.reads[-1].slower.most


def _with_fio(figure: PathFigure, run: Read, reading: Reading) -> PathFigure:
    """Where fio had to wait for a CPU, a speed check may have shown more than it did."""
    starved = run.download.most == math.inf
    reads = [run, *(each for each in reading.reads if starved and abs(each.at - run.at) <= WINDOW)]
    return figure._replace(
        latency=figure.latency or run.latency,
        throughput=max(each.download.total for each in reads),
        upload=max((each.upload.total for each in reads if each.upload), default=None),
        at_most=None,
        read_at=run.at,
    )


def slowest(known: tuple[PathFigure, ...]) -> PathFigure | None:
    measured = [figure for figure in known if figure.throughput or figure.at_most or figure.rtt]
    return min(measured, key=lambda figure: (figure.speed, -(figure.rtt or 0)), default=None)


def conditions(
    state: State,
    tier: Tier | None,
    degradations: tuple[Degradation, ...],
    waiting_for: str,
    evidence: Evidence,
    override: Override,
    rules: Rules,
) -> tuple[Condition, ...]:
    found = (
        _remote(state, tier, waiting_for, rules),
        _degraded(state.pool, degradations),
        _probes(state.pool, evidence),
    )
    note = f" ({override.note})" if override.note else ""
    return tuple(Condition(*condition[:3], f"{condition.message}{note}.") for condition in found)


def _describe(figure: PathFigure) -> str:
    parts = []
    if figure.throughput:
        lopsided = figure.speed < figure.throughput * LOPSIDED
        uploads = f" but uploads at {rate(figure.upload)}" if lopsided else ""
        parts.append(f"reads at {rate(figure.throughput)}{uploads}")
    elif figure.at_most:
        parts.append(f"carries at most {rate(figure.at_most)}")
    if figure.rtt:
        parts.append(f"has a round trip of {seconds(figure.rtt)}")
    return " and ".join(parts)


def _telling_path(known: tuple[PathFigure, ...]) -> str:
    figure = slowest(known)
    if figure is None:
        return "path is not measured yet"
    if all(each.throughput or each is figure for each in known):
        return f"slowest path, to {figure.host}, {_describe(figure)}"
    return f"path to {figure.host} {_describe(figure)}"


def _remote(state: State, tier: Tier | None, waiting_for: str, rules: Rules) -> Condition:
    identity, topology, proven = state.node.identity, state.pool.topology, state.pool.tier_state.tier
    conflict = f"; the hypervisor is unknown: {identity.conflict}" if identity.conflict else ""
    if tier is None:
        message = f"There is no tier yet: it waits for {waiting_for or 'the pause to end'}{conflict}"
        return Condition(REMOTE, Status.UNKNOWN, NO_EVIDENCE, message)
    path = _telling_path(state.pool.figures)
    if tier is not proven:
        message = f"The evidence says {proven or 'nothing yet'}, and the {path}"
    elif tier is topology.tier:
        here = identity.hypervisor.name if identity.hypervisor else "?"
        where = "This node runs OSDs" if topology.own_hosts else f"Hypervisor {here} also runs storage"
        share = "at least 1" if topology.cohosted_unsure else len(topology.cohosted_hosts)
        names = "" if topology.cohosted_unsure else f": {listed(topology.cohosted_hosts)}"
        message = f"{where} ({share} of {topology.host_count} OSD hosts local{names}); the {path}"
    else:
        message = (
            f"The {path}; the thresholds are {rate(rules.min_throughput)} and {seconds(rules.max_latency)}"
        )
        message += _shared_link(state.pool.tier_state) if tier is Tier.NETWORK else ""
    status = Status.TRUE if tier is Tier.REMOTE else Status.FALSE
    waiting = f"; a new verdict waits for {waiting_for}" if waiting_for else ""
    return Condition(REMOTE, status, TIER_REASONS[tier], message + waiting + conflict)


def _shared_link(tier_state: TierState) -> str:
    """Why a node with a slow path is not remote."""
    slow = [
        host for host, host_speed in tier_state.speeds.items() if host_speed.speed_class is SpeedClass.SLOW
    ]
    fast = [
        host
        for host, host_speed in tier_state.speeds.items()
        if host_speed.speed_class not in (None, SpeedClass.SLOW)
    ]
    if not (slow and fast):
        return ""
    return f"; no place is nearer, since the slow link lies between OSD hosts {fast[0]} and {listed(slow)}"


def _degraded(pool: PoolState, degradations: tuple[Degradation, ...]) -> Condition:
    if degradations:
        return Condition(DEGRADED, Status.TRUE, degradations[0].symptom, degradations[0].message)
    if not pool.health.known and not pool.health.degradations:
        return Condition(
            DEGRADED, Status.UNKNOWN, NO_EVIDENCE, "The path has not been shown healthy or faulty yet"
        )
    rtts = [figure.rtt for figure in pool.figures if figure.rtt]
    within = f", within {seconds(max(rtts))}" if rtts else ""
    return Condition(
        DEGRADED, Status.FALSE, "PathHealthy", f"Every running OSD host that was tried answers{within}"
    )


def _probes(pool: PoolState, evidence: Evidence) -> Condition:
    if fault := pool.storage.fault:
        return Condition(PROBE_FAILED, Status.TRUE, fault.cause, fault.message)
    if not pool.storage.probes_known:
        message = (
            "fio has not read from Ceph yet" if evidence.has_key else "fio does not run without a Ceph key"
        )
        return Condition(PROBE_FAILED, Status.UNKNOWN, NO_EVIDENCE, message)
    latencies = [figure.latency for figure in pool.figures if figure.latency]
    within = f", and a 4k read takes at most {seconds(max(latencies))}" if latencies else ""
    return Condition(PROBE_FAILED, Status.FALSE, "ProbesWorking", f"fio reads the probe image{within}")
