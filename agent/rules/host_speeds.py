"""When is the path to one OSD host proven fast or slow?

A host that is down, unreadable, cut off or measured under load proves nothing, so its proof stays as it is.
"""

from agent.rules import reach
from agent.rules.deadlines import Deadlines
from agent.rules.inputs import Rules
from agent.rules.speed import CONFIRMING_READS, Reading, Speed
from agent.rules.state import HostSpeed, SpeedClass

# No backup lasts a day. A path that has not been calm once for so long is as slow as it seems.
MAX_QUEUE = 86400.0


def weigh(host_speed: HostSpeed, reading: Reading, rules: Rules, clock: Deadlines) -> HostSpeed:
    if host_speed.current is SpeedClass.FAST:
        return host_speed  # if it is slow now, that is a fault, and path health's business
    slow_at = _slow_at(reading)
    if host_speed.current is SpeedClass.SLOW and slow_at is not None:
        return host_speed._replace(slow_at=max(slow_at, host_speed.slow_at))
    if reach.in_doubt(reading.path, rules) and not reading.crowded:
        return host_speed._replace(clouded_since=None)
    since = clock.now if host_speed.clouded_since is None else host_speed.clouded_since
    if slow_at is not None and (_is_clear(reading) or slow_at >= since + MAX_QUEUE):
        return HostSpeed(SpeedClass.SLOW, valid_from=host_speed.valid_from, slow_at=slow_at)
    if _is_fast(host_speed, reading) and not reach.in_doubt(reading.path, rules):
        return HostSpeed(SpeedClass.FAST, valid_from=host_speed.valid_from)
    if slow_at is not None:
        return host_speed._replace(clouded_since=since)  # A queue or loss may be all that makes it slow.
    if host_speed.current is not None or not _may_be_assumed_fast(host_speed, reading):
        return host_speed._replace(clouded_since=None)
    if clock.reached(since + rules.slow_for):
        return HostSpeed(SpeedClass.ASSUMED_FAST, valid_from=host_speed.valid_from)
    return host_speed._replace(clouded_since=since)


def _may_be_assumed_fast(host_speed: HostSpeed, reading: Reading) -> bool:
    """Whether the path meets the threshold once the node's own traffic is counted.

    That traffic may come from a neighbour on the same hypervisor, so it cannot overturn a slow proof.
    """
    return (
        host_speed.speed_class is not SpeedClass.SLOW
        and reading.carries
        and reading.latency is not Speed.SLOW
        and reading.throughput is not Speed.OSD_SLOW
    )


def _is_fast(host_speed: HostSpeed, reading: Reading) -> bool:
    """A slow path is checked a thousand times a day, so one freak result must not overturn its proof."""
    if reading.latency is not Speed.FAST or reading.throughput is not Speed.FAST:
        return False
    return host_speed.speed_class is not SpeedClass.SLOW or (
        reading.fast_reads >= 2 and reading.last_read_at > host_speed.slow_at
    )


def _slow_at(reading: Reading) -> float | None:
    """When the path last measured slow, if it does."""
    times = []
    if reading.latency is Speed.SLOW:
        times.append(reading.timed_checks[-1].at)
    if reading.throughput is Speed.SLOW:
        times.append(reading.last_read_at)
    return max(times, default=None)


def _is_clear(reading: Reading) -> bool:
    """Whether the slowness is the path's own, and not loss or a queue that others fill."""
    if reading.crowded:
        return False
    if reading.latency is Speed.SLOW:
        return all(check.thorough for check in reading.timed_checks[-2:])
    lossy = any(each.lost_a_ping for each in reading.slow_reads[-CONFIRMING_READS:])
    return reading.latency is Speed.FAST and not reading.queued and not lossy
