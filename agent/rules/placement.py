"""Where is this node? The state machine that turns moves and proofs into a tier. docs/tiers.md draws it."""

from collections.abc import Collection, Iterator, Mapping
from enum import Enum, auto
from typing import NamedTuple

from agent.rules import links, nearer, proof, reach, sampling
from agent.rules.clock import Clock
from agent.rules.inputs import Evidence, Fleet, Rules, Tier
from agent.rules.speed import Reading, Speed
from agent.rules.state import Grade, Placement, Proof, Reassessment, Site
from agent.rules.state import PlacementCause as Cause
from agent.rules.state import PlacementPhase as Phase


class Proofs(Enum):
    """What a transition does to the proofs of the hosts that it concerns."""

    STAND = auto()
    GO_STALE = auto()  # slow still means remote, and fast no longer makes a slowdown a fault
    FALL = auto()


class Transition(NamedTuple):
    cause: Cause
    to: Mapping[Phase, Phase]  # any other phase stays as it is
    proofs: Proofs = Proofs.STAND
    timeout: float = 0.0  # for a cause that is the passing of time: how long after the phase began


_SETTLE = dict.fromkeys(Phase, Phase.SETTLED)
_REOPEN = dict.fromkeys((Phase.SETTLED, Phase.REOPENED), Phase.REOPENED)
_MOVE = dict.fromkeys((Phase.SETTLED, Phase.REOPENED, Phase.MOVED), Phase.MOVED)
_GIVE_UP = {Phase.MOVED: Phase.OPEN}

TRANSITIONS = {
    transition.cause: transition
    for transition in (
        # Storage is on this node or hypervisor, or each host that decides is proven fast or slow.
        Transition(Cause.PROVED, _SETTLE),
        Transition(Cause.NODE_MOVED, _MOVE, Proofs.FALL),
        Transition(Cause.STORAGE_MOVED, _MOVE, Proofs.FALL),
        Transition(Cause.STORAGE_LEFT, _MOVE, Proofs.FALL),
        Transition(Cause.STORAGE_ARRIVED, {}, Proofs.FALL),
        Transition(Cause.SLOW_HOST_GONE, _MOVE),
        Transition(Cause.HOST_JOINED, _REOPEN, Proofs.GO_STALE),
        Transition(Cause.LINK_CHANGED, _REOPEN, Proofs.GO_STALE),
        Transition(Cause.THRESHOLDS_CHANGED, _REOPEN, Proofs.GO_STALE),
        Transition(Cause.REASSESSED, _REOPEN, Proofs.GO_STALE),
        # The slowness began with a link event, or has lasted for hours with no queue.
        Transition(Cause.SLOW_FOR_GOOD, _REOPEN, Proofs.GO_STALE),
        # Longer than the blip that a migration itself causes.
        Transition(Cause.CANNOT_MEASURE, _GIVE_UP, timeout=10.0),
        # Enough for many speed checks, and for a turn at fio in all but the largest clusters.
        Transition(Cause.TIMED_OUT, _GIVE_UP, timeout=300.0),
    )
}
# After these only this node measures, so it need not keep out of the others' way.
SOLITARY = (Cause.NODE_MOVED, Cause.LINK_CHANGED)
# A node that Rook runs OSDs on has an agent, which may name its hypervisor this much later than ours.
CLAIM_PATIENCE = 120.0


def follow(placement: Placement, cause: Cause, hosts: Collection[str], now: float) -> Placement:
    transition, proofs = TRANSITIONS[cause], dict(placement.proofs)
    for host in hosts if transition.proofs is not Proofs.STAND else ():
        old = proofs.get(host, Proof())
        grade = old.grade if transition.proofs is Proofs.GO_STALE else None
        proofs[host] = Proof(grade, grade is not None, now, newcomer=cause is Cause.HOST_JOINED)
    phase, reassessment = transition.to.get(placement.phase), placement.reassessment
    if phase or (placement.phase is Phase.OPEN and transition.proofs is Proofs.FALL):
        reassessment = Reassessment(phase or Phase.OPEN, cause, now)
    tier = None if phase is Phase.OPEN else placement.tier
    return placement._replace(tier=tier, reassessment=reassessment, proofs=proofs)


def follow_pool(
    placement: Placement, before: Site, site: Site, moved: list[str], evidence: Evidence, now: float
) -> Placement:
    """Follow the changes in the pool's hosts and in where they are."""
    hosts, known = [path.host for path in evidence.paths], placement.proofs
    if placement.mapped_at is None or list(known) != hosts:
        first_at = now if placement.mapped_at is None else placement.mapped_at
        placement = placement._replace(proofs={h: known.get(h, Proof()) for h in hosts}, mapped_at=first_at)
    for cause, concerned in _pool_changes(placement, before, site, moved, evidence):
        if concerned:
            placement = follow(placement, cause, concerned, now)
    return placement


def _pool_changes(
    placement: Placement, before: Site, site: Site, moved: list[str], evidence: Evidence
) -> Iterator[tuple[Cause, Collection[str]]]:
    proofs = placement.proofs
    yield Cause.HOST_JOINED, [p.host for p in evidence.paths if p.returned_at > proofs[p.host].valid_from]
    yield Cause.STORAGE_ARRIVED, set(site.cohosted_hosts) - set(before.cohosted_hosts)
    yield Cause.STORAGE_MOVED, moved
    # No tier has rested on a proof made beside storage, so a node that it leaves starts without any.
    if placement.tier in (Tier.ENABLED, Tier.LOCAL) and not site.tier:
        moved_away = placement.reassessment[:2] == (Phase.MOVED, Cause.NODE_MOVED)
        fresh_news = before.tier or placement.phase is not Phase.MOVED
        yield Cause.STORAGE_LEFT, proofs if fresh_news and not moved_away else ()


def settle(
    placement: Placement,
    site: Site,
    readings: Mapping[str, Reading],
    evidence: Evidence,
    fleet: Fleet,
    knows_hypervisor: bool,
    rules: Rules,
    clock: Clock,
) -> tuple[Placement, str]:
    """Weigh the measurements. Also returns what the tier is waiting for."""
    if not evidence.paths:
        return _waiting(placement, "Ceph's map", gives_up=True, clock=clock)
    if site.tier:
        weighed = links.weigh(placement.proofs, site, readings, rules, clock)
        return _settled(placement._replace(proofs=weighed), site.tier, clock), ""
    proofs = {
        host: proof.weigh(old, readings[host], rules, clock) if host in readings else old
        for host, old in placement.proofs.items()
    }
    placement = placement._replace(proofs=proofs)
    deciding = [readings[host] for host in sampling.ranked(evidence, site)[: sampling.size(placement)]]
    lacking = [each for each in deciding if not _allows_network(each, proofs[each.path.host])]
    far = nearer.far_hosts(placement, readings, fleet, clock)
    if any(proofs[host].current for host in far):
        # A host that is yet to be measured may be at storage speed, and then no place is nearer.
        pending = [each for each in lacking if each.path.readable and not _obstacle(each, evidence, rules)]
        if pending and placement.tier is not Tier.REMOTE:
            return _waiting(placement, _why(pending), gives_up=False, clock=clock)
        if _awaits_identity(placement, site, evidence, fleet, knows_hypervisor, rules, clock):
            return placement, "a hypervisor's name, since some OSD host may be on this one"
        return _settled(placement, Tier.REMOTE, clock), ""
    # A host that was slow and is down now holds up only a tier that rests on it.
    if stale := [host for host in far if host in readings or placement.tier is Tier.REMOTE]:
        lacking = [readings[host] for host in stale if host in readings]
    elif not lacking and any(each.path.readable for each in deciding):
        return _settled(placement, Tier.NETWORK, clock), ""
    elif placement.tier is Tier.REMOTE and placement.phase is not Phase.MOVED:
        placement = follow(placement, Cause.SLOW_HOST_GONE, (), clock.now)
    obstacles = [found for each in lacking if (found := _obstacle(each, evidence, rules))]
    if not lacking:
        obstacles = ["an OSD host that is up and can be read"]
    why = obstacles[0] if obstacles else _why(lacking)
    if stale:  # the tier rests on that host until it is shown otherwise
        return placement, "" if placement.phase is Phase.SETTLED else why
    # The tier of another place must not stand for minutes because this node's CPUs are full.
    unclear = any(each.stays_unclear for each in lacking)
    return _waiting(placement, why, gives_up=bool(obstacles) or unclear, clock=clock)


def _waiting(placement: Placement, why: str, gives_up: bool, clock: Clock) -> tuple[Placement, str]:
    if placement.phase is Phase.SETTLED:
        return placement, ""  # a node that cannot measure keeps what it last proved
    cause = Cause.CANNOT_MEASURE if gives_up else Cause.TIMED_OUT
    if placement.phase is Phase.MOVED and clock.reached(
        placement.reassessment.since + TRANSITIONS[cause].timeout
    ):
        placement = follow(placement, cause, (), clock.now)
    return placement, why


def _settled(placement: Placement, tier: Tier, clock: Clock) -> Placement:
    if (placement.tier, placement.phase) == (tier, Phase.SETTLED):
        return placement
    return follow(placement._replace(tier=tier), Cause.PROVED, (), clock.now)


def _allows_network(reading: Reading, shown: Proof) -> bool:
    if shown.current or reading.path.readable:
        return shown.current is not None
    # It leads no object, as with a hybrid pool's slower class, so only pings can have a say.
    return reading.latency is Speed.FAST


def _awaits_identity(
    placement: Placement,
    site: Site,
    evidence: Evidence,
    fleet: Fleet,
    knows_hypervisor: bool,
    rules: Rules,
    clock: Clock,
) -> bool:
    """At a first start, a host that is not slow may be on this very hypervisor."""
    if placement.tier is not None or placement.mapped_at is None:
        return False
    waits = [
        CLAIM_PATIENCE
        if knows_hypervisor and not fleet.osd_pods.keys().isdisjoint(path.osds)
        else rules.identity_wait
        for path in evidence.paths
        if placement.proofs[path.host].grade is not Grade.SLOW
        and not (knows_hypervisor and path.host in site.hypervisor_by_osd_host)
    ]
    return bool(waits) and not clock.reached(placement.mapped_at + max(waits))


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
