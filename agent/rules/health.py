"""Is this node's path degraded, and has that earned a taint? Quick to worsen, slow to recover.

Each symptom on the path to each OSD host goes through this state machine by itself, so no fault inherits
another's witness. docs/tiers.md draws it.
"""

import math
import zlib
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from agent.rules import faults, witness
from agent.rules.deadlines import NEVER, Deadlines
from agent.rules.faults import ObservedFault
from agent.rules.inputs import Fleet, Rules, Symptom
from agent.rules.speed import Reading, Speed
from agent.rules.state import Degradation
from agent.rules.state import HealthPhase as Phase
from probes.results import Endpoint

# A cut hits every host, and each that is followed is pinged without a pause.
MAX_FOLLOWED = 4
# Agents that share a fault confirm it within one ping interval of each other. Waiting that long lets
# them all be counted before the first is tainted.
SETTLE = 1.2
# After a relapse, the taint stays long enough for a witness to be heard.
RELAPSE_GRACE = 5.0
# Traffic has lulls, so slowness is put down to a queue for this long after one was seen.
QUEUE_MEMORY = 120.0


class HealthCause(Enum):
    """What can move a degradation from one phase to another."""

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


class TaintChange(Enum):
    """What a transition does to the taint."""

    STAYS = auto()
    SET = auto()
    LIFTED = auto()
    LAPSES = auto()  # when the recovery would have ended


class HealthTransition(NamedTuple):
    """One arrow of the path health diagram in docs/tiers.md."""

    to: Phase
    taint: TaintChange = TaintChange.STAYS
    new_incident: bool = False  # what witnesses have said so far no longer counts


_ACTIVE = (Phase.CONGESTED, Phase.SUSPECTED, Phase.WITNESSED, Phase.CONFIRMED)
TRANSITIONS: Mapping[tuple[Phase, HealthCause], HealthTransition] = {
    (Phase.HEALTHY, HealthCause.QUEUE_SEEN): HealthTransition(Phase.CONGESTED, new_incident=True),
    (Phase.HEALTHY, HealthCause.FAULT_SEEN): HealthTransition(Phase.SUSPECTED, new_incident=True),
    (Phase.CONGESTED, HealthCause.FAULT_SEEN): HealthTransition(Phase.SUSPECTED, new_incident=True),
    (Phase.SUSPECTED, HealthCause.QUEUE_SEEN): HealthTransition(Phase.CONGESTED),
    (Phase.SUSPECTED, HealthCause.VOUCHED_FOR): HealthTransition(Phase.WITNESSED),
    (Phase.WITNESSED, HealthCause.QUEUE_SEEN): HealthTransition(Phase.CONGESTED),
    (Phase.WITNESSED, HealthCause.VOUCH_WITHDRAWN): HealthTransition(Phase.SUSPECTED),
    (Phase.WITNESSED, HealthCause.STILL_BAD): HealthTransition(Phase.CONFIRMED, TaintChange.SET),
    (Phase.WITNESSED, HealthCause.TOO_MANY): HealthTransition(Phase.SUSPECTED),
    (Phase.CONFIRMED, HealthCause.STILL_CARRIES): HealthTransition(Phase.CONGESTED, TaintChange.LIFTED),
    (Phase.CONFIRMED, HealthCause.TOO_MANY): HealthTransition(
        Phase.SUSPECTED, TaintChange.LIFTED, new_incident=True
    ),
    **{(phase, HealthCause.SEEN_GOOD): HealthTransition(Phase.RECOVERING) for phase in _ACTIVE},
    (Phase.RECOVERING, HealthCause.QUEUE_SEEN): HealthTransition(
        Phase.CONGESTED, TaintChange.LAPSES, new_incident=True
    ),
    (Phase.RECOVERING, HealthCause.FAULT_SEEN): HealthTransition(
        Phase.SUSPECTED, TaintChange.LAPSES, new_incident=True
    ),
    (Phase.RECOVERING, HealthCause.STAYED_GOOD): HealthTransition(Phase.HEALTHY),
    **{(phase, HealthCause.MOOT): HealthTransition(Phase.HEALTHY) for phase in (*_ACTIVE, Phase.RECOVERING)},
}


class HealthInputs(NamedTuple):
    """Everything that a degradation's next step depends on."""

    node: str
    fleet: Fleet
    others_changed_at: float  # When the number of other degraded nodes last changed.
    rules: Rules
    clock: Deadlines
    observed: Mapping[tuple[str, Symptom], ObservedFault] = {}  # By OSD host and symptom.
    readings: Mapping[str, Reading] = {}
    held: Sequence[str] = ()  # The hosts to which slowness is a fault.
    reopened: Sequence[
        str
    ] = ()  # The hosts whose speed is being shown again, and whose faults stand meanwhile.


def too_many(fleet: Fleet, rules: Rules) -> bool:
    return fleet.others_degraded + 1 > max(1, math.floor(fleet.nodes * rules.max_degraded + 1e-9))


def advance(old: tuple[Degradation, ...], inputs: HealthInputs) -> tuple[Degradation, ...]:
    """The degradations after this step, the one to publish first."""
    followed = {(each.host, each.symptom) for each in old}
    new = [_begin(each, inputs.clock.now) for key, each in inputs.observed.items() if key not in followed]
    stepped = (_run(each, inputs) for each in (*old, *new))
    lasting = [each for each in stepped if each.phase is not Phase.HEALTHY]
    return tuple(sorted(lasting, key=_precedence)[:MAX_FOLLOWED])


def _begin(observed: ObservedFault, now: float) -> Degradation:
    """A fault before its first step, which gives it an id, a port and a message."""
    return Degradation(
        host=observed.path.host,
        symptom=observed.symptom,
        phase=Phase.HEALTHY,
        id="",
        endpoint=Endpoint(observed.path.address, port=0),
        message="",
        began_at=now,
        phase_since=now,
    )


def without_a_map(each: Degradation, inputs: HealthInputs) -> Degradation:
    """A fault that cannot be measured again stands as it is, but its taint still yields to an outage."""
    transition = TRANSITIONS.get((each.phase, HealthCause.TOO_MANY))
    return _follow(each, transition, inputs) if transition and too_many(inputs.fleet, inputs.rules) else each


def _precedence(each: Degradation) -> tuple[object, ...]:
    """A fault that closes the node sorts first, then one with a soft taint, then the gravest and oldest."""
    closes = each.tainted and not each.others_traffic
    is_recovering = each.phase is Phase.RECOVERING
    return not closes, not each.tainted, is_recovering, list(Symptom).index(each.symptom), each.began_at


def _blamed(each: Degradation, observed: ObservedFault) -> Degradation:
    """Decide whether it is others' traffic. Without a move, only a queue makes a round trip longer."""
    queue_seen_at = max(each.queue_seen_at, observed.at if observed.queue_seen else NEVER)
    queued = each.symptom is Symptom.HIGH_LATENCY or observed.at <= queue_seen_at + QUEUE_MEMORY
    # A link that has proved slow or lossy by itself is no better for being full too.
    proven = each.tainted and not each.others_traffic and each.symptom is not Symptom.HIGH_LATENCY
    return each._replace(queue_seen_at=queue_seen_at, others_traffic=queued and not proven)


def _run(each: Degradation, inputs: HealthInputs) -> Degradation:
    if observed := inputs.observed.get((each.host, each.symptom)):
        endpoint = observed.path.checks[-1].endpoint if observed.path.checks else each.endpoint
        # A witness is told the address once, and must not be asked for another under the same id.
        keeps = each.phase not in (Phase.HEALTHY, Phase.RECOVERING) and each.endpoint in observed.path.known
        each = _blamed(each, observed)._replace(
            message=observed.message, seen_at=observed.at, endpoint=each.endpoint if keeps else endpoint
        )
    for cause in _causes(each, observed, inputs):
        if transition := TRANSITIONS.get((each.phase, cause)):
            each = _follow(each, transition, inputs)
            break
    if each.tainted and inputs.clock.reached(each.tainted_until):
        return each._replace(tainted_until=NEVER)
    return each


def _follow(each: Degradation, transition: HealthTransition, inputs: HealthInputs) -> Degradation:
    now = inputs.clock.now
    lapse = min(each.tainted_until, max(each.phase_since + inputs.rules.recovery_delay, now + RELAPSE_GRACE))
    until = {
        TaintChange.STAYS: each.tainted_until,
        TaintChange.SET: math.inf,
        TaintChange.LIFTED: NEVER,
        TaintChange.LAPSES: lapse,
    }
    incident = f"{zlib.crc32(f'{inputs.node} {each.host} {each.symptom} {now}'.encode()):08x}"
    return each._replace(
        phase=transition.to,
        phase_since=now,
        tainted_until=until[transition.taint],
        id=incident if transition.new_incident else each.id,
    )


def _causes(each: Degradation, observed: ObservedFault | None, inputs: HealthInputs) -> list[HealthCause]:
    """What holds for it now. The first that has a transition from its phase is followed."""
    reading = inputs.readings.get(each.host)
    if reading and _is_moot(each, reading, inputs):
        return [HealthCause.MOOT]
    crowd = [HealthCause.TOO_MANY] if too_many(inputs.fleet, inputs.rules) else []
    if observed is None:
        if reading is None:
            return [HealthCause.MOOT]  # The host is down or gone.
        return _without_sign(each, reading, inputs) or crowd
    if reading and each.others_traffic:
        if reading.carries:
            return [HealthCause.QUEUE_SEEN, HealthCause.STILL_CARRIES]
        if reading.last_read_at < each.began_at + inputs.rules.slow_for:
            return [HealthCause.QUEUE_SEEN, *crowd]
    if crowd or each.phase not in (Phase.SUSPECTED, Phase.WITNESSED):
        return [HealthCause.FAULT_SEEN, *crowd]
    if not witness.is_confirmed_by_a_witness(each, inputs.fleet, inputs.others_changed_at, inputs.clock):
        return [HealthCause.VOUCH_WITHDRAWN]
    again = (
        observed.at > each.phase_since
        and inputs.fleet.counted
        and inputs.clock.reached(each.began_at + SETTLE)
    )
    if again:
        return [HealthCause.VOUCHED_FOR, HealthCause.STILL_BAD]
    return [HealthCause.VOUCHED_FOR]


def _is_moot(each: Degradation, reading: Reading, inputs: HealthInputs) -> bool:
    if not each.symptom.is_slowness:
        return False
    if each.symptom is Symptom.LOW_THROUGHPUT and reading.throughput is Speed.OSD_SLOW:
        return True
    return each.host not in inputs.held and each.host not in inputs.reopened


def _without_sign(each: Degradation, reading: Reading, inputs: HealthInputs) -> list[HealthCause]:
    rules, clock = inputs.rules, inputs.clock
    good_at = faults.good_at(each.symptom, reading, rules)
    if good_at is None:
        # A queue that can no longer be seen has proved nothing, and must not go on counting towards a taint.
        faded = each.phase is Phase.CONGESTED and not each.tainted and reading.throughput is not Speed.UNKNOWN
        if faded and clock.reached(each.seen_at + max(rules.recovery_delay, RELAPSE_GRACE)):
            return [HealthCause.MOOT]
        return []
    if each.began_at <= reading.valid_from <= good_at:
        return [HealthCause.MOOT]  # it was a fault of the old place
    if each.phase is not Phase.RECOVERING:
        return [HealthCause.SEEN_GOOD]
    # Pings go on all the time. Throughput is not watched so, and is measured again when the wait is over.
    end = each.phase_since + rules.recovery_delay
    lasted = good_at >= end if each.symptom is Symptom.LOW_THROUGHPUT else clock.reached(end)
    return [HealthCause.STAYED_GOOD] if lasted else []


def taint_withheld_reason(each: Degradation, fleet: Fleet, rules: Rules) -> str:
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
