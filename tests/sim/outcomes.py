"""What the Nodes must have come to once the world is calm: what a fresh start would give them.

There are two exceptions. A path that was proven fast and has slowed is degraded, and a node that cannot
measure keeps what it proved.
"""

from typing import NamedTuple

HARD, SOFT = "NoSchedule", "PreferNoSchedule"
SLOWNESS = ("LowThroughput", "HighLatency")


class Shown(NamedTuple):
    tier: str | None
    taints: dict  # "remote" or "degraded", and the effect
    path: str | None  # the reasons of two conditions
    probes: str | None

    @property
    def is_degraded(self):
        return self.path not in (None, "NoEvidence", "PathHealthy")

    @property
    def is_eligible(self):
        return self.tier not in (None, "remote") and not self.is_degraded


def is_cohosted(world, node, host):
    """As far as the agents can know it."""
    one, other = world.machines[node], world.machines[host]
    return node == host or (one.named and other.named and other.agent and one.hypervisor == other.hypervisor)


def runs_osds(world, node, shown):
    """Only Rook's pods tell of an OSD that the pool does not use."""
    return shown.tier == "enabled" or (world.rook and world.machines[node].osd)


class Outcomes:
    def __init__(self, world, max_degraded):
        self._world, self._max_degraded = world, max_degraded
        self._may_be_proven, self._surely_proven = set(), set()  # pairs of a node and a host
        self._fast_since_reopened, self._at_calm, self._reassessed = set(), None, set()

    def _pairs(self):
        return [(node, host) for node in self._world.nodes for host in self._world.hosts]

    def _basis(self, node, host):
        """What a proof rests on, as far as the agents can see it."""
        world, one, other = self._world, self._world.machines[node], self._world.machines[host]
        there = other.hypervisor if other.named and other.agent else None
        present = host in world.pool and not world.has("down", host)
        return one.hypervisor if one.named else None, there, world.threshold, present

    def _was_reopened(self, node, host):
        return self._at_calm and (
            node in self._reassessed or self._basis(node, host) != self._at_calm[node, host]
        )

    def _could_be_proven(self, node, host):
        reopened = self._was_reopened(node, host)
        return (node, host) in (self._fast_since_reopened if reopened else self._may_be_proven)

    def note(self, disturbed, reassessed):
        world = self._world
        self._reassessed |= set(reassessed)
        for node, host in self._pairs():
            if not world.is_slow(node, host):
                self._may_be_proven.add((node, host))
                if self._was_reopened(node, host):
                    self._fast_since_reopened.add((node, host))
            # Storage that comes to a node's hypervisor and goes again leaves it with no proof at all.
            beside = any(is_cohosted(world, node, each) for each in world.hosts)
            if beside or node in reassessed or not {node, host}.isdisjoint(disturbed):
                self._surely_proven.discard((node, host))

    def note_calm(self, shown):
        """The Nodes agree, and have for long enough that every agent has proved what it can."""
        world = self._world
        self._may_be_proven = {pair for pair in self._pairs() if self._could_be_proven(*pair)}
        for node in world.nodes:
            hosts = [host for host in self._up() if not world.is_troubled(node, host)]
            # With a slow host in the pool, one that has since become fast is found so only in its turn.
            if shown[node].tier == "network" and not any(world.is_slow(node, host) for host in world.hosts):
                self._surely_proven |= {(node, host) for host in hosts if node not in world.pins}
        self._at_calm = {pair: self._basis(*pair) for pair in self._pairs()}
        self._fast_since_reopened, self._reassessed = set(), set()

    def _up(self):
        """The pool's hosts that Ceph has not marked down."""
        world = self._world
        return [host for host in world.pool if not (world.has("down", host) or world.has("cut", host))]

    def disagreement(self, shown):
        for node in self._world.nodes:
            if node not in shown:
                return f"{node} has shown nothing"
            if problem := self._of_node(node, shown):
                return f"{node} shows {shown[node]}, but {problem}"
        return None

    def _of_node(self, node, shown):
        world, own = self._world, shown[node]
        if world.has("cut", node):
            return self._of_cut(node, shown)
        if own.probes not in (reasons := self._probes(node)):
            return f"its probes should say {reasons[0]}"
        if not world.pool:
            return None
        if (tiers := self._tiers(node)) and own.tier not in tiers:
            return f"should be {' or '.join(sorted(tiers))}"
        return self._of_path(node, shown) or self._of_effect(node, shown)

    def _probes(self, node):
        world = self._world
        if not world.pool or self._up() != world.pool:
            return ["OSDDown"]
        stalling = [host for host in world.pool if world.has("sluggish", host)]
        if not stalling:
            return ["ProbesWorking"]
        # From so far away, a stall of a few round trips cannot be told from the path (docs/limits.md).
        is_hidden = all(world.way(node, host).is_distant for host in stalling)
        return ["OSDSlow", "ProbesWorking"] if is_hidden else ["OSDSlow"]

    def _tiers(self, node):
        """Empty where a node cannot measure, and so keeps whatever it had."""
        world = self._world
        if node in world.pool:
            return {"enabled"}
        if node in world.pins:
            return {world.pins[node]}
        if any(is_cohosted(world, node, host) for host in world.pool):
            return {"local"}
        if any(world.is_troubled(node, host) for host in self._up()) or not self._up():
            return set()
        if not all(world.is_slow(node, host) for host in self._up()):
            return {"network"}
        if any((node, host) in self._surely_proven for host in world.pool):
            return {"network"}
        return {"remote", *["network"] * any(self._could_be_proven(node, host) for host in world.pool)}

    def _of_path(self, node, shown):
        world, own = self._world, shown[node]
        if (
            own.tier is None
            or node in world.pins
            or any(world.is_troubled(node, host) for host in self._up())
        ):
            return None if own.path in ("NoEvidence", "PathHealthy", *SLOWNESS) else "its path works"
        slow = [host for host in self._up() if world.is_slow(node, host) and own.tier == "network"]
        if not any(self._could_be_proven(node, host) for host in slow):
            healthy = own.path == "PathHealthy" or (own.path == "NoEvidence" and not self._up())
            return None if healthy and "degraded" not in own.taints else "its path is healthy"
        if own.path not in SLOWNESS:
            fallen = any((node, host) in self._surely_proven for host in slow)
            return "its path has slowed" if fallen or own.path != "PathHealthy" else None
        witnessed = all(host in world.nodes and not shown[host].is_degraded for host in slow)
        return self._of_earned_taint(node, shown, witnessed and own.path == "LowThroughput")

    def _of_cut(self, node, shown):
        """A worker that is cut off for good."""
        well = [each for each in shown.values() if each.is_eligible and each.probes == "ProbesWorking"]
        if not (well and self._up()):
            return None
        if shown[node].path != "Unreachable":
            return "it is cut off"
        return self._of_earned_taint(node, shown, True) or self._of_effect(node, shown)

    def _of_earned_taint(self, node, shown, witnessed):
        tainted = "degraded" in shown[node].taints
        if sum(each.is_degraded for each in shown.values()) > max(1, len(shown) * self._max_degraded):
            return "too many are degraded for a taint" if tainted else None
        earned = witnessed and not runs_osds(self._world, node, shown[node])
        return "it has earned the taint" if earned and not tainted else None

    def _of_effect(self, node, shown):
        taints, eligible = shown[node].taints, any(each.is_eligible for each in shown.values())
        if HARD in taints.values() and not eligible:
            return "no node is eligible, so no taint may be hard"
        return "its taint should be hard" if eligible and taints.get("remote") == SOFT else None
