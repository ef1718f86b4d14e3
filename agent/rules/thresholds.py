"""How a published figure stands to its threshold, for the commands. speed.py judges live measurements."""

import math

# A path in good standing must miss a threshold by this share before that counts.
DEAD_BAND = 0.15


def misses_thresholds(
    rate: float | None, rtt: float | None, min_throughput: float, max_latency: float
) -> bool:
    """Whether a path's figures make it slow. A figure that is not known does not."""
    return (rate or math.inf) < min_throughput or (rtt or 0) > max_latency


def compared_to_least(figure: float | None, least: float, margin: float) -> str:
    """In the words of `explain`, for a figure that must reach `least`."""
    return "not measured" if figure is None else _words(least - figure, margin * least, margin)


def compared_to_most(figure: float | None, most: float, margin: float) -> str:
    """The same for a figure that must stay under `most`."""
    return "not measured" if figure is None else _words(figure - most, margin * most, margin)


def _words(missed_by: float, allowed: float, margin: float) -> str:
    if missed_by <= 0:
        return "meets"
    return f"within {margin:.0%}" if missed_by <= allowed else "misses"
