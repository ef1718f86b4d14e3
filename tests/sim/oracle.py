"""What the Nodes may show, given what has really happened. It uses nothing of the agent's.

Each rule here is an outcome that the manual promises. This file judges every write as it is made, and
outcomes.py what the Nodes have come to once all is calm. The simulator and the real lab both answer to it.
"""

import math
from collections import defaultdict
from typing import NamedTuple

from tests.sim.outcomes import HARD, Outcomes, Shown, is_cohosted, runs_osds

# How long after its cause a tier may still be set, and a taint for a fault, which must be seen once more.
LAG, FAULT_LAG = 45.0, 15.0
# How old an agent's knowledge of the other nodes may be.
ROSTER_LAG = 75.0
BLIP = 1.0


class Settings(NamedTuple):
    slow_for: float
    recovery_delay: float
    max_degraded: float = 0.5


class Wrong(AssertionError):
    pass


def check_taints(node, taints, pools):
    """A Node's taint repels every pool's tenants, so each pool must call for one."""
    remote = all("remote" in each.taints for each in pools)
    degraded = all(each.taints for each in pools) and any("degraded" in each.taints for each in pools)
    if ("remote" in taints, "degraded" in taints) != (remote, degraded):
        raise Wrong(f"{node} has taints {taints}, and its pools show {pools}")
    if "remote" in taints and any(each.tier != "remote" for each in pools):
        raise Wrong(f"{node} is tainted as remote, and its pools show {pools}")


class Facts:
    """When each fact about the world or the Nodes was last true, and since when."""

    def __init__(self):
        self._since, self._until, self._began = {}, defaultdict(lambda: -math.inf), {}

    def set(self, fact, true, now):
        if true:
            self._since.setdefault(fact, now)
        elif fact in self._since:
            began = self._since.pop(fact)
            if now - began > BLIP or fact[0] != "faulty":
                self._until[fact], self._began[fact] = now, began

    def within(self, fact, seconds, now):
        return fact in self._since or now - self._until[fact] <= seconds

    def lasted(self, fact, now):
        """For how long it has been true, or was the last time."""
        if fact in self._since:
            return now - self._since[fact]
        return self._until[fact] - self._began[fact] if fact in self._began else 0

    def throughout(self, fact, seconds, now):
        return self._since.get(fact, now) < now - seconds


class Oracle:
    def __init__(self, world, settings, now, lag=LAG):
        self._world, self._settings, self._lag = world, settings, lag
        self._fault_lag = FAULT_LAG * lag / LAG
        self._shown, self._facts, self._outcomes = {}, Facts(), Outcomes(world, settings.max_degraded)
        self._thresholds = {world.threshold: math.inf}  # until when an agent may be using each
        self._degraded_at, self._disturbed_at = {}, -math.inf
        self.note(now)

    def note(self, now, disturbed=(), reassessed=()):
        """Call after each change of the world. `disturbed` machines may have had their proofs reopened."""
        world = self._world
        self._thresholds = {
            each: min(until, now + self._lag) for each, until in self._thresholds.items() if until > now
        } | {world.threshold: math.inf}
        if disturbed or reassessed:
            self._disturbed_at = now
        for node in world.nodes:
            # What an agent cannot write now, it writes later. A pause holds back news in the same way.
            mute = world.has("api") or any(world.has(fault, node) for fault in ("killed", "dead", "paused"))
            self._facts.set(("mute", node), mute, now)
            for what, true in self._truths(node).items():
                self._facts.set((what, node), true or (mute and self._recently(what, node, now)), now)
        self._outcomes.note(disturbed, reassessed)

    def _recently(self, what, node, now):
        return self._facts.within((what, node), self._lag, now)

    def _truths(self, node):
        world = self._world
        ways = {host: world.way(node, host) for host in world.hosts}
        slow = [h for h, way in ways.items() if way.rate < max(self._thresholds) or world.is_slow(node, h)]
        fast = [h for h, way in ways.items() if way.rate >= min(self._thresholds) and not way.is_distant]
        broken = [
            h for h, way in ways.items() if way.lossy or way.mtu or (way.cut and not world.has("dead", h))
        ]
        queued = [host for host, way in ways.items() if way.congested]
        # An OSD host shows that no place is nearer only while it can be measured.
        at_hand = [host for host in world.pool if host not in slow and not world.is_troubled(node, host)]
        beside = [host for host in world.hosts if is_cohosted(world, node, host)]
        # A node that knows no OSD host yet has only its path to the monitors.
        cut_off = world.has("cut", node) or world.has("mtu", node)
        faulty = [*broken, *slow, *queued]
        return {
            "far": bool(slow) and not at_hand,
            "fast": bool(fast),
            "beside": bool(beside),
            "apart": not any(h in world.pool and not world.is_troubled(node, h) for h in beside),
            "faulty": bool(broken or slow or cut_off),
            "cut": any(way.cut for way in ways.values()),
            "queued": bool(queued),
            "witnessed": any(
                self._could_vouch(other, faulty or world.hosts) for other in world.nodes if other != node
            ),
        }

    def _could_vouch(self, node, hosts):
        world = self._world
        running = not (world.has("killed", node) or world.has("dead", node))
        return running and (not world.has("cut", node)) and any(not world.way(node, h).cut for h in hosts)

    def check_write(self, node, shown, now):
        before = self._shown.get(node, Shown(None, {}, None, None))
        self._shown[node] = shown
        problem = (
            self._of_tier(node, before, shown, now)
            or self._of_degraded_taint(node, before, shown, now)
            or self._of_effect(node, before, shown, now)
            or self._of_recovery(node, before, shown, now)
        )
        if problem:
            raise Wrong(f"{node} {problem}, and went from {before} to {shown}")
        self._facts.set(("degraded", node), shown.is_degraded, now)
        self._facts.set(("eligible", node), shown.is_eligible, now)

    def _of_tier(self, node, before, shown, now):
        world = self._world
        if shown.tier == before.tier or world.pins.get(node) == shown.tier:
            return None
        if self._facts.throughout(("mute", node), self._lag, now) and world.has("paused", node):
            return "is paused" if before.tier and not world.was_pinned(node) else None
        if world.was_pinned(node):
            return None  # it goes back to what it had
        needs = {"remote": ("far", "apart"), "network": ("fast",), "local": ("beside",)}.get(shown.tier, ())
        if shown.tier == "enabled" and node not in world.hosts:
            return "runs no OSD"
        return next((f"has not been {what}" for what in needs if not self._recently(what, node, now)), None)

    def _of_degraded_taint(self, node, before, shown, now):
        facts, effect = self._facts, shown.taints.get("degraded")
        if effect is None or "degraded" in before.taints:
            return None
        if self._world.was_pinned(node) or facts.within(("mute", node), self._lag, now):
            return (
                None
                if facts.lasted(("faulty", node), now) + facts.lasted(("queued", node), now)
                else "is well"
            )
        if not facts.within(("faulty", node), self._fault_lag, now):
            if not self._recently("queued", node, now):
                return "has no faulty path"
            if effect == HARD or now - self._degraded_at.get(node, now) < self._settings.slow_for - self._lag:
                return "has only others' traffic on its path"
        if not self._recently("witnessed", node, now):
            return "has no witness"
        others = [each for each in self._shown if each != node]
        degraded = sum(facts.throughout(("degraded", each), self._lag, now) for each in others)
        if degraded + 1 > max(1, len(self._world.nodes) * self._settings.max_degraded):
            return "is one of too many that are degraded"
        return None

    def _of_effect(self, node, before, shown, now):
        world = self._world
        if runs_osds(world, node, shown):
            return "runs OSDs" if shown.taints else None
        if ("remote" in shown.taints) != (shown.tier == "remote"):
            return "has a tier and a taint that disagree"
        hardened = HARD in shown.taints.values() and HARD not in before.taints.values()
        lag = ROSTER_LAG + self._facts.lasted(("mute", node), now)
        others = (each for each in self._shown if each != node)
        if hardened and not any(self._facts.within(("eligible", each), lag, now) for each in others):
            return "would lock the cluster out"
        return None

    def _of_recovery(self, node, before, shown, now):
        if shown.is_degraded and not before.is_degraded:
            self._degraded_at[node] = now
        if before.path != "Unreachable" or shown.path != "PathHealthy" or before.tier is None:
            return None
        # A host that Ceph gives up, or a new place, ends a fault at once.
        undisturbed = self._disturbed_at < self._degraded_at.get(node, now) - ROSTER_LAG
        mute = self._facts.within(("mute", node), self._lag, now)
        hasty = self._facts.within(("cut", node), self._settings.recovery_delay - 2 * BLIP, now)
        return "has not waited for recoveryDelay" if hasty and undisturbed and not mute else None

    def disagreement(self):
        """How the Nodes differ from what they should have come to. For a world that is calm."""
        return self._outcomes.disagreement(self._shown)

    def note_calm(self):
        self._outcomes.note_calm(self._shown)
