"""When is the path to one OSD host proven fast or slow?

A host that is down, unreadable, cut off or measured under load proves nothing, so its proof stays as it is.
"""

from agent.policy import reach
from agent.policy.clock import Clock
from agent.policy.inputs import Evidence, Rules
from agent.policy.speed import Reading, Speed
from agent.policy.state import PROVISIONAL, Grade, Proof

# No backup lasts a day. A path that has not been calm once for so long is as slow as it seems.
LONGEST_QUEUE = 86400.0


def weigh(proof: Proof, reading: Reading, evidence: Evidence, rules: Rules, clock: Clock) -> Proof:
    if proof.current is Grade.FAST:
        return proof  # if it is slow now, that is a fault, and path health's business
    slow_at = _slow_at(proof, reading, evidence)
    if proof.current is Grade.SLOW and slow_at is not None:
        return proof._replace(slow_at=max(slow_at, proof.slow_at))
    if reach.in_doubt(reading.path, rules) and not reading.crowded:
        return proof._replace(clouded_since=None)
    if slow_at is not None and _is_clear(proof, reading, evidence, rules):
        return Proof(Grade.SLOW, valid_from=proof.valid_from, slow_at=slow_at)
    quick = reading.latency is Speed.FAST and reading.last_read_at > proof.slow_at
    if quick and reading.throughput is Speed.FAST and not reach.in_doubt(reading.path, rules):
        return Proof(Grade.FAST, valid_from=proof.valid_from)
    # Other traffic may come from a neighbour on the same hypervisor, so it cannot earn a promotion.
    assumed = proof.grade is not Grade.SLOW and reading.carries and reading.latency is not Speed.SLOW
    if slow_at is None and not (assumed and reading.throughput is not Speed.OSD_SLOW):
        return proof._replace(clouded_since=None)
    since = clock.now if proof.clouded_since is None else proof.clouded_since
    if slow_at is not None and slow_at >= since + LONGEST_QUEUE:
        return Proof(Grade.SLOW, valid_from=proof.valid_from, slow_at=slow_at)
    if slow_at is None and proof.current is None and clock.reached(since + rules.slow_for):
        return Proof(Grade.ASSUMED_FAST, valid_from=proof.valid_from)
    return proof._replace(clouded_since=since if slow_at is not None or proof.current is None else None)


def _slow_at(proof: Proof, reading: Reading, evidence: Evidence) -> float | None:
    """When the path last measured slow, if it does."""
    late_at = reading.timed_checks[-1].at if reading.latency is Speed.SLOW else None
    return max((at for at in (late_at, _narrow_at(proof, reading, evidence)) if at is not None), default=None)


def _narrow_at(proof: Proof, reading: Reading, evidence: Evidence) -> float | None:
    """The same, by its throughput alone."""
    if reading.throughput is Speed.SLOW:
        return reading.last_read_at
    # Large pings are policed on some fast paths, so they overturn no earlier proof where fio can be asked.
    if reading.throughput is Speed.CAPPED and reading.path.ceiling:
        was_fast = proof.grade in (Grade.FAST, *PROVISIONAL)
        if not was_fast or not reach.can_read(evidence, reading.path):
            return reading.path.ceiling.at
    return None


def _is_clear(proof: Proof, reading: Reading, evidence: Evidence, rules: Rules) -> bool:
    """Whether the slowness is the path's own, and not a queue that others fill."""
    if reading.capped and _narrow_at(proof, reading, evidence) is not None:
        return True
    if reading.crowded:
        return False
    bursts = [check for check in reading.timed_checks if check.thorough]
    if reading.latency is Speed.SLOW:
        return list(reading.timed_checks[-2:]) == bursts[-2:]
    return (
        reading.latency is Speed.FAST
        and not any(reach.is_late(read.least_rtt, rules) for read in reading.slow_reads)
        and any(check.at >= reading.slow_reads[0].at for check in bursts)
    )
