"""Child processes with a hard deadline."""

import os
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakSet

_running: dict[int, threading.Thread] = {}
_interrupted: WeakSet[threading.Thread] = WeakSet()


@dataclass(frozen=True)
class Finished:
    """How a child process ended, and what it printed."""

    status: int | None  # None when it was killed at the deadline
    stdout: str
    stderr: str


def run(
    argv: Sequence[str], deadline: float, env: Mapping[str, str] | None = None, fds: Sequence[int] = ()
) -> Finished:
    """Run a program. At the deadline its whole group gets SIGKILL, since a stuck fio ignores SIGTERM."""
    with subprocess.Popen(
        argv,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=env,
        pass_fds=fds,
        start_new_session=True,
        errors="replace",
    ) as child:
        _running[child.pid] = threading.current_thread()
        if threading.current_thread() in _interrupted:
            _kill(child.pid)
        try:
            stdout, stderr = child.communicate(timeout=deadline)
            return Finished(child.returncode, stdout, stderr)
        except subprocess.TimeoutExpired:
            _kill(child.pid)
            return Finished(None, *child.communicate())
        except BaseException:
            _kill(child.pid)
            raise
        finally:
            del _running[child.pid]


def interrupt(thread: threading.Thread) -> None:
    """End the child that a thread is waiting for, and any that it starts later."""
    _interrupted.add(thread)
    for pid, parent in list(_running.items()):
        if parent is thread:
            _kill(pid)


def kill_all() -> None:
    """End the children that other threads are waiting for, before this process exits."""
    for pid in list(_running):
        _kill(pid)


def _kill(pid: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)
