"""`make bench`: every part but the soak and the histories, or those that are named."""

import argparse
import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import psutil

from benchmarks import (
    accuracy,
    cost,
    crowd,
    histories,
    locality,
    memory,
    outcome,
    reaction,
    scale,
    slowdown,
    soak,
    steer,
    traffic,
)
from lab.cpus import kept_awake

PARTS = {
    "outcome": outcome.run,
    "locality": locality.run,
    "reaction": reaction.run,
    "slowdown": slowdown.run,
    "accuracy": accuracy.run,
    "cost": cost.run,
    "memory": memory.run,
    "traffic": traffic.run,
    "hosts": scale.osd_hosts,
    "nodes": scale.nodes,
    "crowd": crowd.run,
    "steer": steer.run,
    "histories": histories.run,
    "soak": soak.run,
}
TIMED = ("locality", "reaction", "slowdown", "accuracy", "crowd", "steer")
# A whole run, stage by stage. The lanes of a stage run side by side, and a part that fills the CPUs while it
# times something has its stage to itself. `cost` only waits, so it runs beside the first stages.
STAGES = (
    (("slowdown",), ("reaction", "memory")),
    (("locality", "accuracy", "steer", "crowd"),),
    (("traffic",), ("hosts",), ("nodes",)),
    (("outcome",),),
)


def run_here(part: str) -> None:
    before, start = psutil.cpu_times(), time.monotonic()
    with kept_awake() if part in TIMED else nullcontext():
        PARTS[part]()
    spent = [now - then for now, then in zip(psutil.cpu_times(), before, strict=True)]
    stolen = (psutil.cpu_times().steal - before.steal) / sum(spent[:8])
    minutes = (time.monotonic() - start) / 60
    print(
        f"\n`{part}` took {minutes:.1f} minutes. This machine's host took {stolen:.0%} of the CPU time.",
        flush=True,
    )


def run_lane(parts: Sequence[str]) -> list[str]:
    """Each in a process of its own, whose output is printed in one piece. Returns those that failed."""
    failed = []
    for part in parts:
        command = [sys.executable, "-m", "benchmarks", part]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        print(done.stdout.partition("\n")[2], end="", flush=True)
        if done.returncode:
            failed.append(part)
    return failed


def run_all() -> None:
    start = time.monotonic()
    with ThreadPoolExecutor(1 + max(map(len, STAGES))) as pool:
        of_cost = pool.submit(run_lane, ["cost"])
        failed = [part for stage in STAGES for lane in list(pool.map(run_lane, stage)) for part in lane]
        failed += of_cost.result()
    print(f"\nIn all, {(time.monotonic() - start) / 60:.1f} minutes.")
    if failed:
        sys.exit(f"These parts failed: {', '.join(failed)}")


parser = argparse.ArgumentParser(prog="make bench ARGS=", description="A whole run takes about 44 minutes.")
parser.add_argument(
    "parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; default: all but the last two"
)
chosen = parser.parse_args().parts
if unknown := set(chosen) - set(PARTS):
    parser.error(f"no such part: {', '.join(unknown)}")
model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
print(f"{os.cpu_count()} x {model[0]}, Python {platform.python_version()}", flush=True)
for each in chosen:
    run_here(each)
if not chosen:
    run_all()
