"""By what means can a slowdown be noticed on a path, between two runs of fio?"""

from enum import StrEnum

from agent.policy.inputs import Rules
from probes.results import Calibration, Delay

# Ballast that a token bucket covers waits less than this share of what a longer one does.
COVERED = 1 / 20
# Without a deep bucket, the ballast within one takes over a quarter as long to pass as that beyond it.
DEEP_SPAN = 1 / 5
# In seconds. A shorter wait may be noise, and a drop counts as the second.
LEAST_TELLING, DROPPED = 0.001, 0.003
LEAST_RISE = 0.0003
# The bytes by which each kind of ballast outlasts its bucket.
SHALLOW_EXCESS, DEEP_EXCESS = 10_000, 300_000


class Means(StrEnum):
    """The values are stored in the evidence annotation."""

    LARGE_PINGS = "large-pings"  # they see both directions, but not through a token bucket
    BALLAST = "ballast"
    DEEP_BALLAST = "deep-ballast"  # for a bucket of 1 MiB, which is Proxmox's
    TCP = "tcp"  # ICMP is filtered, so ballast is timed by a connection to the OSD
    TENANTS = "tenants"  # the kernel's statistics for their writes


class BallastUse(StrEnum):
    """probes.ballast."""

    AUTO = "auto"
    DEEP = "deep"
    NEVER = "never"


def choose(calibration: Calibration | None, cohosted: bool, wanted: BallastUse) -> Means:
    if wanted is BallastUse.NEVER or (calibration and calibration.shallow is None):
        return Means.LARGE_PINGS
    if calibration is None:
        return Means.BALLAST
    if wanted is BallastUse.DEEP or _is_deep(calibration.within_deep, calibration.beyond_deep):
        return Means.DEEP_BALLAST
    # Within one hypervisor there is no link that could slow down, and a new limit would be a bucket.
    plain = (
        calibration.fragments
        and not cohosted
        and not _may_be_shallow(calibration.shallow, calibration.within_deep)
    )
    return Means.LARGE_PINGS if plain else Means.BALLAST


def _is_deep(within: Delay | None, beyond: Delay | None) -> bool:
    """Deep ballast is dear and seldom sent, so waits and spans must agree."""
    if within is None or beyond is None:
        return False
    return _is_covered(within.wait, beyond.wait) and within.span < DEEP_SPAN * beyond.span


def _may_be_shallow(within: Delay | None, beyond: Delay | None) -> bool:
    """Shallow ballast costs what large pings do, so either is enough."""
    if within is None or beyond is None:
        return False
    return _is_covered(within.wait, beyond.wait) or _is_covered(within.span, beyond.span)


def _is_covered(shorter: float, longer: float) -> bool:
    return longer >= LEAST_TELLING and shorter < COVERED * (DROPPED if longer == float("inf") else longer)


def trip_delay(usual: float, means: Means, rules: Rules) -> float:
    """The wait behind ballast that hints at a slowdown."""
    excess = DEEP_EXCESS if means is Means.DEEP_BALLAST else SHALLOW_EXCESS
    return usual + max(usual, LEAST_RISE, excess * 8 / rules.min_throughput)


def hinting_rate(rules: Rules) -> float:
    """A tenant's writes that TCP delivers more slowly hint at a slowdown. Its samples are rough."""
    return rules.min_throughput / 2
