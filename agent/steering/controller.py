"""`steer`: one watch of the cluster, and a thread for each duty. Two copies need no leader."""

import threading
import time
from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.registry import Collector

from agent.config.schema import Config
from agent.kube.api import Api
from agent.kube.cluster import ClusterWatcher
from agent.serving import Endpoints
from agent.steering.bids import BidGate
from agent.steering.capacity import RoomReporter
from agent.steering.duty import Duty
from agent.steering.fences import FenceKeeper
from agent.steering.gpus import GpuTainter, GpuUsher
from agent.steering.labels import Labeller
from agent.steering.rescue import Rescuer
from agent.steering.reserve import ReserveKeeper
from agent.steering.silence import SilenceMarker
from agent.steering.stays import StayRecorder
from agent.steering.stranded import StrandedReporter

LONGEST_STEP = 60.0


class Controller(Collector):
    def __init__(self, config: Config, api: Api) -> None:
        settings = config.steering
        optional = (
            (Labeller, bool(config.pools) and settings.fence.enabled),
            (Rescuer, settings.rescue.enabled),
            (GpuUsher, settings.gpu.when_fenced == "allow"),
        )
        always = FenceKeeper, ReserveKeeper, GpuTainter, SilenceMarker, StrandedReporter, StayRecorder
        gate = BidGate(config, api) if settings.bids.enabled else None
        kinds = (*always, *(kind for kind, on in optional if on))
        self._duties: list[Duty] = [*(kind(config, api) for kind in kinds), gate or RoomReporter(config, api)]
        self._watcher = ClusterWatcher(api, settings.storage_pods, config.classes())
        self._endpoints = Endpoints(config.metrics.listen, self, gate.answer if gate else None)

    def run(self) -> None:
        for duty in self._duties:
            self._watcher.notify(duty.wake, duty.nodes_only)
            threading.Thread(
                target=duty.run, args=(self._watcher,), name=type(duty).__name__, daemon=True
            ).start()
        self._watcher.start()
        while True:
            self._endpoints.ready = all(duty.stepped.is_set() for duty in self._duties)
            if all(time.monotonic() < duty.alive_at + LONGEST_STEP for duty in self._duties):
                self._endpoints.beat()
            time.sleep(5 if self._endpoints.ready else 0.1)

    def collect(self) -> Iterator[Metric]:
        for duty in self._duties:
            yield from duty.metrics()
