"""Hyper-V's key-value pool, in which the host names itself to the guest's hv_kvp_daemon."""

import fcntl
import os
import time

import psutil

from probes.hypervisors.source import Machine, NoAnswer, Source, named
from probes.results import Hypervisor

KEY_BYTES, VALUE_BYTES = 512, 2048
RECORD = KEY_BYTES + VALUE_BYTES
MAX_RECORDS = 400
CLOCK_SLACK = 5.0  # the first correction of the clock may come after the daemon's write
KEYS = (b"PhysicalHostNameFullyQualified", b"PhysicalHostName")


def parse(data: bytes) -> Hypervisor:
    if len(data) % RECORD:
        raise NoAnswer("the pool ends in the middle of a record")
    values = {}
    for start in range(0, len(data), RECORD):
        # What follows the first NUL is left over from an earlier, longer value.
        key = data[start : start + KEY_BYTES].partition(b"\0")[0]
        values[key] = data[start + KEY_BYTES : start + RECORD].partition(b"\0")[0]
    for key in KEYS:
        if values.get(key):
            try:
                return named(values[key].decode())
            except UnicodeDecodeError as error:
                raise NoAnswer(f"{key.decode()} is not text") from error
    raise NoAnswer("the pool has no PhysicalHostName; turn on the VM's Data Exchange service")


class HyperV(Source):
    """The `hyperv` source."""

    period = 2.0

    def __init__(self, path: str) -> None:
        self._path = path
        self._trusted: float | None = None

    def look(self, machine: Machine) -> Hypervisor:
        try:
            with open(self._path, "rb") as pool:
                # The daemon rewrites the file in place, under this lock.
                for _ in range(20):
                    try:
                        fcntl.lockf(pool, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    except (BlockingIOError, PermissionError):
                        time.sleep(0.05)
                    else:
                        self._refuse_if_stale(os.fstat(pool.fileno()).st_mtime)
                        return parse(pool.read(RECORD * MAX_RECORDS))
        except OSError as error:
            raise NoAnswer(f"no pool ({error.strerror}); it needs hv_kvp_daemon") from error
        raise NoAnswer("hv_kvp_daemon keeps the pool locked")

    def _refuse_if_stale(self, written: float) -> None:
        """The host sets its name at every boot. An older file came with a clone or a converted disk."""
        # The time of boot moves when the clock is stepped, so a pool that once passed is not judged again.
        if written != self._trusted and written < psutil.boot_time() - CLOCK_SLACK:
            raise NoAnswer("the pool dates from before this boot; start hv_kvp_daemon, or delete the file")
        self._trusted = written
