"""Will a Prometheus scrape the agents, and load the alerts?"""

import shlex
from collections.abc import Iterator, Mapping

from agent.cli.doctor import prometheus
from agent.cli.doctor.context import DoctorContext, Finding, Settings
from agent.cli.doctor.prometheus import KINDS, Prometheus
from agent.cli.shared import installation
from agent.cli.shared.installation import NAMESPACE_NAME
from agent.kube.selectors import Labels, lacking

OURS = {"app.kubernetes.io/name": "storage-proximity"}
LOSSES = {"podmonitor": "scrape the agents", "prometheusrule": "load our alerts"}


def selectors(doctor: DoctorContext) -> Iterator[Finding]:
    servers, values = prometheus.servers(doctor.api), doctor.values.monitoring
    if doctor.foreseeing and values.enabled and servers is None:
        message = "monitoring.enabled is true, and the Prometheus Operator's CRDs are not installed."
        yield Finding("error", message, settings={("monitoring", "enabled"): False})
    if not servers or (doctor.foreseeing and values.enabled is False):
        return
    labels: dict[str, Labels] = {}
    for kind in KINDS:
        found = (
            OURS | values.labels
            if doctor.foreseeing
            else prometheus.our_labels(doctor.api, doctor.namespace, kind)
        )
        if found is None:
            message = f"There is a Prometheus, and we have no {kind}, so it does not {LOSSES[kind]}."
            yield Finding("warning", message, settings={("monitoring", "enabled"): True})
            return
        labels[kind] = found
    namespace = installation.namespace_labels(doctor.api, doctor.namespace)
    # One server is enough, so the one that needs the least is the one to cure.
    problems, server = min(
        ((list(_problems(doctor, server, labels, namespace)), server) for server in servers),
        key=lambda pair: len(pair[0]),
    )
    yield from problems or [Finding("ok", f"Prometheus {server.name} selects our PodMonitor and alerts.")]


def _problems(
    doctor: DoctorContext, server: Prometheus, labels: Mapping[str, Labels], namespace: Labels
) -> Iterator[Finding]:
    def replacing(field: str, selector: object) -> str:
        body = [{"op": "add", "path": f"/spec/{field}", "value": selector}]
        return doctor.patch(f"prometheus/{server.name}", body, server.namespace, kind="json")

    for kind, prefix in KINDS.items():
        failure = f"Prometheus {server.namespace}/{server.name} does not {LOSSES[kind]}, because of its"
        selector = server.selectors.get(field := f"{prefix}Selector")
        added = None if selector is None else lacking(selector, labels[kind])
        if added is None:
            everything = selector is not None or labels[kind].items() < OURS.items()
            yield Finding(
                "error", f"{failure} {field}.", replacing(field, {} if everything else {"matchLabels": OURS})
            )
        elif added and doctor.foreseeing:
            settings: Settings = {("monitoring", "labels", key): value for key, value in added.items()}
            yield Finding("error", f"{failure} {field}.", settings=settings)
        elif added:
            cure = doctor.kubectl("label", kind, "storage-proximity", *map("=".join, added.items()))
            yield Finding("error", f"{failure} {field}. Add the label to monitoring.labels too.", cure)

        selector = server.selectors.get(field := f"{prefix}NamespaceSelector")
        if selector is None and server.namespace != doctor.namespace:
            both = {"key": NAMESPACE_NAME, "operator": "In", "values": [server.namespace, doctor.namespace]}
            yield Finding("error", f"{failure} {field}.", replacing(field, {"matchExpressions": [both]}))
        elif selector and (added := lacking(selector, namespace)) != {}:
            words = ["kubectl", "label", "namespace", doctor.namespace, *map("=".join, (added or {}).items())]
            yield Finding(
                "error", f"{failure} {field}.", shlex.join(words) if added else replacing(field, {})
            )
