"""The loop that carries out rescues: prove, hold room, evict, hand the room over, and wait until Ready."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial

from prometheus_client import Metric

from agent.api import timestamps
from agent.api.rescues import Rescue
from agent.controller import placeholder_pods
from agent.controller.cluster import Cluster
from agent.controller.fit import NodeFit, Waive
from agent.controller.reconciler import Environment
from agent.controller.rescue import (
    controllers,
    limits,
    proof,
    reporting,
    rescue_holds,
    rescue_lease,
    route,
    stages,
)
from agent.controller.rescue.movable import Unproven, is_stranded, siblings, to_move
from agent.controller.rescue.proof import Proof
from agent.controller.rescue.rescue_lease import Lease
from agent.controller.rescue.room_maker import Move, RoomMaker
from agent.controller.rescue.stages import Progress, Stage
from agent.controller.rescue.sweeper import HoldSweeper
from agent.kube import pod_requests
from agent.kube.errors import ApiError
from agent.kube.pods import Pod

# A pod that the scheduler was binding as the holds were made shows within this long.
HOLD_SETTLES = 0.5
# Before a pod that had to stay is looked at again.
RETRY_PAUSE = 30.0
# The longest that one step goes on looking for a pod to move, since the rescues in hand wait meanwhile.
SEARCH_TIME = 2.0
# After a failure the old room is kept for so long, since the replacement may still come.
WAY_BACK_KEPT = timedelta(hours=1)


@dataclass
class Timers:
    """What this leader has seen of one rescue, on the reconciler's clock."""

    first_seen: float
    stages: dict[Stage, float] = field(default_factory=dict)  # when each first began
    holds_asked_for: bool = False
    controller_read: float | None = None


class Rescuer(HoldSweeper):
    """Moves stranded pods back near their storage, one proven step at a time.

    All that a new leader needs is in the Lease and in the cluster. Only the deadlines start again.
    """

    least_pause, longest_pause = 0.1, 1.0

    def __init__(self, env: Environment) -> None:
        super().__init__(env)
        self._lease = Lease()
        self._timers: dict[str, Timers] = {}  # by each rescue's id
        self._due_at: dict[str, float] = {}  # by each stranded pod's uid
        self._waiting: set[str] = set()
        self._results = Counter(dict.fromkeys(reporting.RESULTS, 0))
        self._room = RoomMaker(self.api, self.settings)

    def interrupted(self) -> None:
        self._lease = Lease()
        self._room.stop()

    def step(self, cluster: Cluster, now: float) -> None:
        due = now + self.settings.rescue.after
        self._due_at = {uid: self._due_at.get(uid, due) for uid in to_move(cluster)}
        self._waiting &= self._due_at.keys()
        if not self.attempt("read the rescues' Lease", self._read_lease):
            return
        self._timers = {each.id: self._timers.get(each.id) or Timers(now) for each in self._lease.rescues}
        for rescue in self._lease.rescues:
            self.attempt("carry on a rescue", partial(self._carry_on, rescue, cluster, now))
        self.attempt("keep the room", partial(self._room.tend, cluster, self._lease, self._due_at, now))
        if not self._lease.unreadable:
            wanted = [name for each in self._lease.rescues for name in self._wanted_holds(each)]
            self.sweep(cluster, [*wanted, *self._room.wanted_holds()])
        if all(now > self._timers[each.id].first_seen + limits.HEAD_START for each in self._lease.in_hand):
            self.attempt("begin a rescue", partial(self._choose, cluster, now))

    def _read_lease(self) -> None:
        evicted = [each for each in self._lease.in_hand if each.phase == "evicting"]
        lease = rescue_lease.fetch(self.api, self.settings.namespace)
        # The Lease is deleted to clear failures, and a pod that is on its way must keep its way back.
        if evicted and not lease.version:
            lease = rescue_lease.save(self.api, self.settings, lease, evicted)
        self._lease = lease

    def _save(self, every: Sequence[Rescue]) -> None:
        self._lease = rescue_lease.save(self.api, self.settings, self._lease, every)

    def _update(self, rescue: Rescue, **changes: object) -> Rescue:
        changed = rescue.model_copy(update=changes)
        self._save([changed if each.id == rescue.id else each for each in self._lease.rescues])
        return changed

    def _drop(self, rescue: Rescue) -> None:
        self._save([each for each in self._lease.rescues if each.id != rescue.id])

    def _wanted_holds(self, rescue: Rescue) -> list[str]:
        if not rescue.failed:
            return rescue_holds.names(rescue)
        if rescue.settled or (rescue.failed_at and self.clock.now() > rescue.failed_at + WAY_BACK_KEPT):
            return []
        return [name for name in rescue_holds.names(rescue) if name != rescue_holds.on_target(rescue)]

    # Choosing a pod

    def _choose(self, cluster: Cluster, now: float) -> None:
        due = [each for each in cluster.tenants if self._due_at.get(each[0].uid, now + 1) <= now]
        if not due:
            return
        # Whoever has waited longest comes first, so that no tenant can keep another at the back.
        due.sort(key=lambda each: (self._due_at[each[0].uid], not each[0].ready, each[0].precedence))
        fit, stop_at = NodeFit(cluster), self.clock.monotonic() + SEARCH_TIME
        for pod, pools in due:
            if self.clock.monotonic() > stop_at:
                return
            awaits_room = self._room.is_awaited_by(pod.uid, cluster, self._lease)
            if pod.terminating or awaits_room or not limits.has_a_slot(pod, cluster, self._lease):
                continue
            self._due_at[pod.uid] = now + min(RETRY_PAUSE, max(self.settings.rescue.after, 1))
            try:
                limits.check_failures(pod, cluster, self._lease, self.clock.now())
                move = self._room.next_move(pod, pools, fit, self._lease, self.clock.now())
                if not self.settings.rescue.dry_run:
                    self._begin(pod, move, cluster, now)
                    return
            except Unproven as doubt:
                self._room.stop(pod.uid)
                self.tell(pod.subject(), "NotRescued", f"It stays on {pod.node}: {doubt}.", doubt.warning)
            else:
                self.tell(pod.subject(), "WouldRescue", reporting.foreseen(pod, move))
                fit.place(move.proof.replacement, move.proof.route.target)
            self._waiting.add(pod.uid)

    def _begin(self, pod: Pod, move: Move, cluster: Cluster, now: float) -> None:
        rescue = proof.new_rescue(move.pod, move.proof, cluster, pod.uid if move.shortfall else "")
        try:
            if move.shortfall and move.wanted:
                self._room.begin(pod, move.shortfall, move.wanted, now)
            self._save([*self._lease.rescues, rescue])
        except ApiError as error:
            if not error.is_refusal:
                raise
            raise Unproven(f"steer cannot keep its Lease or a hold: {error.reason}", warning=True) from None
        self._waiting.discard(pod.uid)
        if move.shortfall:
            self.tell(pod.subject(), "MakingRoom", reporting.making_room(pod, move.shortfall))
        self.tell(rescue.subject(), "RescueStarted", reporting.started(rescue))
        self.wake.set()

    # Carrying a rescue on

    def _carry_on(self, rescue: Rescue, cluster: Cluster, now: float) -> None:
        if rescue not in self._lease.rescues:  # the end of another rescue has just changed its record
            return
        found = stages.progress(rescue, cluster)
        waited = now - self._timers[rescue.id].stages.setdefault(found.stage, now)
        late = waited - stages.deadline(found.stage, rescue, self.settings)
        is_untouched = found.pod is not None and not found.pod.terminating
        try:
            if rescue.failed:
                self._after_failure(rescue, found, cluster, now, overdue=late > 0)
            elif is_untouched:
                self._before_eviction(rescue, found, cluster, waited, late)
            else:
                self._after_eviction(rescue, found, cluster, overdue=late > 0)
        except Unproven as doubt:
            self._call_off(rescue, str(doubt), now)
        except ApiError as error:
            if not error.is_refusal or rescue.failed:
                raise
            reason = f"the API server refused a step of it: {error.reason}"
            if is_untouched:
                self._call_off(rescue, reason, now, warning=True)
            else:
                self._fail(rescue, found.replacement, reason)

    def _before_eviction(
        self, rescue: Rescue, found: Progress, cluster: Cluster, waited: float, late: float
    ) -> None:
        timers = self._timers[rescue.id]
        if found.stage is Stage.EVICTING:
            # The request was lost, or the last leader died before it sent it.
            if late > stages.DEADLINES[Stage.EVICTING]:
                raise Unproven("the API server has not taken the eviction")
            if late > 0:
                self._evict(rescue, found, cluster)
        elif late > 0:
            raise Unproven(stages.unheld(rescue, found.holds) or "it got no further than holding the room")
        elif found.stage is Stage.HELD:
            if waited >= HOLD_SETTLES:
                self._evict(rescue, found, cluster)
        elif not timers.holds_asked_for:
            _, proven = self._prove_again(rescue, found, cluster)
            rescue_holds.close_nodes(self.api, self.settings, rescue, proven.controller.selector)
            rescue_holds.hold_room(self.api, self.settings, rescue, proven.replacement)
            timers.holds_asked_for = True

    def _prove_again(self, rescue: Rescue, found: Progress, cluster: Cluster) -> tuple[Pod, Proof]:
        if rescue.room_for and not self._room.is_clearing_for(rescue.room_for):
            raise Unproven("its room is no longer wanted")
        if (pod := found.pod if rescue.room_for else to_move(cluster).get(rescue.uid)) is None:
            raise Unproven("it is no longer stranded")
        proven = proof.prove(self.api, pod, cluster.pools_of(pod), found.fit(cluster), only=rescue.target)
        if opened := set(proven.route.closed) - set(rescue.closed):
            raise Unproven(f"nothing would keep its replacement off {min(opened)}")
        return pod, proven

    def _evict(self, rescue: Rescue, found: Progress, cluster: Cluster) -> None:
        pod, _ = self._prove_again(rescue, found, cluster)
        if unheld := stages.unheld(rescue, found.holds):
            raise Unproven(unheld)
        others = tuple(each.uid for each in siblings(cluster, pod))
        rescue = self._update(rescue, phase="evicting", siblings=others, was_ready=pod.ready)
        if self.leads():  # the proof may have taken longer than a lead lasts
            proof.evict(self.api, pod)
            self.tell(rescue.subject(), "RescueEvicted", reporting.evicted(rescue, is_stranded(pod, cluster)))

    def _after_eviction(self, rescue: Rescue, found: Progress, cluster: Cluster, overdue: bool) -> None:
        new = found.replacement
        rescue = self._tend_holds(rescue, found, cluster)
        if found.stage is Stage.STOPPING:
            if overdue:
                self._fail(rescue, new, f"the pod has not stopped on {rescue.source}")
        elif new is None:
            if not self._wants_replacement(rescue, cluster):
                raise Unproven("its controller wants no replacement")
            if overdue:
                self._fail(rescue, None, f"{rescue.owner.kind} {rescue.owner.name} has made no replacement")
        elif found.stage is Stage.STARTING:
            self._watch_start(rescue, new, cluster, overdue)
        elif found.stage is Stage.PENDING:
            self._place(rescue, new, found, cluster, overdue)
        elif new.unschedulable or overdue:
            # Together, since the scheduler drops a nomination whenever it finds no room.
            pod_requests.nominate(self.api, new.path, rescue.target, new.uid)
            placeholder_pods.delete(self.api, self.settings, rescue_holds.on_target(rescue))
            self._place(rescue, new, found, cluster, overdue=False)

    def _tend_holds(self, rescue: Rescue, found: Progress, cluster: Cluster) -> Rescue:
        if found.replacement and found.replacement.node:
            if found.replacement.accepted:  # a kubelet may yet refuse a pod that raced another for the room
                self.release(*found.holds)
            return rescue
        way_back = found.holds.get(rescue_holds.on_source(rescue))
        if way_back and way_back.nominated != rescue.source:
            rescue_holds.keep_old_room(self.api, self.settings, rescue)
        return self._close_newly_unsafe(rescue, found, cluster)

    def _close_newly_unsafe(self, rescue: Rescue, found: Progress, cluster: Cluster) -> Rescue:
        """Any node, the target too, may be cut off or lose its driver while the pod stops."""
        pod = found.replacement or found.pod
        if pod is None:
            return rescue
        unsafe = route.to_close(pod, rescue.source, cluster.pools_of(pod), found.fit(cluster))
        # The source stays open, as it is the way back.
        added = [node for node in unsafe if node not in (*rescue.closed, rescue.source)]
        if added and (controller := controllers.fetch(self.api, rescue.namespace, rescue.owner)):
            rescue = rescue.model_copy(update={"closed": (*rescue.closed, *added)})
            rescue_holds.close_nodes(self.api, self.settings, rescue, controller.selector)
            self._update(rescue)
        return rescue

    def _wants_replacement(self, rescue: Rescue, cluster: Cluster) -> bool:
        controller = controllers.fetch(self.api, rescue.namespace, rescue.owner)
        others = sum(pod.uid in rescue.siblings and not pod.terminating for pod in cluster.pods)
        return controller is not None and controller.wants(rescue.pod, others)

    def _watch_start(self, rescue: Rescue, new: Pod, cluster: Cluster, overdue: bool) -> None:
        if any(pod.uid == new.uid for pod, _ in cluster.stranded):
            if new.node == rescue.target:
                raise Unproven(f"{new.node} has moved away from storage meanwhile")
            self._fail(rescue, new, f"its replacement is on {new.node}, which is far from its storage")
        elif new.ready or (overdue and not rescue.was_ready):
            self.release(*rescue_holds.names(rescue))
            self._save(limits.after_success(self._lease, rescue))
            self._results["made_room" if rescue.room_for else "rescued"] += 1
            self.tell(new.subject(), *reporting.arrived(rescue, new.node))
        elif overdue:
            self._fail(rescue, new, f"its replacement on {new.node} is not Ready")

    def _place(self, rescue: Rescue, new: Pod, found: Progress, cluster: Cluster, overdue: bool) -> None:
        """The scheduler has its time where an open near node fits. Otherwise slow is better than Pending."""
        if not (overdue or new.unschedulable):
            return
        fit, pools = found.fit(cluster), cluster.pools_of(new)
        # A source that was closed is near, but the volume's old mapping may still be there.
        shunned = rescue.source if rescue.source in rescue.closed else ""
        targets = [node for node in route.targets(cluster, pools, rescue.source) if node.name != shunned]
        if near := fit.first(new, targets, Waive.OUR_CLOSURES):
            if overdue or near.name in rescue.closed:
                pod_requests.bind(self.api, new, near.name)
            return
        far = route.fallback(new, rescue.source, pools, fit)
        if far and pod_requests.bind(self.api, new, far.name):
            outcome = f"its replacement found no room near storage, so it runs on {far.name}"
        elif far is None and overdue:
            outcome = "its replacement fits on no node"
        else:
            return
        if not rescue.failed:
            self._fail(rescue, new, outcome)

    def _after_failure(
        self, rescue: Rescue, found: Progress, cluster: Cluster, now: float, overdue: bool
    ) -> None:
        """The replacement may come late, and still must not be left Pending."""
        timers, new = self._timers[rescue.id], found.replacement
        if found.holds and self._wanted_holds(rescue):
            rescue = self._tend_holds(rescue, found, cluster)
        if rescue.failed_at is None:  # 0.2.0 noted no time
            self._update(rescue, failed_at=self.clock.now())
        elif limits.is_forgotten(rescue, self._lease, self.clock.now()):
            self._drop(rescue)
        elif rescue.settled:
            return
        elif new and new.ready:
            self._settle(rescue)
        elif new and found.stage is Stage.PENDING:
            self._place(rescue, new, found, cluster, overdue)
        elif found.stage is Stage.MISSING and now > (timers.controller_read or -RETRY_PAUSE) + RETRY_PAUSE:
            timers.controller_read = now
            if not self._wants_replacement(rescue, cluster):
                self._settle(rescue)

    # The ends. Each tells first, so that the Event is there even if the Lease cannot be written.

    def _settle(self, rescue: Rescue) -> None:
        self.release(*rescue_holds.names(rescue))
        self._update(rescue, settled=True, siblings=())

    def _call_off(self, rescue: Rescue, reason: str, now: float, warning: bool = False) -> None:
        self.tell(rescue.subject(), "RescueCalledOff", f"The rescue is called off: {reason}.", warning)
        self.release(*rescue_holds.names(rescue))
        if rescue.uid in self._due_at:
            self._waiting.add(rescue.uid)
            self._due_at[rescue.uid] = now + max(self.settings.rescue.after, RETRY_PAUSE)
        self._drop(rescue)
        self._results["called_off"] += 1

    def _fail(self, rescue: Rescue, new: Pod | None, reason: str) -> None:
        now, noted = self.clock.now(), rescue.model_copy(update={"replacement": new.uid if new else ""})
        every = limits.after_failure(self._lease, noted, reason, now)
        next_try = timestamps.stamp(limits.retry_at(every[-1], now))
        message = f"The rescue failed: {reason}. No pod of {rescue.whose[1]} is moved before {next_try}."
        self.tell(new.subject() if new else rescue.subject(), "RescueFailed", message, warning=True)
        self.release(rescue_holds.on_target(rescue))
        self._save(every)
        self._results["failed"] += 1

    def metrics(self) -> Iterator[Metric]:
        return reporting.metrics(self._lease, self._results, len(self._waiting), self.clock.now())
