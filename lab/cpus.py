"""The lab's CPUs: kept awake for timings, or filled by other pods."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from lab.sandbox import LabError, Process, Sandbox

BUSY_PODS = 3


@contextmanager
def kept_awake() -> Iterator[None]:
    """In a VM on a busy host, a sleeping CPU can take milliseconds to wake, so idle ones poll meanwhile."""
    with ExitStack() as stack:
        with suppress(OSError):  # a container may have no such device
            stack.enter_context(open("/dev/cpu_dma_latency", "r+b", buffering=0)).write(bytes(4))
        yield


def _pod_cgroup(box: Sandbox, name: str, millicores: int) -> Path:
    """With the weight that a kubelet gives a pod that requests so much."""
    shares = max(millicores * 1024 // 1000, 2)
    for cgroup in box.cgroups(name):
        for setting, value in (("cpu.shares", shares), ("cpu.weight", 1 + (shares - 2) * 9999 // 262142)):
            if (cgroup / setting).exists():
                (cgroup / setting).write_text(str(value))
                return cgroup
    raise LabError("this machine has no cgroup with CPU weights")


@contextmanager
def full_node(box: Sandbox, millicores: int) -> Iterator[Callable[[Process], None]]:
    """A node of one core, which other pods have requested the rest of and keep full.

    Gives a function that puts a process there, in a pod with that request. It must have only just started.
    """
    core = max(os.sched_getaffinity(0))

    def admit(process: Process, request: int = millicores) -> None:
        pid = process.popen.pid
        (_pod_cgroup(box, f"pod{pid}", request) / "cgroup.procs").write_text(str(pid))
        os.sched_setaffinity(pid, {core})

    with ExitStack() as stack:
        for _ in range(BUSY_PODS):
            busy = box.spawn("busy-pod", sys.executable, "-c", "while True: pass")
            stack.callback(busy.kill)
            admit(busy, (1000 - millicores) // BUSY_PODS)
        yield admit
