"""Which PodMonitors and PrometheusRules each of the Prometheus Operator's servers takes in."""

from collections.abc import Mapping
from dataclasses import dataclass

from agent.kube.api import Api, dig
from agent.kube.selectors import Labels, Selector, of_raw

GROUP = "/apis/monitoring.coreos.com/v1"
# Our two objects, and the prefix of the two fields in a Prometheus that select each.
KINDS = {"podmonitor": "podMonitor", "prometheusrule": "rule"}


@dataclass(frozen=True)
class Prometheus:
    """One of the Prometheus Operator's servers, reduced to its selectors."""

    namespace: str
    name: str
    # By field. An absent selector takes no object, and an absent namespace selector only its own namespace.
    selectors: Mapping[str, Selector]


def servers(api: Api) -> list[Prometheus] | None:
    """None where the operator's CRDs are not installed."""
    if api.find(f"{GROUP}/podmonitors?limit=1") is None:
        return None
    found = []
    for raw in (api.find(f"{GROUP}/prometheuses") or {}).get("items") or []:
        given = {field: value for field, value in dig(raw, "spec").items() if value is not None}
        selectors = {field: of_raw(value) for field, value in given.items() if field.endswith("Selector")}
        found.append(Prometheus(raw["metadata"]["namespace"], raw["metadata"]["name"], selectors))
    return found


def our_labels(api: Api, namespace: str, kind: str) -> Labels | None:
    """None if that object of ours does not exist."""
    found = api.find(f"{GROUP}/namespaces/{namespace}/{kind}s/storage-proximity")
    return dig(found, "metadata", "labels") if found else None
