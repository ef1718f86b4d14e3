"""How probes.budget is shared out, and an account that holds the watch on speed to its share."""

from typing import NamedTuple

from agent.schedule.orders import Pace
from probes.network import ballast

# On the wire: a large ping and its reply, and ballast with its pings and the refusals that it draws.
PING_BYTES, BALLAST_BYTES, DEEP_BALLAST_BYTES = 124_000, ballast.SHALLOW + 2_000, ballast.DEEP + ballast.TAIL
# Three in a row outlast a shaper's bucket of 128 KiB, even when each goes to a different host.
TRIPWIRE_PINGS = 3
# Between speed checks, as a share of intervals.speed. By default it leaves 2 s of 15 to confirm a fall.
SPEED_CHECK_GAP = 0.26
# The rest is for small pings and checks.
SHARED_OUT, MOST_FOR_SPEED, MOST_FOR_FIO, MOST_FOR_VOLUME = 0.9, 0.8, 0.2, 0.1
# For how many seconds' worth the watch may be in debt, and for how many in credit.
OVERDRAFT, SAVINGS = 1800.0, 60.0


class Shares(NamedTuple):
    """In bytes a second."""

    speed: float
    fio: float
    volume: float
    fio_alone: float  # for a node that makes no speed checks


def shares(pace: Pace) -> Shares:
    budget = pace.budget / 3600
    useful = (BALLAST_BYTES / SPEED_CHECK_GAP + TRIPWIRE_PINGS * PING_BYTES) / pace.speed
    speed = min(budget * MOST_FOR_SPEED, useful)
    left = min((budget * SHARED_OUT - speed) / (MOST_FOR_FIO + MOST_FOR_VOLUME), budget)
    return Shares(speed, left * MOST_FOR_FIO, left * MOST_FOR_VOLUME, budget * MOST_FOR_FIO)


class Account:
    def __init__(self, now: float) -> None:
        self.clear_at = now  # when all that was spent will have been earned

    @property
    def open_at(self) -> float:
        return self.clear_at - OVERDRAFT

    def spend(self, seconds: float, now: float) -> None:
        self.clear_at = max(self.clear_at, now - SAVINGS) + seconds
