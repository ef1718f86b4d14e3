"""Which PodMonitors and PrometheusRules each of the Prometheus Operator's servers takes in."""

from collections.abc import Mapping
from dataclasses import dataclass

from agent.kube.api import Api, Json
from agent.kube.rook import dig

GROUP = "/apis/monitoring.coreos.com/v1"
# Our two objects, and the prefix of the two fields in a Prometheus that select each.
KINDS = {"podmonitor": "podMonitor", "prometheusrule": "rule"}
Labels = Mapping[str, str]


@dataclass(frozen=True)
class Selector:
    raw: Json

    def _terms(self) -> list[tuple[str, str, list[str]]]:
        exact = [(key, "In", [value]) for key, value in dig(self.raw, "matchLabels").items()]
        tests = self.raw.get("matchExpressions") or []
        return exact + [(each["key"], each["operator"], each.get("values") or []) for each in tests]

    def _unmet(self, labels: Labels) -> list[tuple[str, str, list[str]]]:
        return [
            (key, operator, values)
            for key, operator, values in self._terms()
            if (labels.get(key) in values if operator.endswith("In") else key in labels)
            != (operator in ("In", "Exists"))
        ]

    def matches(self, labels: Labels) -> bool:
        return not self._unmet(labels)

    def lacking(self, labels: Labels) -> dict[str, str] | None:
        """The labels to add for a match. None if adding cannot do it."""
        added = {key: values[0] if values else "true" for key, _, values in self._unmet(labels)}
        return added if self.matches({**added, **labels}) else None


@dataclass(frozen=True)
class Prometheus:
    namespace: str
    name: str
    # By field. An absent selector takes no object, and an absent namespace selector only its own namespace.
    selectors: Mapping[str, Selector]


def servers(api: Api) -> list[Prometheus] | None:
    """None where the operator's CRDs are not installed."""
    if api.find(f"{GROUP}/podmonitors?limit=1") is None:
        return None
    return [
        Prometheus(
            raw["metadata"]["namespace"],
            raw["metadata"]["name"],
            {
                field: Selector(value)
                for field, value in dig(raw, "spec").items()
                if field.endswith("Selector") and value is not None
            },
        )
        for raw in (api.find(f"{GROUP}/prometheuses") or {}).get("items") or []
    ]


def our_labels(api: Api, namespace: str, kind: str) -> Labels | None:
    """None if that object of ours does not exist."""
    found = api.find(f"{GROUP}/namespaces/{namespace}/{kind}s/storage-proximity")
    return dig(found, "metadata", "labels") if found else None
