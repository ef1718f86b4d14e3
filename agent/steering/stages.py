"""How far a rescue has come. Pure, and read from the cluster, so that any copy of `steer` can carry it on."""

from enum import Enum, auto
from typing import NamedTuple

from agent.config.schema import Steering
from agent.kube.cluster import Cluster
from agent.kube.pods import Pod
from agent.kube.rescues import Rescue


class Stage(Enum):
    UNHELD = auto()  # the room is not held yet
    HELD = auto()
    EVICTING = auto()  # some copy has the right to evict, and the pod does not show it yet
    STOPPING = auto()
    MISSING = auto()  # the pod is gone, and has no replacement yet
    NEW = auto()  # the scheduler has not placed the replacement, and the hold stands
    PENDING = auto()  # the same, and the hold has gone
    STARTING = auto()


# In seconds. The first three outlast any API call of the copy that began the rescue. The scheduler's longest
# pause between two tries is 10 s.
PATIENCE = {
    Stage.UNHELD: 20.0,
    Stage.HELD: 20.0,
    Stage.EVICTING: 20.0,
    Stage.STOPPING: 60.0,
    Stage.MISSING: 60.0,
    Stage.NEW: 10.0,
    Stage.PENDING: 30.0,
}


class Progress(NamedTuple):
    stage: Stage
    pod: Pod | None  # the stranded one, while it is there
    hold: Pod | None
    replacement: Pod | None

    def patience(self, rescue: Rescue, settings: Steering) -> float:
        return PATIENCE.get(self.stage, settings.rescue.timeout) + rescue.grace * (
            self.stage is Stage.STOPPING
        )


def progress(rescue: Rescue, cluster: Cluster, namespace: str) -> Progress:
    pod = next((each for each in cluster.pods if each.uid == rescue.uid), None)
    hold = next(
        (each for each in cluster.pods if (each.namespace, each.name) == (namespace, rescue.hold)), None
    )
    if pod and not pod.leaving:
        stage = Stage.EVICTING if rescue.phase != "holding" else Stage.HELD if hold else Stage.UNHELD
        return Progress(stage, pod, hold, None)
    newcomers = (each for each in cluster.pods if _may_replace(each, rescue))
    new = min(newcomers, key=lambda each: (each.created, each.name), default=None)
    if new and new.node:
        stage = Stage.STARTING
    elif pod:  # until it has gone, its volume cannot be attached elsewhere
        stage = Stage.STOPPING
    else:
        stage = Stage.MISSING if new is None else Stage.NEW if hold else Stage.PENDING
    return Progress(stage, pod, hold, new)


def _may_replace(pod: Pod, rescue: Rescue) -> bool:
    if pod.owner != rescue.owner or pod.leaving or pod.uid in (rescue.uid, *rescue.siblings):
        return False
    return rescue.replacement in ("", pod.uid) and (
        rescue.owner.kind != "StatefulSet" or pod.name == rescue.pod
    )
