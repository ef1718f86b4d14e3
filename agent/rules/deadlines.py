"""Time, as policy sees it. Policy has no timers, so it notes when it must be asked again."""

import math

NEVER = -math.inf


class Deadlines:
    def __init__(self, now: float) -> None:
        self.now = now
        self.next_deadline = math.inf

    def reached(self, deadline: float) -> bool:
        if self.now < deadline:
            self.next_deadline = min(self.next_deadline, deadline)
            return False
        return True
