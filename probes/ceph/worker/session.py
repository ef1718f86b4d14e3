"""The standing session's side of its conversation with the agent: one JSON line in, and one out."""

from __future__ import annotations

import errno
import functools
import os
import queue
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from probes.ceph.worker import maps

# Past any object's end, so that the OSD compares with nothing and leaves its disk alone.
NOWHERE = 64 << 20
# A mismatch is reported as this or less, and an error as its negative number.
MISMATCH = -4095
DEPTH = 16


class WorkerSession:
    """The child's end of the standing session. It makes each transfer, and times its answers."""

    def __init__(self, cluster: Any) -> None:
        self._cluster = cluster
        self._open = functools.lru_cache(maxsize=None)(cluster.open_ioctx)

    def primary(self, pool: str, name: str) -> dict[str, Any]:
        """The OSD that leads an object now, which may not be the one in the agent's last map."""
        return {"primary": maps.ask(self._cluster, "osd map", pool=pool, object=name)["acting_primary"]}

    def transfer(
        self, pool: str, kind: str, objects: list[str], piece: int, longest: float, timeout: float
    ) -> dict[str, Any]:
        """Move one piece for each of `objects`, and start none after `longest` seconds.

        Gives the time of each answer, or `hung` if one took longer than `patience`.
        """
        ioctx, data = self._open(pool), _random_bytes(piece)
        answers: queue.SimpleQueue[tuple[int, float]] = queue.SimpleQueue()
        times: list[float] = []

        def answered(request: Any, _data: object = None) -> None:
            answers.put((request.get_return_value(), time.monotonic()))

        def take_answer() -> None:
            status, at = answers.get(timeout=timeout)
            if MISMATCH < status < 0:
                raise OSError(-status, os.strerror(-status))
            if kind == "read" and status != piece:
                raise OSError(errno.ENODATA, "the object has a hole")
            times.append(at - start)

        ways: dict[str, Callable[[str], object]] = {
            "read": lambda name: ioctx.aio_read(name, piece, 0, answered),
            # A key that cannot write may still send bytes, to have them compared with an object.
            "upload": lambda name: ioctx.aio_cmpext(name, data, NOWHERE, answered),
            "write": lambda name: ioctx.aio_write(name, data, 0, answered),
        }
        sent, waited_before, start = 0, _waited(), time.monotonic()
        try:
            for name in objects:
                if sent >= DEPTH:
                    take_answer()
                    if time.monotonic() > start + longest:
                        break
                ways[kind](name)
                sent += 1
            while len(times) < sent:
                take_answer()
        except queue.Empty:
            return {"hung": True}
        return {"times": times, "waited": max(0.0, _waited() - waited_before)}


@functools.cache
def _random_bytes(size: int) -> bytes:
    """Random, since connections may be compressed."""
    return b"\1" + os.urandom(size - 1)


def _waited() -> float:
    """The seconds that this process's threads have spent ready to run, and waiting for a CPU."""
    nanoseconds = 0
    for thread in os.listdir("/proc/self/task"):
        with suppress(OSError), open(f"/proc/self/task/{thread}/schedstat", "rb", buffering=0) as file:
            nanoseconds += int(file.read(100).split()[1])
    return nanoseconds / 1e9
