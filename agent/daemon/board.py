"""Where the probe threads post their results, and find the plan."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from agent.policy.inputs import Evidence, Path
from agent.policy.outputs import Plan
from probes.ceph.osdmap import Extent
from probes.results import Endpoint, Fault, Sighting


@dataclass(frozen=True)
class Target:
    """Where to aim the probes for one OSD host."""

    endpoints: tuple[Endpoint, ...]  # one per running OSD
    known: frozenset[Endpoint]  # every address that Ceph's map gives them
    extent: Extent | None


class Board:
    def __init__(self, node: str, sources: tuple[str, ...], has_key: bool) -> None:
        self._node, self._has_key = node, has_key
        self._lock = threading.Condition()
        self._sightings = {source: Sighting(source, None, problem="not asked yet") for source in sources}
        self._fault: Fault | None = None
        self._version = self._planned = 0
        self.paths: dict[str, Path] = {}
        self.targets: Mapping[str, Target] = {}
        self.plan = Plan()
        self.mapped = False
        self.changed = threading.Event()

    def snapshot(self) -> tuple[Evidence, int]:
        with self._lock:
            sightings, paths = tuple(self._sightings.values()), tuple(self.paths.values())
            return Evidence(self._node, sightings, paths, self._fault, self._has_key), self._version

    def post_plan(self, plan: Plan, version: int) -> None:
        with self._lock:
            self.plan, self._planned = plan, version
            self._lock.notify_all()

    def up_to_date(self) -> bool:
        return self._planned == self._version

    def await_plan(self) -> None:
        """Wait for a plan that has seen everything posted so far, or finished work would look undone."""
        with self._lock:
            version = self._version
            self._lock.wait_for(lambda: self._planned >= version)

    def post_sighting(self, sighting: Sighting) -> None:
        with self._lock:
            self._sightings[sighting.source] = sighting
            self._touch()

    def post_fault(self, fault: Fault | None) -> None:
        with self._lock:
            self._fault, self.mapped = fault, True
            self._touch()

    def post_map(self, paths: list[Path], targets: Mapping[str, Target], fault: Fault | None) -> None:
        """Replace the list of hosts. Those that remain keep their measurements."""
        with self._lock:
            self.paths = {path.host: self._carry_over(path, targets[path.host]) for path in paths}
            self.targets = targets
            self.post_fault(fault)

    def _carry_over(self, path: Path, target: Target) -> Path:
        old = self.paths.get(path.host)
        if old is None or not path.up:
            return path
        checks = tuple(check for check in old.checks if check.endpoint in target.known)
        return replace(
            path,
            checks=checks,
            full_size_lost_at=old.full_size_lost_at,
            bound=old.bound,
            reads=old.reads,
            failed_reads=old.failed_reads,
        )

    def amend(self, host: str, change: Callable[[Path], Path]) -> None:
        with self._lock:
            if host in self.paths:
                self.paths[host] = change(self.paths[host])
                self._touch()

    def _touch(self) -> None:
        self._version += 1
        self.changed.set()


def load_limit(path: Path, min_throughput: float) -> float:
    """Traffic above which an interface counts as loaded: half of what the path is known or meant to carry."""
    return 0.5 * min(min_throughput, max((read.total for read in path.reads), default=min_throughput))


def interface_of(path: Path) -> str | None:
    return path.link.interface if path.link else None
