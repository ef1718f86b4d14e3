"""Seeded faults on the real lab, judged by the simulator's oracle."""

import time
from random import Random

import pytest

from lab.network import FAST, SLOW
from lab.provider import Provider
from lab.sandbox import LabError, wait_for
from tests.lab.helpers import BRISK, proximity
from tests.sim import world as model
from tests.sim.oracle import Oracle, Settings
from tests.sim.outcomes import Shown

pytestmark = pytest.mark.long

MACHINES = {"s1": "pve1", "s2": "pve2", "w1": "pve1", "w2": "pve4", "w3": "pve3"}
WORKERS, OSDS = ["w1", "w2", "w3"], {"s1": 0, "s2": 1}
SEED, ROUNDS, SLOW_FOR = 11, 5, 20
DROPS = {"cut": "", "lossy": "ip protocol { icmp, tcp } numgen random mod 5 0", "mtu": "meta length > 1200"}


@pytest.fixture(scope="module")
def lab():
    settings = {"taints": {"effect": "NoSchedule", "slowFor": f"{SLOW_FOR}s"}, "identity": {"wait": "10s"}}
    with Provider(BRISK | settings) as lab:
        lab.add_hypervisor("pve4", FAST)
        lab.start(MACHINES, osds=OSDS)
        yield lab


class Chaos:
    """Does each thing to the lab and to the oracle's model of it."""

    def __init__(self, lab, history):
        uplinks = {name: model.SLOW if name == "pve3" else model.FAST for name in lab.hypervisors}
        machines = {
            name: model.Machine(hypervisor, osd=name in OSDS) for name, hypervisor in MACHINES.items()
        }
        self.lab, self.world, self._history, self._judged = lab, model.World(uplinks, machines), history, 0
        self._oracle = Oracle(self.world, Settings(SLOW_FOR, recovery_delay=1), time.monotonic())
        self.lasting, self.story = [], []

    def _judge_writes(self):
        for at, view in self._history.events[self._judged :]:
            self._judged += 1
            if view.conditions:
                self._oracle.check_write(view.name, Shown(view.tier, view.taints, view.path, view.probes), at)

    def _noted(self, what, **news):
        self.story.append(what)
        self._oracle.note(time.monotonic(), **news)

    def move(self, name, hypervisor):
        self._judge_writes()
        self.world.machines[name].hypervisor = hypervisor
        self._noted(f"{name} moves to {hypervisor}", disturbed=[name])
        if self.lab.machines[name].host.name != hypervisor:
            self.lab.move(name, hypervisor)

    def reassess(self, name):
        self._noted(f"reassess {name}", reassessed=[name])
        assert proximity(self.lab, "reassess", name).returncode == 0

    def set(self, fault, target, on):
        lab = self.lab
        self._judge_writes()
        self.world.set(fault, target, on)
        reopens = fault in ("out", "cut") or (fault == "down" and not on)
        self._noted(f"{fault} {target} {'begins' if on else 'ends'}", disturbed=[target] * reopens)
        if fault in DROPS:
            lab.machines[target].drop(DROPS[fault]) if on else lab.machines[target].heal()
        elif fault == "slowed":
            lab.hypervisors[target].set_rate(SLOW if on else FAST)
        elif fault == "down":
            lab.ceph.osds[OSDS[target]].stop() if on else lab.ceph.start_osd(OSDS[target])
        else:
            lab.agents.pop(target).kill() if on else lab.start_agent(target)

    def calm(self):
        """The Nodes must come to agree with the oracle, and still agree after each has spoken again."""

        def agrees():
            self._judge_writes()
            if problem := self._oracle.disagreement():
                raise LabError(f"{problem}, after {self.story}")
            return True

        wait_for("the oracle's verdicts", agrees, 180, every=0.25)
        self.lab.wait_heartbeats("s1", 3)
        wait_for("the oracle's verdicts again", agrees, 180, every=0.25)
        self._oracle.note_calm()


def test_the_real_fleet_agrees_with_the_oracle(lab, history):
    random, chaos = Random(SEED), Chaos(lab, history)
    chaos.calm()
    brief = random.sample([*DROPS, "killed", "killed"], ROUNDS)
    lasting = random.sample([("slowed", "pve4"), ("slowed", "pve2"), ("down", "s2"), None, None], ROUNDS)
    for fault, also in zip(brief, lasting, strict=True):
        victim = random.choice(WORKERS)
        chaos.set(fault, victim, True)
        chaos.move(random.choice(list(MACHINES)), random.choice(list(lab.hypervisors)))
        if also:
            chaos.set(*also, True)
        lab.wait_heartbeats("s1", random.randint(1, 4))
        chaos.set(fault, victim, False)
        chaos.calm()
        chaos.reassess(random.choice(WORKERS))
        if also:
            chaos.set(*also, False)
    chaos.calm()
    assert len({view.tier for name in WORKERS for view in history.of(name)} - {None}) == 3, chaos.story
