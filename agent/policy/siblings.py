"""After storage has moved, one node measures for its hypervisor, and the others borrow its proof.

A slow path may be the lender's own fault, so its word alone taints no other node.
"""

from collections.abc import Mapping

from agent.policy import reach, speed
from agent.policy.identity import differs
from agent.policy.inputs import Fleet, Rules, Sibling, Tier
from agent.policy.outputs import SharedRead
from agent.policy.speed import Reading, Speed
from agent.policy.state import Grade, Placement, PlacementCause, PlacementPhase, Site
from probes.results import Hypervisor

SHARED = (PlacementCause.STORAGE_MOVED, PlacementCause.STORAGE_LEFT)


def _is_shared(placement: Placement) -> bool:
    return placement.phase is PlacementPhase.MOVED and placement.reassessment.cause in SHARED


def _trusted(placement: Placement, here: Hypervisor | None, fleet: Fleet) -> list[Sibling]:
    return [
        each
        for each in fleet.siblings
        if each.able and each.thresholds == placement.thresholds and not differs(each.hypervisor, here)
    ]


def _has_followed(sibling: Sibling, host: str, site: Site) -> bool:
    """A proof falls when its host moves, so one that names the present home was made since."""
    return not differs(sibling.homes.get(host), site.hypervisor_by_osd_host.get(host))


def borrow(
    placement: Placement,
    site: Site,
    here: Hypervisor | None,
    readings: Mapping[str, Reading],
    fleet: Fleet,
    rules: Rules,
) -> Placement:
    if not _is_shared(placement):
        return placement
    lenders, proofs = _trusted(placement, here, fleet), dict(placement.proofs)
    for host, reading in readings.items():
        lent = {each.grades.get(host) for each in lenders if _has_followed(each, host, site)}
        if proofs[host].grade is None and _is_undecided(reading, rules):
            if Grade.FAST in lent:
                proofs[host] = proofs[host]._replace(grade=Grade.BORROWED)
            elif Grade.SLOW in lent and (
                placement.tier is Tier.REMOTE or speed.hints_slow(reading.path, rules)
            ):
                proofs[host] = proofs[host]._replace(grade=Grade.SLOW, slow_at=reading.valid_from)
    return placement._replace(proofs=proofs)


def _is_undecided(reading: Reading, rules: Rules) -> bool:
    """This node's own pings have had their say, and it has not read."""
    return (
        reading.has_ceiling
        and reading.latency is Speed.FAST
        and reading.throughput is Speed.UNKNOWN
        and not reach.in_doubt(reading.path, rules)
    )


def shared_read(placement: Placement, site: Site, here: Hypervisor | None, fleet: Fleet) -> SharedRead | None:
    if not _is_shared(placement):
        return None
    open_hosts = [host for host, proof in placement.proofs.items() if proof.grade is None]
    measuring = [
        each.name
        for each in _trusted(placement, here, fleet)
        if not (each.settled and all(_has_followed(each, host, site) for host in open_hosts))
    ]
    _, cause, since = placement.reassessment
    return SharedRead(
        since, here.name if here else "", cause is PlacementCause.STORAGE_LEFT, tuple(measuring)
    )
