"""Is the path to one OSD host fast? Judged by a window's best throughput and least round trip."""

import zlib
from collections.abc import Sequence
from enum import Enum, auto
from itertools import takewhile

from agent.policy.inputs import NEAR, Evidence, Path, Rules, Symptom, Tier
from agent.policy.outputs import NEVER, State
from probes.results import Check, Read

DEAD_BAND = 0.15
# Large pings are rough, so they prove slowness only well below the threshold.
BOUND_MARGIN = 0.8
# A token bucket refills while the reply travels, so through a shaper they read up to twice its rate.
SHAPER_FACTOR = 2
CONFIRMING_READS = 3
SAMPLE_SIZE = 8


class Speed(Enum):
    UNKNOWN = auto()
    FAST = auto()
    SUSPECT = auto()  # there is a sign of slowness, and no confirmation
    BOUNDED = auto()  # slow by large pings, which fio has not answered yet
    SLOW = auto()
    OSD_SLOW = auto()  # the OSD is to blame


def sample(evidence: Evidence, state: State) -> list[Path]:
    """The hosts that this node always measures: its co-hosted ones, then its own stable pick."""
    up = [path for path in evidence.paths if path.up]
    up.sort(key=lambda p: (p.host not in state.near, zlib.crc32(f"{evidence.node} {p.host}".encode())))
    return up[:SAMPLE_SIZE]


def judged(evidence: Evidence, state: State) -> list[Path]:
    by_identity = state.tier in (Tier.ENABLED, Tier.LOCAL) and not state.placing
    return [path for path in evidence.paths if path.up and (not by_identity or path.host in state.near)]


def valid_from(state: State, host: str) -> float:
    return max(state.moved_at, state.excused_until.get(host, NEVER))


def _in_good_standing(state: State, host: str, symptom: Symptom) -> bool:
    """Such a path must cross the dead band to fall. Any other must meet the threshold itself to rise."""
    accused = state.trouble and (state.trouble.host, state.trouble.symptom) == (host, symptom)
    return state.tier in NEAR and not state.placing and not accused


def slow_run(path: Path, state: State, rules: Rules) -> tuple[list[Read], list[Read]]:
    """The reads that count, and the slow ones among them since the last fast one."""
    band = DEAD_BAND if _in_good_standing(state, path.host, Symptom.LOW_THROUGHPUT) else 0
    limit = rules.min_throughput * (1 - band)
    # Other traffic may come from a neighbour on the same hypervisor, so it cannot earn a promotion.
    promotion = state.tier is Tier.REMOTE and not state.placing
    reads = [read for read in path.reads if read.at >= valid_from(state, path.host)]
    slow = takewhile(lambda read: (read.own if promotion else read.total) < limit, reversed(reads))
    return reads, list(slow)[::-1]


def throughput(path: Path, state: State, rules: Rules) -> Speed:
    reads, slow = slow_run(path, state, rules)
    fast = reads[: len(reads) - len(slow)]
    bound = path.bound
    if bound and bound.rate < rules.min_throughput * BOUND_MARGIN:
        refuted = fast and fast[-1].at > bound.at
        if bound.at >= valid_from(state, path.host) and not refuted:
            return Speed.SLOW if slow else Speed.BOUNDED
    if not slow:
        return Speed.FAST if reads else Speed.UNKNOWN
    if path.host in state.excused:
        return Speed.OSD_SLOW
    if [_sluggish(read, path.checks) for read in slow[-2:]] == [True, True]:
        return Speed.OSD_SLOW
    fair = [not _sluggish(read, path.checks) for read in slow if not read.starved]
    return Speed.SLOW if fair[-CONFIRMING_READS:] == [True] * CONFIRMING_READS else Speed.SUSPECT


def _sluggish(read: Read, checks: Sequence[Check]) -> bool:
    """A slow link delays a cached 4k read no more than it does a ping. A slow daemon does."""
    rtt = max((check.rtt for check in checks if check.rtt is not None), default=0.0)
    allowance = 0.04 if read.starved else 0.005  # a saturated CPU adds a few time slices
    return (read.latency or 0) > allowance + 5 * rtt + read.worst_rtt


def timed_checks(path: Path, state: State) -> list[tuple[Check, float]]:
    """The checks whose round trip says something about the path."""
    return [(c, c.rtt) for c in path.checks if c.at >= state.moved_at and c.rtt is not None and not c.busy]


def latency(path: Path, state: State, rules: Rules) -> Speed:
    band = DEAD_BAND if _in_good_standing(state, path.host, Symptom.HIGH_LATENCY) else 0
    high = [rtt > rules.max_latency * (1 + band) for _, rtt in timed_checks(path, state)]
    if not high:
        return Speed.UNKNOWN
    if not high[-1]:
        return Speed.FAST
    return Speed.SLOW if high[-2:] == [True, True] else Speed.SUSPECT
