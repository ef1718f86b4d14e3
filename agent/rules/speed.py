"""Is the path to one OSD host fast, both ways? One fast read is proof, and a slow one needs a second."""

import math
from collections.abc import Sequence
from enum import Enum, auto
from itertools import takewhile
from typing import NamedTuple

from agent.rules import reach, stalls
from agent.rules.inputs import Path, Rules
from agent.rules.thresholds import DEAD_BAND
from probes.results import Check, Read

# Slow reads confirm each other if they are no further apart than this. A queue may be another agent's
# measurement, which soon ends, so behind one it takes a read more.
CONFIRMING_WINDOW, CONFIRMING_READS = 1000.0, 2
# A long speed check is twice the deepest bucket, so it reads at most twice the shaper's rate.
MAX_FLATTERY = 2
# After so many speed checks that proved nothing, fio is asked.
UNCLEAR_READS = 3


class Speed(Enum):
    """What the latest measurements say of one path's throughput, or of its round trip."""

    UNKNOWN = auto()
    FAST = auto()
    SUSPECT = auto()  # there is a sign of slowness, and no confirmation
    UNCLEAR = auto()  # the last read proved neither, as when our threads waited for a CPU
    LOADED = auto()  # it read low while this node's own NIC was busy
    SLOW = auto()
    OSD_SLOW = auto()  # the OSD is to blame


class SpeedCriteria(NamedTuple):
    """What the measurements of one path are held against."""

    valid_from: float
    throughput_band: bool  # a path in good standing must cross the dead band to fall
    latency_band: bool
    is_own: bool
    osd_slow: bool  # it stalls, or its own node's agent finds it slow


class Reading(NamedTuple):
    """What the measurements of one path say now."""

    path: Path
    valid_from: float
    throughput: Speed
    latency: Speed
    reads: Sequence[Read]  # those that count
    slow_reads: Sequence[Read]  # those since the last fast one
    fast_reads: int  # how many have been fast since the last that was certainly slow
    timed_checks: Sequence[Check]  # those whose round trip says something about the path
    carries: bool  # the last read met the threshold, if the NIC's other traffic is counted
    crowded: bool  # pings show signs of a queue that others fill
    queued: bool  # so did those around the last slow reads

    @property
    def last_read_at(self) -> float:
        return self.reads[-1].at if self.reads else -math.inf

    @property
    def fio_runs(self) -> list[Read]:
        """The runs of fio that were made from the present place."""
        return [each for each in self.path.fio_reads if each.at >= self.valid_from]

    @property
    def stays_unclear(self) -> bool:
        return self.throughput is Speed.UNCLEAR and len(self.slow_reads) >= UNCLEAR_READS


def read(path: Path, criteria: SpeedCriteria, rules: Rules) -> Reading:
    """Judge the measurements of one path that are recent enough to count."""
    since = criteria.valid_from
    limit = clearly_slow(rules) if criteria.throughput_band else rules.min_throughput
    reads = [each for each in path.reads if each.at >= since]
    last_run = next((each for each in reversed(path.fio_reads) if each.at >= since), None)
    were_fast = [_is_fast(each, last_run, limit) for each in reads]
    slow_reads = reads[len(reads) - _streak(were_fast, of=False) :]
    # On full CPUs many reads prove nothing either way, and those must not keep a repair from being seen.
    since_certainly_slow = _streak([each.slower.most >= limit for each in reads], of=True)
    queued = any(_met_a_queue(each, rules) for each in slow_reads[-CONFIRMING_READS:])

    if not slow_reads:
        throughput = Speed.FAST if reads else Speed.UNKNOWN
    elif criteria.osd_slow:
        throughput = Speed.OSD_SLOW
    else:
        needed = CONFIRMING_READS + 1 if queued else CONFIRMING_READS
        throughput = _by_slow_reads(path, slow_reads, needed, limit, rules)
    if throughput is Speed.SLOW and criteria.is_own:
        throughput = Speed.OSD_SLOW  # No network lies between a node and its own OSDs.

    longest = rules.max_latency * (1 + DEAD_BAND) if criteria.latency_band else rules.max_latency
    timed_checks = [check for check in path.checks if check.at >= since and _tells_distance(check, longest)]
    return Reading(
        path=path,
        valid_from=since,
        throughput=throughput,
        latency=_latency(timed_checks, longest),
        reads=reads,
        slow_reads=slow_reads,
        fast_reads=sum(were_fast[len(reads) - since_certainly_slow :]),
        timed_checks=timed_checks,
        carries=bool(reads) and (were_fast[-1] or reads[-1].slower.own < limit <= reads[-1].slower.total),
        crowded=any(reach.shows_a_queue(check, rules) for check in timed_checks[-2:]),
        queued=queued,
    )


def _tells_distance(check: Check, longest: float) -> bool:
    """Load can only lengthen a round trip, so a short one counts whatever the load."""
    return check.rtt is not None and (check.rtt <= longest or not check.busy)


def _latency(checks: Sequence[Check], longest: float) -> Speed:
    """One short round trip shows that the path is fast, and a long one needs a second."""
    were_late = [(check.rtt or 0) > longest for check in checks[-2:]]
    if not were_late:
        return Speed.UNKNOWN
    if not were_late[-1]:
        return Speed.FAST
    return Speed.SLOW if were_late == [True, True] else Speed.SUSPECT


def _is_fast(read: Read, last_run: Read | None, limit: float) -> bool:
    """A deep bucket on a link that is little faster than its shaper flatters a speed check, and not fio."""
    if last_run and last_run.at < read.at and last_run.slower.most < limit:
        return read.slower.own >= max(limit, MAX_FLATTERY * last_run.slower.most)
    return read.slower.own >= limit


def _streak(verdicts: list[bool], of: bool) -> int:
    """How many verdicts at the end of the list are equal to `of`."""
    return len(list(takewhile(lambda each: each == of, reversed(verdicts))))


def _by_slow_reads(path: Path, slow: Sequence[Read], needed: int, limit: float, rules: Rules) -> Speed:
    most_load = reach.load_limit(path, rules)

    def judged(read: Read) -> Speed:
        if read.slower.own >= limit:
            return Speed.UNCLEAR
        if read.slower.total >= limit or read.load > most_load:
            return Speed.LOADED
        # A speed check is brief, so only fio may find a path slow by a narrow margin.
        if read.slower.most >= (limit if read.by_fio else clearly_slow(rules)):
            return Speed.UNCLEAR
        return Speed.SUSPECT if stalls.may_explain(read, path) else Speed.SLOW

    recent = [judged(each) for each in slow if each.at >= slow[-1].at - CONFIRMING_WINDOW]
    # A stalling OSD lets a 4k read through now and then, so the count starts again after each sluggish one.
    since_sluggish = list(takewhile(lambda each: each is not Speed.SUSPECT, reversed(recent)))
    # An OSD that has been sluggish several times is likely to be stalling, so more slow reads are needed.
    if recent.count(Speed.SUSPECT) >= stalls.LASTS_AT:
        needed += CONFIRMING_READS
    if recent[-1] is Speed.SLOW and since_sluggish.count(Speed.SLOW) < needed:
        return Speed.SUSPECT
    return recent[-1]


def _met_a_queue(read: Read, rules: Rules) -> bool:
    if read.usual_rtt is None or read.least_rtt is None:
        return False
    return reach.is_late(read.usual_rtt, rules) or read.usual_rtt - read.least_rtt > rules.max_latency / 2


def clearly_slow(rules: Rules) -> float:
    return rules.min_throughput * (1 - DEAD_BAND)


def hints_slow(glanced_rate: float, rules: Rules) -> bool:
    """Whether a routine check calls for a full one."""
    return glanced_rate < clearly_slow(rules)


def may_be_fast(reading: Reading, rules: Rules) -> bool:
    """Whether only our own wait for a CPU kept the last read from meeting the threshold."""
    if reading.throughput is not Speed.UNCLEAR:
        return False
    return reading.reads[-1].slower.own < rules.min_throughput <= reading.reads[-1].slower.most


def contradicts(read: Read, reading: Reading, rules: Rules) -> bool:
    """Whether an earlier read is clearly not what the path gives now."""
    if reading.throughput is Speed.SLOW:
        return read.slower.own >= rules.min_throughput
    # Either a deep bucket flatters the speed check, or the path has been repaired. Only fio can tell.
    if reading.throughput is Speed.UNCLEAR and reading.reads[-1].slower.own >= rules.min_throughput:
        return read.slower.most < rules.min_throughput
    return reading.throughput is Speed.FAST and read.slower.most < clearly_slow(rules)
