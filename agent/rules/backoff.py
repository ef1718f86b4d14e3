"""The one way in which a pause grows while something keeps failing."""

from typing import NamedTuple

# More steps than this reach any `longest` that we use, and would only risk an overflow.
MAX_STEPS = 64


class Backoff(NamedTuple):
    """A pause that begins at `first`, and is multiplied by `factor` at each step up to `longest`."""

    first: float
    longest: float
    factor: float = 2.0

    def pause(self, step: int) -> float:
        """The pause at a step, counted from 0."""
        return min(self.first * self.factor ** min(max(step, 0), MAX_STEPS), self.longest)
