"""Workloads whose node moves away from storage, on the cluster in memory or on the real one.

A bed has `kube`, `until`, `start_steer` and `stop_steer`. Nodes are declared, and have no agents.
"""

from contextlib import suppress

from agent.controller.rescue import rescue_lease
from lab.kube import CSI_NODES, NAMESPACE, Refused
from lab.runner import ATTACHES
from lab.tenants import Tenant, mount, pod_spec
from lab.verdicts import declare
from tests.fake.server import is_ready

STORAGE = {"storage.node/needs-storage": "true"}
OURS = f"/api/v1/namespaces/{NAMESPACE}/pods?labelSelector=app.kubernetes.io/component="
LEASE = f"{rescue_lease.leases(NAMESPACE)}/{rescue_lease.LEASE}"
PRIORITY_CLASSES = "/apis/scheduling.k8s.io/v1/priorityclasses"
SOURCE = "mover"


class Workload:
    """A StatefulSet or a Deployment, which may have one of the hazards of hazards.py."""

    def __init__(self, scene, kind="statefulsets", cpu="2", replicas=1, hazard=None, tenant=None, name="db"):
        self.scene, self.kube, self.tenant = scene, scene.kube, tenant or Tenant(scene.kube)
        self.kind, self.name, self.replicas = kind, name, replicas
        self.path = f"/apis/apps/v1/namespaces/{self.tenant.name}/{kind}/{name}"
        self.labels, self.notes = {"app": name, **STORAGE}, {}
        self.spec = pod_spec(cpu, terminationGracePeriodSeconds=30, volumes=[])
        self.claim = f"data-{name}-0"
        self.hazard = hazard(self) if hazard else iter(())
        self.is_hazardous = hazard is not None
        next(self.hazard, None)
        self._create()

    def _create(self):
        template = {"metadata": {"labels": self.labels, "annotations": self.notes}, "spec": self.spec}
        if self.kind == "statefulsets":
            self.tenant.database(self.name, self.labels, replicas=self.replicas, template=template)
            return
        modes = ["ReadWriteMany" if self.replicas > 1 else "ReadWriteOnce"]
        self.tenant.claim(self.claim, accessModes=modes)
        self.spec["volumes"].append(mount(self.claim))
        self.tenant.workload(self.kind, self.name, self.labels, self.spec, self.replicas, template=template)

    def pods(self):
        return {
            n: p
            for n, p in self.tenant.pods().items()
            if p["metadata"].get("labels", {}).get("app") == self.name
        }

    def ready(self):
        return sum(map(is_ready, self.pods().values()))

    def nodes(self):
        return sorted(pod["spec"].get("nodeName", "") for pod in self.pods().values())

    def label(self, labels, names=None):
        for name in names or self.pods():
            with suppress(Refused):
                self.kube.request("PATCH", f"{self.tenant.api}/pods/{name}", {"metadata": {"labels": labels}})

    def stick(self, how, names=None):
        """`start` keeps its pods from being Ready, `stop` from stopping, and None frees them."""
        self.label({"lab/stuck": how}, names)

    def said(self, reason):
        events = self.tenant.events()
        return [text for pod, each, text in events if each == reason and pod.startswith(f"{self.name}-")]

    def told(self, reason, words="", count=1):
        def found():
            texts = [text for text in self.said(reason) if words in text]
            return len(texts) >= count and texts

        return self.scene.until(f"the Event {reason} {words}", found)

    def story(self):
        return [reason for _, reason, _ in self.tenant.events() if reason.startswith("Rescue")]


class Web(Workload):
    """A Deployment without storage, which starts on the node that is named."""

    def __init__(self, scene, node, cpu, **spec):
        self.scene, self.kube, self.tenant = scene, scene.kube, Tenant(scene.kube)
        self.name, self.cpu = "web", cpu
        for name in scene.cpus:
            scene.cordon(name, name != node)
        pod = pod_spec(str(cpu), terminationGracePeriodSeconds=30, **spec)
        self.tenant.workload("deployments", self.name, {"app": self.name}, pod)
        scene.until("the pod to run", self.ready)


class Scene:
    """Until `migrate`, new pods go to the node `mover`. Any other node is near unless `verdicts` says not."""

    def __init__(self, bed, **cpus):
        self.bed, self.kube, self.until = bed, bed.kube, bed.until
        self.cpus = {SOURCE: 16, **(cpus or {"near": 16})}
        self.workloads, self.others = [], Tenant(self.kube)
        for name, cpu in self.cpus.items():
            self.kube.add_node(name, cpu=str(cpu))
            self.kube.merge(f"/api/v1/nodes/{name}", {"metadata": {"annotations": {ATTACHES: "true"}}})
            self.cordon(name, name != SOURCE)
        self.verdicts = {name: {"tier": "local"} for name in self.cpus} | {SOURCE: {"tier": "remote"}}

    def workload(self, *args, **options):
        self.workloads.append(Workload(self, *args, **options))
        return self.workloads[-1]

    def fill(self, node, cpu):
        """With another tenant's pod, which has no storage."""
        self.others.pod(f"filler-{node}", cpu=str(cpu), nodeName=node)

    def rival(self, node, cpu, **spec):
        """A pod that waits for room on that node."""
        self.others.pod(f"rival-{node}", cpu=str(cpu), nodeSelector={"kubernetes.io/hostname": node}, **spec)
        self.until("the scheduler", lambda: self.others.pods()[f"rival-{node}"]["status"].get("conditions"))

    def node_of(self, other):
        return self.others.pods()[other]["spec"].get("nodeName")

    def cordon(self, node, value=True):
        self.kube.merge(f"/api/v1/nodes/{node}", {"spec": {"unschedulable": value}})

    def remove_driver(self, node):
        self.kube.merge(f"{CSI_NODES}/{node}", {"spec": {"drivers": []}})

    def priority_class(self, name, value, **more):
        with suppress(Refused):
            self.kube.request("POST", PRIORITY_CLASSES, {"metadata": {"name": name}, "value": value, **more})

    def prepare(self):
        """Wait until the workloads run, and let their hazards come about."""
        for each in self.workloads:
            self.until("the pods to run", lambda each=each: each.ready() == each.replicas)
        for each in self.workloads:
            next(each.hazard, None)

    def migrate(self):
        self.prepare()
        self.declare()

    def declare(self):
        """The verdicts come, and `steer` starts."""
        for name, verdict in self.verdicts.items():
            if verdict:
                declare(self.kube, name, **verdict)
            self.cordon(name, False)
        self.bed.start_steer()

    def ours(self, component):
        """The node of each fence or hold, or the one that it is nominated for."""
        pods = self.kube.get(OURS + component)["items"]
        return sorted(
            pod["spec"].get("nodeName") or pod["status"].get("nominatedNodeName", "") for pod in pods
        )

    def lease(self):
        try:
            return rescue_lease.Lease.of(self.kube.get(LEASE))
        except Refused:
            return rescue_lease.Lease()

    def wait_tidy(self):
        self.until("the rescues to end", lambda: not (self.lease().in_hand or self.ours("hold")))
