"""Is the path to one OSD host fast, both ways? Judged by a window's best throughput and least round trip."""

import math
from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from agent.policy import reach
from agent.policy.inputs import Path, Rules
from probes.results import BandwidthCeiling, Check, Read

DEAD_BAND = 0.15
# Large pings are rough, so they prove slowness only well below the threshold.
CEILING_MARGIN = 0.8
# A tunnel sends each fragment through the stack twice, so there they read under half of the truth.
TUNNEL_FACTOR = 2.5
# A token bucket refills while the reply travels, so through a shaper they read up to twice its rate.
SHAPER_FACTOR = 2
# A large ping that reads this share of the last ceiling has met a change.
FALL = 0.4
# And one that reads this many times as much. It is clear of their noise, which would keep a wire tripping.
RISE = 1.7
# A train is steadier than the ping that called for it, so it need not gain as much.
REPAIR_SEEN = 1.25
CONFIRMING_READS = 3
# What a cached 4k read may take beyond its round trips. A saturated CPU adds a few time slices.
READ_ALLOWANCE, STARVED_READ_ALLOWANCE, ROUND_TRIPS_PER_READ = 0.005, 0.04, 5


class Speed(Enum):
    UNKNOWN = auto()
    FAST = auto()
    SUSPECT = auto()  # there is a sign of slowness, and no confirmation
    LOADED = auto()  # it read low while this node's own NIC or CPUs were busy
    CAPPED = auto()  # slow by large pings, which fio has not answered yet
    SLOW = auto()
    OSD_SLOW = auto()  # the OSD is to blame


class Standing(NamedTuple):
    """What the measurements of one path are held against."""

    valid_from: float
    throughput_band: bool  # a path in good standing must cross the dead band to fall
    latency_band: bool
    is_own: bool
    self_reported_slow: bool


class Reading(NamedTuple):
    """What the measurements of one path say now."""

    path: Path
    valid_from: float
    throughput: Speed
    latency: Speed
    reads: Sequence[Read]  # those that count
    slow_reads: Sequence[Read]  # those since the last fast one
    timed_checks: Sequence[Check]  # those whose round trip says something about the path
    capped: bool  # large pings show a low capacity, whoever else uses the path
    carries: bool  # the last read met the threshold, if the NIC's other traffic is added
    crowded: bool  # there are signs of a queue that others fill

    @property
    def last_read_at(self) -> float:
        return self.reads[-1].at if self.reads else -math.inf

    @property
    def has_ceiling(self) -> bool:
        """Large pings have been tried from this place."""
        return self.path.ceiling is not None and self.path.ceiling.at >= self.valid_from


def read(path: Path, standing: Standing, rules: Rules) -> Reading:
    since = standing.valid_from
    limit = rules.min_throughput * (1 - DEAD_BAND * standing.throughput_band)
    reads = [each for each in path.reads if each.at >= since]
    fast = max((number + 1 for number, each in enumerate(reads) if each.speed >= limit), default=0)
    slow = reads[fast:]
    capped = is_capped(path, rules, since) and not (
        fast and path.ceiling and reads[fast - 1].at > path.ceiling.at
    )
    # Load can only lengthen a round trip, so a short one counts whatever the load.
    longest = rules.max_latency * (1 + DEAD_BAND * standing.latency_band)
    timed = [
        c for c in path.checks if c.at >= since and c.rtt is not None and (c.rtt <= longest or not c.busy)
    ]
    late = [(check.rtt or 0) > longest for check in timed[-2:]]
    if not late:
        latency = Speed.UNKNOWN
    else:
        latency = Speed.FAST if not late[-1] else Speed.SLOW if late == [True, True] else Speed.SUSPECT
    if capped:
        throughput = (
            Speed.SLOW if any(not _is_loaded(each, path, limit, rules) for each in slow) else Speed.CAPPED
        )
    elif slow:
        throughput = _by_slow_reads(path, slow, standing, limit, rules)
    else:
        throughput = Speed.FAST if reads else Speed.UNKNOWN
    crowded = any(reach.is_jittery(check, rules) or (check.loss or 0) > 0 for check in timed[-2:])
    carries = bool(reads) and reads[-1].capacity >= limit and not capped
    return Reading(path, since, throughput, latency, reads, slow, timed, capped, carries, crowded)


def _by_slow_reads(path: Path, slow: Sequence[Read], standing: Standing, limit: float, rules: Rules) -> Speed:
    sluggish = [_is_sluggish(each, path.checks) for each in slow]
    if standing.self_reported_slow or sluggish[-2:] == [True, True]:
        return Speed.OSD_SLOW
    unfair = [each.starved or _is_loaded(each, path, limit, rules) for each in slow]
    if unfair[-1] and not sluggish[-1]:
        return Speed.LOADED
    fair = [not slow_osd for slow_osd, spoilt in zip(sluggish, unfair, strict=True) if not spoilt]
    if fair[-CONFIRMING_READS:] != [True] * CONFIRMING_READS:
        return Speed.SUSPECT
    return Speed.OSD_SLOW if standing.is_own else Speed.SLOW


def _is_loaded(read: Read, path: Path, limit: float, rules: Rules) -> bool:
    return read.capacity >= limit or read.load > reach.load_limit(path, rules)


def _is_sluggish(read: Read, checks: Sequence[Check]) -> bool:
    """A slow link delays a cached 4k read no more than it does a ping. A slow daemon does."""
    rtt = max((check.rtt for check in checks if check.rtt is not None), default=0.0)
    allowance = STARVED_READ_ALLOWANCE if read.starved else READ_ALLOWANCE
    return (read.latency or 0) > allowance + ROUND_TRIPS_PER_READ * rtt + read.worst_rtt


def slow_ceiling(path: Path, rules: Rules) -> float:
    """The rate under which large pings show a path to be slow."""
    tunnelled = path.link is not None and path.link.tunnelled
    return rules.min_throughput * CEILING_MARGIN / (TUNNEL_FACTOR if tunnelled else 1)


def shows_slow(ceiling: BandwidthCeiling, path: Path, rules: Rules) -> bool:
    """Behind a standing queue, large pings measure their share of the path and not the path."""
    return ceiling.rate < slow_ceiling(path, rules) and not reach.is_late(ceiling.rtt, rules)


def hints_slow(path: Path, rules: Rules) -> bool:
    """Large pings read under the threshold, if not by the margin that proves it."""
    ceiling = path.ceiling
    return ceiling is not None and shows_slow(
        replace(ceiling, rate=ceiling.rate * CEILING_MARGIN), path, rules
    )


def is_capped(path: Path, rules: Rules, since: float = -math.inf) -> bool:
    return path.ceiling is not None and path.ceiling.at >= since and shows_slow(path.ceiling, path, rules)


def is_refuted(path: Path, rules: Rules) -> bool:
    """fio has since found the path faster than large pings allowed."""
    if not (path.ceiling and path.reads and is_capped(path, rules)):
        return False
    last = path.reads[-1]
    return last.at > path.ceiling.at and not has_fallen(last, rules)


def has_fallen(read: Read, rules: Rules) -> bool:
    return read.capacity < rules.min_throughput * (1 - DEAD_BAND)


def trip_level(path: Path, rules: Rules) -> float:
    """Below the threshold, or far below the last ceiling and low enough to be a shaper's doing."""
    fallen = min(FALL * path.ceiling.rate if path.ceiling else math.inf, SHAPER_FACTOR * rules.min_throughput)
    return fallen if is_capped(path, rules) else max(fallen, slow_ceiling(path, rules))


def repair_level(path: Path, rules: Rules) -> float:
    """For a slow path: clear of its last ceiling, and no longer slow."""
    return max(slow_ceiling(path, rules), RISE * path.ceiling.rate if path.ceiling else 0)


def last_read_fell(path: Path, rules: Rules) -> bool:
    return bool(path.reads) and has_fallen(path.reads[-1], rules)


def has_risen(ceiling: BandwidthCeiling, path: Path, rules: Rules) -> bool:
    """For a path that fio found slow, where large pings never did. They must have gained on their last."""
    was_slow = last_read_fell(path, rules) and not is_capped(path, rules)
    return (
        was_slow and path.ceiling is not None and REPAIR_SEEN * path.ceiling.rate <= ceiling.rate < math.inf
    )


def is_near_miss(read: Read, rules: Rules) -> bool:
    return rules.min_throughput / 2 < read.capacity < rules.min_throughput


def proves_fast(read: Read, rules: Rules) -> bool:
    return read.speed >= rules.min_throughput
