"""Run rados_child.py, and put Ceph's errors into words."""

import errno
import functools
import json
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from probes import child
from probes.ceph.access import Access
from probes.results import Cause, ProbeError
from probes.text import printable

SCRIPT = Path(__file__).with_name("rados_child.py")


@functools.cache
def _python() -> str:
    """An interpreter that has Ceph's bindings: the `ceph` command's, the system's or ours."""
    candidates = ["/usr/bin/python3", sys.executable]
    if ceph := shutil.which("ceph"):
        with suppress(OSError), open(ceph, errors="replace") as script:
            candidates[:0] = [word for word in script.readline(200)[2:].split()[:1] if "python" in word]
    look = "from importlib.util import find_spec as f; exit(not (f('rados') and f('rbd')))"
    for candidate in candidates:
        with suppress(OSError):
            if child.run([candidate, "-I", "-c", look], 30).status == 0:
                return candidate
    raise ProbeError(
        Cause.CLIENT_MISSING,
        "Ceph's Python bindings are not installed; install python3-rados and python3-rbd",
    )


def call(access: Access, verb: str, deadline: float) -> tuple[dict[str, Any], ProbeError | None]:
    """What the child found out, and the error that stopped it, if one did."""
    done = access.run([_python(), "-I", str(SCRIPT), verb, access.user, access.pool, access.image], deadline)
    found: dict[str, Any] = {}
    for line in done.stdout.splitlines():
        with suppress(ValueError, TypeError):
            found |= json.loads(line)
    if "errno" in found:
        return found, _explain(access, found["stage"], found["errno"], found["error"])
    if done.status == 0:
        return found, None
    stage = "image" if "osds" in found else "map"
    if done.status is None:
        return found, _explain(access, stage, errno.ETIMEDOUT, f"no answer within {deadline:g} s")
    detail = printable(done.stderr.strip().rpartition("\n")[2], 200)
    message = f"the Ceph client exited with {done.status} ({detail}); check python3-rados and python3-rbd"
    return found, ProbeError(Cause.CLIENT_MISSING, message)


def _explain(access: Access, stage: str, number: int, detail: str) -> ProbeError:
    user, image = f"client.{access.user}", f"{access.pool}/{access.image}"
    detail = printable(detail, 200)
    match stage, number:
        case "connect", errno.EACCES | errno.EPERM:
            cause, text = (
                Cause.AUTH_FAILED,
                f"Ceph refused the key of {user}; compare it with `ceph auth get`",
            )
        case _, errno.EACCES | errno.EPERM:
            cause = Cause.AUTH_FAILED
            text = f"{user} lacks the caps for {image}; grant those that `storage-proximity prepare` prints"
        case "connect", errno.EINVAL | errno.ENOENT | errno.EIO:
            cause = Cause.CONFIG_INVALID
            text = (
                f"the Ceph client cannot use its settings ({detail}); check the monitors and the key's type"
            )
        case "map", errno.ENOENT:
            cause, text = Cause.POOL_MISSING, f"pool {access.pool} does not exist; create it or set ceph.pool"
        case "connect" | "map", _:
            cause = Cause.MONITORS_UNREACHABLE
            text = f"no Ceph monitor answered ({detail}); check their addresses, the network and `ceph -s`"
        case _, errno.ENOENT:
            cause, text = Cause.IMAGE_MISSING, f"{image} does not exist; run `storage-proximity prepare`"
        case _, errno.EEXIST:
            cause = Cause.CONFIG_INVALID
            text = f"{image} was not made by `prepare` and is left alone; remove it or set another ceph.image"
        case _, errno.EBUSY:
            cause, text = Cause.READ_FAILED, f"{image} is open elsewhere; stop the agents and retry in 30 s"
        case _:
            cause, text = Cause.READ_FAILED, f"cannot use {image} ({detail}); check `ceph health detail`"
    return ProbeError(cause, text)


def pool_full(access: Access) -> ProbeError:
    return ProbeError(Cause.POOL_FULL, f"pool {access.pool} is full; raise its quota or free space in Ceph")


def image_sparse(access: Access) -> ProbeError:
    return ProbeError(
        Cause.IMAGE_SPARSE,
        f"{access.pool}/{access.image} has holes, so reads of it skip the network; "
        "run `storage-proximity prepare`",
    )
