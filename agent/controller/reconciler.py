"""What every feature of `steer` has: a thread that steps it on each change, and a way to try a write."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple, NoReturn

from prometheus_client import Metric

from agent.config.schema import Config
from agent.controller.cluster import Cluster
from agent.controller.watcher import ClusterWatcher
from agent.kube import writes
from agent.kube.api import Api
from agent.kube.clock import Clock
from agent.kube.errors import ApiError
from agent.kube.informer import Informer

log = logging.getLogger(__name__)
# After a step, a reconciler rests this many times as long as it computed, however busy the cluster is.
REST = 9
# A longer gap between two steps means that the process was frozen.
MAX_GAP = 30.0
# The API server keeps an Event for an hour, so one that is still true is made again after this long.
REPEAT_EVENTS = 15 * 60.0


class Environment(NamedTuple):
    """All that a reconciler uses of the world, so that a test can give it another."""

    config: Config
    api: Api
    clock: Clock
    leads: Callable[[], bool]  # whether this copy of `steer` may write now


class Reconciler(ABC):
    """One job of `steer`, which compares the cluster with what should be and makes the difference good.

    Only its own thread changes it. `metrics` reads it from another.
    """

    leader_only = True
    nodes_only = False  # it need not wait for the pods, nor wake for them
    least_pause = 1.0  # lets a wave of changes arrive together
    longest_pause = 5.0

    def __init__(self, env: Environment) -> None:
        self.api, self.clock, self.leads, self.settings = env.api, env.clock, env.leads, env.config.steering
        self.informers: list[Informer[Any]] = []  # its own, beside the shared watch of the cluster
        self.wake = threading.Event()
        self.stepped = threading.Event()
        self.alive_at = self.clock.monotonic()
        self._watched_for = 0.0
        self._last_step_at: float | None = None
        self._errors: dict[str, str] = {}
        self._told: dict[tuple[str, str], tuple[str, float]] = {}  # by uid and reason: the message, and when

    @abstractmethod
    def step(self, cluster: Cluster, now: float) -> None:
        """It must be safe to repeat.

        `now` stands still while we cannot see the cluster or do not lead, so that no deadline passes unseen.
        """

    def interrupted(self) -> None:  # noqa: B027
        """Steps have stopped for a while, and another leader may act meanwhile."""

    def metrics(self) -> Iterator[Metric]:
        yield from ()

    def step_if_able(self, watcher: ClusterWatcher) -> None:
        self.alive_at = at = self.clock.monotonic()
        last, self._last_step_at = self._last_step_at, None
        sees = watcher.is_current(self.nodes_only) and all(each.is_current() for each in self.informers)
        if not sees or (self.leader_only and not self.leads()):
            return
        if last is None or at - last > MAX_GAP:
            self.interrupted()
        self._watched_for += 0 if last is None else min(at - last, MAX_GAP)
        self._last_step_at = at
        self._told = {key: told for key, told in self._told.items() if at < told[1] + REPEAT_EVENTS}
        self.step(watcher.cluster(), self._watched_for)
        self.stepped.set()

    def run(self, watcher: ClusterWatcher) -> NoReturn:
        for informer in self.informers:
            informer.start()
        while True:
            self.wake.clear()
            spent = time.thread_time()
            self.step_if_able(watcher)
            rest = min(REST * (time.thread_time() - spent), self.longest_pause)
            self.clock.sleep(max(self.least_pause, rest))
            self.wake.wait(self.longest_pause)

    def attempt(self, task: str, action: Callable[[], object]) -> bool:
        """Make a write. One failure must not stop the rest of the work, and the next step tries again."""
        self.alive_at = self.clock.monotonic()
        if not self.leads():
            return False
        try:
            if action():
                log.info("%s", task)
        except ApiError as error:
            if error.status != 409 and self._errors.get(task) != str(error):
                self._errors[task] = str(error)
                log.warning("cannot %s: %s", task, error)
            return False
        self._errors.pop(task, None)
        return True

    def tell(self, subject: Mapping[str, str], reason: str, message: str, warning: bool = False) -> None:
        """Make an Event, unless the last one with that subject and reason is recent and says the same."""
        key = subject["uid"], reason
        if key in self._told and self._told[key][0] == message:
            return
        emit = partial(writes.emit, self.api, subject, reason, message, warning, self.clock.now())
        if self.attempt("record an Event", emit):
            self._told[key] = message, self.clock.monotonic()
            name = "/".join(subject[part] for part in ("namespace", "name") if part in subject)
            level = logging.WARNING if warning else logging.INFO
            log.log(level, "%s %s: %s", subject["kind"].lower(), name, message)
