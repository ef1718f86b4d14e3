"""Remove the holds that no rescue needs."""

from collections.abc import Sequence
from functools import partial

from agent.controller import placeholder_pods
from agent.controller.cluster import Cluster
from agent.controller.reconciler import Reconciler
from agent.controller.rescue import rescue_holds


class HoldSweeper(Reconciler):
    """By itself it removes every hold, for where rescues have been turned off in the middle of one."""

    def step(self, cluster: Cluster, now: float) -> None:
        self.sweep(cluster, wanted=())

    def sweep(self, cluster: Cluster, wanted: Sequence[str]) -> None:
        self.release(*(name for name in rescue_holds.standing(cluster) if name not in wanted))

    def release(self, *holds: str) -> None:
        for name in holds:
            self.attempt("remove a hold", partial(placeholder_pods.delete, self.api, self.settings, name))
