"""The records of rescues, as the annotations of the Lease storage-proximity-rescue store them."""

from typing import Literal

from agent.api.owner import Owner
from agent.api.stored import Stored
from agent.api.timestamps import Moment

EARLIER = "storage.node/earlier-rescues"  # the annotation for all but the newest


class Rescue(Stored):
    """The move of one pod. The newest is the Lease's annotation storage.node/rescue."""

    schema_version: Literal[1]
    id: str
    phase: Literal["holding", "evicting", "failed"]
    namespace: str
    pod: str
    uid: str
    owner: Owner
    source: str
    target: str
    grace: int
    was_ready: bool
    siblings: tuple[str, ...] = ()  # the uids of the controller's other pods, to tell the replacement by
    replacement: str = ""  # its uid, once the rescue has failed
    failure: str = ""
    workload: str = ""  # such as StatefulSet/db
    tenant: str = ""  # who owns the namespace
    room_for: str = ""  # if this pod has no storage: the uid of the stranded pod that is to get its room
    closed: tuple[str, ...] = ()  # the nodes that holds keep the replacement off
    failed_at: Moment | None = None
    failures: int = 1  # of this workload's rescues, one after another
    settled: bool = False  # after the failure, no replacement is left to look after
    forgiven: bool = False  # another rescue has succeeded since the failure

    @property
    def failed(self) -> bool:
        return self.phase == "failed"

    @property
    def whose(self) -> tuple[str, str]:
        """The namespace and the workload of the pod."""
        return self.namespace, self.workload

    def subject(self) -> dict[str, str]:
        return {"kind": "Pod", "namespace": self.namespace, "name": self.pod, "uid": self.uid}


class EarlierRescues(Stored):
    """Every rescue on the Lease but the newest, which 0.2.0 expects in an annotation of its own."""

    schema_version: Literal[1]
    rescues: tuple[Rescue, ...] = ()
