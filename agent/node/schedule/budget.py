"""How probes.budget is shared out, and an account that holds the speed checks to their share."""

from agent.config.intervals import ProbeIntervals
from agent.rules.inputs import Rules

# The shares of the budget. The rest is for pings, and for the 4k reads and writes.
SPEED_CHECKS, FIO, VOLUME = 0.84, 0.07, 0.035
# All agents together send one OSD host at most this share of thresholds.minThroughput.
FLEET_SHARE = 0.05
HEADERS = 1.06  # bytes on the wire, for each byte of a transfer
# For how many seconds' worth the account may be in debt, and for how many in credit.
OVERDRAFT, SAVINGS = 1800.0, 60.0


def bytes_per_second(intervals: ProbeIntervals, rules: Rules, nodes: int, hosts: int) -> float:
    """What one node may spend, if it spreads that over so many OSD hosts."""
    fleet_limit = FLEET_SHARE * rules.min_throughput / 8 * max(hosts, 1) / nodes
    return min(intervals.budget / 3600, fleet_limit / intervals.pools)


class Account:
    """It may go into debt, so that an incident does not blind the routine checks that follow it."""

    def __init__(self, now: float) -> None:
        self._clear_at = now  # when all that was spent will have been earned

    @property
    def open_at(self) -> float:
        """For routine checks."""
        return self._clear_at - OVERDRAFT

    @property
    def open_to_repeats_at(self) -> float:
        """Those of a lasting fault leave half of the overdraft."""
        return self._clear_at - OVERDRAFT / 2

    def spend(self, size: int, budget: float, now: float) -> None:
        seconds = size * HEADERS / (budget * SPEED_CHECKS)
        self._clear_at = min(max(self._clear_at, now - SAVINGS), now + OVERDRAFT) + seconds
