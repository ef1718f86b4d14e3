"""With rescue.makeRoom: move pods without storage off a near node, so that a stranded pod fits there.

Each such move is a rescue of its own, with the same proof. A hold keeps what they free for the stranded pod.
Nothing of this is stored: a new leader removes that hold, and begins again after rescue.after.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from functools import reduce
from typing import NamedTuple

from agent.config.steering import SteeringConfig
from agent.controller.cluster import Cluster
from agent.controller.fit import NodeFit
from agent.controller.rescue import limits, movable, proof, rescue_holds, shortfall
from agent.controller.rescue.movable import Unproven
from agent.controller.rescue.proof import Proof
from agent.controller.rescue.rescue_lease import Lease
from agent.controller.rescue.route import NoRoom
from agent.controller.rescue.shortfall import Shortfall
from agent.kube.api import Api
from agent.kube.pods import Pod

# In seconds: the longest that room is kept for one pod, and how long it then waits for another try.
LONGEST, PAUSE_AFTER_A_TRY = 3600.0, 3600.0
MAX_REFUSED = 5  # pods whose proof fails, in one look


@dataclass
class Clearing:
    """The node that is being cleared for a stranded pod. There is one at a time."""

    uid: str
    node: str
    foreseen: int  # No more pods are moved than this, whoever else takes the room.
    ends_at: float
    moved: list[str] = field(default_factory=list)  # By uid.


class Move(NamedTuple):
    """The next pod to evict: the stranded pod itself, or one that is in its way."""

    pod: Pod
    proof: Proof
    shortfall: Shortfall | None = None  # Only for a pod that is in the way.
    wanted: Pod | None = None  # With that: the stranded pod's replacement, whose room is to be kept.


class RoomMaker:
    """Only the rescuer's thread uses it."""

    def __init__(self, api: Api, settings: SteeringConfig) -> None:
        self._api, self._settings = api, settings
        self._clearing: Clearing | None = None
        self._next_try: dict[str, float] = {}  # by the stranded pod's uid

    def is_clearing_for(self, uid: str) -> bool:
        return self._clearing is not None and self._clearing.uid == uid

    def is_awaited_by(self, uid: str, cluster: Cluster, lease: Lease) -> bool:
        """Whether a move that makes room for this pod is under way, or has yet to free that room."""
        if any(each.room_for == uid for each in lease.in_hand):
            return True
        clearing = self._clearing
        if clearing is None or clearing.uid != uid:
            return False
        ways_back = (
            each for name, each in rescue_holds.standing(cluster).items() if name.endswith(rescue_holds.BACK)
        )
        is_stopping = any(pod.terminating and pod.uid in clearing.moved for pod in cluster.pods)
        return is_stopping or any(each.nominated == clearing.node for each in ways_back)

    def wanted_holds(self) -> list[str]:
        return [rescue_holds.for_stranded(self._clearing.uid)] if self._clearing else []

    def stop(self, uid: str | None = None) -> None:
        """With a uid, only if the room is for that pod."""
        if uid is None or self.is_clearing_for(uid):
            self._clearing = None

    def tend(self, cluster: Cluster, lease: Lease, stranded: Collection[str], now: float) -> None:
        self._next_try = {uid: at for uid, at in self._next_try.items() if now < at}
        if (clearing := self._clearing) is None:
            return
        holds = rescue_holds.standing(cluster)
        own_rescues = (each for each in lease.in_hand if each.uid == clearing.uid)
        is_handed_over = any(rescue_holds.on_target(each) in holds for each in own_rescues)
        hold = holds.get(rescue_holds.for_stranded(clearing.uid))
        if is_handed_over or clearing.uid not in stranded or now > clearing.ends_at:
            self.stop()
        elif hold and hold.nominated != clearing.node:
            rescue_holds.nominate(self._api, self._settings, hold.name, clearing.node)

    def next_move(self, pod: Pod, pools: Collection[str], fit: NodeFit, lease: Lease, at: datetime) -> Move:
        """Raises `Unproven`. `fit` is the whole cluster, and `at` the time of day."""
        if hold := rescue_holds.standing(fit.cluster).get(rescue_holds.for_stranded(pod.uid)):
            fit = fit.without(hold)
        try:
            return Move(pod, proof.prove(self._api, pod, pools, fit.without(pod)))
        except NoRoom as doubt:
            if not movable.is_stranded(pod, fit.cluster):
                raise
            return self._to_make_room(pod, doubt, fit, lease, at)

    def _to_make_room(self, pod: Pod, doubt: NoRoom, fit: NodeFit, lease: Lease, at: datetime) -> Move:
        clearing, refused = self._clearing, set[str]()
        if clearing and clearing.uid == pod.uid:
            doubt = NoRoom(doubt.fit, doubt.replacement, [n for n in doubt.near if n.name == clearing.node])
        while True:
            found = shortfall.find(pod, doubt, refused)
            reason = shortfall.told(doubt, found, reader=pod.namespace)
            if not (found and found.moves and self._settings.rescue.make_room):
                raise Unproven(reason)
            if obstacle := self._obstacle(pod, found):
                raise Unproven(f"{reason}, but {obstacle}")
            if len(refused) > MAX_REFUSED:
                raise Unproven(f"{reason}, but {len(refused)} pods that were tried cannot be moved")
            proofs = self._prove_each(found, fit, lease, at)
            if len(proofs) == len(found.moves):
                break
            refused.add(found.moves[len(proofs)][0].uid)
        # Nobody is moved for a pod that could not follow.
        cleared = reduce(NodeFit.without, (each for each, _ in found.moves), doubt.fit)
        own = proof.prove(self._api, pod, fit.cluster.pools_of(pod), cleared, only=found.node.name)
        return Move(found.moves[0][0], proofs[0], found, own.replacement)

    def _obstacle(self, pod: Pod, found: Shortfall) -> str:
        clearing = self._clearing
        if clearing is None:
            return "room was made for it in vain within the last hour" if pod.uid in self._next_try else ""
        if clearing.uid != pod.uid:
            return "room is being made for another pod first"
        is_too_many = len(clearing.moved) + len(found.moves) > clearing.foreseen
        return "the moves so far have not made the room" if is_too_many else ""

    def _prove_each(self, found: Shortfall, fit: NodeFit, lease: Lease, at: datetime) -> list[Proof]:
        """Up to the first that fails."""
        fit, proofs = fit.copy(), []
        for pod, node in found.moves:
            try:
                limits.check_failures(pod, fit.cluster, lease, at)
                proven = proof.prove(self._api, pod, (), fit.without(pod), only=node.name)
            except Unproven:
                break
            if not limits.has_a_slot(pod, fit.cluster, lease):
                break
            fit.place(proven.replacement, node)
            proofs.append(proven)
        return proofs

    def begin(self, stranded: Pod, found: Shortfall, wanted: Pod, now: float) -> None:
        """Keep the room, and count one move."""
        self._next_try[stranded.uid] = now + PAUSE_AFTER_A_TRY
        if self._clearing is None:
            self._clearing = Clearing(stranded.uid, found.node.name, len(found.moves), now + LONGEST)
        self._clearing.moved.append(found.moves[0][0].uid)
        rescue_holds.keep_room_for(self._api, self._settings, stranded.uid, wanted, found.node.name)
