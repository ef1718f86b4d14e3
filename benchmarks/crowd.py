"""Until every node is placed after a storage VM moves: simulated up to 1,000 nodes, and 50 real agents."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator

from benchmarks.meter import table
from lab.history import History
from lab.install import REPO
from lab.network import FAST, SLOW
from lab.provider import Provider
from lab.sandbox import wait_for

REAL, PER_HYPERVISOR = 50, 10
# Nodes, nodes on each hypervisor, and OSD hosts.
SIMULATED = ((REAL, PER_HYPERVISOR, 1), (1000, 10, 1))
RUNS = int(os.environ.get("BENCH_CROWD_MOVES", 1))


def simulated(*size: int) -> list[object]:
    command = [sys.executable, "-m", "tests.sim.crowd", *map(str, size)]
    return list(json.loads(subprocess.run(command, cwd=REPO, check=True, capture_output=True).stdout))


def real() -> Iterator[list[object]]:
    """Laid out as in the simulator. Storage goes to and fro."""
    places = {f"n{number:03}": f"hv{number // PER_HYPERVISOR}" for number in range(REAL - 1)}
    with Provider() as lab:
        for name in dict.fromkeys(places.values()):
            lab.add_hypervisor(name, SLOW if name == "hv4" else FAST)
        lab.start({"s1": "hv0", **places}, osds=["s1"])

        def placed(home: str) -> bool:
            views = lab.nodes()
            return all(
                views[name].tier == {home: "local", "hv4": "remote"}.get(hypervisor, "network")
                and views[name].evidence.get("homes", {}).get("s1", {}).get("name") == home
                and "placing" not in views[name].evidence
                for name, hypervisor in places.items()
            )

        home = "hv0"
        for _ in range(RUNS):
            lab.wait_tiers(dict.fromkeys((name for name in places if places[name] == home), "local"), 400)
            wait_for(
                "all to read", lambda: all(v.evidence.get("measured") for v in lab.nodes().values()), 400, 2
            )
            home, history, start = {"hv0": "hv1"}.get(home, "hv0"), History(lab.kube), time.monotonic()
            lab.move("s1", home)
            wait_for("all to be placed", lambda home=home: placed(home), 400, 0.5)  # type: ignore[misc]
            took, near = time.monotonic() - start, [name for name in places if places[name] != "hv4"]
            yield [took, "", sum(any(view.taints for view in history.of(name)) for name in near)]
            history.close()


def rows() -> Iterator[list[object]]:
    for found in real():
        yield ["real", REAL, PER_HYPERVISOR, 1, *found]
    for size in SIMULATED:
        yield ["simulated", *size, *simulated(*size)]


def run() -> None:
    headers = ("", "nodes", "on a hypervisor", "OSD hosts", "seconds", "speed checks", "near nodes tainted")
    table("From a storage VM's move until all are placed (target: 60 s)", headers, rows())
