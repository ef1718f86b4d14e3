"""Have the worker do one thing, and put Ceph's errors into words."""

import errno
from typing import Any

from probes.ceph import bindings
from probes.ceph.access import Access
from probes.ceph.worker.names import SCRATCH
from probes.results import Cause, ProbeError
from probes.text import printable


class NotOurs(ProbeError):
    """The pool or the image holds someone else's data. Trying again does not help."""


class Splitting(ProbeError):
    """The pool does not have all its placement groups yet."""


def call(
    access: Access, verb: str, deadline: float, subject: str = ""
) -> tuple[dict[str, Any], ProbeError | None]:
    """What the worker found out, and the error that stopped it, if one did."""
    arguments = [verb, access.user, access.pool, subject or access.image]
    if access.writes:
        arguments.append("writes")
    done = access.run(bindings.command(*arguments), deadline)
    found = bindings.findings(done)
    stage = found.get("stage", "connect")
    if done.status == 0 and "errno" not in found:
        return found, None
    if stage == "connect" and found.get("new_keys") is False and access.resolve().has_new_key_type:
        return found, ProbeError(
            Cause.CONFIG_INVALID,
            f"this Ceph client is too old for the aes256k key of client.{access.user}; "
            "use the image, or install Ceph client 19.2.6, 20.2.4 or later",
        )
    if "errno" in found:
        number, detail = found["errno"], printable(str(found["error"]), 200)
        return found, _refusal(access, number, detail) or _explain(access, stage, number, detail)
    if done.status is None:
        return found, _explain(access, stage, errno.ETIMEDOUT, f"no answer within {deadline:g} s")
    detail = printable(done.stderr.strip().rpartition("\n")[2], 200)
    message = f"the Ceph client exited with {done.status} ({detail}); check python3-rados and python3-rbd"
    return found, ProbeError(Cause.CLIENT_MISSING, message)


def _refusal(access: Access, number: int, detail: str) -> ProbeError | None:
    """The errors that the worker raises by itself."""
    match number:
        case errno.EEXIST:
            return NotOurs(
                Cause.CONFIG_INVALID,
                f"{access.pool}/{access.image} was not made by `prepare` and is left alone; "
                "set ceph.pool to a new, empty pool",
            )
        case errno.ENOTEMPTY:
            return NotOurs(
                Cause.CONFIG_INVALID,
                f"pool {access.pool} holds someone else's data ({detail}), which the agents' key would read; "
                "set ceph.pool to a new, empty pool",
            )
        case errno.EINPROGRESS:
            return Splitting(
                Cause.IMAGE_COVERAGE,
                f"pool {access.pool} has too few placement groups so far ({detail}); "
                "check that a mgr is running, and that the pool's pg_num is 32 or more",
            )
        case errno.EBADMSG:
            return not_understood(detail)
    return None


def _explain(access: Access, stage: str, number: int, detail: str) -> ProbeError:
    user, image = f"client.{access.user}", f"{access.pool}/{access.image}"
    match stage, number:
        case "connect", errno.EACCES | errno.EPERM:
            cause = Cause.AUTH_FAILED
            text = f"Ceph refused the key of {user}; compare it with `ceph auth get`"
        case _, errno.EACCES | errno.EPERM:
            cause = Cause.AUTH_FAILED
            text = f"{user} lacks the caps for {image}; grant those that `storage-proximity prepare` prints"
        case "connect", errno.EINVAL | errno.ENOENT | errno.EIO:
            cause = Cause.CONFIG_INVALID
            text = (
                f"the Ceph client cannot use its settings ({detail}); check the monitors and the key's type"
            )
        case "map", errno.ENOENT:
            cause = Cause.POOL_MISSING
            text = (
                f"pool {access.pool} does not exist; create it, since ceph.pool must not be a tenants' pool"
            )
        case "connect" | "map", _:
            cause = Cause.MONITORS_UNREACHABLE
            text = f"no Ceph monitor answered ({detail}); check their addresses, the network and `ceph -s`"
        case _, errno.ENOENT:
            cause, text = Cause.IMAGE_MISSING, f"{image} does not exist; run `storage-proximity prepare`"
        case _, errno.EBUSY:
            cause, text = Cause.READ_FAILED, f"{image} is open elsewhere; stop the agents and retry in 30 s"
        case _:
            cause, text = Cause.READ_FAILED, f"cannot use {image} ({detail}); check `ceph health detail`"
    return ProbeError(cause, text)


def not_understood(detail: str) -> ProbeError:
    cure = "report it, with `ceph versions`"
    return ProbeError(Cause.READ_FAILED, f"cannot understand Ceph's answer ({detail}); {cure}")


def pool_full(access: Access) -> ProbeError:
    return ProbeError(Cause.POOL_FULL, f"pool {access.pool} is full; raise its quota or free space in Ceph")


def cannot_write(access: Access, obstacle: str) -> ProbeError:
    if obstacle == "missing":
        cure = "run `storage-proximity prepare` with probes.writes set"
        return ProbeError(Cause.IMAGE_MISSING, f"{access.pool}/{SCRATCH} does not exist; {cure}")
    return ProbeError(
        Cause.AUTH_FAILED,
        f"client.{access.user} may not write {access.pool}/{SCRATCH}; grant the caps that "
        "`storage-proximity prepare` prints with probes.writes set, or turn that off",
    )


def image_sparse(access: Access) -> ProbeError:
    return ProbeError(
        Cause.IMAGE_SPARSE,
        f"{access.pool}/{access.image} has holes, so reads of it skip the network; "
        "run `storage-proximity prepare`",
    )
