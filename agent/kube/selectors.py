"""Label selectors, node selector terms and tolerations, with the meaning that the scheduler gives them."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from agent.kube.api import Json

Labels = Mapping[str, str]
NODE_NAME = "metadata.name"


class Requirement(NamedTuple):
    """One test of one label, as in a selector's matchExpressions."""

    key: str
    operator: str
    values: tuple[str, ...] = ()

    @classmethod
    def of(cls, raw: Json) -> "Requirement":
        return cls(raw["key"], raw["operator"], tuple(raw.get("values") or ()))

    def raw(self) -> Json:
        values = {"values": list(self.values)} if self.values else {}
        return {"key": self.key, "operator": self.operator, **values}

    def holds(self, value: str | None) -> bool:
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        numbers = [int(each) for each in (value, *self.values) if each and re.fullmatch(r"-?[0-9]+", each)]
        if len(numbers) != 2:
            return False
        return {"Gt": numbers[0] > numbers[1], "Lt": numbers[0] < numbers[1]}.get(self.operator, False)


Selector = tuple[Requirement, ...]
NOTHING: Selector = (Requirement("", "In"),)


def of_labels(labels: Labels) -> Selector:
    return tuple(Requirement(key, "In", (value,)) for key, value in labels.items())


def of_raw(raw: Json | None) -> Selector:
    """An empty selector takes everything, and an absent one nothing."""
    if raw is None:
        return NOTHING
    return (*of_labels(raw.get("matchLabels") or {}), *map(Requirement.of, raw.get("matchExpressions") or ()))


def of_text(text: str) -> Selector:
    """From the form of steering.storagePods: key=value,otherKey."""
    tests = (part.partition("=") for part in text.split(","))
    return tuple(
        Requirement(key, "In", (value,)) if value else Requirement(key, "Exists") for key, _, value in tests
    )


def matches(selector: Selector, labels: Labels) -> bool:
    return all(each.holds(labels.get(each.key)) for each in selector)


def lacking(selector: Selector, labels: Labels) -> dict[str, str] | None:
    """The labels to add for a match. None if adding cannot do it."""
    unmet = (each for each in selector if not each.holds(labels.get(each.key)))
    added = {each.key: next(iter(each.values), "true") for each in unmet}
    return added if matches(selector, {**added, **labels}) else None


class NodeTerm(NamedTuple):
    """One term of a node affinity. A node must pass all its tests."""

    labels: Selector
    fields: Selector = ()


NodeTerms = tuple[NodeTerm, ...]  # any one will do, and with none any node does


def node_terms(required: Json | None) -> NodeTerms:
    terms = (
        NodeTerm(
            *(tuple(map(Requirement.of, term.get(k) or ())) for k in ("matchExpressions", "matchFields"))
        )
        for term in (required or {}).get("nodeSelectorTerms") or ()
    )
    return tuple(term if any(term) else NodeTerm(NOTHING) for term in terms)


def admits(terms: NodeTerms, name: str, labels: Labels) -> bool:
    return not terms or any(matches(t.labels, labels) and matches(t.fields, {NODE_NAME: name}) for t in terms)


class Toleration(NamedTuple):
    """One of a pod's tolerations."""

    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    @classmethod
    def of(cls, raw: Json) -> "Toleration":
        return cls(**{name: raw[name] for name in cls._fields if raw.get(name)})


def tolerates(tolerations: Iterable[Toleration], key: str, value: str, effect: str) -> bool:
    return any(
        each.effect in ("", effect)
        and each.key in ("", key)
        and (each.operator == "Exists" or (each.operator, each.value) == ("Equal", value))
        for each in tolerations
    )
