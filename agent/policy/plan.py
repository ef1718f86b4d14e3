"""What to measure next, so that expensive probes run only when a verdict hangs on them."""

from agent.policy import reach, speed, witness
from agent.policy.inputs import Evidence, Incident, Path, Rules, Symptom, Tier
from agent.policy.outputs import NEVER, Plan, State, Trouble, Want
from agent.policy.speed import Speed
from probes.results import Banner, Bound, Read


def plan(
    state: State, evidence: Evidence, cases: list[tuple[Incident, Path]], rules: Rules, roster: bool
) -> Plan:
    sampled = speed.sample(evidence, state)
    judged = tuple(path.host for path in speed.judged(evidence, state))
    chosen = {path.host for path in sampled}
    accused = [state.trouble.host] if state.trouble else []
    rest = [p for p in evidence.paths if p.up and p.host not in chosen and (p.checks or p.host in accused)]
    checks, trains, reads = {}, {}, {}
    for path in sampled + rest:
        standing = path.host in chosen or path.host in accused
        if standing and not (path.checks and path.checks[-1].at >= state.moved_at):
            checks[path.host] = Want(state.moved_at)
        if path.host in judged and not path.own and (want := _train(state, path, standing, rules)):
            trains[path.host] = want
        if _may_read(evidence, path) and (want := _read(state, path, standing, path.host in judged, rules)):
            reads[path.host] = want
    if state.fault and not reads and (usable := [p.host for p in sampled if _may_read(evidence, p)]):
        reads[usable[0]] = Want()  # to learn when the fault has passed

    for incident, path in sorted(cases, key=lambda case: case[0].seen_at):
        if incident.id not in state.vouches:
            _summon(incident, path, evidence, checks, reads)

    doubted = [path.host for path in sampled + rest if _unwell(path, rules)]
    watch = tuple(dict.fromkeys([*accused, *checks, *doubted[:3], *state.near[:2]]))
    return Plan(watch, judged, checks, trains, reads, roster)


def _summon(
    incident: Incident, path: Path, evidence: Evidence, checks: dict[str, Want], reads: dict[str, Want]
) -> None:
    burst = witness.needs_burst(incident)
    if not any(
        check.at >= incident.seen_at
        and check.endpoint.address == incident.endpoint.address
        and check.thorough >= burst
        for check in path.checks
    ):
        checks[path.host] = Want(incident.seen_at, thorough=burst, endpoint=incident.endpoint)
    read_since = any(read.at >= incident.seen_at for read in path.reads)
    if incident.symptom is Symptom.LOW_THROUGHPUT and _may_read(evidence, path) and not read_since:
        reads[path.host] = Want(incident.seen_at, urgent=True)


def _unwell(path: Path, rules: Rules) -> bool:
    return reach.in_doubt(path, rules) or bool(path.checks and path.checks[-1].banner is not Banner.ANSWERED)


def _may_read(evidence: Evidence, path: Path) -> bool:
    answering = not path.checks or path.checks[-1].banner is Banner.ANSWERED
    return answering and reach.can_read(evidence, path)


def _train(state: State, path: Path, standing: bool, rules: Rules) -> Want | None:
    """Large pings go first while the tier is open, and after each slow read to tell link from OSD."""
    reads, slow = speed.slow_run(path, state, rules)
    # After a recovery too, since the next slowdown is noticed by comparing with the last bound.
    recovered = len(reads) > 1 and not slow and reads[-2].total < reads[-1].total / 2
    if recovered or (slow and speed.throughput(path, state, rules) is Speed.SUSPECT):
        after = reads[-1].at
    elif state.placing and standing:
        after = state.moved_at
    else:
        return None
    return Want(after) if path.bound is None or path.bound.at < after else None


def _read(state: State, path: Path, standing: bool, judged: bool, rules: Rules) -> Want | None:
    since = speed.valid_from(state, path.host)
    rate = speed.throughput(path, state, rules)
    reads, slow = speed.slow_run(path, state, rules)
    last = reads[-1].at if reads else NEVER
    alone = bool(state.placing and state.placing.alone)
    if path.full_size_lost_at is not None and last < path.full_size_lost_at:
        return Want(path.full_size_lost_at, urgent=True)
    if not reads:
        return Want(since, urgent=alone, cold=alone) if standing else None
    if path.failed_reads or (reads[-1].latency is None and not state.placing):
        return Want()
    if not judged:
        return None
    if path.bound and path.bound.at > last and _contradicts(path.bound, rate, slow, rules):
        return Want(path.bound.at, urgent=not slow)
    trouble = state.trouble
    if trouble and trouble.host == path.host and trouble.symptom is Symptom.LOW_THROUGHPUT:
        return _while_degraded(trouble, last, rules)
    if state.tier is Tier.REMOTE and not state.placing and rate is Speed.SLOW:
        # Where fio alone made it remote, a later turn gives a second opinion.
        return Want() if len(slow) == speed.CONFIRMING_READS else None
    if rate is Speed.SUSPECT:
        return Want(urgent=alone)
    return Want() if rate is Speed.OSD_SLOW or (rate is Speed.SLOW and not state.placing) else None


def _contradicts(bound: Bound, rate: Speed, slow: list[Read], rules: Rules) -> bool:
    """Whether large pings hint that the path is no longer as fio last found it."""
    if slow:
        return len(slow) >= speed.CONFIRMING_READS and bound.rate > speed.SHAPER_FACTOR * 1.5 * slow[-1].own
    return rate is Speed.BOUNDED or bound.rate < speed.SHAPER_FACTOR * rules.min_throughput


def _while_degraded(trouble: Trouble, last_read: float, rules: Rules) -> Want:
    if trouble.clear_since is not None:
        return Want(trouble.clear_since + rules.recovery_delay, urgent=True)
    if not trouble.confirmed and trouble.witnessed_at is not None and last_read <= trouble.witnessed_at:
        return Want(trouble.witnessed_at, urgent=True)
    return Want()
