"""Every state that every Node passes through, so that a test can say "never" and a benchmark "when"."""

import json
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import urllib3

from lab.kube import Kube
from lab.sandbox import LabError, wait_for
from lab.view import NodeView


class History:
    def __init__(self, kube: Kube) -> None:
        listed = kube.get("/api/v1/nodes")
        self.events = [(time.monotonic(), NodeView(raw)) for raw in listed["items"]]
        self._kube, self._version, self._closed = kube, listed["metadata"]["resourceVersion"], False
        threading.Thread(target=self._record, daemon=True).start()

    def _record(self) -> None:
        while not self._closed:
            # The API server may be restarting. Then the watch cannot resume, and starts from the present.
            with suppress(urllib3.exceptions.HTTPError, OSError, ValueError, KeyError):
                path = f"/api/v1/nodes?watch=1&timeoutSeconds=5&resourceVersion={self._version}"
                for event in map(json.loads, self._kube.stream(path)):
                    if event["type"] == "ERROR":
                        self._version = "0"
                    else:
                        self.events.append((time.monotonic(), NodeView(event["object"])))
                        self._version = event["object"]["metadata"]["resourceVersion"]
                continue
            time.sleep(0.2)

    def close(self) -> None:
        self._closed = True

    def of(self, name: str) -> list[NodeView]:
        """The node's states up to and including its present one."""
        present = int(self._kube.get(f"/api/v1/nodes/{name}")["metadata"]["resourceVersion"])

        def caught_up() -> list[NodeView] | None:
            views = [view for _, view in self.events if view.name == name]
            return views if views and int(views[-1].raw["metadata"]["resourceVersion"]) >= present else None

        return wait_for(f"the history of {name}", caught_up, every=0.02)

    def when(self, name: str, condition: Callable[[NodeView], object], timeout: float = 120) -> float:
        """The monotonic time at which the node first met the condition."""

        def find() -> float:
            for at, view in self.events:
                if view.name == name and condition(view):
                    return at
            raise LabError(repr([view for _, view in self.events if view.name == name][-1:]))

        return wait_for(f"a change of {name}", find, timeout)
