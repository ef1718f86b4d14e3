"""How long from a change until a watcher of the API sees it: default intervals, three OSD hosts."""

import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Mapping

from benchmarks.meter import table
from lab.history import History
from lab.network import SHAPER, SLOW
from lab.provider import Provider
from lab.view import NodeView

MACHINES = {"s1": "pve1", "s2": "pve1", "s3": "pve1", "by-lldp": "pve1", "by-file": "pve1", "victim": "pve2"}
TARGETS = {"known": 2, "LLDP": 4, "cut -> condition": 3, "cut -> taint": 5}
Goal = Callable[[NodeView], object]


def _placed(tier: str) -> Goal:
    return lambda view: view.tier == tier and ("remote" in view.taints) == (tier == "remote")


class Stopwatch:
    def __init__(self, lab: Provider) -> None:
        self._lab = lab
        self.times: dict[str, list[float]] = defaultdict(list)

    def time(self, name: str, change: Callable[[], object], goals: Mapping[str, Goal]) -> None:
        time.sleep(random.random())  # a random phase against the agent's own clock
        history = History(self._lab.kube)
        start = time.monotonic()
        change()
        for figure, goal in goals.items():
            self.times[figure].append(history.when(name, goal) - start)
        history.close()


def run() -> None:
    # Recovery is not what is timed here, so it need not take 30 s.
    with Provider({"recoveryDelay": "1s"}) as lab:
        lab.start(MACHINES, osds=["s1", "s2", "s3"])
        lab.hypervisors["pve3"].set_rate(SLOW, SHAPER)  # the harder case
        name = lab.box.write("hypervisor", "pve1")
        lab.start_agent("by-file", {"identity": {"sources": ["file"], "file": str(name)}})
        lab.wait_tiers({"by-lldp": "local", "by-file": "local", "victim": "network"})
        watch = Stopwatch(lab)
        for _ in range(4):
            for hypervisor, tier in (("pve3", "remote"), ("pve2", "network"), ("pve1", "local")):

                def rename(hypervisor: str = hypervisor) -> None:
                    lab.move("by-file", hypervisor)
                    lab.box.write("hypervisor", hypervisor)

                watch.time("by-file", rename, {f"hypervisor change known -> {tier}": _placed(tier)})
                move = lambda hypervisor=hypervisor: lab.move("by-lldp", hypervisor)  # noqa: E731
                watch.time("by-lldp", move, {f"VM resumes, over LLDP -> {tier}": _placed(tier)})
        victim = lab.machines["victim"]
        for _ in range(8):
            goals: dict[str, Goal] = {
                "path cut -> condition": lambda view: view.path == "Unreachable",
                "path cut -> taint": lambda view: view.taints,
            }
            watch.time("victim", lambda: victim.host.ip(f"link set {victim.port} nomaster"), goals)
            victim.host.ip(f"link set {victim.port} master vmbr0")
            lab.wait_tiers({"victim": "network"})
    rows = [
        (
            figure,
            next(t for key, t in TARGETS.items() if key in figure),
            statistics.median(times),
            max(times),
            len(times),
        )
        for figure, times in sorted(watch.times.items())
    ]
    table("Reaction, in seconds", ("figure", "target", "median", "worst", "runs"), rows)
