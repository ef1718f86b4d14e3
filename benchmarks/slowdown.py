"""How long from a link's falling to a tenth until the condition, on each kind of path, at the defaults."""

import random
import statistics
import time
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.meter import table
from benchmarks.reaction import Stopwatch
from lab.network import FAST, SHAPER, SLOW, WIRE
from lab.provider import Provider
from lab.sandbox import wait_for

RUNS, OSDS = 3, ["s1", "s2", "s3"]
FRAGMENTS, ICMP = "ip frag-off & 0x3fff != 0", "ip protocol icmp"


class Kind(NamedTuple):
    title: str
    target: int
    bucket: str
    dropped: str = ""
    gap: int = 13  # between its speed checks


KINDS = (
    Kind("no bucket to speak of", 15, WIRE),
    Kind("a bucket of 128 KiB", 15, SHAPER),
    Kind("fragments dropped", 60, SHAPER, FRAGMENTS),
    Kind("ICMP filtered", 60, SHAPER, ICMP),
    Kind("a bucket of 1 MiB", 60, "1m", gap=50),
)


def rows(lab: Provider) -> Iterator[tuple[object, ...]]:
    uplink, worker = lab.hypervisors["pve2"], lab.machines["worker"]
    for kind in KINDS:
        uplink.set_rate(FAST, kind.bucket)
        worker.heal()
        if kind.dropped:
            worker.drop(kind.dropped)
        agent, watch = lab.start_agent("worker", None, "--log-level=debug"), Stopwatch(lab)
        wait_for("the path to be calibrated", lambda agent=agent: "gave Calibration" in agent.output(), 120)  # type: ignore[misc]
        for _ in range(RUNS):
            lab.wait_tiers({"worker": "network"})
            time.sleep(random.uniform(0, kind.gap))
            watch.time(
                "worker",
                lambda kind=kind: uplink.set_rate(SLOW, kind.bucket),  # type: ignore[misc]
                {"": lambda view: view.path == "LowThroughput"},
            )
            uplink.set_rate(FAST, kind.bucket)
        lab.wait_tiers({"worker": "network"})
        times, means = watch.times[""], ", ".join(lab.node("worker").evidence["means"])
        yield kind.title, means, kind.target, statistics.median(times), max(times), RUNS


def run() -> None:
    # Recovery is not what is timed here, so it need not take 30 s.
    with Provider({"recoveryDelay": "1s"}) as lab:
        lab.start({**dict.fromkeys(OSDS, "pve1"), "worker": "pve2"}, osds=OSDS)
        lab.hypervisors["pve1"].set_rate(None)  # so that only the worker's link has a bucket
        lab.wait_tiers({"worker": "network"})
        headers = ("path", "means", "target", "median", "worst", "runs")
        table("From a link's falling to a tenth until the condition, in seconds", headers, rows(lab))
