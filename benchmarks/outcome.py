"""One day on the real scheduler, five ways. The verdicts are declared, and a stand-in plays the kubelets."""

import os
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from random import Random
from typing import NamedTuple

from benchmarks import day
from benchmarks.meter import table
from lab.kube import Refused
from lab.provider import Provider
from lab.runner import PodRunner
from lab.sandbox import wait_for
from lab.steer import Steer
from lab.tenants import Tenant, add_storage_classes, pod_spec, requiring
from lab.verdicts import declare, set_remote_taint

SEED = int(os.environ.get("BENCH_SEED", 1))
SPEEDUP = 160
# Seconds from a VM's resuming to its new tier: about what the `reaction` part measures over LLDP.
VERDICT_LAG = {"local": 2.2, "network": 3.0, "remote": 2.5}
NEAR_LABEL = "near-storage"


class Way(NamedTuple):
    """One way to run the cluster."""

    name: str
    hand_labels: bool = False  # Storage pods require a label, which is right when the day begins.
    operator: bool = False  # Within an hour of each move, someone corrects the labels and restarts pods.
    values: tuple[str, ...] | None = None  # Those of our chart, if it is installed.


OPERATOR = Way("an operator, within the hour", hand_labels=True, operator=True)
NOTHING, DEFAULT = Way("no product"), Way("the default install", values=())
RESCUES = Way(
    "fences with rescues",
    values=(f"--set=preset=fences,rescue.enabled=true,rescue.after={600_000 // SPEEDUP}ms",),
)
WAYS = (NOTHING, Way("labels never corrected", hand_labels=True), OPERATOR, DEFAULT, RESCUES)


class Replay:
    def __init__(self, lab: Provider, way: Way) -> None:
        self._lab, self._way, self._tenant = lab, way, Tenant(lab.kube)
        self._where = dict(day.HOMES)
        self._leases: dict[str, day.Lease] = {}
        self.hours = defaultdict[str, float](float)

    def set_up(self) -> None:
        add_storage_classes(self._lab.kube)
        for node, hypervisor in day.HOMES.items():
            self._lab.kube.add_node(node, cpu=str(day.CORES))
            self.judge(node, hypervisor)
        if self._way.hand_labels:
            self._label_by_hand()
        if self._way.values is not None:
            Steer(self._lab).start(*self._way.values)

    def _near(self) -> set[str]:
        return {node for node, hypervisor in self._where.items() if day.TIERS[hypervisor] != "remote"}

    def move(self, node: str, hypervisor: str) -> None:
        self._where[node] = hypervisor

    def judge(self, node: str, hypervisor: str) -> None:
        if self._way.values is not None:
            tier = day.TIERS[hypervisor]
            declare(self._lab.kube, node, tier)
            set_remote_taint(self._lab.kube, node, "PreferNoSchedule" if tier == "remote" else None)

    def _label_by_hand(self) -> None:
        for node in self._where:
            labels = {NEAR_LABEL: "true" if node in self._near() else None}
            self._lab.kube.merge(f"/api/v1/nodes/{node}", {"metadata": {"labels": labels}})

    def correct(self, runner: PodRunner) -> None:
        """The operator makes no mistake, and mends the effects of every move so far."""
        self._label_by_hand()
        far = self._where.keys() - self._near()
        for pod in list(runner.pods.values()):
            lease = self._leases.get(pod["metadata"]["labels"]["app"])
            if lease and lease.storage and pod["spec"].get("nodeName") in far:
                with suppress(Refused):  # It has gone already.
                    self._lab.kube.request("DELETE", f"{self._tenant.api}/pods/{pod['metadata']['name']}")

    def begin(self, lease: day.Lease) -> None:
        self._leases[lease.name] = lease
        if not lease.storage:
            self._tenant.workload("replicasets", lease.name, {"app": lease.name}, pod_spec(str(lease.cores)))
        elif self._way.hand_labels:
            affinity = requiring({"key": NEAR_LABEL, "operator": "Exists"})
            self._tenant.database(lease.name, cpu=str(lease.cores), affinity=affinity)
        else:
            self._tenant.database(lease.name, cpu=str(lease.cores))

    def end(self, lease: day.Lease) -> None:
        del self._leases[lease.name]
        kind = "statefulsets" if lease.storage else "replicasets"
        self._lab.kube.request("DELETE", f"/apis/apps/v1/namespaces/{self._tenant.name}/{kind}/{lease.name}")

    def settled(self, runner: PodRunner) -> bool:
        pods = (
            pod for pod in list(runner.pods.values()) if pod["metadata"]["namespace"] == self._tenant.name
        )
        states = [str(pod["status"]) for pod in pods]
        return sum("Running" in each or "Unschedulable" in each for each in states) >= len(self._leases)

    def count(self, runner: PodRunner, hours: float) -> None:
        near = self._near()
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


def _events(played: Replay, way: Way, runner: PodRunner) -> list[tuple[float, Callable[[], None]]]:
    events: list[tuple[float, Callable[[], None]]] = []
    for lease in day.leases(Random(SEED)):
        events += [(lease.start, partial(played.begin, lease)), (lease.end, partial(played.end, lease))]
    delays = Random(SEED)
    for at, node, hypervisor in day.moves(Random(SEED)):
        events.append((at, partial(played.move, node, hypervisor)))
        events.append((at + VERDICT_LAG[day.TIERS[hypervisor]], partial(played.judge, node, hypervisor)))
        if way.operator:
            events.append((at + delays.uniform(0, day.HOUR), partial(played.correct, runner)))
    return sorted(events, key=lambda each: each[0])


def replay(way: Way) -> dict[str, float]:
    with Provider() as lab:
        lab.build({}, osds=[])
        played = Replay(lab, way)
        played.set_up()
        with PodRunner(lab.kube) as runner:
            events = _events(played, way, runner)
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
        "storage pods' hours": ("near", "far", "pending"),
        "far": ("far",),
        "Pending or restarting": ("pending",),
        "other pods' hours Pending": ("others pending",),
        "near core-hours that other pods took": ("taken",),
        "near core-hours idle": ("idle",),
    }
    rows = [(way.name, *(sum(found[way][key] for key in keys) for keys in figures.values())) for way in WAYS]
    table(f"A day with seed {SEED}", ("way", *figures), rows)
    lost = {way: found[way]["far"] + found[way]["pending"] for way in WAYS}
    for ours, theirs, target in ((RESCUES, OPERATOR, 1 / 4), (DEFAULT, NOTHING, 1 / 3)):
        share = lost[ours] / lost[theirs]
        print(f"\nFar or Pending, {ours.name} against {theirs.name}: {share:.2f} (target {target:.2f}).")
