"""The agent's metrics, built from the latest verdict at each scrape so that no series outlives its host."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from prometheus_client import Metric
from prometheus_client.registry import Collector

from agent.kube import keys
from agent.kube.node import Node
from agent.kube.publisher import Publisher
from agent.policy.identity import differs
from agent.policy.inputs import Effect, Tier
from agent.policy.outputs import Verdict
from agent.schedule.fio import FioScheduler
from agent.serving import family


@dataclass(frozen=True)
class _Latest:
    verdict: Verdict
    node: Node
    publisher: Publisher
    fio: FioScheduler


class AgentMetrics(Collector):
    def __init__(self, node: str) -> None:
        self._node = node
        self._latest: _Latest | None = None
        self._tier_changes = self._migrations = 0

    def update(self, verdict: Verdict, node: Node, publisher: Publisher, fio: FioScheduler) -> None:
        if self._latest:
            last = self._latest.verdict
            self._tier_changes += last.tier is not None and last.tier is not verdict.tier
            before, after = last.state.node.identity.hypervisor, verdict.state.node.identity.hypervisor
            self._migrations += bool(before and after and differs(before, after))
        self._latest = _Latest(verdict, node, publisher, fio)

    def collect(self) -> Iterator[Metric]:
        if self._latest is None:
            return
        verdict, publisher, fio = self._latest.verdict, self._latest.publisher, self._latest.fio
        state, here = verdict.state.pool, verdict.state.node.identity.hypervisor
        me = replace(self._latest.node.peer(), tier=verdict.tier, degraded=verdict.degraded)
        taints = {keys.REMOTE: verdict.remote_taint, keys.DEGRADED: verdict.degraded_taint}

        age = time.monotonic() - publisher.written_at

        def metric(name: str, text: str, rows: list[tuple[dict[str, str], float | None]]) -> Metric:
            return family(name, text, [({"node": self._node, **labels}, value) for labels, value in rows])

        yield metric("tier", "1 for this node's tier.", [({"tier": t}, t is verdict.tier) for t in Tier])
        yield metric(
            "condition",
            "1 for each condition's current status and reason.",
            [({"type": c.type, "status": c.status, "reason": c.reason}, 1) for c in verdict.conditions],
        )
        yield metric(
            "taint",
            "1 for each taint that the verdict calls for.",
            [
                ({"key": key, "effect": effect}, 1)
                for key, effect in taints.items()
                if effect is not Effect.NONE
            ],
        )
        yield metric(
            "hypervisor_info",
            "The hypervisor, and the source that named it.",
            [({"hypervisor": here.name, "source": verdict.state.node.identity.source}, 1)] if here else [],
        )
        hosts = [({"host": figure.host}, figure) for figure in state.figures]
        yield metric("path_rtt_seconds", "Least round trip to an OSD host.", [(h, f.rtt) for h, f in hosts])
        yield metric("path_loss_ratio", "Share of pings lost.", [(h, f.loss) for h, f in hosts])
        yield metric(
            "path_read_latency_seconds", "Median cached 4k read.", [(h, f.latency) for h, f in hosts]
        )
        yield metric(
            "path_throughput_bytes_per_second",
            "RBD read throughput from an OSD host.",
            [(h, f.throughput and f.throughput / 8) for h, f in hosts],
        )
        for name, text, value in (
            ("eligible", "1 if a storage pod could be scheduled here.", me.eligible),
            ("osd_hosts", "OSD hosts of the pool.", state.site.host_count),
            ("local_osd_hosts", "OSD hosts on this node or its hypervisor.", state.site.cohosted_count),
            ("publish_age_seconds", "Time since the Node's status was written.", age),
            ("tier_changes_total", "Changes of tier.", self._tier_changes),
            ("migrations_total", "Changes of hypervisor.", self._migrations),
            ("node_writes_total", "Writes to the Node.", publisher.writes),
            ("write_errors_total", "Writes to the API server that failed.", publisher.errors),
            ("fio_runs_total", "Runs of fio.", fio.runs),
            ("fio_bytes_total", "Bytes that fio was asked to read for its figure.", fio.bytes),
        ):  # fmt: skip
            yield metric(name, text, [({}, value)])
