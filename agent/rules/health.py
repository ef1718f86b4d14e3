"""Is this node's path degraded, and has that earned a taint? Quick to worsen, slow to recover.

Each symptom on the path to each OSD host goes through this state machine by itself, so no fault inherits
another's witness. docs/tiers.md draws it.
"""

import math
import zlib
from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from agent.rules import signs, witness
from agent.rules.clock import NEVER, Clock
from agent.rules.inputs import Fleet, Rules, Symptom
from agent.rules.signs import Sign
from agent.rules.speed import Reading, Speed
from agent.rules.state import Degradation
from agent.rules.state import HealthPhase as Phase
from probes.results import Endpoint

# A cut hits every host, and each that is followed is pinged without a pause.
MOST_FOLLOWED = 4
# Agents that share a fault confirm it within one ping interval of each other. Waiting that long lets
# them all be counted before the first is tainted.
SETTLE = 1.2
# After a relapse, the taint stays long enough for a witness to be heard.
RELAPSE_GRACE = 5.0
# Traffic has lulls, so slowness is put down to a queue for this long after one was seen.
QUEUE_MEMORY = 120.0


class Cause(Enum):
    QUEUE_SEEN = auto()  # slowness or loss that others' traffic could explain, for less than taints.slowFor
    STILL_CARRIES = auto()  # despite others' traffic, the last read met the threshold
    FAULT_SEEN = auto()  # any other sign
    VOUCHED_FOR = auto()  # a witness found its own path good
    VOUCH_WITHDRAWN = auto()
    STILL_BAD = auto()  # seen again after the witness spoke, and after SETTLE
    TOO_MANY = auto()  # more nodes are degraded than safety.maxDegraded allows
    SEEN_GOOD = auto()
    STAYED_GOOD = auto()  # for recoveryDelay
    MOOT = auto()  # the host is down, gone or slow itself, or the node has been placed anew


class Taint(Enum):
    """What a transition does to the taint."""

    STAYS = auto()
    SET = auto()
    LIFTED = auto()
    LAPSES = auto()  # when the recovery would have ended


class Transition(NamedTuple):
    to: Phase
    taint: Taint = Taint.STAYS
    new_incident: bool = False  # what witnesses have said so far no longer counts


_ACTIVE = (Phase.CONGESTED, Phase.SUSPECTED, Phase.WITNESSED, Phase.CONFIRMED)
TRANSITIONS: Mapping[tuple[Phase, Cause], Transition] = {
    (Phase.HEALTHY, Cause.QUEUE_SEEN): Transition(Phase.CONGESTED, new_incident=True),
    (Phase.HEALTHY, Cause.FAULT_SEEN): Transition(Phase.SUSPECTED, new_incident=True),
    (Phase.CONGESTED, Cause.FAULT_SEEN): Transition(Phase.SUSPECTED, new_incident=True),
    (Phase.SUSPECTED, Cause.QUEUE_SEEN): Transition(Phase.CONGESTED),
    (Phase.SUSPECTED, Cause.VOUCHED_FOR): Transition(Phase.WITNESSED),
    (Phase.WITNESSED, Cause.QUEUE_SEEN): Transition(Phase.CONGESTED),
    (Phase.WITNESSED, Cause.VOUCH_WITHDRAWN): Transition(Phase.SUSPECTED),
    (Phase.WITNESSED, Cause.STILL_BAD): Transition(Phase.CONFIRMED, Taint.SET),
    (Phase.WITNESSED, Cause.TOO_MANY): Transition(Phase.SUSPECTED),
    (Phase.CONFIRMED, Cause.STILL_CARRIES): Transition(Phase.CONGESTED, Taint.LIFTED),
    (Phase.CONFIRMED, Cause.TOO_MANY): Transition(Phase.SUSPECTED, Taint.LIFTED, new_incident=True),
    **{(phase, Cause.SEEN_GOOD): Transition(Phase.RECOVERING) for phase in _ACTIVE},
    (Phase.RECOVERING, Cause.QUEUE_SEEN): Transition(Phase.CONGESTED, Taint.LAPSES, new_incident=True),
    (Phase.RECOVERING, Cause.FAULT_SEEN): Transition(Phase.SUSPECTED, Taint.LAPSES, new_incident=True),
    (Phase.RECOVERING, Cause.STAYED_GOOD): Transition(Phase.HEALTHY),
    **{(phase, Cause.MOOT): Transition(Phase.HEALTHY) for phase in (*_ACTIVE, Phase.RECOVERING)},
}


class Scene(NamedTuple):
    """Everything that a degradation's next step depends on."""

    node: str
    signs: Mapping[tuple[str, Symptom], Sign]
    readings: Mapping[str, Reading]
    held: list[str]  # the hosts to which slowness is a fault
    reopened: list[str]  # those whose proof is being renewed, and for which the old verdict stands meanwhile
    fleet: Fleet
    others_changed_at: float
    rules: Rules
    clock: Clock


def too_many(fleet: Fleet, rules: Rules) -> bool:
    return fleet.others_degraded + 1 > max(1, math.floor(fleet.nodes * rules.max_degraded + 1e-9))


def advance(old: tuple[Degradation, ...], scene: Scene) -> tuple[Degradation, ...]:
    """The degradations after this step, the one to publish first."""
    now, followed = scene.clock.now, {(each.host, each.symptom) for each in old}
    new = [
        Degradation(host, symptom, Phase.HEALTHY, "", Endpoint(sign.path.address, 0), "", now, now)
        for (host, symptom), sign in scene.signs.items()
        if (host, symptom) not in followed
    ]
    stepped = [found for each in (*old, *new) if (found := _run(each, scene)).phase is not Phase.HEALTHY]
    return tuple(sorted(stepped, key=_precedence)[:MOST_FOLLOWED])


def _precedence(each: Degradation) -> tuple[object, ...]:
    closes, recovering = each.tainted and not each.others_traffic, each.phase is Phase.RECOVERING
    return not closes, not each.tainted, recovering, list(Symptom).index(each.symptom), each.began_at


def _blamed(each: Degradation, sign: Sign) -> Degradation:
    """Decide whether it is others' traffic. Without a move, only a queue makes a round trip longer."""
    queue_seen_at = max(each.queue_seen_at, sign.at if sign.queue_seen else NEVER)
    queued = each.symptom is Symptom.HIGH_LATENCY or sign.at <= queue_seen_at + QUEUE_MEMORY
    # A link that has proved slow or lossy by itself is no better for being full too.
    proven = each.tainted and not each.others_traffic and each.symptom is not Symptom.HIGH_LATENCY
    return each._replace(queue_seen_at=queue_seen_at, others_traffic=queued and not proven)


def _run(each: Degradation, scene: Scene) -> Degradation:
    if sign := scene.signs.get((each.host, each.symptom)):
        endpoint = sign.path.checks[-1].endpoint if sign.path.checks else each.endpoint
        # A witness is told the address once, and must not be asked for another under the same id.
        keeps = each.phase not in (Phase.HEALTHY, Phase.RECOVERING) and each.endpoint in sign.path.known
        each = _blamed(each, sign)._replace(
            message=sign.message, seen_at=sign.at, endpoint=each.endpoint if keeps else endpoint
        )
    for cause in _causes(each, sign, scene):
        if transition := TRANSITIONS.get((each.phase, cause)):
            each = _follow(each, transition, scene)
            break
    if each.tainted and scene.clock.reached(each.tainted_until):
        return each._replace(tainted_until=NEVER)
    return each


def _follow(each: Degradation, transition: Transition, scene: Scene) -> Degradation:
    now = scene.clock.now
    lapse = min(each.tainted_until, max(each.phase_since + scene.rules.recovery_delay, now + RELAPSE_GRACE))
    until = {Taint.STAYS: each.tainted_until, Taint.SET: math.inf, Taint.LIFTED: NEVER, Taint.LAPSES: lapse}
    incident = f"{zlib.crc32(f'{scene.node} {each.host} {each.symptom} {now}'.encode()):08x}"
    return each._replace(
        phase=transition.to,
        phase_since=now,
        tainted_until=until[transition.taint],
        id=incident if transition.new_incident else each.id,
    )


def _causes(each: Degradation, sign: Sign | None, scene: Scene) -> list[Cause]:
    """What holds for it now. The first that has a transition from its phase is followed."""
    reading = scene.readings.get(each.host)
    if reading and _is_moot(each, reading, scene):
        return [Cause.MOOT]
    crowd = [Cause.TOO_MANY] if too_many(scene.fleet, scene.rules) else []
    if sign is None:
        return (_without_sign(each, reading, scene) or crowd) if reading else [Cause.MOOT]
    if reading and each.others_traffic:
        if reading.carries:
            return [Cause.QUEUE_SEEN, Cause.STILL_CARRIES]
        if reading.last_read_at < each.began_at + scene.rules.slow_for:
            return [Cause.QUEUE_SEEN, *crowd]
    if crowd or each.phase not in (Phase.SUSPECTED, Phase.WITNESSED):
        return [Cause.FAULT_SEEN, *crowd]
    if not witness.is_vouched_for(each, scene.fleet, scene.others_changed_at, scene.clock):
        return [Cause.VOUCH_WITHDRAWN]
    again = sign.at > each.phase_since and scene.fleet.counted and scene.clock.reached(each.began_at + SETTLE)
    return [Cause.VOUCHED_FOR, *[Cause.STILL_BAD] * again]


def _is_moot(each: Degradation, reading: Reading, scene: Scene) -> bool:
    if not each.symptom.is_slowness:
        return False
    if each.symptom is Symptom.LOW_THROUGHPUT and reading.throughput is Speed.OSD_SLOW:
        return True
    return each.host not in scene.held and each.host not in scene.reopened


def _without_sign(each: Degradation, reading: Reading, scene: Scene) -> list[Cause]:
    rules, clock = scene.rules, scene.clock
    good_at = signs.good_at(each.symptom, reading, rules)
    if good_at is None:
        # A queue that can no longer be seen has proved nothing, and must not go on counting towards a taint.
        faded = each.phase is Phase.CONGESTED and not each.tainted and reading.throughput is not Speed.UNKNOWN
        return (
            [Cause.MOOT]
            if faded and clock.reached(each.seen_at + max(rules.recovery_delay, RELAPSE_GRACE))
            else []
        )
    if each.began_at <= reading.valid_from <= good_at:
        return [Cause.MOOT]  # it was a fault of the old place
    # Pings go on all the time. Throughput is not watched so, and is measured again when the wait is over.
    end = each.phase_since + rules.recovery_delay
    if each.phase is not Phase.RECOVERING:
        return [Cause.SEEN_GOOD]
    lasted = good_at >= end if each.symptom is Symptom.LOW_THROUGHPUT else clock.reached(end)
    return [Cause.STAYED_GOOD] if lasted else []


def held_back(each: Degradation, fleet: Fleet, rules: Rules) -> str:
    """Why a degradation has no taint."""
    if each.phase is Phase.RECOVERING:
        return "the path is recovering"
    if each.phase is Phase.CONGESTED:
        return "it may be others' traffic, and has not held reads under the threshold for taints.slowFor"
    if each.phase is Phase.WITNESSED:
        return "the fault is being confirmed once more"
    if too_many(fleet, rules) and any(each.id in peer.witnessed_incidents for peer in fleet.peers):
        return "more nodes are degraded than safety.maxDegraded allows"
    return f"no other agent has shown that its own path to {each.host} is good"
