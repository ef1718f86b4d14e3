"""How far a rescue has come. Pure, and read from the cluster, so that a new leader can carry it on."""

from enum import Enum, auto
from typing import NamedTuple

from agent.api.rescues import Rescue
from agent.config.steering import SteeringConfig
from agent.controller.cluster import Cluster
from agent.controller.fit import NodeFit
from agent.controller.rescue import rescue_holds
from agent.controller.rescue.movable import MAX_GRACE
from agent.kube.pods import Pod


class Stage(Enum):
    """The steps of a rescue, in their order."""

    UNHELD = auto()  # some hold is not in effect yet
    HELD = auto()
    EVICTING = auto()  # the eviction may have been sent, and the pod does not show it yet
    STOPPING = auto()
    MISSING = auto()  # the pod is gone, and has no replacement yet
    NEW = auto()  # the scheduler has not placed the replacement, and the target's hold stands
    PENDING = auto()  # the same, and that hold has gone
    STARTING = auto()


# In seconds from a stage's first beginning, so that going round in circles gains no time. The scheduler's
# longest pause between two tries is 10 s.
DEADLINES = {
    Stage.UNHELD: 30.0,
    Stage.HELD: 20.0,
    Stage.EVICTING: 20.0,
    Stage.STOPPING: 60.0,  # after the grace period
    Stage.MISSING: 60.0,
    Stage.NEW: 10.0,
    Stage.PENDING: 15.0,
}


class Progress(NamedTuple):
    """One rescue's stage, and the pods that show it."""

    stage: Stage
    pod: Pod | None  # the stranded one, while it is there
    holds: dict[str, Pod]  # those that stand, by name
    replacement: Pod | None
    kept_room: Pod | None  # the hold for a stranded pod, if room is being made for it

    def fit(self, cluster: Cluster) -> NodeFit:
        """The room that there would be without this rescue's pods."""
        pods = (self.pod, self.replacement, self.kept_room, *self.holds.values())
        return NodeFit(cluster, {pod.uid for pod in pods if pod})


def deadline(stage: Stage, rescue: Rescue, settings: SteeringConfig) -> float:
    if stage is Stage.STOPPING:
        return DEADLINES[stage] + min(rescue.grace, MAX_GRACE)
    return DEADLINES.get(stage, settings.rescue.timeout)


def progress(rescue: Rescue, cluster: Cluster) -> Progress:
    pod = next((each for each in cluster.pods if each.uid == rescue.uid), None)
    standing = rescue_holds.standing(cluster)
    holds = {name: standing[name] for name in rescue_holds.names(rescue) if name in standing}
    kept_room = standing.get(rescue_holds.for_stranded(rescue.room_for or rescue.uid))
    if pod and not pod.terminating:
        if rescue.phase != "holding":
            return Progress(Stage.EVICTING, pod, holds, None, kept_room)
        return Progress(Stage.UNHELD if unheld(rescue, holds) else Stage.HELD, pod, holds, None, kept_room)
    newcomers = (each for each in cluster.pods if _may_replace(each, rescue))
    new = min(newcomers, key=lambda each: (not each.node, each.created, each.name), default=None)
    if pod and not (new and new.ready):  # until it has gone, its volume cannot be attached elsewhere
        stage = Stage.STOPPING
    elif new is None:
        stage = Stage.MISSING
    elif new.node:
        stage = Stage.STARTING
    else:
        stage = Stage.NEW if rescue_holds.on_target(rescue) in holds else Stage.PENDING
    return Progress(stage, pod, holds, new, kept_room)


def unheld(rescue: Rescue, holds: dict[str, Pod]) -> str | None:
    """What the holds do not guard yet."""
    on_target, on_source = (
        holds.get(name(rescue)) for name in (rescue_holds.on_target, rescue_holds.on_source)
    )
    # A hold that runs also shows that the target can start pods.
    if not (on_target and on_target.ready):
        return f"the hold on {rescue.target} has not started"
    # The scheduler's refusal shows that it knows of this hold.
    if not (on_source and on_source.unschedulable and on_source.nominated == rescue.source):
        return f"the scheduler does not keep the old room on {rescue.source}"
    for node, name in rescue_holds.closing(rescue).items():
        if name not in holds:
            return f"no hold stands on {node}"
    return None


def _may_replace(pod: Pod, rescue: Rescue) -> bool:
    if pod.owner != rescue.owner or pod.terminating or pod.uid in (rescue.uid, *rescue.siblings):
        return False
    return rescue.owner.kind != "StatefulSet" or pod.name == rescue.pod
