"""What the Nodes may show, given what has really happened. It uses nothing of the agent's.

The simulator and the chaos run on the real lab both answer to it.
"""

import math
from collections import defaultdict
from typing import NamedTuple

# How long after its cause a taint may still be set: probes, turns and writes all take time.
LAG = 45.0
SLOWNESS = ("LowThroughput", "HighLatency")


class Shown(NamedTuple):
    tier: str | None
    taints: dict  # "remote" or "degraded", and the effect
    path: str | None  # the reasons of two conditions
    probes: str | None


class Wrong(AssertionError):
    pass


def check_taints(node, taints, pools):
    """A Node's taint repels every pool's tenants, so each pool must call for one."""
    remote = all("remote" in each.taints for each in pools)
    degraded = all(each.taints for each in pools) and any("degraded" in each.taints for each in pools)
    if ("remote" in taints, "degraded" in taints) != (remote, degraded):
        raise Wrong(f"{node} has taints {taints}, and its pools show {pools}")


class Oracle:
    def __init__(self, world, slow_for, now, lag=LAG):
        self._world, self._slow_for, self._lag = world, slow_for, lag
        self._shown = {}
        self._threshold, self._former = world.threshold, (0, -math.inf)  # the last one, and when it ended
        self._last = defaultdict(lambda: -math.inf)  # when each thing about a node was last true
        self._true_now, self._queued_since = set(), {}
        self._may_be_proven, self._may_be_slow = set(), set()  # pairs of a node and a host
        self._surely_proven, self._surely_slow = set(), set()
        self._fast_since_reopened, self._at_calm, self._reassessed = set(), None, set()
        self.note(now)

    def _pairs(self):
        return [(node, host) for node in self._world.nodes for host in self._world.hosts]

    def _is_cohosted(self, node, host):
        """As far as the agents can know it."""
        one, other = self._world.machines[node], self._world.machines[host]
        return node == host or (
            one.named and other.named and other.agent and one.hypervisor == other.hypervisor
        )

    def _basis(self, node, host):
        """What a proof rests on, as far as the agents can see it."""
        world, one, other = self._world, self._world.machines[node], self._world.machines[host]
        there = other.hypervisor if other.named and other.agent else None
        present = host in world.pool and not world.has("down", host)
        return one.hypervisor if one.named else None, there, world.threshold, present

    def note(self, now, disturbed=(), reassessed=()):
        """Call after each change of the world. `disturbed` machines may have had their proofs reopened."""
        world = self._world
        for key in self._true_now:
            self._last[key] = now
        self._true_now = set()
        if world.threshold != self._threshold:
            self._former, self._threshold = (self._threshold, now), world.threshold
        self._reassessed |= set(reassessed)
        for node, host in self._pairs():
            pair, way, slow = (node, host), world.way(node, host), world.is_slow(node, host)
            if way.congested:
                self._queued_since[pair] = (
                    now if self._long_ago(("queue", pair), now) else self._queued_since[pair]
                )
                self._true_now.add(("queue", pair))
            (self._may_be_slow if slow or way.congested else self._may_be_proven).add(pair)
            if not slow:
                self._may_be_proven.add(pair)
                if self._was_reopened(node, host):
                    self._fast_since_reopened.add(pair)
            if slow:
                self._true_now.add(("far", node))
            elif way.rate < self._former[0] and now - self._former[1] < self._lag:
                self._last["far", node] = now  # by the threshold of an agent that the rollout has not reached
            if slow or way.lossy or way.mtu or (way.cut and not world.has("dead", host)):
                self._true_now.add(("faulty", node))
        for node in world.nodes:
            awake = not world.has("api")
            near = [
                host
                for host in world.pool
                if self._is_cohosted(node, host)
                and not any(
                    world.has(fault, each)
                    for fault in ("killed", "dead", "cut", "mtu")
                    for each in (node, host)
                )
            ]
            if not (near and awake):
                self._true_now.add(("apart", node))
            # What an agent cannot write now, it writes later.
            stalled = not awake or world.has("killed", node) or world.has("dead", node)
            for what in ("far", "faulty"):
                if stalled and not self._long_ago((what, node), now):
                    self._true_now.add((what, node))
        unsure = {
            pair for pair in self._pairs() if not set(pair).isdisjoint(disturbed) or pair[0] in reassessed
        }
        # Storage that comes to a node's hypervisor and goes again leaves it with no proof at all.
        unsure |= {
            pair for pair in self._pairs() if any(self._is_cohosted(pair[0], host) for host in world.hosts)
        }
        self._surely_proven -= unsure
        self._surely_slow -= unsure

    def _long_ago(self, key, now):
        return key not in self._true_now and now - self._last[key] > self._lag

    def _was_reopened(self, node, host):
        return self._at_calm and (
            node in self._reassessed or self._basis(node, host) != self._at_calm[node, host]
        )

    def _queued_for_long(self, node, now):
        return any(
            pair[0] == node
            and not self._long_ago(("queue", pair), now - self._lag)
            and now - since >= self._slow_for
            for pair, since in self._queued_since.items()
        )

    def check_write(self, node, shown, now):
        """No healthy near node gets a taint that it has not earned."""
        before, self._shown[node] = self._shown.get(node), shown
        new = set(shown.taints) - set(before.taints if before else ())
        queued = new and self._queued_for_long(node, now)
        if "remote" in new and (
            self._long_ago(("apart", node), now) or (self._long_ago(("far", node), now) and not queued)
        ):
            raise Wrong(f"{node} is near its storage, and got {shown}")
        if "degraded" in new and self._long_ago(("faulty", node), now) and not queued:
            raise Wrong(f"{node} has no faulty path, and got {shown}")
        if self._runs_osds(node, shown):
            if shown.taints:
                raise Wrong(f"{node} runs OSDs, and got {shown}")
        elif ("remote" in shown.taints) != (shown.tier == "remote"):
            raise Wrong(f"{node}'s tier and taint disagree: {shown}")

    def _runs_osds(self, node, shown):
        """Only Rook's pods tell of an OSD that the pool does not use."""
        return shown.tier == "enabled" or (self._world.rook and self._world.machines[node].osd)

    def disagreement(self):
        """How the Nodes differ from a fresh start, the two exceptions aside. For a world that is calm."""
        world = self._world
        up = [host for host in world.pool if not world.has("down", host)]
        for node in world.nodes:
            shown = self._shown.get(node)
            if shown is None:
                return f"{node} has shown nothing"
            if problem := self._judge(node, shown, up):
                return f"{node} shows {shown}, but {problem}"
        return None

    def _judge(self, node, shown, up):
        world = self._world
        if shown.probes != ("ProbesWorking" if up and up == world.pool else "OSDDown"):
            return "its probes should say otherwise"
        if not world.pool:
            return None
        slow = [host for host in up if world.is_slow(node, host)]
        if (tiers := self._tiers(node, up, slow)) and shown.tier not in tiers:
            return f"should be {' or '.join(sorted(tiers))}"
        if not up:
            return "should have no taint for its path" if "degraded" in shown.taints else None
        if shown.tier != "network" or not slow:
            return (
                "its path is healthy" if shown.path != "PathHealthy" or "degraded" in shown.taints else None
            )
        if shown.path not in SLOWNESS:
            return "its path is slow"
        degraded = {name for name, each in self._shown.items() if each.path != "PathHealthy"}
        if len(degraded) > max(1, len(world.nodes) // 2):
            return "too many are degraded for a taint" if shown.taints else None
        witnessed = all(host in world.nodes and host not in degraded for host in slow)
        earned = witnessed and not self._runs_osds(node, shown)
        return "it has earned the taint" if earned and not shown.taints else None

    def _could_be_proven(self, node, host):
        return (node, host) in (
            self._fast_since_reopened if self._was_reopened(node, host) else self._may_be_proven
        )

    def _tiers(self, node, up, slow):
        """Empty where a node cannot measure, and so keeps whatever it had."""
        world = self._world
        if node in world.pool:
            return {"enabled"}
        if any(self._is_cohosted(node, host) for host in world.pool):
            return {"local"}
        down = [(node, host) for host in world.pool if host not in up]
        if not self._surely_slow.isdisjoint(down) or not all(
            self._could_be_proven(node, host) for host in slow
        ):
            return {"remote"}
        if not up:
            return set()
        unproven = any((node, host) not in self._surely_proven for host in slow)
        return {"network", *["remote"] * (unproven or not self._may_be_slow.isdisjoint(down))}

    def note_calm(self):
        """The Nodes agree, and have for long enough that every agent has proved what it can."""
        world = self._world
        up = [host for host in world.pool if not world.has("down", host)]
        self._may_be_proven = {pair for pair in self._pairs() if self._could_be_proven(*pair)}
        for node in world.nodes:
            slow, tier = [host for host in up if world.is_slow(node, host)], self._shown[node].tier
            if tier == "network":
                self._surely_proven |= {(node, host) for host in up if host not in slow}
            self._surely_slow -= {(node, host) for host in up}
            if tier == "remote" and len(slow) == 1 and up == world.pool:
                self._surely_slow.add((node, slow[0]))
        self._at_calm = {pair: self._basis(*pair) for pair in self._pairs()}
        self._fast_since_reopened, self._reassessed = set(), set()
