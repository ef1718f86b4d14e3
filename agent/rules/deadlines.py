"""Time, as the rules see it. They have no timers, so they note when they must be run again."""

import math

NEVER = -math.inf


class Deadlines:
    """The time of one run of the rules.

    It remembers the earliest deadline that a rule found not yet reached.
    """

    def __init__(self, now: float) -> None:
        self.now = now
        self.next_deadline = math.inf

    def reached(self, deadline: float) -> bool:
        if self.now < deadline:
            self.next_deadline = min(self.next_deadline, deadline)
            return False
        return True
