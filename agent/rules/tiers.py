"""Where is this node? The state machine that turns moves and proofs into a tier. docs/tiers.md draws it."""

from collections.abc import Collection, Iterator, Mapping
from enum import Enum, auto
from typing import NamedTuple

from agent.rules import host_speeds, links, nearer, reach, sampling
from agent.rules.deadlines import Deadlines
from agent.rules.inputs import Evidence, Fleet, Rules
from agent.rules.nearness import Tier
from agent.rules.speed import Reading, Speed
from agent.rules.state import HostSpeed, OsdTopology, Reassessment, SpeedClass, TierState
from agent.rules.state import TierCause as Cause
from agent.rules.state import TierPhase as Phase


class SpeedChange(Enum):
    """What a transition does to the proofs of the hosts that it concerns."""

    STAND = auto()
    GO_STALE = auto()  # slow still means remote, and fast no longer makes a slowdown a fault
    FALL = auto()


class TierTransition(NamedTuple):
    """One kind of arrow in the placement diagram of docs/tiers.md."""

    cause: Cause
    to: Mapping[Phase, Phase]  # any other phase stays as it is
    speeds: SpeedChange = SpeedChange.STAND
    timeout: float = 0.0  # for a cause that is the passing of time: how long after the phase began


_SETTLE = dict.fromkeys(Phase, Phase.SETTLED)
_REOPEN = dict.fromkeys((Phase.SETTLED, Phase.REOPENED), Phase.REOPENED)
_MOVE = dict.fromkeys((Phase.SETTLED, Phase.REOPENED, Phase.MOVED), Phase.MOVED)
_GIVE_UP = {Phase.MOVED: Phase.OPEN}

TRANSITIONS = {
    transition.cause: transition
    for transition in (
        # Storage is on this node or hypervisor, or each host that decides is proven fast or slow.
        TierTransition(Cause.PROVED, _SETTLE),
        TierTransition(Cause.NODE_MOVED, _MOVE, SpeedChange.FALL),
        TierTransition(Cause.STORAGE_MOVED, _MOVE, SpeedChange.FALL),
        TierTransition(Cause.STORAGE_LEFT, _MOVE, SpeedChange.FALL),
        TierTransition(Cause.STORAGE_ARRIVED, {}, SpeedChange.FALL),
        TierTransition(Cause.SLOW_HOST_GONE, _MOVE),
        TierTransition(Cause.HOST_JOINED, _REOPEN, SpeedChange.GO_STALE),
        TierTransition(Cause.LINK_CHANGED, _REOPEN, SpeedChange.GO_STALE),
        TierTransition(Cause.THRESHOLDS_CHANGED, _REOPEN, SpeedChange.GO_STALE),
        TierTransition(Cause.REASSESSED, _REOPEN, SpeedChange.GO_STALE),
        # The slowness began with a link event, or has lasted for hours with no queue.
        TierTransition(Cause.SLOW_FOR_GOOD, _REOPEN, SpeedChange.GO_STALE),
        # Longer than the blip that a migration itself causes.
        TierTransition(Cause.CANNOT_MEASURE, _GIVE_UP, timeout=10.0),
        # Enough for many speed checks, and for a turn at fio in all but the largest clusters.
        TierTransition(Cause.TIMED_OUT, _GIVE_UP, timeout=300.0),
    )
}
# After these only this node measures, so it need not keep out of the others' way.
SOLITARY = (Cause.NODE_MOVED, Cause.LINK_CHANGED)
# A node that Rook runs OSDs on has an agent, which may name its hypervisor this much later than ours.
CLAIM_TIMEOUT = 120.0


def follow(tier_state: TierState, cause: Cause, hosts: Collection[str], now: float) -> TierState:
    transition, speeds = TRANSITIONS[cause], dict(tier_state.speeds)
    if transition.speeds is not SpeedChange.STAND:
        for host in hosts:
            old = speeds.get(host, HostSpeed())
            kept = old.speed_class if transition.speeds is SpeedChange.GO_STALE else None
            newcomer = cause is Cause.HOST_JOINED
            speeds[host] = HostSpeed(kept, stale=kept is not None, valid_from=now, newcomer=newcomer)
    phase, reassessment = transition.to.get(tier_state.phase), tier_state.reassessment
    if phase or (tier_state.phase is Phase.OPEN and transition.speeds is SpeedChange.FALL):
        reassessment = Reassessment(phase or Phase.OPEN, cause, now)
    tier = None if phase is Phase.OPEN else tier_state.tier
    return tier_state._replace(tier=tier, reassessment=reassessment, speeds=speeds)


def follow_pool(
    tier_state: TierState,
    before: OsdTopology,
    topology: OsdTopology,
    moved: list[str],
    evidence: Evidence,
    now: float,
) -> TierState:
    """Follow the changes in the pool's hosts and in where they are."""
    hosts, known = [path.host for path in evidence.paths], tier_state.speeds
    if tier_state.mapped_at is None or list(known) != hosts:
        first_at = now if tier_state.mapped_at is None else tier_state.mapped_at
        tier_state = tier_state._replace(
            speeds={h: known.get(h, HostSpeed()) for h in hosts}, mapped_at=first_at
        )
    for cause, concerned in _pool_changes(tier_state, before, topology, moved, evidence):
        if concerned:
            tier_state = follow(tier_state, cause, concerned, now)
    return tier_state


def _pool_changes(
    tier_state: TierState, before: OsdTopology, topology: OsdTopology, moved: list[str], evidence: Evidence
) -> Iterator[tuple[Cause, Collection[str]]]:
    speeds = tier_state.speeds
    yield Cause.HOST_JOINED, [p.host for p in evidence.paths if p.returned_at > speeds[p.host].valid_from]
    yield Cause.STORAGE_ARRIVED, set(topology.cohosted_hosts) - set(before.cohosted_hosts)
    yield Cause.STORAGE_MOVED, moved
    # No tier has rested on a proof made beside storage, so a node that it leaves starts without any.
    if tier_state.tier in (Tier.ENABLED, Tier.LOCAL) and not topology.tier:
        moved_away = tier_state.reassessment[:2] == (Phase.MOVED, Cause.NODE_MOVED)
        fresh_news = before.tier or tier_state.phase is not Phase.MOVED
        yield Cause.STORAGE_LEFT, speeds if fresh_news and not moved_away else ()


def settle(
    tier_state: TierState,
    topology: OsdTopology,
    readings: Mapping[str, Reading],
    evidence: Evidence,
    fleet: Fleet,
    knows_hypervisor: bool,
    rules: Rules,
    clock: Deadlines,
) -> tuple[TierState, str]:
    """Weigh the measurements. Also returns what the tier is waiting for."""
    if not evidence.paths:
        return _waiting(tier_state, "Ceph's map", gives_up=True, clock=clock)
    if topology.tier:
        weighed = links.weigh(tier_state.speeds, topology, readings, rules, clock)
        return _settled(tier_state._replace(speeds=weighed), topology.tier, clock), ""
    speeds = {
        host: host_speeds.weigh(old, readings[host], rules, clock) if host in readings else old
        for host, old in tier_state.speeds.items()
    }
    speeds = nearer.follow(tier_state, speeds, readings, fleet, clock.now)
    tier_state = tier_state._replace(speeds=speeds)
    deciding = [readings[host] for host in sampling.ranked(evidence, topology)[: sampling.size(tier_state)]]
    unproven = [each for each in deciding if not _allows_network(each, speeds[each.path.host])]
    far_hosts = nearer.far_hosts(speeds)

    if any(speeds[host].current for host in far_hosts):
        # A host that is yet to be measured may be at storage speed, and then no place is nearer.
        pending = [each for each in unproven if each.path.readable and not _obstacle(each, evidence, rules)]
        if pending and tier_state.tier is not Tier.REMOTE:
            return _waiting(tier_state, _why(pending), gives_up=False, clock=clock)
        if _awaits_identity(tier_state, topology, evidence, fleet, knows_hypervisor, rules, clock):
            return tier_state, "a hypervisor's name, since some OSD host may be on this one"
        return _settled(tier_state, Tier.REMOTE, clock), ""

    # Any far host that is left must be shown slow again. One that is down holds up only a remote tier.
    if stale := [host for host in far_hosts if host in readings or tier_state.tier is Tier.REMOTE]:
        if tier_state.phase is Phase.SETTLED:
            return tier_state, ""
        to_renew = [readings[host] for host in stale if host in readings]
        return tier_state, _first_obstacle(to_renew, evidence, rules) or _why(to_renew)

    if not unproven and any(each.path.readable for each in deciding):
        return _settled(tier_state, Tier.NETWORK, clock), ""

    if tier_state.tier is Tier.REMOTE and tier_state.phase is not Phase.MOVED:
        tier_state = follow(tier_state, Cause.SLOW_HOST_GONE, (), clock.now)
    obstacle = _first_obstacle(unproven, evidence, rules)
    # The tier of another place must not stand for minutes because this node's CPUs are full.
    gives_up = bool(obstacle) or any(each.stays_unclear for each in unproven)
    return _waiting(tier_state, obstacle or _why(unproven), gives_up, clock)


def _first_obstacle(unproven: list[Reading], evidence: Evidence, rules: Rules) -> str:
    """What makes one of these hosts impossible to measure, if anything does."""
    if not unproven:
        return "an OSD host that is up and can be read"
    return next(filter(None, (_obstacle(each, evidence, rules) for each in unproven)), "")


def _waiting(tier_state: TierState, why: str, gives_up: bool, clock: Deadlines) -> tuple[TierState, str]:
    if tier_state.phase is Phase.SETTLED:
        return tier_state, ""  # a node that cannot measure keeps what it last proved
    cause = Cause.CANNOT_MEASURE if gives_up else Cause.TIMED_OUT
    if tier_state.phase is Phase.MOVED and clock.reached(
        tier_state.reassessment.since + TRANSITIONS[cause].timeout
    ):
        tier_state = follow(tier_state, cause, (), clock.now)
    return tier_state, why


def _settled(tier_state: TierState, tier: Tier, clock: Deadlines) -> TierState:
    if (tier_state.tier, tier_state.phase) == (tier, Phase.SETTLED):
        return tier_state
    return follow(tier_state._replace(tier=tier), Cause.PROVED, (), clock.now)


def _allows_network(reading: Reading, shown: HostSpeed) -> bool:
    if shown.current or reading.path.readable:
        return shown.current is not None
    # It leads no object, as with a hybrid pool's slower class, so only pings can have a say.
    return reading.latency is Speed.FAST


def _awaits_identity(
    tier_state: TierState,
    topology: OsdTopology,
    evidence: Evidence,
    fleet: Fleet,
    knows_hypervisor: bool,
    rules: Rules,
    clock: Deadlines,
) -> bool:
    """At a first start, a host that is not slow may be on this very hypervisor."""
    if tier_state.tier is not None or tier_state.mapped_at is None:
        return False
    waits = []
    for path in evidence.paths:
        is_slow = tier_state.speeds[path.host].speed_class is SpeedClass.SLOW
        is_elsewhere = knows_hypervisor and path.host in topology.hypervisor_by_osd_host
        if not is_slow and not is_elsewhere:
            is_on_a_node = any(osd in fleet.osd_pods for osd in path.osds)
            waits.append(CLAIM_TIMEOUT if knows_hypervisor and is_on_a_node else rules.identity_wait)
    return bool(waits) and not clock.reached(tier_state.mapped_at + max(waits))


def _obstacle(reading: Reading, evidence: Evidence, rules: Rules) -> str:
    """What makes a host impossible to measure."""
    path = reading.path
    if reach.in_doubt(path, rules) and not reading.crowded:
        return f"a working path to OSD host {path.host}"
    # One failed check may be the blip of a migration.
    failures = [each for each in path.failed_checks if each.at >= reading.valid_from]
    if not reach.may_check(evidence, path) or len(failures) > 1:
        return "the probe image to be readable"
    return f"OSD host {path.host} to stop being slow itself" if reading.throughput is Speed.OSD_SLOW else ""


def _why(lacking: list[Reading]) -> str:
    """What keeps these hosts from being proven, where nothing makes that impossible."""
    for each in lacking:
        host = each.path.host
        if each.throughput is Speed.LOADED:
            return f"a quiet moment, since {host} reads slowly while this node's own traffic fills its NIC"
        if (each.crowded or each.queued) and Speed.SLOW in (each.latency, each.throughput):
            return f"a quiet moment, since others' traffic is queueing on the way to {host}"
        if each.throughput is Speed.UNCLEAR and len(each.slow_reads) > 1:
            return f"a clear result from {host}, since this node's CPUs are busy or it is near the threshold"
    return "a speed check of each OSD host"
