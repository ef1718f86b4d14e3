"""Is this node's path degraded? Quick to worsen, slow to recover."""

import zlib
from dataclasses import dataclass, replace

from agent.policy import reach, speed
from agent.policy.inputs import NEAR, Evidence, Path, Rules, Symptom
from agent.policy.outputs import State, Trouble
from agent.policy.speed import Speed
from agent.policy.units import percent, rate, seconds
from probes.results import Endpoint


@dataclass(frozen=True)
class Finding:
    symptom: Symptom
    path: Path
    message: str
    at: float  # the path was still bad at this time, or later


def findings(state: State, evidence: Evidence, rules: Rules) -> list[Finding]:
    """What is wrong right now, the gravest first."""
    found = [f for path in evidence.paths if path.up and (f := _unreachable(evidence, path, rules))]
    if state.tier in NEAR and not state.placing:
        paths = speed.judged(evidence, state)
        slow = [f for path in paths if (f := _slow(state, path, rules))]
        if not state.near_unsure or len(slow) == len(paths):
            found += slow
    accused = state.trouble.host if state.trouble else None
    return sorted(found, key=lambda f: (list(Symptom).index(f.symptom), f.path.host != accused))


def _unreachable(evidence: Evidence, path: Path, rules: Rules) -> Finding | None:
    symptom = reach.symptom(evidence, path, rules)
    if symptom is None:
        return None
    last = path.checks[-1]
    where = f"OSD host {path.host} ({last.endpoint})"
    if symptom is Symptom.UNREACHABLE:
        what = "answers pings but no connection" if last.rtt else "answers neither pings nor connections"
        return Finding(symptom, path, f"{where} {what}", last.until)
    if symptom is Symptom.PACKET_LOSS:
        message = f"{where} loses {percent(last.loss)} of pings, over the {percent(rules.max_loss)} allowed"
    else:
        mtu = f" (MTU {path.link.mtu} on {path.link.interface})" if path.link else ""
        message = f"{where} answers small pings, but full-size packets{mtu} vanish"
    return Finding(symptom, path, message, last.at)


def _slow(state: State, path: Path, rules: Rules) -> Finding | None:
    if speed.latency(path, state, rules) is Speed.SLOW:
        check, rtt = speed.timed_checks(path, state)[-1]
        message = (
            f"The round trip to OSD host {path.host} is {seconds(rtt)}, over {seconds(rules.max_latency)}"
        )
        return Finding(Symptom.HIGH_LATENCY, path, message, check.at)
    if speed.throughput(path, state, rules) is Speed.SLOW and not reach.in_doubt(path, rules):
        _, slow = speed.slow_run(path, state, rules)
        best = max(read.total for read in slow)
        message = f"OSD host {path.host} reads at {rate(best)}, under {rate(rules.min_throughput)}"
        return Finding(Symptom.LOW_THROUGHPUT, path, message, slow[-1].at)
    return None


def assess(state: State, evidence: Evidence, found: list[Finding], rules: Rules, now: float) -> State:
    if any(path.up and reach.in_doubt(path, rules) for path in evidence.paths):
        state = replace(state, path_bad_at=now)
    if found:
        return replace(state, trouble=_worsen(state.trouble, found[0], evidence.node, now))
    if state.trouble:
        state = replace(state, trouble=_recover(state, state.trouble, evidence, rules, now))
    return replace(state, path_known=state.path_known or _shown_healthy(state, evidence, rules))


def _worsen(old: Trouble | None, finding: Finding, node: str, now: float) -> Trouble:
    path = finding.path
    endpoint = path.checks[-1].endpoint if path.checks else Endpoint(path.address, 0)
    same = old and (old.symptom, old.host) == (finding.symptom, path.host)
    # A relapse needs a new witness: the last one may have spoken while all was well.
    if old and same and (old.confirmed or old.clear_since is None):
        return replace(old, message=finding.message, clear_since=None)
    incident = f"{zlib.crc32(f'{node} {path.host} {finding.symptom} {now}'.encode()):08x}"
    confirmed = bool(old and old.confirmed)
    return Trouble(incident, finding.symptom, path.host, endpoint, finding.message, now, confirmed=confirmed)


def _recover(state: State, trouble: Trouble, evidence: Evidence, rules: Rules, now: float) -> Trouble | None:
    if not evidence.paths:
        return trouble
    scope = speed.judged(evidence, state) if trouble.symptom.is_slowness else evidence.paths
    path = next((path for path in scope if path.host == trouble.host and path.up), None)
    if path is None:
        return None  # Ceph has marked the host down or dropped it, so it was not this node's fault
    if trouble.symptom is Symptom.LOW_THROUGHPUT and speed.throughput(path, state, rules) is Speed.OSD_SLOW:
        return None
    good_at = _good_at(state, trouble, path, rules)
    if good_at is None:
        return replace(trouble, clear_since=None)
    if trouble.since < state.moved_at:
        return None
    since = now if trouble.clear_since is None else trouble.clear_since
    # Pings go on all the time. Throughput is not watched so, and is measured again when the wait is over.
    observed = good_at if trouble.symptom is Symptom.LOW_THROUGHPUT else now
    return None if observed >= since + rules.recovery_delay else replace(trouble, clear_since=since)


def _good_at(state: State, trouble: Trouble, path: Path, rules: Rules) -> float | None:
    """When the path was last seen free of this symptom, if that is the latest that is known."""
    if not reach.is_sound(path, rules) or (trouble.symptom.is_slowness and state.placing):
        return None
    if trouble.symptom is Symptom.LOW_THROUGHPUT:
        return path.reads[-1].at if speed.throughput(path, state, rules) is Speed.FAST else None
    if trouble.symptom is Symptom.HIGH_LATENCY and speed.latency(path, state, rules) is not Speed.FAST:
        return None
    return path.checks[-1].at


def _shown_healthy(state: State, evidence: Evidence, rules: Rules) -> bool:
    paths = speed.sample(evidence, state)
    if state.tier is None or not paths or not all(reach.is_sound(path, rules) for path in paths):
        return False
    if state.tier not in NEAR:
        return True
    judged = {path.host for path in speed.judged(evidence, state)}
    settled = [
        speed.latency(path, state, rules) is not Speed.SUSPECT
        and (
            not reach.can_read(evidence, path)
            or bool(path.failed_reads)
            or speed.throughput(path, state, rules) in (Speed.FAST, Speed.OSD_SLOW)
        )
        for path in paths
        if path.host in judged
    ]
    return any(settled) if state.near_unsure else all(settled)
