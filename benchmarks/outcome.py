"""One day on the real scheduler, three ways. The verdicts are declared, and a stand-in plays the kubelets."""

import os
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from random import Random

from benchmarks import day
from benchmarks.meter import table
from lab.provider import Provider
from lab.runner import PodRunner
from lab.sandbox import wait_for
from lab.steer import Steer
from lab.tenants import Tenant, add_storage_classes, pod_spec, requiring
from lab.verdicts import declare, set_remote_taint

SEED = int(os.environ.get("BENCH_SEED", 1))
SPEEDUP = 160
VERDICT_LAG = 5.0  # more than the `reaction` part measures
NOTHING, BY_HAND, OURS = WAYS = ("no product", "labels set by hand", "storage-proximity")
VALUES = (
    "--set=preset=taints,rescue.enabled=true,reserveMax=100%",
    f"--set=rescue.after={600_000 // SPEEDUP}ms,reserveCooldown={300_000 // SPEEDUP}ms",
)


class Replay:
    def __init__(self, lab: Provider, way: str) -> None:
        self._lab, self._way, self._tenant = lab, way, Tenant(lab.kube)
        self._where = dict(day.HOMES)
        self._leases: dict[str, day.Lease] = {}
        self.hours = defaultdict[str, float](float)

    def set_up(self) -> None:
        kube = self._lab.kube
        add_storage_classes(kube)
        for node, hypervisor in day.HOMES.items():
            kube.add_node(node, cpu=str(day.CORES))
            self.judge(node, hypervisor)
            if self._way == BY_HAND and day.TIERS[hypervisor] != "remote":
                kube.kubectl("label", "node", node, "near-storage=true")
        if self._way == OURS:
            Steer(self._lab).start(*VALUES)
            wait_for("admission", lambda: "storage.node" in str(self._tenant.pod("p", dry_run=True)))

    def move(self, node: str, hypervisor: str) -> None:
        self._where[node] = hypervisor

    def judge(self, node: str, hypervisor: str) -> None:
        if self._way == OURS:
            declare(self._lab.kube, node, day.TIERS[hypervisor])
            set_remote_taint(self._lab.kube, node, day.TIERS[hypervisor] == "remote")

    def begin(self, lease: day.Lease) -> None:
        self._leases[lease.name] = lease
        if not lease.storage:
            self._tenant.workload("replicasets", lease.name, {"app": lease.name}, pod_spec(str(lease.cores)))
        elif self._way == BY_HAND:
            affinity = requiring({"key": "near-storage", "operator": "Exists"})
            self._tenant.database(lease.name, cpu=str(lease.cores), affinity=affinity)
        else:
            self._tenant.database(lease.name, cpu=str(lease.cores))

    def end(self, lease: day.Lease) -> None:
        del self._leases[lease.name]
        kind = "statefulsets" if lease.storage else "replicasets"
        self._lab.kube.request("DELETE", f"/apis/apps/v1/namespaces/{self._tenant.name}/{kind}/{lease.name}")

    def settled(self, runner: PodRunner) -> bool:
        states = [str(pod["status"]) for pod in list(runner.pods.values())]
        return sum("Running" in each or "Unschedulable" in each for each in states) >= len(self._leases)

    def count(self, runner: PodRunner, hours: float) -> None:
        near = {node for node, hypervisor in self._where.items() if day.TIERS[hypervisor] != "remote"}
        running = {
            pod["metadata"]["labels"].get("app"): pod["spec"]["nodeName"]
            for pod in list(runner.pods.values())
            if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]
        }
        self.hours["idle"] += hours * day.CORES * len(near)
        for name, lease in self._leases.items():
            node = running.get(name)
            state = "pending" if node is None else "near" if node in near else "far"
            self.hours[state if lease.storage else f"others {state}"] += hours
            if state == "near":
                self.hours["idle"] -= hours * lease.cores
                self.hours["taken"] += hours * lease.cores * (not lease.storage)


def replay(way: str) -> dict[str, float]:
    with Provider() as lab:
        lab.build({}, osds=[])
        played = Replay(lab, way)
        played.set_up()
        events: list[tuple[float, Callable[[], None]]] = []
        for lease in day.leases(Random(SEED)):
            events += [(lease.start, partial(played.begin, lease)), (lease.end, partial(played.end, lease))]
        for at, node, hypervisor in day.moves(Random(SEED)):
            events.append((at, partial(played.move, node, hypervisor)))
            events.append((at + VERDICT_LAG, partial(played.judge, node, hypervisor)))
        events.sort(key=lambda each: each[0])
        with PodRunner(lab.kube) as runner:
            while events[0][0] == 0:  # those who were there before the day, whose start is not counted
                events.pop(0)[1]()
            wait_for("the first tenants", lambda: played.settled(runner))
            start, now = time.monotonic(), 0.0
            while now < day.DAY:
                while events and events[0][0] <= now:
                    events.pop(0)[1]()
                time.sleep(0.05)
                before, now = now, (time.monotonic() - start) * SPEEDUP
                played.count(runner, (now - before) / day.HOUR)
        return played.hours


def run() -> None:
    with ProcessPoolExecutor(len(WAYS)) as pool:
        found = dict(zip(WAYS, pool.map(replay, WAYS), strict=True))
    figures = {
        "storage pods, hours in all": ("near", "far", "pending"),
        "far from storage": ("far",),
        "Pending or restarting": ("pending",),
        "other pods, hours Pending": ("others pending",),
        "near core-hours that other pods took": ("taken",),
        "near core-hours that stood idle": ("idle",),
    }
    rows = [(name, *(sum(found[way][key] for key in keys) for way in WAYS)) for name, keys in figures.items()]
    table(f"A day with seed {SEED}", ("figure", *WAYS), rows)
    lost = {way: found[way]["far"] + found[way]["pending"] for way in WAYS}
    print(f"\nFar or Pending, ours against labels by hand: {lost[OURS] / lost[BY_HAND]:.3f} (target 0.1).")
