"""The agent's one standing connection to Ceph, which a child process holds so that it can be killed."""

import json
import select
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Literal, NamedTuple

from probes.ceph import bindings
from probes.ceph.access import Access, Settings
from probes.results import Cause, ProbeError
from probes.text import printable

# In seconds. The first is for one answer from an OSD, and the second for the child, which may be connecting.
TIMEOUT, DEADLINE = 2.0, 20.0


class Hung(ProbeError):
    """An OSD did not answer in time."""


class Answers(NamedTuple):
    """When each piece of a transfer was answered, in seconds from its start."""

    piece: int  # bytes
    times: Sequence[float]
    waited: float  # for a CPU, by all the session's threads together

    @property
    def size(self) -> int:
        return self.piece * len(self.times)

    @property
    def elapsed(self) -> float:
        return self.times[-1]


class Session:
    """It connects when it is first used, and again after any failure, a new key or new monitors."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None
        self._settings: Settings | None = None

    @contextmanager
    def use(self, access: Access) -> Iterator["PoolSession"]:
        """Have it alone, so that no two measurements spoil each other."""
        with self._lock:
            settings = access.resolve()
            if self._child and (settings != self._settings or self._child.poll() is not None):
                self._close()
            if self._child is None:
                self._child, self._settings = _start(access), settings
            try:
                yield PoolSession(self._child, access.pool)
            except BaseException:
                self._close()
                raise

    def _close(self) -> None:
        if child := self._child:
            self._child = None
            child.kill()
            child.communicate()


def _start(access: Access) -> "subprocess.Popen[bytes]":
    """The child ends by itself when its input closes, so it never outlives the agent."""
    with access.environment({"ms_async_op_threads": "1"}) as (env, files):
        return subprocess.Popen(
            bindings.command("session", access.user),
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=env,
            pass_fds=files,
            start_new_session=True,
        )


class PoolSession(NamedTuple):
    """The session, for one pool."""

    child: "subprocess.Popen[bytes]"
    pool: str

    def transfer(
        self,
        kind: Literal["read", "upload", "write"],
        objects: Sequence[str],
        piece: int,
        longest: float = 1.0,
    ) -> Answers:
        """Move one piece for each of `objects`, sixteen at a time, and start none after `longest` seconds."""
        reply = self._ask("transfer", kind, objects, piece, longest, TIMEOUT)
        if reply.get("hung"):
            message = f"an OSD did not answer a {kind} within {TIMEOUT:g} s; check `ceph health detail`"
            raise Hung(Cause.READ_FAILED, message)
        return Answers(piece, reply["times"], reply["waited"])

    def primary(self, name: str) -> int:
        """The OSD that leads an object now."""
        return int(self._ask("primary", name)["primary"])

    def _ask(self, verb: str, *arguments: object) -> dict[str, Any]:
        assert self.child.stdin and self.child.stdout
        with suppress(BrokenPipeError):  # it has failed to connect, and its last line says why
            self.child.stdin.write(json.dumps([verb, self.pool, *arguments]).encode() + b"\n")
        poll, line = select.poll(), b""
        poll.register(self.child.stdout, select.POLLIN)
        while not line.endswith(b"\n"):
            if not poll.poll(DEADLINE * 1000):
                raise _failure(f"no answer within {DEADLINE:g} s")
            if not (part := self.child.stdout.read(1 << 16)):
                raise _failure("its process ended")
            line += part
        reply: dict[str, Any] = json.loads(line)
        if "errno" in reply:
            raise _failure(printable(str(reply["error"]), 200))
        return reply


def _failure(detail: str) -> ProbeError:
    return ProbeError(Cause.READ_FAILED, f"the Ceph session failed ({detail}); check `ceph health detail`")
