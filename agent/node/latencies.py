"""Histograms of the 4k reads and writes that the agent times every few seconds."""

from collections.abc import Collection, Iterator

from prometheus_client import Histogram, Metric, disable_created_metrics

from agent.node.schedule.tasks import AnyTask, TimeRead, TimeWrite
from agent.serving import PREFIX
from probes.results import Timing

BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0)
disable_created_metrics()  # type: ignore[no-untyped-call]


class Latencies:
    """The latency histograms of every pool.

    The main thread observes and forgets, and the HTTP server's threads collect. Each histogram has its own
    lock.
    """

    def __init__(self, node: str) -> None:
        self._node = node
        self._reads = _histogram("read_duration_seconds", "Cached 4k reads.", "node", "pool", "host")
        self._writes = _histogram("write_duration_seconds", "Replicated 4k writes.", "node", "pool")
        self._timed_hosts: dict[str, set[str]] = {}

    def observe(self, pool: str, task: AnyTask, result: object) -> None:
        """Count the result of any task, if it is a timing."""
        if isinstance(task, TimeRead) and isinstance(result, Timing):
            self._timed_hosts.setdefault(pool, set()).add(task.host)
            self._reads.labels(self._node, pool, task.host).observe(result.seconds)
        elif isinstance(task, TimeWrite) and isinstance(result, Timing):
            self._writes.labels(self._node, pool).observe(result.seconds)

    def keep_only(self, pool: str, hosts: Collection[str]) -> None:
        """Drop the series of the OSD hosts that have left the pool."""
        timed = self._timed_hosts.get(pool, set())
        for host in timed.difference(hosts):
            self._reads.remove(self._node, pool, host)
            timed.remove(host)

    def collect(self) -> Iterator[Metric]:
        yield from self._reads.collect()
        yield from self._writes.collect()


def _histogram(name: str, text: str, *labels: str) -> Histogram:
    return Histogram(PREFIX + name, text, labels, buckets=BUCKETS, registry=None)
