"""Send bytes to OSDs with a key that cannot write: each piece is to be compared with an object."""

from __future__ import annotations

import os
import queue
import time
from collections.abc import Iterable
from typing import Any

from probes.ceph.worker.names import PIECE

# Past any object's end, so that the OSD compares with nothing and leaves its disk alone.
NOWHERE = 64 << 20
# A mismatch is reported as this or less, and an error as its negative number.
MISMATCH = -4095


def upload(ioctx: Any, objects: list[str], depth: int, seconds: float) -> dict[str, Any]:
    """One piece to each of `objects` in turn, for `seconds` at most."""
    _send(ioctx, dict.fromkeys(objects), b"\1", depth, float("inf"))  # connects to each OSD
    piece = b"\1" + os.urandom(PIECE - 1)  # random, since connections may be compressed
    start = time.monotonic()
    count, end = _send(ioctx, objects, piece, depth, start + seconds)
    return {"sent": count * PIECE, "seconds": end - start}


def _send(ioctx: Any, objects: Iterable[str], data: bytes, depth: int, until: float) -> tuple[int, float]:
    """Returns how many were sent, and when the last was answered."""
    answers: queue.SimpleQueue[tuple[int, float]] = queue.SimpleQueue()
    sent, times = 0, []

    def take() -> None:
        status, at = answers.get()
        if MISMATCH < status < 0:
            raise OSError(-status, os.strerror(-status))
        times.append(at)

    for name in objects:
        # The queue deepens as answers come, or a very slow path would time out.
        while sent - len(times) >= min(depth, 2 + 2 * len(times)):
            take()
        if time.monotonic() > until:
            break
        ioctx.aio_cmpext(
            name, data, NOWHERE, lambda done: answers.put((done.get_return_value(), time.monotonic()))
        )
        sent += 1
    while len(times) < sent:
        take()
    return sent, max(times)
