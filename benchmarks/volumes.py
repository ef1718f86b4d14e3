"""Our volume figures beside a tenant's own fio, on an image of its own in a pool of its own."""

import json
import statistics
from collections.abc import Container, Iterator
from itertools import chain
from typing import Any

from agent.config.load import load
from agent.rules.inputs import MAIN_POOL
from benchmarks.meter import MIB, table
from lab.ceph import TENANT_POOL
from lab.network import shape
from lab.provider import Provider
from probes.ceph import volume
from probes.ceph.session import Session

OSDS = ("s1", "s2", "s3")
# Small objects, so that this image is spread as evenly as a volume of 2 GiB. The feature is the one that
# Rook's storage class gives a tenant's image.
IMAGE = ("--size=512M", "--object-size=1M", "--image-feature=layering")
# A 4k write's latency swings by half from one second to the next on a shared machine, so it takes more.
ROUNDS, LATENCY_ROUNDS = 3, 5
Pairs = list[tuple[float, float]]  # theirs and ours, for each figure


def tenant(lab: Provider, *job: str) -> Any:
    report = lab.machines["worker"].run(
        "fio", "--output-format=json", "--ioengine=rbd", "--clientname=admin", "--direct=1",
        f"--pool={TENANT_POOL}", "--rbdname=volume", "--name=tenant", *job, env=lab.ceph.env,
    )  # fmt: skip
    return json.loads(report[report.index("{") :])["jobs"][0]


def rates(lab: Provider, link: str) -> Pairs:
    # Over unlike hosts, a short run's speed depends on which blocks it happened to draw.
    large = ("--bs=256k", "--iodepth=16", "--time_based", f"--runtime={4 if 'OSD hosts' in link else 2}")
    kinds = ("read", "write")
    theirs = [tenant(lab, f"--rw=rand{kind}", *large)[kind]["bw_bytes"] * 8 / 1e6 for kind in kinds]
    command = ["storage-proximity", "probe", "-o", "json", "--wait=0", "--config", str(lab.config("worker"))]
    found = json.loads(lab.machines["worker"].attempt(*command).stdout)["volume"]
    return list(zip(theirs, (found[f"{kind}BitsPerSecond"] / 1e6 for kind in kinds), strict=True))


def latencies(lab: Provider) -> Pairs:
    """Our run comes without the rest of `probe`, and its small writes last, so that theirs follow closely."""
    with lab.machines["worker"].entered():
        access = load(str(lab.config("worker"))).accesses()[MAIN_POOL]
        ours = volume.measure(access, Session(), 8 * MIB).write_latency
    assert ours
    job = tenant(lab, "--rw=randwrite", "--bs=4k", "--iodepth=1", "--time_based", "--runtime=1")
    return [(job["write"]["clat_ns"]["percentile"]["50.000000"] / 1e3, ours * 1e6)]


def compare(rounds: list[Pairs]) -> list[object]:
    """For each figure, the two medians and our error."""
    cells: list[object] = []
    for pairs in zip(*rounds, strict=True):
        theirs, ours = map(statistics.median, zip(*pairs, strict=True))
        strays = (max(abs(each / theirs - 1) for each in side) for side in zip(*pairs, strict=True))
        cells += [round(theirs), round(ours), "{:+.0%} ({:.0%}, {:.0%})".format(ours / theirs - 1, *strays)]
    return cells


def links(lab: Provider) -> Iterator[str]:
    """Sets up each in turn."""
    uplink = lab.hypervisors["pve2"]
    for megabits in (100, 1000, 2500):
        uplink.set_rate(f"{megabits}mbit")
        yield str(megabits)
    uplink.set_rate("1000mbit")
    shape(uplink, "uplink", "20mbit")
    yield "1000, upload 20"
    uplink.set_rate("1000mbit")
    for name in OSDS[1:]:
        lab.machines[name].set_rate("100mbit")
    yield "1000, two OSD hosts 100"
    for name in OSDS[1:]:
        lab.machines[name].set_rate(None)


def rows(overlay: bool, replicas: int, chosen: Container[str] | None = None) -> Iterator[list[object]]:
    """For the `chosen` links, or for all."""
    # A low threshold, since the tier is not what is measured here.
    settings = {"probes": {"writes": True}, "thresholds": {"minThroughput": "5Mbit/s"}}
    with Provider(settings) as lab:
        lab.build({**dict.fromkeys(OSDS), "worker": "pve2"}, osds=[])
        everyone = [lab.ceph.machine, *lab.machines.values()]
        for machine in everyone if overlay else ():
            machine.join_overlay(everyone)
        for machine in map(lab.machines.__getitem__, OSDS):
            lab.ceph.add_osd(machine, address=machine.overlay_address if overlay else None)
        lab.ceph.wait_up()
        lab.hypervisors["pve2"].set_rate(None)
        lab.ceph.add_pool(TENANT_POOL, groups=64, replicas=replicas)
        lab.prepare(replicas)
        lab.ceph.run("rbd", "create", f"{TENANT_POOL}/volume", *IMAGE)
        tenant(lab, "--rw=write", "--bs=1M", "--iodepth=8")
        for link in links(lab):
            if chosen is None or link in chosen:
                speeds = compare([rates(lab, link) for _ in range(ROUNDS)])
                small_writes = compare([latencies(lab) for _ in range(LATENCY_ROUNDS)])
                yield ["VXLAN" if overlay else "plain", replicas, link, *speeds, *small_writes]


def run() -> None:
    figures = (header for each in ("read", "write", "4k") for header in (f"tenant {each}", "ours", "error"))
    table(
        "Volumes, in Mbit/s and microseconds (target: within 15%). In brackets, how far the tenant's worst "
        "round and ours are from the tenant's median.",
        ["network", "replicas", "link", *figures],
        chain(rows(overlay=False, replicas=3), rows(overlay=True, replicas=1, chosen=["1000"])),
    )
