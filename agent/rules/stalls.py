"""Is storage itself slow? A slow OSD, unlike a slow link, delays a 4k read far more than a ping."""

from collections.abc import Sequence

from agent.rules.inputs import Path
from probes.results import Read, Timing

# In seconds, what a cached read and a replicated write may take beyond their round trips.
READ_ALLOWANCE, WRITE_ALLOWANCE, ROUND_TRIPS = 0.01, 0.1, 5
TIMINGS_KEPT = 8
# How many of those must be sluggish for a stall to begin, and for it to last.
BEGINS_AT, LASTS_AT = 4, 2


def is_sluggish(seconds: float, rtt: float, path: Path, allowance: float = READ_ALLOWANCE) -> bool:
    """`rtt` is of a ping that was sent at about the same time."""
    usual = [check.rtt + (check.jitter or 0) for check in path.checks if check.rtt is not None]
    return seconds > allowance + ROUND_TRIPS * max([rtt, *usual])


def may_explain(read: Read, path: Path) -> bool:
    """Whether a stall may have made a read slow. Its own pings decide, since a queue may have just ended."""
    if len(sluggish_timings(path.timings[-BEGINS_AT:], path, READ_ALLOWANCE)) >= LASTS_AT:
        return True  # A stall may be beginning, and the next few timings will tell.
    if read.usual_rtt is None:
        return is_sluggish(read.latency, read.worst_rtt, path)
    return read.latency > READ_ALLOWANCE + ROUND_TRIPS * read.worst_rtt


def sluggish_timings(timings: Sequence[Timing], path: Path, allowance: float) -> list[Timing]:
    return [
        each
        for each in timings
        if each.seconds > allowance
        and each.rtt is not None
        and is_sluggish(each.seconds - each.waited, each.rtt, path, allowance)
    ]


def is_stalling(timings: Sequence[Timing], path: Path, allowance: float, was: bool) -> bool:
    sluggish = sluggish_timings(timings, path, allowance)
    if was:
        return len(sluggish) >= LASTS_AT or len(timings) < TIMINGS_KEPT
    # An MTU black hole delays reads and no small ping, so the path must have been checked since.
    return len(sluggish) >= BEGINS_AT and bool(path.checks) and path.checks[-1].at > sluggish[0].at


def is_changing(timings: Sequence[Timing], path: Path, allowance: float, stalling: bool) -> bool:
    """Whether the latest timings speak against the verdict, so that the next should come soon."""
    sluggish = sluggish_timings(timings, path, allowance)
    if stalling:
        return len(timings) < TIMINGS_KEPT or not any(each in sluggish for each in timings[-2:])
    return any(each in sluggish for each in timings[-2:])
