"""A large provider with one storage VM, for tests and for `make bench ARGS=crowd`."""

import json
import sys
from typing import NamedTuple

from agent.node.schedule import tasks
from tests.sim.fleet import PACE
from tests.sim.scene import Scene
from tests.sim.world import FAST, SLOW


class Moved(NamedTuple):
    seconds: float  # until every node has a settled tier for the new place
    checks: int  # full speed checks until then, to the moved host
    wrongly_tainted: int  # near nodes, for however short a time


class Crowd(Scene):
    """Storage starts on hv0, and every fifth hypervisor is behind a slow link."""

    def __init__(self, nodes, per_hypervisor, hosts=1, intervals=PACE):
        places = {f"n{number:03}": f"hv{number // per_hypervisor}" for number in range(nodes - hosts)}
        names = list(dict.fromkeys(places.values()))
        uplinks = {name: SLOW if number % 5 == 4 else FAST for number, name in enumerate(names)}
        storage = {f"s{number + 1}": names[2 * number] for number in range(hosts)}
        super().__init__(intervals=intervals, uplinks=uplinks, **storage, **places)

    def on(self, hypervisor):
        machines = self.world.machines.items()
        return [name for name, machine in machines if machine.hypervisor == hypervisor and not machine.osd]

    def is_placed(self, name):
        world, saved = self.world, self.record(name)
        here, homes = world.machines[name].hypervisor, {h: world.machines[h].hypervisor for h in world.hosts}
        near = "local" if here in homes.values() else "remote" if world.is_slow(name, "s1") else "network"
        known = all(
            host == name or (host in saved.homes and saved.homes[host].name == homes[host]) for host in homes
        )
        return known and saved.placing is None and saved.tier == ("enabled" if name in homes else near)

    def move_storage(self):
        start, waiting = self.now, list(self.nodes)
        self.move("s1", "hv1")
        while waiting := [name for name in waiting if not self.is_placed(name)]:
            assert self.run(0.25).now < start + 3600, waiting
        checks = [
            at
            for at, name, task in self.orders
            if at >= start and isinstance(task, tasks.FullSpeedCheck) and task.host == "s1" and name != "s1"
        ]
        near = [name for name in self.nodes if not self.world.is_slow(name, "s1")]
        return Moved(self.now - start, len(checks), sum(map(self.ever_tainted, near)))


def measured(nodes, per_hypervisor, hosts):
    # Pings and timings cost the simulator most, and play no part in this.
    crowd = Crowd(nodes, per_hypervisor, hosts, PACE._replace(check=600, latency=600))
    while not all(node.record and node.record.tier for node in crowd.nodes.values()):
        crowd.settle(60)
    return crowd.move_storage()


if __name__ == "__main__":
    print(json.dumps(measured(*map(int, sys.argv[1:]))))
