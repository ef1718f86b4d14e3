"""What every duty of `steer` has: a thread that steps it on each change, and a way to try a write."""

import hashlib
import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NoReturn

from prometheus_client import Metric

from agent.config.schema import Config
from agent.kube import writes
from agent.kube.api import Api
from agent.kube.cluster import Cluster, ClusterWatcher
from agent.kube.errors import ApiError

log = logging.getLogger(__name__)
# After a step, a duty rests this many times as long as it computed, however busy the cluster is.
REST = 9
MOST_REMEMBERED = 10_000


class Duty(ABC):
    nodes_only = False  # it need not wait for the pods, nor wake for them
    least_pause = 1.0  # lets a wave of changes arrive together
    longest_pause = 5.0

    def __init__(self, config: Config, api: Api) -> None:
        self.api, self.settings = api, config.steering
        self.wake = threading.Event()
        self.stepped = threading.Event()
        self.alive_at = time.monotonic()
        self._errors: dict[str, str] = {}
        self._told: set[str] = set()

    def start(self) -> None:  # noqa: B027
        """Start any watches of its own."""

    def synced(self, watcher: ClusterWatcher) -> bool:
        return watcher.synced(self.nodes_only)

    @abstractmethod
    def step(self, cluster: Cluster, now: float) -> None:
        """It must be safe to repeat, and to run in two copies at once."""

    def metrics(self) -> Iterator[Metric]:
        yield from ()

    def run(self, watcher: ClusterWatcher) -> NoReturn:
        self.start()
        while True:
            self.wake.clear()
            self.alive_at, spent = time.monotonic(), time.thread_time()
            if self.synced(watcher):
                self.step(watcher.cluster(), self.alive_at)
                self.stepped.set()
            time.sleep(max(self.least_pause, min(REST * (time.thread_time() - spent), self.longest_pause)))
            self.wake.wait(self.longest_pause)

    def attempt(self, task: str, action: Callable[[], object]) -> bool:
        """One failure must not stop the rest of the work. The next step tries again."""
        self.alive_at = time.monotonic()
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

    def tell(
        self, pod: Mapping[str, str], reason: str, message: str, warning: bool = False, key: str = ""
    ) -> None:
        """An Event, once for each pod, reason and key, however many copies of `steer` there are."""
        name = f"{reason.lower()}.{pod['uid']}"
        name += f".{hashlib.sha256(key.encode()).hexdigest()[:8]}" if key else ""
        emit = partial(writes.emit, self.api, pod, reason, message, warning, name)
        if name not in self._told and self.attempt("record an Event", emit):
            if len(self._told) >= MOST_REMEMBERED:
                self._told.clear()
            self._told.add(name)
            level = logging.WARNING if warning else logging.INFO
            log.log(level, "pod %s/%s: %s", pod["namespace"], pod["name"], message)
