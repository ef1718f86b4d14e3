"""Twenty real minutes with three OSD hosts and writes on, beside two simpler ways to watch the same paths."""

import os
import time
from contextlib import suppress

from benchmarks.meter import MIB, Usage, resident, table
from lab.network import FAST
from lab.provider import Provider
from lab.sandbox import LabError, fetch

SECONDS = int(os.environ.get("BENCH_COST_SECONDS", 1200))
OSDS = ["s1", "s2", "s3"]
LOOP = """
while :; do
  for host in "$@"; do ping -q -c 5 -i 0.2 "$host"; done
  fio --readonly --ioengine=rbd --clientname=admin --pool=storage-proximity \
    --rbdname=storage-proximity-probe --direct=1 --name=loop --rw=read --bs=256k --iodepth=8 --size=8M
  sleep $(( 30 - SECONDS % 30 ))
done > /dev/null
"""
BLACKBOX = "modules: {icmp: {prober: icmp, icmp: {preferred_ip_protocol: ip4}}}"


def run() -> None:
    with Provider({"probes": {"writes": True}}) as lab:
        lab.start({**dict.fromkeys(OSDS), "agent": "pve2"}, osds=OSDS)
        lab.wait("agent", lambda view: "writeBitsPerSecond" in view.evidence.get("volume", {}), timeout=180)
        hosts = [lab.machines[name].address for name in OSDS]
        lab.add_hypervisor("pve4", FAST)
        loop, blackbox = lab.add_machine("loop", "pve1"), lab.add_machine("blackbox", "pve4")
        exporter = [
            "prometheus-blackbox-exporter",
            "--config.file",
            str(lab.box.write("blackbox.yaml", BLACKBOX)),
        ]
        subjects = {
            "agent": lab.agents["agent"],
            "loop": loop.spawn("loop", "bash", "-c", LOOP, "loop", *hosts, env=lab.ceph.env),
            "blackbox": blackbox.spawn("blackbox", *exporter, "--web.listen-address=127.0.0.1:9115"),
        }
        before = {name: Usage.of(process, lab.machines[name]) for name, process in subjects.items()}
        writes, memory = lab.metric("agent", "node_writes_total"), []
        start = time.monotonic()
        for second in range(SECONDS):
            time.sleep(max(0.0, start + second - time.monotonic()))
            for host in hosts:  # one ping a second to each host, as the agent sends
                with suppress(LabError):
                    fetch(blackbox, f"http://127.0.0.1:9115/probe?module=icmp&target={host}")
            if second % 30 == 0:
                lab.metrics("agent")  # as Prometheus would
                memory.append(resident(subjects["agent"]))
        used = {
            name: Usage.of(process, lab.machines[name]) - before[name] for name, process in subjects.items()
        }
        writes = lab.metric("agent", "node_writes_total") - writes
        figures = {
            "CPU, children included, millicores": (4, [usage.millicores() for usage in used.values()]),
            "probe traffic, MiB/h": (
                250,
                [usage.hourly(usage.storage_bytes / MIB) for usage in used.values()],
            ),
            "resident memory, MiB": (128, [resident(process) for process in subjects.values()]),
        }
        rows = [(name, target, a, b, a / b, c, a / c) for name, (target, (a, b, c)) in figures.items()]
        headers = ("figure", "target", "agent", "ping-and-fio loop", "ratio", "blackbox-exporter", "ratio")
        table(f"Cost over {SECONDS / 60:g} minutes", headers, rows)
        print(f"\nAPI writes: {used['agent'].hourly(writes):.0f}/h (target 12).", end=" ")
        print(
            f"Resident memory went from {memory[0]:.1f} to {memory[-1]:.1f} MiB, at most {max(memory):.1f}."
        )
