"""What is wrong with this node's paths right now, and what is seen to be right again."""

from collections.abc import Mapping
from typing import NamedTuple, assert_never

from agent.rules import nearer, reach
from agent.rules.deadlines import Deadlines
from agent.rules.inputs import Evidence, Fleet, Path, Rules, Symptom
from agent.rules.nearness import Tier
from agent.rules.speed import Reading, Speed
from agent.rules.state import OsdTopology, SpeedClass, TierState
from agent.rules.units import percent, rate, seconds
from probes.results import Check

# A queue that has kept a path from being proven for this long is reported.
QUEUE_REPORTED_AFTER = 30.0


class ObservedFault(NamedTuple):
    """A symptom that the latest measurements show on one path. health.py decides what it earns."""

    symptom: Symptom
    path: Path
    message: str
    at: float  # the path was still bad at this time, or later
    queue_seen: bool = False  # the round trip varies, as it does only behind a queue


def held_to_speed(tier_state: TierState, topology: OsdTopology, fleet: Fleet, clock: Deadlines) -> list[str]:
    """The hosts to which slowness is a fault. To any other it only tells where this node is."""
    if topology.tier:
        return list(topology.cohosted_hosts)
    if tier_state.tier is Tier.REMOTE:
        return []
    speeds, reached = tier_state.speeds, nearer.hosts_reached(fleet)
    fast = [host for host, each in speeds.items() if each.current is SpeedClass.FAST]
    queued = [
        host
        for host, each in speeds.items()
        if each.clouded_since is not None and clock.reached(each.clouded_since + QUEUE_REPORTED_AFTER)
    ]
    # A link that is slow between the OSD hosts queues under any load, and that is no fault of this node.
    return fast + [host for host in queued if nearer.is_nearer_elsewhere(host, fast, reached)]


def find(
    readings: Mapping[str, Reading],
    held: list[str],
    topology: OsdTopology,
    evidence: Evidence,
    rules: Rules,
    clock: Deadlines,
) -> dict[tuple[str, Symptom], ObservedFault]:
    signs = [observed for each in readings.values() if (observed := _of_reach(each, evidence, rules, clock))]
    judged = [readings[host] for host in held if host in readings]
    slow = [observed for each in judged if (observed := _of_speed(each, rules))]
    if not topology.cohosted_unsure or len(slow) == len(judged):
        signs += slow
    return {(observed.path.host, observed.symptom): observed for observed in signs}


def _of_reach(reading: Reading, evidence: Evidence, rules: Rules, clock: Deadlines) -> ObservedFault | None:
    path = reading.path
    symptom = reach.symptom(evidence, path, rules, clock)
    if symptom is None:
        return None
    last = path.checks[-1]
    where = f"OSD host {path.host} ({last.endpoint})"
    if symptom is Symptom.UNREACHABLE:
        what = "answers pings but no connection" if last.rtt else "answers neither pings nor connections"
        return ObservedFault(symptom, path, f"{where} {what}", last.until)
    if symptom is Symptom.PACKET_LOSS:
        message = f"{where} loses {percent(last.loss)} of pings, over the {percent(rules.max_loss)} allowed"
        # A full queue drops packets, and delays those that it keeps.
        queued = reach.is_late(last.rtt, rules) or reach.is_jittery(last, rules)
        return ObservedFault(symptom, path, message, last.at, queue_seen=queued)
    mtu = f" (MTU {path.link.mtu} on {path.link.interface})" if path.link else ""
    return ObservedFault(
        symptom, path, f"{where} answers small pings, but full-size packets{mtu} vanish", last.at
    )


def _of_speed(reading: Reading, rules: Rules) -> ObservedFault | None:
    path = reading.path
    if reading.latency is Speed.SLOW:
        check = reading.timed_checks[-1]
        took, limit = seconds(check.rtt), seconds(rules.max_latency)
        message = f"The round trip to OSD host {path.host} is {took}, over {limit}"
        return ObservedFault(Symptom.HIGH_LATENCY, path, message, check.at, queue_seen=reading.crowded)
    if reading.throughput is not Speed.SLOW or reach.in_doubt(path, rules):
        return None
    last = reading.reads[-1]
    how = "reads" if last.slower.most == last.download.most else "takes uploads"
    message = f"OSD host {path.host} {how} at {rate(last.slower.most)}, under {rate(rules.min_throughput)}"
    queued = reading.crowded or reading.queued
    return ObservedFault(Symptom.LOW_THROUGHPUT, path, message, last.at, queue_seen=queued)


def good_at(symptom: Symptom, reading: Reading, rules: Rules) -> float | None:
    """When the path was last seen free of this symptom, if that is the latest that is known."""
    path = reading.path
    match symptom:
        case Symptom.LOW_THROUGHPUT:
            return reading.last_read_at if reading.carries else None
        case Symptom.HIGH_LATENCY:
            return reading.timed_checks[-1].at if reading.latency is Speed.FAST else None
        case Symptom.UNREACHABLE | Symptom.PACKET_LOSS | Symptom.MTU_BLACK_HOLE:
            return path.checks[-1].at if reach.is_free_of(symptom, path, rules) else None
        case _:
            assert_never(symptom)


def is_ruled_out(symptom: Symptom, check: Check, reading: Reading, since: float, rules: Rules) -> bool:
    """Whether a witness's own path lacks another node's symptom, given a check that the OSD answered."""
    match symptom:
        case Symptom.UNREACHABLE:
            return True
        case Symptom.PACKET_LOSS:
            return check.loss is not None and check.loss <= rules.max_loss / 2
        case Symptom.MTU_BLACK_HOLE:
            return check.full_size is True
        case Symptom.HIGH_LATENCY:
            return check.rtt is not None and not reach.is_late(check.rtt, rules)
        case Symptom.LOW_THROUGHPUT:
            return (
                reading.carries and reading.throughput is not Speed.OSD_SLOW and reading.last_read_at >= since
            )
        case _:
            assert_never(symptom)


def shown_healthy(
    deciding: list[Reading], held: list[str], topology: OsdTopology, evidence: Evidence, rules: Rules
) -> bool:
    if not deciding or not all(reach.is_sound(each.path, rules) for each in deciding):
        return False
    settled = [
        each.latency is not Speed.SUSPECT
        and (
            not reach.may_check(evidence, each.path)
            or bool(each.path.failed_checks)
            or each.throughput in (Speed.FAST, Speed.UNCLEAR, Speed.LOADED, Speed.OSD_SLOW)
        )
        for each in deciding
        if each.path.host in held
    ]
    return any(settled) if topology.cohosted_unsure else all(settled)
