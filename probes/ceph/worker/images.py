"""Inspect, make and remove our images."""

from __future__ import annotations

import errno
import os
import re
import time
from concurrent import futures
from contextlib import suppress
from functools import partial
from typing import Any

import rados
import rbd

from probes.ceph.worker import maps, scratch, spread
from probes.ceph.worker.names import MARK, OBJECT_ORDER, SCRATCH, SCRATCH_OBJECTS, SCRATCH_PREFIX

MIN_OBJECTS, MAX_OBJECTS = 64, 2048
OBJECTS_PER_GROUP = 16  # that many all miss a given group once in nine million times
# The image's header may be on an OSD that is down, and the news of that must not wait for a timeout.
OPEN_TIMEOUT = 1.0
# RBD's own records of a pool, which hold no image's data.
BOOKKEEPING = re.compile(r"rbd_[a-z_]+|rbd_mirror_instance\.\d+")


class OpenPool:
    """An open probe pool, with what the worker can do to the images in it."""

    def __init__(self, cluster: Any, entry: Any, osds: list[dict[str, Any]], writes: bool) -> None:
        self._cluster, self._entry, self._name = cluster, entry, entry["pool_name"]
        self._osds, self._hosts, self._writes = osds, maps.leading_hosts(osds), writes
        self._ioctx = cluster.open_ioctx(self._name)

    def inspect(self, name: str) -> dict[str, Any]:
        opening = futures.ThreadPoolExecutor(1).submit(rbd.Image, self._ioctx, name, read_only=True)
        if not futures.wait([opening], None if all(osd["up"] for osd in self._osds) else OPEN_TIMEOUT).done:
            raise OSError(errno.ETIMEDOUT, "its header does not answer")
        with opening.result() as image:
            stat = image.stat()
        prefix, size = stat["block_name_prefix"], stat["obj_size"]
        objects = self._cover(prefix, stat["size"] // size, "acting_primary")
        sparse = self._has_holes(prefix, list(objects.values())[:4], size)
        obstacle = scratch.obstacle(self._ioctx) if self._writes else ""
        return {
            "objects": objects,
            "object_size": size,
            "prefix": prefix,
            "sparse": sparse,
            "scratch": obstacle,
        }

    def objects(self, name: str) -> dict[str, Any]:
        """The numbers of the objects that each host leads."""
        with rbd.Image(self._ioctx, name, read_only=True) as image:
            prefix, count = image.block_name_prefix(), image.size() >> OBJECT_ORDER
        locate = partial(spread.objects_by_host, self._cluster, self._name, osds=self._osds)
        writable = locate(SCRATCH_PREFIX, SCRATCH_OBJECTS if self._writes else 0)
        return {"prefix": prefix, "objects": locate(prefix, count), "scratch_objects": writable}

    def prepare(self, name: str) -> dict[str, Any]:
        present = rbd.RBD().list(self._ioctx)
        self._refuse_others(name, present)
        if name not in present:
            self._await_groups()
            with suppress(rbd.ImageExists):  # another `prepare` was quicker
                layering = rbd.RBD_FEATURE_LAYERING
                rbd.RBD().create(self._ioctx, name, 0, OBJECT_ORDER, old_format=False, features=layering)
        if self._writes:
            scratch.make(self._ioctx)
        with rbd.Image(self._ioctx, name) as image:
            if not _is_marked(image):
                image.metadata_set(MARK, "1")
            prefix, size = image.block_name_prefix(), 1 << OBJECT_ORDER
            # By where primaries will be once any backfill is over. If the map changes during a search, a
            # host turns up late in it, and would make the image far larger than it need be.
            most = min(max(MIN_OBJECTS, OBJECTS_PER_GROUP * self._entry["pg_num"]), MAX_OBJECTS)
            objects = self._cover(prefix, most, "up_primary")
            if 2 * max(objects.values(), default=0) > max(MIN_OBJECTS, image.size() // size):
                objects = self._cover(prefix, most, "up_primary")
            # Spare objects keep every host covered when primaries move.
            count = min(max(MIN_OBJECTS, 2 * max(objects.values(), default=0)), MAX_OBJECTS)
            if count * size > image.size():
                image.resize(count * size)
            written = 0
            for offset in range(0, image.size() // size * size, size):
                if not any(image.read(offset + size - 64, 64)):
                    image.write(os.urandom(size), offset)
                    written += size
            image.flush()
            return {"objects": objects, "size": image.size(), "written": written}

    def remove(self, name: str) -> dict[str, Any]:
        present = [each for each in (name, SCRATCH) if each in rbd.RBD().list(self._ioctx)]
        for each in present:
            # An interrupted removal leaves a name that is listed and cannot be opened.
            with suppress(rbd.ImageNotFound):
                self._id_if_ours(each, name)
            rbd.RBD().remove(self._ioctx, each)
        return {"removed": bool(present)}

    def _id_if_ours(self, name: str, wanted: str) -> str:
        with rbd.Image(self._ioctx, name, read_only=True) as image:
            # An empty image is one that an interrupted `prepare` had no time to mark.
            if not image.old_format() and (
                _is_marked(image) or (name in (wanted, SCRATCH) and not image.size())
            ):
                return str(image.id())
        raise OSError(errno.EEXIST if name == wanted else errno.ENOTEMPTY, f"image {name}")

    def _refuse_others(self, wanted: str, images: list[str]) -> None:
        """The agents' key reads the whole pool, so it may hold nothing but probe images."""
        ids = {self._id_if_ours(name, wanted) for name in sorted(images, key=lambda name: name != wanted)}
        if uses := sorted(set(self._entry["application_metadata"]) - {"rbd"}):
            raise OSError(errno.ENOTEMPTY, f"{uses[0]} data")
        everywhere = self._cluster.open_ioctx(self._name)
        everywhere.set_namespace(rados.LIBRADOS_ALL_NSPACES)
        for each in everywhere.list_objects():
            if each.nspace:
                raise OSError(errno.ENOTEMPTY, f"namespace {each.nspace}")
            kind, _, rest = each.key.partition(".")
            ours = rest in (*images, wanted) if kind == "rbd_id" else rest.partition(".")[0] in ids
            ours = ours or each.key.startswith(SCRATCH_PREFIX)
            if not (kind.startswith("rbd_") and ours) and not BOOKKEEPING.fullmatch(each.key):
                if rbd.RBD().list(self._ioctx) != images:
                    raise OSError(errno.EBUSY, wanted)  # another `prepare` is at work, so look again
                raise OSError(errno.ENOTEMPTY, f"object {each.key}")

    def _await_groups(self) -> None:
        """The mgr splits an empty pool in one step, and one with objects a few groups at a time."""
        entry = self._entry
        # Rook makes a pool with one group, and asks for more a moment later.
        if maps.is_splitting(entry) or (entry["pg_num"] == 1 and len(set(self._hosts.values())) > 1):
            raise OSError(errno.EINPROGRESS, f"{entry['pg_placement_num']} of {entry['pg_num_target']}")

    def _cover(self, prefix: str, count: int, role: str) -> dict[str, int]:
        """For each host, the first object whose primary copy it holds."""
        wanted = set(self._hosts.values())
        objects: dict[str, int] = {}
        for number in range(count):
            found = maps.ask(self._cluster, "osd map", pool=self._name, object=f"{prefix}.{number:016x}")
            if host := self._hosts.get(found[role]):
                objects.setdefault(host, number)
            if len(objects) == len(wanted):
                break
        return objects

    def _has_holes(self, prefix: str, numbers: list[int], size: int) -> bool:
        """Whether one of these objects is short or absent. One whose OSD is slow to answer is passed over."""
        sizes: list[int] = []
        for number in numbers:
            self._ioctx.aio_stat(f"{prefix}.{number:016x}", lambda _, length, at: sizes.append(length or 0))
        deadline = time.monotonic() + 1
        while len(sizes) < len(numbers) and time.monotonic() < deadline:
            time.sleep(0.005)
        return any(length < size for length in sizes)


def _is_marked(image: Any) -> bool:
    return MARK in dict(image.metadata_list())
