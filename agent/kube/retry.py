"""How long to wait after the API server fails, and how not to flood the log meanwhile."""

import logging
import random

from agent.kube.clock import Clock
from agent.kube.errors import ApiError
from agent.rules.backoff import Backoff

log = logging.getLogger(__name__)
BACKOFF = Backoff(first=0.2, longest=15.0)


class Retrier:
    """Paces the retries of one task against the API server, and logs only when its outcome changes."""

    def __init__(self, task: str, clock: Clock) -> None:
        self._task, self._clock = task, clock
        self._failures = 0
        self._status: int | None = None

    def failed(self, error: ApiError) -> None:
        """Log a new kind of failure, and sleep."""
        if error.status != self._status:
            log.warning("cannot %s: %s", self._task, error)
        self._status = error.status
        pause = BACKOFF.pause(self._failures) * random.uniform(0.5, 1)
        self._failures += 1
        self._clock.sleep(max(error.retry_after, pause))

    def worked(self) -> None:
        if self._failures:
            log.info("can %s again", self._task)
        self._failures, self._status = 0, None
