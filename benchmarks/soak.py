"""A week's worth of probes and writes, on a clock that is set to run a thousand times as fast."""

import time
from collections.abc import Iterator

import psutil

from benchmarks.meter import accelerated, resident, table
from lab.provider import Provider

OSDS = ["s1", "s2", "s3"]
WEEK = 7 * 86400
GOALS = {"pings": WEEK * len(OSDS), "fio runs": WEEK // (4 * 3600), "writes": WEEK // 300}


def _days() -> Iterator[tuple[object, ...]]:
    with Provider() as lab:
        lab.start({**dict.fromkeys(OSDS), "agent": "pve2"}, osds=OSDS)
        agent = lab.start_agent("agent", accelerated(1000))
        lab.wait_tiers({"agent": "network"})
        for day in (1, 3, 5, 7):
            while True:
                time.sleep(5)
                names, values = (
                    line.split()
                    for line in lab.machines["agent"].run("grep", "^Icmp:", "/proc/net/snmp").splitlines()
                )
                done = {
                    "pings": int(values[names.index("OutEchos")]),
                    "fio runs": int(lab.metric("agent", "fio_runs_total")),
                    "writes": int(lab.metric("agent", "node_writes_total")),
                }
                if all(done[what] >= goal * day / 7 for what, goal in GOALS.items()):
                    break
            # The least of several looks, since a probe in flight holds a descriptor or a child for a moment.
            looks = []
            for _ in range(20):
                time.sleep(0.1)
                looks.append((agent.handle.num_fds(), agent.handle.num_threads(), _zombies(agent.handle)))
            series = sum(not line.startswith("#") for line in lab.metrics("agent").splitlines())
            yield day, *done.values(), resident(agent), *map(min, zip(*looks, strict=True)), series


def run() -> None:
    table(
        "Soak",
        ("days' worth", *GOALS, "resident MiB", "descriptors", "threads", "zombies", "series"),
        _days(),
    )


def _zombies(process: psutil.Process) -> int:
    try:
        return sum(child.status() == psutil.STATUS_ZOMBIE for child in process.children())
    except psutil.NoSuchProcess:
        return 0
