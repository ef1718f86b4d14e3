"""By what means can a slowdown be noticed on a path, between two runs of fio?"""

from enum import StrEnum

from agent.policy.inputs import Rules
from probes.results import Gauge

# A burst that a token bucket covers waits less than this share of what a longer one does.
COVERED = 1 / 20
# In seconds. A shorter wait may be noise, and a dropped burst counts as the second.
LEAST_TELLING, DROPPED = 0.001, 0.003
LEAST_RISE = 0.0003
# The bytes by which each kind of burst outlasts its bucket.
SHALLOW_EXCESS, DEEP_EXCESS = 10_000, 300_000


class Means(StrEnum):
    """The values are stored in the evidence annotation."""

    LARGE_PINGS = "large-pings"  # they see both directions, but not through a token bucket
    BURSTS = "bursts"
    DEEP_BURSTS = "deep-bursts"  # for a bucket of 1 MiB, which is Proxmox's
    TCP = "tcp"  # ICMP is filtered, so a burst is timed by a connection to the OSD
    TENANTS = "tenants"  # the kernel's statistics for their writes


class Bursts(StrEnum):
    """probes.bursts."""

    AUTO = "auto"
    DEEP = "deep"
    NEVER = "never"


def choose(gauge: Gauge | None, cohosted: bool, wanted: Bursts) -> Means:
    if wanted is Bursts.NEVER or (gauge and gauge.shallow is None):
        return Means.LARGE_PINGS
    if gauge is None:
        return Means.BURSTS
    if wanted is Bursts.DEEP or _is_covered(gauge.within_deep, gauge.beyond_deep):
        return Means.DEEP_BURSTS
    # Within one hypervisor there is no link that could slow down, and a new limit would be a bucket.
    plain = gauge.fragments and not cohosted and not _is_covered(gauge.shallow, gauge.within_deep)
    return Means.LARGE_PINGS if plain else Means.BURSTS


def _is_covered(shorter: float | None, longer: float | None) -> bool:
    if shorter is None or longer is None or longer < LEAST_TELLING:
        return False
    return shorter < COVERED * (DROPPED if longer == float("inf") else longer)


def trip_delay(usual: float, means: Means, rules: Rules) -> float:
    """The wait behind a burst that hints at a slowdown."""
    excess = DEEP_EXCESS if means is Means.DEEP_BURSTS else SHALLOW_EXCESS
    return usual + max(usual, LEAST_RISE, excess * 8 / rules.min_throughput)


def hinting_rate(rules: Rules) -> float:
    """A tenant's writes that TCP delivers more slowly hint at a slowdown. Its samples are rough."""
    return rules.min_throughput / 2
