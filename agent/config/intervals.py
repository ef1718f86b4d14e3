"""How often each probe runs, in the plain form in which the schedulers take it."""

from typing import NamedTuple


class ProbeIntervals(NamedTuple):
    """The config's `intervals` in seconds, and its `probes.budget` in bytes an hour."""

    ping: float
    check: float
    speed: float
    latency: float
    map: float
    turn: float
    budget: float
    pools: int = 1  # among which the budget has been shared out
    crowd: int = 16  # of more degraded nodes than this, not each can be listened to
