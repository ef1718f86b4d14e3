"""A local copy of some API objects, kept current by list-then-watch."""

import random
import threading
from collections.abc import Callable, Mapping, Sized
from typing import Generic, TypeVar

from agent.kube.api import Api, Json
from agent.kube.clock import SYSTEM, Clock
from agent.kube.errors import ApiError
from agent.kube.retry import Retrier

T = TypeVar("T")
RECHECK = 30.0


class Informer(Generic[T]):
    """Holds what `convert` makes of each object, and calls `changed` when any of that differs.

    Only its own thread changes it, and any thread may read it. The `kubernetes` package's SharedInformer
    would keep whole objects, list them in one piece, and wait for ever on a watch that has died silently.
    """

    def __init__(
        self,
        api: Api,
        what: str,
        path: str,
        query: Mapping[str, str],
        convert: Callable[[Json], T],
        changed: Callable[[], None],
        metadata_only: bool = False,
        clock: Clock = SYSTEM,
    ) -> None:
        self._api, self._path, self._query, self._metadata_only = api, path, query, metadata_only
        self._convert, self._changed, self._clock = convert, changed, clock
        self._retrier = Retrier(f"watch {what}", clock)
        self._items: dict[str, T] = {}
        self._what = what
        self._version: str | None = None  # where the next watch begins; None if it must list first
        self._most: int | None = None
        self._unlimited, self.synced = threading.Event(), threading.Event()
        self.overflowed = False
        self.error: ApiError | None = None

    def start(self) -> None:
        threading.Thread(target=self._run, name=f"watch {self._what}", daemon=True).start()

    def values(self) -> list[T]:
        return list(self._items.values())

    def is_current(self) -> bool:
        """Whether it has listed, and has not failed since."""
        return self.synced.is_set() and not self.error

    def _run(self) -> None:
        while True:
            self.step()

    def step(self) -> None:
        """List, or follow one watch to its end."""
        version, self._version = self._version, None
        try:
            if version is None:
                self._version = self._list()
            elif self._is_full(self._items):
                self._await_room()
            else:
                self._version = self._watch(version)
        except ApiError as error:
            if error.status == 410:  # our version is too old, which a new list cures
                self._clock.sleep(0.5)
            else:
                self.error = error
                self._retrier.failed(error)

    def limit(self, most: int | None) -> None:
        """Past so many objects it is `overflowed`, and only looks now and then whether they are fewer."""
        self._most = most
        if most is None:
            self._unlimited.set()
        else:
            self._unlimited.clear()

    def _is_full(self, items: Sized) -> bool:
        return self._most is not None and len(items) > self._most

    def _await_room(self) -> None:
        self.overflowed = True
        self._changed()
        while (most := self._most) and not self._unlimited.wait(RECHECK * random.uniform(0.5, 1.5)):
            if len(self._api.names(self._path, most + 1, **self._query)) <= most:
                return

    def _list(self) -> str:
        items: dict[str, T] = {}
        for page in self._api.pages(self._path, self._query, self._metadata_only):
            items |= {item["metadata"]["uid"]: self._convert(item) for item in page["items"]}
            if self._is_full(items):
                break
        self._items, self.error, self.overflowed = items, None, self._is_full(items)
        self.synced.set()
        self._changed()
        return str(page["metadata"]["resourceVersion"])

    def _watch(self, version: str) -> str:
        started = self._clock.monotonic()
        for event in self._api.watch(self._path, self._query, version, self._metadata_only):
            self._retrier.worked()
            metadata = event["object"]["metadata"]
            version = metadata["resourceVersion"]
            if event["type"] == "DELETED":
                self._items.pop(metadata["uid"], None)
                self._changed()
            elif event["type"] != "BOOKMARK":
                old, new = self._items.get(metadata["uid"]), self._convert(event["object"])
                self._items[metadata["uid"]] = new
                if new != old:
                    self._changed()
            if self._is_full(self._items):
                return str(version)
        # A server that is stopping ends watches at once.
        self._clock.sleep(max(0.0, started + 1 - self._clock.monotonic()))
        return version
