"""One agent's cost as the cluster grows. The clock runs 20 times as fast, and figures are scaled back."""

import json
import re
import time
from collections.abc import Iterator
from itertools import cycle

from agent.config.values import merged
from agent.rules.sampling import MEASURED
from benchmarks.meter import MIB, Usage, accelerated, resident, table
from lab.provider import Provider
from lab.sandbox import wait_for

SPEEDUP = 20
HOUR = 3600 / SPEEDUP
OUTAGE = 30
REAL_INTERVALS = accelerated(1)["intervals"]


def _has_started(lab: Provider, hosts: int, name: str) -> bool:
    read = lab.metric(name, "fio_runs_total") >= min(hosts, MEASURED)
    return read and bool(lab.metric(name, "volume_runs_total"))


def osd_hosts() -> None:
    """Real OSDs, each with its own address and CRUSH host, on one machine. Each size has its own pool."""
    sizes = {3: 32, 10: 128, 100: 1024}
    with Provider(accelerated(SPEEDUP)) as lab:
        lab.build({"storage": None}, osds=[])
        lab.grant_agents()
        storage = lab.machines["storage"]
        for number in range(max(sizes)):
            storage.ip(f"addr add 198.18.0.{100 + number}/24 dev eth0")
            lab.ceph.add_osd(storage, f"host{number}", address=f"198.18.0.{100 + number}")
        lab.ceph.wait_up()
        names = {size: f"agent{size}" for size in sizes}
        for size, name in names.items():
            lab.ceph.do("osd", "crush", "add-bucket", name, "root")
            for number in range(size if size < max(sizes) else 0):
                lab.ceph.do("osd", "crush", "link", f"host{number}", f"root={name}")
            lab.ceph.do(
                "osd",
                "crush",
                "rule",
                "create-replicated",
                name,
                name if size < max(sizes) else "default",
                "host",
            )
            lab.ceph.add_pool(name, rule=name, groups=sizes[size])
            access = {"ceph": {"pool": name, "user": "admin", "keyring": str(lab.ceph.keyring)}}
            lab.ceph.run("storage-proximity", "prepare", "--wait=200", "--config", lab.config(name, access))
            lab.add_machine(name).set_rate("1000mbit")
            lab.kube.add_node(name)
            lab.start_agent(name, access)
        lab.wait_tiers(dict.fromkeys(names.values(), "network"), timeout=400)
        wait_for(
            "the reads of a start to end", lambda: all(_has_started(lab, *n) for n in names.items()), 400, 2
        )
        before = {name: Usage.of(lab.agents[name], lab.machines[name]) for name in names.values()}
        runs = {name: lab.metric(name, "fio_runs_total") for name in names.values()}
        time.sleep(HOUR / 2)
        rows = []
        for size, name in names.items():
            used = Usage.of(lab.agents[name], lab.machines[name]) - before[name]
            assert lab.metric(name, "osd_hosts") == size
            rows.append(
                (
                    size,
                    used.millicores(SPEEDUP),
                    used.hourly(used.storage_bytes / MIB, SPEEDUP),
                    resident(lab.agents[name]),
                    round(lab.metric(name, "fio_runs_total") - runs[name]),
                )
            )
    headers = ("OSD hosts", "millicores", "probe MiB/h", "resident MiB", "fio runs")
    table("One agent's cost by OSD hosts", headers, rows)


def _by_nodes() -> Iterator[tuple[object, ...]]:
    """One real worker and one real storage agent. The other Nodes are objects, whose writes we make."""
    with Provider(
        merged(accelerated(SPEEDUP), {"recoveryDelay": "1s", "intervals": {"turn": "10ms"}})
    ) as lab:
        lab.start({"storage": "pve1", "worker": "pve2"}, osds=["storage"])
        # So that only the worker's requests count as a service account's.
        lab.box.write("kube/storage.kubeconfig", lab.kube.kubeconfig.read_text())
        lab.start_agent("storage")
        lab.wait_tiers({"storage": "enabled", "worker": "network"})
        model, others = lab.node("worker"), list[str]()
        healthy = {"labels": {**model.labels, "storage.node/degraded": None}}

        def write(name: str, metadata: dict[str, object], **evidence: object) -> None:
            annotations = {"storage.node/evidence": json.dumps(model.evidence | {"node": name} | evidence)}
            lab.kube.request(
                "PATCH", f"/api/v1/nodes/{name}", {"metadata": metadata | {"annotations": annotations}}
            )

        def reading() -> tuple[Usage, float]:
            counts = re.findall(
                r'dispatched_requests_total\{flow_schema="service-accounts".* (\d+)', lab.kube.get("/metrics")
            )
            return Usage.of(lab.agents["worker"], lab.machines["worker"]), float(counts[0])

        for size in (10, 100, 1000):
            while len(others) < size - 2:
                others.append(f"node{len(others):03}")
                lab.kube.add_node(others[-1])
            for name in others:
                write(name, dict(healthy))
            lab.start_agent("worker")
            wait_for("the worker to measure", lambda: lab.metric("worker", "fio_runs_total"))
            lab.wait_tiers({"worker": "network"})
            start, requests = reading()
            for beat, name in enumerate(cycle(others)):  # each one's heartbeat, for a quarter of an hour
                due = start.seconds + beat * 300 / SPEEDUP / len(others)
                if due > start.seconds + HOUR / 4:
                    break
                time.sleep(max(0.0, due - time.monotonic()))
                write(name, dict(healthy), heldBack=f"beat {beat}")
            middle, steady_requests = reading()
            steady, memory = middle - start, resident(lab.agents["worker"])

            # An outage is timed in real seconds, and so by an agent with the real intervals.
            lab.start_agent("worker", {"intervals": REAL_INTERVALS})
            wait_for("the worker to measure", lambda: lab.metric("worker", "fio_runs_total"))
            calm, calm_requests = reading()
            lab.machines["storage"].drop("ip protocol { icmp, tcp }")
            address = lab.machines["storage"].address
            for name in others:
                degraded = {
                    "id": name,
                    "reason": "Unreachable",
                    "host": "storage",
                    "address": address,
                    "port": 6800,
                }
                write(
                    name,
                    {"labels": {"storage.node/degraded": "true"}},
                    degraded=degraded | {"message": "cut"},
                )
            time.sleep(max(0.0, calm.seconds + OUTAGE - time.monotonic()))
            end, outage_requests = reading()
            outage = end - calm
            lab.machines["storage"].heal()
            yield (
                (
                    size,
                    steady.millicores(SPEEDUP),
                    memory,
                    round(steady.hourly(steady_requests - requests, SPEEDUP)),
                    round(steady.hourly(steady.api_bytes / 1024, SPEEDUP)),
                    round(outage_requests - calm_requests),
                    round(outage.api_bytes / 1024),
                )
            )


def nodes() -> None:
    headers = (
        "Nodes",
        "millicores",
        "resident MiB",
        "requests/h",
        "API KiB/h",
        "outage requests",
        "outage KiB",
    )
    table(
        f"One agent's cost by Nodes, steady and in the first {OUTAGE} s of a shared outage",
        headers,
        _by_nodes(),
    )
