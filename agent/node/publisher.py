"""Keep this agent's own Node in step with the latest verdict."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from agent.api import keys
from agent.api.checkpoint import Checkpoint
from agent.kube import writes
from agent.kube.api import Api
from agent.kube.clock import SYSTEM, Clock
from agent.kube.errors import ApiError
from agent.kube.node import Node
from agent.kube.retry import Retrier
from agent.node import history
from agent.rules import pools, read_host
from agent.rules.inputs import MAIN_POOL, Effect
from agent.rules.outputs import Condition, Status, Verdict
from probes.hypervisors.names import label_value, same_host

log = logging.getLogger(__name__)
# Keeps a fight with a tool that wipes our labels from becoming a flood.
REPAIR_PAUSE = 0.5


@dataclass(frozen=True)
class Desired:
    """The labels, taints, conditions and evidence that the Node should have."""

    labels: writes.Changes
    taints: writes.Changes
    conditions: tuple[Condition, ...]
    record: Checkpoint
    read_hosts: tuple[str, ...] = ()  # Any of them will do for the label storage.node/host.

    @classmethod
    def of(cls, verdicts: Mapping[str, Verdict], evidence: Checkpoint) -> "Desired":
        main, every = verdicts[MAIN_POOL], verdicts.values()
        here = main.state.node.identity.hypervisor
        labels: dict[str, str | None] = {
            **{flag: "true" if tier is main.tier else None for tier, flag in keys.TIER_FLAGS.items()},
            keys.HYPERVISOR: label_value(here.name) if here else None,
        }
        for pool, verdict in verdicts.items():
            labels[keys.of_pool(keys.TIER, pool)] = verdict.tier
            labels[keys.of_pool(keys.DEGRADED, pool)] = "true" if verdict.degraded else None
        effects = {keys.REMOTE: pools.remote_taint(every), keys.DEGRADED: pools.degraded_taint(every)}
        taints: dict[str, str | None] = {k: None if e is Effect.NONE else e for k, e in effects.items()}
        if pools.is_probed(every):
            taints[keys.UNPROBED] = None
        hosts = read_host.candidates(evidence.node, (each.state.pool.topology for each in every))
        return cls(labels, taints, main.conditions, evidence, hosts)

    def label_changes(self, node: Node) -> dict[str, str | None]:
        """A pool that has left the config loses its labels."""
        wanted = {**self.labels, keys.HOST: read_host.choose(self.read_hosts, node.labels.get(keys.HOST))}
        return writes.pending(node.labels, dict.fromkeys(filter(keys.is_our_label, node.labels)) | wanted)

    def status_differs(self, node: Node) -> bool:
        have = {kind: (c.status, c.reason) for kind, c in node.conditions.items()}
        want = {c.type: (c.status, c.reason) for c in self.conditions}
        stored = Checkpoint.of(node.name, node.annotations)
        if have != want or stored is None:
            return True
        return stored.gist() != self.record.gist() or self.record.guest not in ("", stored.guest)

    def differs(self, node: Node) -> bool:
        return bool(
            self.label_changes(node) or writes.pending(node.taints, self.taints)
        ) or self.status_differs(node)


@dataclass(frozen=True)
class NodeEvent:
    """An Event that announces a change of the Node."""

    reason: str
    message: str
    warning: bool = False


def changes(old: Node, new: Desired) -> Iterator[NodeEvent]:
    before, after = old.record and old.record.hypervisor, new.record.hypervisor
    if before and after and not same_host(before.name, after.name):
        yield NodeEvent("HypervisorChanged", f"Moved from {before.name} to {after.name}.")
    written = replace(old, record=new.record, conditions={each.type: each for each in new.conditions})
    for pool in written.pools:
        which = "" if pool == MAIN_POOL else f" for pool {pool}"
        for condition in written.for_pool(pool).conditions.values():
            was = old.for_pool(pool).conditions.get(condition.type)
            if (was.reason != condition.reason) if was else (condition.status is not Status.UNKNOWN):
                message = f"{condition.type} is {condition.status}{which}: {condition.message}"
                yield NodeEvent(condition.reason, message, condition.status is Status.TRUE)
    for key, effect in writes.pending(old.taints, new.taints).items():
        yield (
            NodeEvent("Tainted", f"Set {key}:{effect}.", True)
            if effect
            else NodeEvent("Untainted", f"Removed {key}.")
        )


class Publisher:
    """Writes from a thread of its own, so that a slow API server never delays a probe.

    The main thread only replaces `_desired`, which is immutable, and reads the counters.
    """

    def __init__(
        self,
        api: Api,
        watched: Callable[[], Node | None],
        heartbeat: float,
        dry_run: bool,
        clock: Clock = SYSTEM,
    ) -> None:
        self._api, self._watched, self._heartbeat, self._dry_run = api, watched, heartbeat, dry_run
        self._clock = clock
        self._desired: Desired | None = None
        self._published: Desired | None = None
        self._pretended: Node | None = None
        self._wake = threading.Event()
        self._retrier = Retrier("write this node", clock)
        self.writes = self.errors = 0
        self.written_at = self._clock.monotonic()

    def start(self, node: Node) -> None:
        if node.heartbeat:  # a restart keeps the rhythm, and so costs no write
            self.written_at -= min(
                max((self._clock.now() - node.heartbeat).total_seconds(), 0), self._heartbeat
            )
        threading.Thread(target=self._run, name="publisher", daemon=True).start()

    def submit(self, desired: Desired) -> None:
        self._desired = desired
        self._wake.set()

    def _due_in(self) -> float:
        return self.written_at + self._heartbeat - self._clock.monotonic()

    def _run(self) -> None:
        while True:
            self._wake.wait(max(self._due_in(), min(self._heartbeat / 4, 1)))
            self._wake.clear()
            self.step()

    def step(self) -> None:
        """Write if the Node differs from the verdict, or if a heartbeat is due."""
        node, desired = self._pretended or self._watched(), self._desired
        if node is None or desired is None or not (desired.differs(node) or self._due_in() <= 0):
            return
        if self._dry_run:
            self._pretend(node, desired)
            return
        try:
            # The watch may lag behind our own last write, so the Node is read again first.
            writes.retrying(self._api, node.name, self._write)
            self._retrier.worked()
        except ApiError as error:
            self.errors += 1
            self._retrier.failed(error)
            self._wake.set()

    def _write(self, node: Node) -> None:
        assert self._desired
        desired, now = self._desired, self._clock.now()
        # After a restart it takes a source's next answer to learn again what the hypervisor calls this VM.
        guest = desired.record.guest or node.guest
        annotations = {keys.EVIDENCE: desired.record.model_copy(update={"time": now, "guest": guest}).text()}
        past = history.extended(node, desired.record, now, keys.SILENT_BEATS * self._heartbeat).text()
        if past != node.annotations.get(keys.HISTORY):
            annotations[keys.HISTORY] = past
        self._publish(node, desired, annotations)

    def _publish(self, node: Node, desired: Desired, annotations: writes.Changes) -> None:
        labels, taints = desired.label_changes(node), writes.pending(node.taints, desired.taints)
        status_due = desired.status_differs(node) or self._due_in() <= 0
        current = node
        try:
            if labels or taints:
                current = writes.patch(self._api, current, labels, taints, annotations)
                self.writes += 1
            if status_due:
                current = writes.set_conditions(
                    self._api, current, desired.conditions, annotations, self._clock.now()
                )
                self.writes += 1
                self.written_at = self._clock.monotonic()
        finally:
            # What was written is announced now; a retry announces the rest.
            if current is not node:
                self._announce(node, replace(desired, conditions=tuple(current.conditions.values())))
        last = self._published
        if labels and last and (last.labels, last.read_hosts) == (desired.labels, desired.read_hosts):
            log.info("restored labels that another writer changed: %s", ", ".join(labels))
            self._clock.sleep(REPAIR_PAUSE)
        self._published = desired

    def _announce(self, old: Node, new: Desired) -> None:
        for change in changes(old, new):
            log.log(
                logging.WARNING if change.warning else logging.INFO, "%s: %s", change.reason, change.message
            )
            try:
                writes.emit(
                    self._api,
                    writes.node_subject(old.name),
                    change.reason,
                    change.message,
                    change.warning,
                    self._clock.now(),
                )
            except ApiError as error:
                self.errors += 1
                log.warning("cannot record that event: %s", error)

    def _pretend(self, node: Node, desired: Desired) -> None:
        for key, value in desired.label_changes(node).items():
            log.info("dry run: would %s", f"set label {key}={value}" if value else f"remove label {key}")
        for change in changes(node, desired):
            log.info("dry run: would write %s: %s", change.reason, change.message)
        self.written_at = self._clock.monotonic()
        self._pretended = replace(
            node,
            labels={k: v for k, v in {**node.labels, **desired.label_changes(node)}.items() if v},
            taints={key: value for key, value in desired.taints.items() if value},
            conditions={condition.type: condition for condition in desired.conditions},
            annotations={**node.annotations, keys.EVIDENCE: desired.record.text()},
            record=desired.record,
        )
