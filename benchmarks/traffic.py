"""Ten hours' probe traffic with writes on, which is long enough to hold routine runs of fio."""

import time

from benchmarks.meter import MIB, Usage, accelerated, table
from lab.provider import Provider

OSDS = ["s1", "s2", "s3"]
SPEEDUP, HOURS = 100, 10


def run() -> None:
    with Provider({"probes": {"writes": True}}) as lab:
        lab.build({**dict.fromkeys(OSDS), "agent": "pve2"}, osds=OSDS)
        lab.prepare(replicas=len(OSDS))
        lab.grant_agents()
        lab.kube.add_node("agent")
        agent = lab.start_agent("agent", accelerated(SPEEDUP))
        lab.wait("agent", lambda view: "writeBitsPerSecond" in view.evidence.get("volume", {}))

        def reading() -> tuple[Usage, float, float]:
            runs = lab.metric("agent", "fio_runs_total"), lab.metric("agent", "volume_runs_total")
            return Usage.of(agent, lab.machines["agent"]), *runs

        before = reading()
        time.sleep(HOURS * 3600 / SPEEDUP)
        after = reading()
    used = after[0] - before[0]
    row = (
        HOURS,
        used.hourly(used.storage_bytes / MIB, SPEEDUP),
        round(after[1] - before[1]),
        round(after[2] - before[2]),
    )
    table("Probe traffic (target: 250 MiB/h)", ("hours' worth", "MiB/h", "fio runs", "volume runs"), [row])
