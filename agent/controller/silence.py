"""Mark the conditions of a node whose agent has stopped."""

from functools import partial

from agent.api import keys
from agent.controller.cluster import Cluster
from agent.controller.reconciler import Environment, Reconciler
from agent.kube import writes
from agent.rules.outputs import CONDITION_TYPES, Condition, Status

MESSAGE = "This node's agent has stopped reporting; its labels and taints are its last."
UNKNOWN = [Condition(kind, Status.UNKNOWN, keys.SILENT, MESSAGE) for kind in CONDITION_TYPES]


class SilenceMarker(Reconciler):
    """Silence is timed on our own clock, so a node whose clock is wrong is not taken for dead.

    That clock stands still while we cannot see the nodes, when their agents may be unable to write too.
    """

    nodes_only, least_pause = True, 0.2

    def __init__(self, env: Environment) -> None:
        super().__init__(env)
        self._silent_after = keys.SILENT_BEATS * env.config.intervals.heartbeat
        self.longest_pause = min(self.longest_pause, env.config.intervals.heartbeat)
        self._heard: dict[str, tuple[object, float]] = {}

    def step(self, cluster: Cluster, now: float) -> None:
        heard = {}
        for node in cluster.nodes:
            if node.conditions and not node.silent:
                last = self._heard.get(node.name)
                heard[node.name] = last if last and last[0] == node.heartbeat else (node.heartbeat, now)
                if now - heard[node.name][1] > self._silent_after:
                    mark = partial(writes.set_conditions, self.api, node, UNKNOWN, None, self.clock.now())
                    self.attempt(f"mark {node.name} silent", mark)
        self._heard = heard
