"""When to read Ceph's map: seldom, and on failure, or when the cluster hints at an OSD that it lacks."""

from random import Random

from agent.config.intervals import ProbeIntervals
from agent.node.schedule.batch import TaskBatch
from agent.node.schedule.evidence import EvidenceStore
from agent.node.schedule.tasks import FindRoutes, MapResult, ReadMap
from agent.rules import reach
from agent.rules.backoff import Backoff
from agent.rules.deadlines import NEVER
from agent.rules.inputs import Fleet

MIN_GAP = 0.5
RETRY_BACKOFF = Backoff(first=2.0, longest=60.0, factor=1.5)
# Until there is a first map. It is under identity.wait, so that no agent gets its own much after the others.
FIRST_MAP_BACKOFF = RETRY_BACKOFF._replace(longest=20.0)
# An OSD boots some time after its pod appears. It is looked for this often, and for this long.
EXPECTANT_GAP, EXPECTANT_FOR = 30.0, 600.0
# Every agent gets the same hint at once, and the monitors need not hear from all in the same second.
HINT_SPREAD = 3.0


class MapScheduler:
    """Decides when to ask Ceph's monitors for the map, and when to look up routes again."""

    def __init__(self, store: EvidenceStore, intervals: ProbeIntervals, random: Random) -> None:
        self._store, self._interval, self._random = store, intervals.map, random
        self._started = self._ended = self._routine_at = self._hinted_at = NEVER
        self._retries = 0
        self._prompt: tuple[float, str] | None = None
        self._hints: frozenset[object] = frozenset()
        self._claimed: set[str] = set()
        self._rerouting = self._reroute = False
        self.running = False

    def prompt(self, why: str, at: float) -> None:
        self._prompt = min(self._prompt or (at, why), (at, why))

    def read_after(self, at: float, why: str) -> None:
        if self._started < at:
            self.prompt(why, at)

    def link_changed(self) -> None:
        self._reroute = True

    def hear(self, fleet: Fleet, now: float) -> None:
        """Take in what Rook's pods and the storage nodes' agents say, where it disagrees with the map."""
        store = self._store
        claimed = {host for peer in fleet.peers if peer.alive for host in peer.osd_hosts}
        pods = {(osd, pod.version) for osd, pod in fleet.osd_pods.items() if osd not in store.running}
        hints = frozenset({*pods, *(claimed - store.paths.keys())})
        dropped = (self._claimed - claimed) & store.paths.keys()
        if store.paths and (hints - self._hints or dropped):
            self._hinted_at = now
            self.prompt("the cluster's OSD hosts have changed", now + self._random.uniform(0, HINT_SPREAD))
        self._hints, self._claimed = hints if store.paths else frozenset(), claimed

    def step(self, fleet: Fleet, batch: TaskBatch) -> None:
        if self._reroute and not self._rerouting:
            self._reroute, self._rerouting = False, True
            batch.start.append(FindRoutes("a link changed", self._store.addresses()))
        if self.running:
            return
        at, why = min(self._options(fleet))
        if batch.is_due(max(at, self._ended + min(MIN_GAP, self._interval))):
            self._retries = self._retries + 1 if self._is_troubled() and not self._prompt else 0
            self.running, self._started, self._prompt = True, batch.now, None
            batch.start.append(ReadMap(why))

    def _options(self, fleet: Fleet) -> list[tuple[float, str]]:
        options = [(self._routine_at, "routine"), *filter(None, [self._prompt])]
        if self._is_troubled():
            backoff = RETRY_BACKOFF if self._store.paths else FIRST_MAP_BACKOFF
            options.append((self._ended + backoff.pause(self._retries), "Ceph or an OSD is not well"))
        if self._hints and self._ended < self._hinted_at + EXPECTANT_FOR:
            options.append((self._ended + EXPECTANT_GAP, "an OSD is expected"))
        routes = self._store.routes
        for osd in self._store.up_but_out:
            pod = fleet.osd_pods.get(osd.id)
            # Only its own agent looks out for it, and tells the others.
            if (pod and pod.here) or any(
                e.address in routes and routes[e.address].local for e in osd.endpoints
            ):
                options.append((self._ended + EXPECTANT_GAP, f"osd.{osd.id} runs here, and may come back in"))
        return options

    def _is_troubled(self) -> bool:
        if self._store.fault or self._store.write_fault:
            return True
        return any(
            path.down or path.uncovered or not reach.greets(path) for path in self._store.paths.values()
        )

    def finish(self, mapped: MapResult, now: float) -> None:
        self.running, self._ended = False, now
        self._routine_at = now + self._interval * self._random.uniform(0.9, 1.1)
        self._store.note_map(mapped, self._started, now)

    def finish_routes(self) -> None:
        self._rerouting = False
