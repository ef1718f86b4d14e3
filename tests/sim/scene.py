"""A small provider for tests that tell one story each, with the default settings."""

from collections import defaultdict
from contextlib import contextmanager
from dataclasses import replace

from tests.sim.fleet import PACE, RULES, Fleet
from tests.sim.histories import shown_by
from tests.sim.world import EVERYWHERE, FAST, SLOW, Machine, World

HARD, SOFT = "NoSchedule", "PreferNoSchedule"
USUAL = {"s1": "a", "near": "a", "fast": "b", "far": "slow"}


class Scene(Fleet):
    """Hypervisors named slow* are behind a 1G link. Machines named s<number> run OSDs."""

    def __init__(
        self,
        rook=False,
        pingless=False,
        bucket=0,
        intervals=PACE,
        rules=None,
        without_agent=(),
        pools=None,
        uplinks=None,
        **tier_state,
    ):
        uplinks = uplinks or {"a": FAST, "b": FAST, "c": FAST, "slow": SLOW}
        machines = {
            name: Machine(
                hypervisor, osd=name[0] == "s" and name[1:].isdigit(), agent=name not in without_agent
            )
            for name, hypervisor in (tier_state or USUAL).items()
        }
        for name, used_by in (pools or {}).items():
            machines[name].pools = used_by
        self.history = defaultdict(list)
        world = World(uplinks, machines, rook=rook, pingless=pingless, bucket=bucket)
        super().__init__(world, 0, replace(RULES, **rules or {}), intervals, self._record)
        self.orders = []

    def _record(self, node):
        if node.conditions:
            self.history[node.name].append(shown_by(node))

    def __getitem__(self, name):
        return shown_by(self.nodes[name])

    def placed(self, name):
        return self[name][:2]

    def message(self, name, condition="StorageRemote"):
        return self.nodes[name].conditions[condition].message

    def record(self, name):
        return self.nodes[name].record

    def settle(self, seconds=120):
        """Run, and forget what the Nodes have shown on the way."""
        self.run(seconds)
        for shown in self.history.values():
            del shown[:-1]
        self.orders.clear()
        return self

    def steady(self, *names):
        """Whether these nodes' tiers and taints have not changed since `settle`."""
        return all(
            each[:2] == self.history[n][0][:2] for n in names or self.history for each in self.history[n]
        )

    def ever(self, name, field):
        return {getattr(each, field) for each in self.history[name]}

    def ever_tainted(self, name):
        return any(each.taints for each in self.history[name])

    def until(self, condition, within):
        """Returns how long it took."""
        start = self.now
        while not condition():
            assert self.now < start + within, {name: self[name] for name in self.nodes}
            self.run(0.1)
        return self.now - start

    def restart(self, *names):
        for name in names or self.nodes:
            self.start(name)
        return self

    @contextmanager
    def during(self, fault, *targets):
        for target in targets or [EVERYWHERE]:
            self.set(fault, target)
        yield
        for target in targets or [EVERYWHERE]:
            self.set(fault, target, False)

    def count(self, kind, name):
        return sum(who == name and isinstance(task, kind) for _, who, task in self.orders)
