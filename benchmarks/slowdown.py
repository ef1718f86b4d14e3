"""How long until a Node shows a slow link, a stalling OSD, or its tier with full CPUs, at the defaults."""

import random
import statistics
import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import yaml

from benchmarks.meter import table
from benchmarks.reaction import Stopwatch
from lab.cpus import full_node
from lab.network import FAST, PROXMOX, SHAPER, SLOW, shape
from lab.provider import CHART, Provider

RUNS, OSDS = 3, ["s1", "s2", "s3"]
FRAGMENTS, ICMP = "ip frag-off & 0x3fff != 0", "ip protocol icmp"


class Kind(NamedTuple):
    title: str
    target: int
    directions: tuple[str, ...]
    bucket: str = SHAPER
    dropped: str = ""
    gap: float = 17.5  # between the speed checks that can see it


KINDS = (
    Kind("both directions", 20, ("down", "up")),
    Kind("the download, with fragments dropped", 20, ("down",), dropped=FRAGMENTS),
    Kind("the upload, with ICMP filtered", 20, ("up",), dropped=ICMP),
    Kind("both, behind a bucket of 1 MiB", 75, ("down", "up"), PROXMOX, gap=70),
)


def _falls(lab: Provider, kind: Kind) -> list[float]:
    host, worker, watch = lab.hypervisors["pve2"], lab.machines["worker"], Stopwatch(lab)
    ends = {"down": (host.core, host.port), "up": (host, "uplink")}

    def fall() -> None:
        for direction in kind.directions:
            shape(*ends[direction], SLOW, kind.bucket)

    worker.heal()
    if kind.dropped:
        worker.drop(kind.dropped)
    for _ in range(RUNS):
        host.set_rate(FAST, kind.bucket)
        lab.wait_tiers({"worker": "network"})
        time.sleep(random.uniform(0, kind.gap))
        watch.time("worker", fall, {"": lambda view: view.path == "LowThroughput"})
    host.set_rate(FAST, kind.bucket)
    return watch.times[""]


def _stalls(lab: Provider) -> list[float]:
    watch, knob = Stopwatch(lab), "--osd_debug_inject_dispatch_delay"

    def stall(probability: int) -> None:
        lab.ceph.do("tell", "osd.0", "injectargs", f"{knob}_probability={probability} {knob}_duration=0.045")

    for _ in range(RUNS):
        lab.wait_tiers({"worker": "network"})
        time.sleep(random.uniform(0, 15))
        watch.time("worker", lambda: stall(1), {"": lambda view: view.probes == "OSDSlow"})
        stall(0)
    return watch.times[""]


def _first_verdicts(lab: Provider, hypervisor: str) -> list[float]:
    """From the start of an agent that has the chart's CPU request, on a node that other pods fill."""
    request = yaml.safe_load((CHART / "values.yaml").read_text())["agent"]["resources"]["requests"]["cpu"]
    watch = Stopwatch(lab)
    with full_node(lab.box, int(request.removesuffix("m"))) as admit:

        def start(name: str) -> None:
            admit(lab.start_agent(name))

        for number in range(RUNS):
            lab.kube.add_node(name := lab.add_machine(f"busy-{hypervisor}-{number}", hypervisor).name)
            watch.time(name, partial(start, name), {"": lambda view: view.tier})
            assert lab.node(name).tier == ("remote" if hypervisor == "pve3" else "network")
            lab.agents.pop(name).kill()
    return watch.times[""]


def rows(lab: Provider) -> Iterator[tuple[object, ...]]:
    def row(title: str, target: int, times: list[float]) -> tuple[object, ...]:
        return title, target, statistics.median(times), max(times), len(times)

    for kind in KINDS:
        yield row(f"a fall to a tenth: {kind.title}", kind.target, _falls(lab, kind))
    yield row("an OSD stalls", 60, _stalls(lab))
    lab.hypervisors["pve3"].set_rate(SLOW, SHAPER)
    yield row("first verdict with full CPUs: remote", 60, _first_verdicts(lab, "pve3"))
    yield row("first verdict with full CPUs: network", 60, _first_verdicts(lab, "pve2"))


def run() -> None:
    # Recovery is not what is timed here, so it need not take 30 s.
    with Provider({"recoveryDelay": "1s"}) as lab:
        lab.start({**dict.fromkeys(OSDS, "pve1"), "worker": "pve2"}, osds=OSDS)
        lab.hypervisors["pve1"].set_rate(None)  # so that only the worker's link has a bucket
        lab.wait_tiers({"worker": "network"})
        headers = ("what", "target", "median", "worst", "runs")
        table("Seconds until the Node shows it", headers, rows(lab))
