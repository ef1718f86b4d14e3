"""How a command's document becomes JSON. The names of its fields, in camel case, are public."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from datetime import datetime

from pydantic.alias_generators import to_camel

from agent.api import timestamps

# As a field's metadata: the key is left out while its list is empty.
ONLY_IF_ANY = {"only_if_any": True}


@dataclass(frozen=True)
class Document:
    """All that one run of a command reports. Add fields freely, and never rename or retype one."""

    schema_version: int = field(default=1, init=False)


def as_data(part: object) -> object:
    """Plain lists, dicts and scalars. A field named after a Python keyword ends in `_`, which is dropped."""
    if is_dataclass(part):
        values = ((each, getattr(part, each.name)) for each in fields(part))
        return {
            to_camel(each.name.rstrip("_")): as_data(value)
            for each, value in values
            if value or each.metadata != ONLY_IF_ANY
        }
    if isinstance(part, Mapping):
        return {key: as_data(value) for key, value in part.items()}
    if isinstance(part, list | tuple):
        return [as_data(each) for each in part]
    return timestamps.stamp(part) if isinstance(part, datetime) else part
