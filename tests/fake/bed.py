"""`steer`'s real duties and watches on the cluster in memory, stepped one second at a time."""

from random import Random

from agent.config.schema import Config
from agent.controller.reconciler import Environment
from agent.controller.service import leaders_reconcilers
from agent.controller.watcher import ClusterWatcher
from agent.kube.errors import ApiError
from lab.kube import NAMESPACE
from lab.sandbox import LabError
from lab.tenants import add_storage_classes
from tests.fake.control_plane import ControlPlane
from tests.fake.server import FakeApi, FakeKube

STEERING = {
    "fence": {"enabled": True, "image": "ours"},
    "rescue": {"enabled": True, "after": "1s", "timeout": "90s"},
}


class Killed(BaseException):
    """Raise it in a request's hook to end `steer` there. Another copy then leads."""


class FakeBed:
    """What a scene is played on. tests/lab/test_rescue.py has the real one."""

    def __init__(self, seed=0, heartbeat="365d", **steering):
        """No agent renews a declared verdict, so by default none is missed."""
        self.kube, self.random = FakeKube(), Random(seed)
        self.clock, self.api = self.kube.clock, FakeApi(self.kube)
        self.plane = ControlPlane(self.kube, self.random)
        self.config = Config.model_validate(
            {"steering": STEERING | steering, "intervals": {"heartbeat": heartbeat}}
        )
        self.reconcilers, self.leads = [], True
        self.api.after = self.after_request
        self.kube.create("namespaces", None, {"metadata": {"name": NAMESPACE}})
        self.kube.create("deployments", NAMESPACE, {"metadata": {"name": "storage-proximity-steer"}})
        ours = {"metadata": {"name": "storage-proximity-fence"}, "value": 10**9, "preemptionPolicy": "Never"}
        self.kube.create("priorityclasses", None, ours)
        add_storage_classes(self.kube)

    def after_request(self, request):
        """The control plane is quicker than `steer`, and gets in between any two of its writes."""
        self.plane.settle()

    def start_steer(self):
        self.watcher = ClusterWatcher(self.api, self.config, self.clock)
        self.reconcilers = leaders_reconcilers(
            Environment(self.config, self.api, self.clock, lambda: self.leads)
        )

    def stop_steer(self):
        self.reconcilers = []

    def tick(self, seconds=1):
        self.clock.seconds += seconds
        self.plane.settle()
        if not self.reconcilers:
            return
        try:
            for informer in (
                *self.watcher.informers,
                *(i for reconciler in self.reconcilers for i in reconciler.informers),
            ):
                informer.step()
            for reconciler in self.reconcilers:
                reconciler.step_if_able(self.watcher)
        except Killed:
            self.start_steer()

    def run(self, seconds, each=1):
        for _ in range(seconds // each):
            self.tick(each)

    def until(self, what, check, timeout=600):
        for _ in range(timeout):
            if found := check():
                return found
            self.tick()
        raise LabError(f"gave up after {timeout} s waiting for {what}")

    def metric(self, name):
        families = (family for reconciler in self.reconcilers for family in reconciler.metrics())
        return sum(s.value for f in families for s in f.samples if s.name == f"storage_proximity_{name}")


class UnluckyBed(FakeBed):
    """At one drawn write `steer` dies, or loses the answer, or loses the API server for a while."""

    def __init__(self, seed, **steering):
        super().__init__(seed, **steering)
        self._mishap = self.random.choice([None, "dies", "no answer", "outage"])
        self._writes_left, self._away_until = self.random.randint(2, 16), 0
        self.api.before = self._before_request

    def _before_request(self, request):
        if self.clock.seconds < self._away_until:
            raise ApiError(0, "connection refused")

    def after_request(self, request):
        super().after_request(request)
        if request.startswith("GET") or "dryRun" in request or "/events" in request:
            return
        self._writes_left -= 1
        if self._writes_left == 0 and self._mishap == "dies":
            raise Killed
        if self._writes_left == 0 and self._mishap:
            self._away_until = self.clock.seconds + (
                self.random.randint(5, 100) if self._mishap == "outage" else 0
            )
            raise ApiError(0, "the connection was reset")
