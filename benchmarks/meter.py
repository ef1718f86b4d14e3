"""What a process costs, and how to print it."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import psutil

from lab.network import Machine
from lab.sandbox import Process

MIB = 2**20


def _with_children(process: Process, figure: Callable[[psutil.Process], float]) -> float:
    total = figure(process.handle)
    for child in process.handle.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += figure(child)
    return total


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu: float  # seconds, children included
    storage_bytes: int  # both directions, on the storage network
    api_bytes: int  # both directions, on the management network

    @classmethod
    def of(cls, process: Process, machine: Machine) -> "Usage":
        counters = {
            fields[0]: int(fields[1]) + int(fields[9])
            for fields in map(str.split, machine.run("cat", "/proc/net/dev").splitlines()[2:])
        }
        return cls(
            time.monotonic(),
            _with_children(process, lambda each: sum(each.cpu_times()[:4])),
            counters["eth0:"],
            counters["eth1:"],
        )

    def __sub__(self, earlier: "Usage") -> "Usage":
        return Usage(
            *(now - then for now, then in zip(vars(self).values(), vars(earlier).values(), strict=True))
        )

    def millicores(self, speedup: float = 1) -> float:
        return 1000 * self.cpu / self.seconds / speedup

    def hourly(self, amount: float, speedup: float = 1) -> float:
        return amount * 3600 / self.seconds / speedup


def resident(process: Process) -> float:
    return _with_children(process, lambda each: each.memory_info().rss) / MIB


def accelerated(factor: int) -> dict[str, Any]:
    """The default intervals and budget on a faster clock."""
    defaults = {"ping": 1, "check": 20, "speed": 70, "latency": 5, "map": 900, "heartbeat": 300}
    intervals = {name: f"{seconds * 1000 / factor:g}ms" for name, seconds in defaults.items()}
    return {"intervals": intervals, "probes": {"budget": f"{250 * factor}MiB/h"}}


def table(title: str, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n{title}\n")
    for row in chain((headers, ["---"] * len(headers)), rows):
        print(
            "| " + " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row) + " |",
            flush=True,
        )
