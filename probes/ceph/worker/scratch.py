"""The image that the write probe writes to."""

from __future__ import annotations

import errno
import struct
import threading
from contextlib import suppress
from typing import Any

import rados
import rbd

from probes.ceph.worker.names import MARK, OBJECT_ORDER, SCRATCH, SCRATCH_OBJECTS, SCRATCH_PREFIX

TIMEOUT = 1.0


def make(ioctx: Any) -> None:
    """It stays empty until its objects have their own prefix, so that nothing is written under another."""
    with suppress(rbd.ImageExists):
        rbd.RBD().create(ioctx, SCRATCH, 0, OBJECT_ORDER, old_format=False, features=rbd.RBD_FEATURE_LAYERING)
    with rbd.Image(ioctx, SCRATCH) as image:
        if image.size():
            return
        image.metadata_set(MARK, "1")
        header = f"rbd_header.{image.id()}"
    # RBD would name them after the image's random id, which caps that are written beforehand cannot know.
    with rados.WriteOpCtx() as change:
        encoded = struct.pack("<I", len(SCRATCH_PREFIX)) + SCRATCH_PREFIX.encode()
        ioctx.set_omap(change, ("object_prefix",), (encoded,))
        ioctx.operate_write_op(change, header)
    with rbd.Image(ioctx, SCRATCH) as image:
        image.resize(SCRATCH_OBJECTS << OBJECT_ORDER)


def obstacle(ioctx: Any) -> str:
    """`missing`, `denied` or nothing. It writes nothing, and passes over an OSD that is slow to answer."""
    if _status(lambda done: ioctx.aio_stat(f"rbd_id.{SCRATCH}", done)) == errno.ENOENT:
        return "missing"
    refusal = _status(lambda done: ioctx.aio_remove(f"{SCRATCH_PREFIX}.absent", done))
    return "denied" if refusal in (errno.EPERM, errno.EACCES) else ""


def _status(begin: Any) -> int:
    answered = threading.Event()
    request = begin(lambda *_: answered.set())
    return -int(request.get_return_value()) if answered.wait(TIMEOUT) else 0
