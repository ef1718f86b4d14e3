"""Move stranded pods, one at a time: hold room, evict, hand the room over, and wait until it is Ready.

A rescue lives in a Lease. Only the copy that began it goes as far as evicting; any copy does the rest, or
calls off one whose copy has died before that.
"""

import uuid
from collections import Counter
from collections.abc import Iterator
from functools import partial

from prometheus_client import Metric

from agent.config.schema import Config
from agent.kube import rescues
from agent.kube.api import Api
from agent.kube.cluster import Cluster, ClusterWatcher
from agent.kube.node import Node
from agent.kube.pods import Owner, Pod
from agent.kube.rescues import Lease, Rescue
from agent.serving import family
from agent.steering import movable, stages
from agent.steering.duty import Duty
from agent.steering.fit import NodeFit
from agent.steering.stages import Progress, Stage

RESULTS = ("rescued", "called_off", "failed")
# A pod that the scheduler was binding as the hold was made shows within this long.
HOLD_SETTLES = 0.5
# Before a pod is tried again after the API server, its controller or a budget said no.
RETRY_PAUSE = 10.0


class Rescuer(Duty):
    least_pause, longest_pause = 0.05, 0.5

    def __init__(self, config: Config, api: Api) -> None:
        super().__init__(config, api)
        self._rescues = rescues.Rescues(api, self.settings, self.wake.set)
        self._due_at: dict[str, float] = {}  # by each stranded pod's uid
        self._ours = ""  # the id of the rescue that this copy began
        self._seen: tuple[object, float] = (None, 0.0)  # the rescue's stage, and since when
        self._lease: Lease | None = None
        self._results = Counter(dict.fromkeys(RESULTS, 0))
        self._waiting: set[str] = set()

    def start(self) -> None:
        self._rescues.informer.start()

    def synced(self, watcher: ClusterWatcher) -> bool:
        return watcher.current() and self._rescues.informer.synced.is_set()

    def step(self, cluster: Cluster, now: float) -> None:
        due = now + self.settings.rescue.after
        self._due_at = {pod.uid: self._due_at.get(pod.uid, due) for pod, _ in cluster.stranded}
        self._waiting &= self._due_at.keys()
        self._lease = lease = next(iter(self._rescues.informer.values()), None)
        self.attempt("remove a hold that is left over", partial(self._sweep, cluster))
        if lease is None:
            self.attempt("begin a rescue", partial(self._choose, cluster, now))
        elif lease.rescue:
            self.attempt("carry on a rescue", partial(self._carry_on, lease, lease.rescue, cluster, now))

    def _sweep(self, cluster: Cluster) -> None:
        def wanted(lease: Lease | None) -> str:
            return lease.rescue.hold if lease and lease.rescue and lease.rescue.phase != "failed" else ""

        for pod in filter(rescues.is_hold, cluster.pods):
            stray = pod.namespace == self.settings.namespace and pod.name != wanted(self._lease)
            # The watch of the Lease may lag behind that of the pods.
            if stray and pod.name != wanted(self._rescues.fetch()):
                self._rescues.release(pod.name)

    def _choose(self, cluster: Cluster, now: float) -> None:
        due = [each for each in cluster.tenants if self._due_at.get(each[0].uid, now + 1) <= now]
        due.sort(key=lambda each: (not each[0].ready, each[0].precedence))
        fit = NodeFit(cluster) if due else None
        for pod, pools in due:
            if fit is None or pod.leaving:
                continue
            self._due_at[pod.uid] = now + min(RETRY_PAUSE, max(self.settings.rescue.after, 1))
            target, reason = self._clear(pod, pools, fit.without(pod))
            reason = reason or rescues.evict(self.api, pod, dry_run=True)
            if reason or target is None:
                self._waiting.add(pod.uid)
                self.tell(pod.subject(), "NotRescued", f"It stays on {pod.node}: {reason}.", key=reason)
            elif self.settings.rescue.dry_run:
                self._waiting.add(pod.uid)
                self.tell(pod.subject(), "WouldRescue", f"A rescue would move it to {target.name}.")
                fit.place(pod, target)
            elif pod.owner:
                return self._begin(pod, pod.owner, target, cluster)
        return None

    def _clear(self, pod: Pod, pools: set[str], fit: NodeFit, only: str = "") -> tuple[Node | None, str]:
        """Where it may go, or why it may not."""
        cluster = fit.cluster
        if reason := movable.exemption(pod, cluster, self.settings) or movable.standstill(cluster, pools):
            return None, reason
        target, reason = movable.destination(pod, pools, fit, [only] if only else None)
        if target and pod.owner:
            controller = rescues.controller(self.api, pod.namespace, pod.owner)
            reason = movable.controller_doubt(pod, controller, movable.siblings(cluster, pod))
        return None if reason else target, reason

    def _begin(self, pod: Pod, owner: Owner, target: Node, cluster: Cluster) -> None:
        rescue = Rescue(
            schema_version=1,
            id=uuid.uuid4().hex[:12],
            phase="holding",
            namespace=pod.namespace,
            pod=pod.name,
            uid=pod.uid,
            owner=owner,
            source=pod.node,
            target=target.name,
            grace=pod.grace,
            was_ready=pod.ready,
            siblings=tuple(each.uid for each in movable.siblings(cluster, pod)),
        )
        self._rescues.begin(rescue)
        self._ours = rescue.id
        self._note(rescue, "RescueStarted", f"Holding room for it on {target.name}.")
        self._rescues.hold(rescue, pod)

    def _carry_on(self, lease: Lease, rescue: Rescue, cluster: Cluster, now: float) -> None:
        found = stages.progress(rescue, cluster, self.settings.namespace)
        if self._seen[0] != (rescue.id, found.stage):
            self._seen = (rescue.id, found.stage), now
        waited, new = now - self._seen[1], found.replacement
        overdue = waited > found.patience(rescue, self.settings)
        if rescue.phase == "failed":
            return self._after_failure(lease, rescue, found, cluster, overdue)
        match found.stage:
            case Stage.HELD if rescue.id == self._ours and not overdue:
                if waited >= HOLD_SETTLES:
                    self._evict(lease, rescue, found, cluster)
            case Stage.UNHELD | Stage.HELD | Stage.EVICTING if overdue:
                self._call_off(lease, rescue, "it got no further than holding the room")
            case Stage.STOPPING if overdue:
                self._fail(lease, rescue, new, f"the pod has not stopped on {rescue.source}")
            case Stage.MISSING:
                self._await_replacement(lease, rescue, cluster, overdue)
            case Stage.NEW if new and (new.refused or overdue):
                # Together, since the scheduler drops a nomination whenever it finds no room.
                rescues.nominate(self.api, new, rescue.target)
                self._rescues.release(rescue.hold)
            case Stage.PENDING if new and overdue:
                self._place(lease, rescue, new, cluster)
            case Stage.STARTING if new:
                self._watch_start(lease, rescue, found, cluster, overdue)
        return None

    def _evict(self, lease: Lease, rescue: Rescue, found: Progress, cluster: Cluster) -> None:
        """Everything is checked again, now that the hold shows."""
        stranded = {pod.uid for pod, _ in cluster.stranded}
        mine = [each for each in cluster.tenants if each[0].uid == rescue.uid and rescue.uid in stranded]
        if not mine or not found.hold:
            return self._call_off(lease, rescue, "it is no longer stranded")
        pod, pools = mine[0]
        _, reason = self._clear(pod, pools, NodeFit(cluster, {pod.uid, found.hold.uid}), only=rescue.target)
        if not reason:
            siblings = tuple(each.uid for each in movable.siblings(cluster, pod))
            rescue = rescue.model_copy(update={"phase": "evicting", "siblings": siblings})
            lease, self._ours = self._rescues.save(lease, rescue), ""
            reason = rescues.evict(self.api, pod, dry_run=False)
        if reason:
            return self._call_off(lease, rescue, reason)
        return self._note(
            rescue, "RescueEvicted", f"Evicted from {rescue.source}, which is far from its storage."
        )

    def _await_replacement(self, lease: Lease, rescue: Rescue, cluster: Cluster, overdue: bool) -> None:
        controller = rescues.controller(self.api, rescue.namespace, rescue.owner)
        others = sum(pod.uid in rescue.siblings and not pod.leaving for pod in cluster.pods)
        if controller is None or controller.replicas <= others:
            self._call_off(lease, rescue, "its controller wants no replacement")
        elif overdue:
            self._fail(
                lease, rescue, None, f"{rescue.owner.kind} {rescue.owner.name} has made no replacement"
            )

    def _watch_start(
        self, lease: Lease, rescue: Rescue, found: Progress, cluster: Cluster, overdue: bool
    ) -> None:
        if (new := found.replacement) is None:
            return
        if found.hold:
            self._rescues.release(rescue.hold)
        far = any(pod.uid == new.uid for pod, _ in cluster.stranded)
        if far and new.node == rescue.source:
            self._fail(lease, rescue, new, f"its replacement is on {new.node} again")
        elif far:
            self._call_off(lease, rescue, f"{new.node} has moved away from storage meanwhile")
        elif new.ready or (overdue and not rescue.was_ready):
            if self._end(lease, rescue, "rescued"):
                message = f"Moved from {rescue.source} to {new.node}, near its storage."
                self.tell(new.subject(), "Rescued", message, key=rescue.id)
        elif overdue:
            self._fail(lease, rescue, new, f"its replacement on {new.node} is not Ready")

    def _place(self, lease: Lease, rescue: Rescue, pod: Pod, cluster: Cluster) -> None:
        """The scheduler has not. Slow is better than Pending."""
        node, near = movable.refuge(pod, rescue.source, cluster)
        bound = node is not None and rescues.bind(self.api, pod, node.name)
        if not near and rescue.phase != "failed":
            where = f", so it runs on {node.name}" if node and bound else ""
            self._fail(lease, rescue, pod, f"its replacement found no room near storage{where}")

    def _after_failure(
        self, lease: Lease, rescue: Rescue, found: Progress, cluster: Cluster, overdue: bool
    ) -> None:
        """The replacement may come late, and still must not be left Pending."""
        if (new := found.replacement) and not rescue.replacement:
            self._rescues.save(lease, rescue.model_copy(update={"replacement": new.uid}))
        elif new and found.stage is Stage.PENDING and overdue:
            self._place(lease, rescue, new, cluster)

    def _end(self, lease: Lease, rescue: Rescue, result: str) -> bool:
        """Returns whether it was this copy that ended it."""
        ended = self._rescues.end(lease)
        self._results[result] += ended
        self._rescues.release(rescue.hold)
        return ended

    def _call_off(self, lease: Lease, rescue: Rescue, reason: str) -> None:
        if self._end(lease, rescue, "called_off"):
            self._note(rescue, "RescueCalledOff", f"The rescue is called off: {reason}.")
        if rescue.uid in self._due_at:
            self._waiting.add(rescue.uid)
            self._due_at[rescue.uid] = self.alive_at + max(self.settings.rescue.after, RETRY_PAUSE)

    def _fail(self, lease: Lease, rescue: Rescue, new: Pod | None, reason: str) -> None:
        failed = {"phase": "failed", "failure": reason, "replacement": new.uid if new else ""}
        self._rescues.save(lease, rescue.model_copy(update=failed))
        self._results["failed"] += 1
        resume = f"kubectl -n {self.settings.namespace} delete lease {rescues.LEASE}"
        message = f"The rescue failed: {reason}. No pod is rescued until you run `{resume}`."
        self.tell(new.subject() if new else rescue.subject(), "RescueFailed", message, True, rescue.id)
        self._rescues.release(rescue.hold)

    def _note(self, rescue: Rescue, reason: str, message: str) -> None:
        self.tell(rescue.subject(), reason, message, key=rescue.id)

    def metrics(self) -> Iterator[Metric]:
        lease = self._lease
        halted = lease is not None and (lease.rescue is None or lease.rescue.phase == "failed")
        results = [({"result": result}, count) for result, count in self._results.items()]
        yield family("rescues_total", "Rescues that this copy of steer ended.", results)
        for name, text, value in (
            ("rescue_active", "1 while a pod is being moved.", lease is not None and not halted),
            ("rescue_halted", "1 while a failed rescue stops further ones.", halted),
            ("rescue_waiting_pods", "Pods that are due, and are not being moved.", len(self._waiting)),
        ):  # fmt: skip
            yield family(name, text, [({}, value)])
