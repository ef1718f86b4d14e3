"""Which measurement of one OSD host the verdict is waiting for, and why."""

from typing import NamedTuple

from agent.rules import reach, speed, stalls
from agent.rules.deadlines import NEVER, Deadlines
from agent.rules.inputs import Rules, Symptom
from agent.rules.outputs import ProbeRequest
from agent.rules.speed import Reading, Speed
from agent.rules.state import Degradation, HealthPhase, HostSpeed, SpeedClass

# Between bursts to a host whose delay is not yet known to be distance or a queue.
FIRST_CLOUDED_PAUSE, CLOUDED_PAUSE = 1.0, 10.0


class HostStatus(NamedTuple):
    """One OSD host, and what the verdict needs to know of it."""

    reading: Reading
    host_speed: HostSpeed
    faults: list[Degradation]
    standing: bool  # it is always measured
    unproven: bool  # the tier, or what is said of replication, may hang on it
    hurried: bool  # the tier waits, and no other node is measuring for the same reason
    stalling: bool
    own_event_at: float  # the last link event that may have been a move of this node
    host_event_at: float  # and of that host

    @property
    def queue(self) -> Degradation | None:
        """The slowness that is put down to others' traffic, while it lasts."""
        lasting = (each for each in self.faults if each.phase is not HealthPhase.RECOVERING)
        return next((each for each in lasting if each.others_traffic), None)


def for_pings(host: HostStatus, rules: Rules, clock: Deadlines) -> ProbeRequest | None:
    reading, checks = host.reading, host.reading.path.checks
    if not checks or checks[-1].at < reading.valid_from:
        # A few packets can slip through a lossy path by luck.
        burst = any(fault.symptom is Symptom.PACKET_LOSS for fault in host.faults)
        first = ProbeRequest("there is no check from this place", reading.valid_from, thorough=burst)
        return first if host.standing else None
    for fault in host.faults:
        by_pings = fault.symptom is not Symptom.LOW_THROUGHPUT
        if by_pings and fault.phase is HealthPhase.WITNESSED and fault.seen_at <= fault.phase_since:
            return ProbeRequest("to confirm the fault after its witness", fault.phase_since, thorough=True)
    if reading.latency is Speed.SUSPECT and not checks[-1].busy:
        return ProbeRequest("to confirm a long round trip", checks[-1].until, thorough=True)
    sluggish = stalls.sluggish_timings(reading.path.timings, reading.path, stalls.READ_ALLOWANCE)
    if len(sluggish) >= stalls.BEGINS_AT and checks[-1].at <= sluggish[0].at and not host.stalling:
        return ProbeRequest("to tell a slow OSD from a bad path", sluggish[0].at)
    clouded = reading.latency is Speed.SLOW or (reading.throughput is Speed.SLOW and reading.crowded)
    # Routine pings give only the least round trip, so it takes a burst to see whether a queue lasts.
    hidden_queue = host.queue and reading.latency is not Speed.SLOW
    if (host.unproven and clouded) or hidden_queue:
        last_burst = max((check.until for check in checks if check.thorough), default=reading.valid_from)
        due = last_burst + _pause_after_burst(reading, last_burst, rules)
        if clock.reached(due):
            return ProbeRequest("to tell distance from a queue", max(due, checks[-1].until), thorough=True)
    return None


def _pause_after_burst(reading: Reading, last_burst: float, rules: Rules) -> float:
    """The first bursts come soon, and further ones come seldom while a queue hides the truth."""
    checks = reading.path.checks
    if not reading.crowded:
        had_two_bursts = [check.thorough for check in checks[-2:]] == [True, True]
        return CLOUDED_PAUSE if had_two_bursts else 0.0
    if reading.latency is Speed.SLOW or reading.valid_from == NEVER:
        return CLOUDED_PAUSE
    if not reach.shows_a_queue(checks[-1], rules) and not checks[-1].busy:
        return 0.0  # One more calm check settles it.
    # A migration itself loses and delays a few pings, so the pause starts short after one, and doubles.
    return min(max(last_burst - reading.valid_from, FIRST_CLOUDED_PAUSE), CLOUDED_PAUSE)


def for_speed(host: HostStatus, rules: Rules) -> ProbeRequest | None:
    """A full speed check."""
    if not host.reading.reads and not host.standing:
        return None
    if request := _after_news(host):
        return request
    if host.reading.path.failed_checks:
        return ProbeRequest("the last speed check failed")
    if host.queue and not _queue_has_gone(host.reading, rules):
        return None  # a short transfer is at a loss behind a queue, so only fio tells what is left
    for fault in host.faults:
        if fault.symptom is Symptom.LOW_THROUGHPUT:
            return _while_degraded(fault, host.reading.last_read_at, rules)
    return _for_proof(host, rules)


def _queue_has_gone(reading: Reading, rules: Rules) -> bool:
    """A burst no longer shows the queue, as when the reads had only run into another agent's."""
    last = reading.path.checks[-1] if reading.path.checks else None
    is_calm = last is not None and last.thorough and reach.is_calm(last, rules)
    return is_calm and not reading.crowded


def _after_news(host: HostStatus) -> ProbeRequest | None:
    """Something has happened that the last read knows nothing of."""
    reading = host.reading
    path, last = reading.path, reading.last_read_at
    if path.full_size_lost_at is not None and last < path.full_size_lost_at:
        return ProbeRequest("full-size pings vanish", path.full_size_lost_at)
    if not reading.reads:
        why = "there is no speed check from this place"
        return ProbeRequest(why, reading.valid_from, urgent=host.hurried, shared=not host.hurried)
    if host.own_event_at > last:
        return ProbeRequest("this node may have moved", host.own_event_at)
    if host.host_event_at > last:
        return ProbeRequest("the host may have moved", host.host_event_at, shared=True)
    if path.slow_glance_at > last:
        return ProbeRequest("a routine check was slow", path.slow_glance_at)
    spoilt = reading.throughput is Speed.LOADED or reading.queued
    if path.calm_since > last and reading.slow_reads and (spoilt or host.unproven or host.faults):
        return ProbeRequest("the load has gone", path.calm_since, patient=True)
    return None


def _while_degraded(fault: Degradation, last_read: float, rules: Rules) -> ProbeRequest:
    if fault.phase is HealthPhase.RECOVERING:
        return ProbeRequest("to confirm the recovery", fault.phase_since + rules.recovery_delay)
    if fault.phase is HealthPhase.WITNESSED and last_read <= fault.phase_since:
        return ProbeRequest("to confirm the fault after its witness", fault.phase_since)
    return ProbeRequest("to learn when the path is fast again")


def _for_proof(host: HostStatus, rules: Rules) -> ProbeRequest | None:
    reading, host_speed = host.reading, host.host_speed
    if (
        host_speed.speed_class is SpeedClass.SLOW
        and reading.latency is Speed.FAST
        and reading.throughput is Speed.FAST
    ):
        return ProbeRequest("it no longer looks slow")
    if reading.throughput is Speed.SUSPECT:
        return ProbeRequest("to confirm a slow read", urgent=host.hurried)
    if reading.throughput is Speed.UNCLEAR and not reading.stays_unclear:
        return ProbeRequest("the last read proved nothing", urgent=host.hurried)
    if host_speed.current is SpeedClass.SLOW and speed.may_be_fast(reading, rules):
        return ProbeRequest("it may no longer be slow")
    if reading.throughput is Speed.OSD_SLOW:
        return ProbeRequest("to learn when the OSD is fast again")
    if host.unproven and host_speed.current is None and reading.throughput is not Speed.FAST:
        return ProbeRequest("load or a queue spoilt the last read")
    if host_speed.has_nearer_place and host_speed.slow_at < host_speed.recheck_after:
        return ProbeRequest("to confirm that the path is still slow", host_speed.recheck_after)
    return None


def for_fio(host: HostStatus, rules: Rules) -> ProbeRequest | None:
    reading, path = host.reading, host.reading.path
    runs = reading.fio_runs
    if not runs:
        # A speed check goes first, since a verdict waits for it and it tells how much to read.
        if not host.standing or not (reading.reads or path.failed_checks):
            return None
        # On a slow link fio makes a queue, behind which no other node can prove that link slow.
        fills_the_link = bool(reading.slow_reads) and not reading.stays_unclear
        return ProbeRequest("there is no figure from this place", reading.valid_from, shared=fills_the_link)
    if path.failed_reads:
        return ProbeRequest("the last run failed")
    if queue := host.queue:
        why, ripe_at = "to learn what the path carries despite the queue", queue.began_at + rules.slow_for
        if queue.phase is HealthPhase.WITNESSED and runs[-1].at <= queue.phase_since:
            return ProbeRequest(why, queue.phase_since)
        return ProbeRequest(why, ripe_at) if runs[-1].at < ripe_at else ProbeRequest(why)
    if speed.contradicts(runs[-1], reading, rules):
        return ProbeRequest("speed checks show that the figure is out of date")
    unconfirmed = (
        runs[-1].slower.most < rules.min_throughput and host.host_speed.current is not SpeedClass.SLOW
    )
    if reading.stays_unclear and (
        host.unproven or host.faults or unconfirmed or runs[-1] not in reading.slow_reads
    ):
        return ProbeRequest("speed checks prove nothing")
    return None
