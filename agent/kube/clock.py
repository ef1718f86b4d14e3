"""The time, for the code that writes to the cluster. Tests pass in a clock of their own."""

import time
from datetime import datetime

from agent.api import timestamps


class Clock:
    """The real time, and real sleep."""

    def monotonic(self) -> float:
        return time.monotonic()

    def now(self) -> datetime:
        return timestamps.now()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


SYSTEM = Clock()
