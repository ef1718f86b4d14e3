"""The chart's files that follow from the Python types: its JSON schema, and what its templates look up."""

import json
from pathlib import Path
from typing import Any, get_args, get_origin

import yaml
from pydantic import BaseModel, WithJsonSchema
from pydantic.alias_generators import to_camel
from pydantic.fields import FieldInfo

from agent.config import load, quantities
from agent.config.fields import Section
from agent.config.identity import IdentityConfig, SourceName
from agent.config.presets import PRESETS
from agent.config.schema import Config
from agent.config.values import Like, Values, ValuesSection
from lab.provider import CHART

Json = dict[str, Any]
NOTICE = "Written by `make manifests` from agent/config/. Do not edit."
# The config file takes any scalar as text, and null as the default. templates/_check.tpl checks the text.
TEXT: Json = {"type": ["string", "number", "boolean", "null"]}
NAMES: Json = {
    "type": ["array", "string", "number", "null"],
    "items": {"type": ["string", "number", "boolean"]},
}
PLAIN_TYPES: dict[object, Json] = {
    str: {"type": "string"},
    bool: {"type": "boolean"},
    bool | None: {"type": ["boolean", "null"]},
    list[str]: {"type": "array", "items": {"type": "string"}},
}
# The keys of the config file that the chart fills in itself, and so refuses under `config`.
FILLED_IN = (
    "metrics",
    "steering",
    "ceph.conf",
    "ceph.monitors",
    "ceph.monitorsFile",
    "ceph.keyring",
    "ceph.keyFile",
    "ceph.rookNamespace",
)


def _object(properties: Json, **more: object) -> Json:
    return {"type": "object", "additionalProperties": False, "properties": properties, **more}


def _is_model(kind: object, base: type[BaseModel]) -> bool:
    return isinstance(kind, type) and issubclass(kind, base)


def _of_config_section(section: type[Section], prefix: str = "") -> Json:
    fields = {field.alias or name: field for name, field in section.model_fields.items()}
    properties = {
        key: _of_config_field(field, prefix + key)
        for key, field in fields.items()
        if prefix + key not in FILLED_IN
    }
    schema = _object(properties | dict.fromkeys(section.retired_keys, TEXT))
    if required := [key for key, field in fields.items() if field.is_required()]:
        return schema | {"required": required}
    return schema | {"type": ["object", "null"]}


def _of_config_field(field: FieldInfo, key: str) -> Json:
    kind: Any = field.annotation
    if _is_model(kind, Section):
        return _of_config_section(kind, f"{key}.")
    if get_origin(kind) is not tuple:
        return PLAIN_TYPES[bool | None] if kind is bool else TEXT
    if _is_model(item := get_args(kind)[0], Section):
        return {"type": ["array", "null"], "items": _of_config_section(item, f"{key}.")}
    return NAMES


def _of_values_section(section: type[ValuesSection]) -> Json:
    return _object({field.alias or name: _of_value(field) for name, field in section.model_fields.items()})


def _of_value(field: FieldInfo) -> Json:
    kind: Any = field.annotation
    for mark in field.metadata:
        if isinstance(mark, Like):
            return _of_config_section(mark.section) | {"type": "object"}
        if isinstance(mark, WithJsonSchema) and mark.json_schema:
            return mark.json_schema
    if _is_model(kind, ValuesSection):
        return _of_values_section(kind)
    return {"type": "object"} if get_origin(kind) is dict else PLAIN_TYPES[kind]


def values_schema() -> Json:
    """The shape of the values alone. The templates check choices and quantities, so as to give the cure."""
    schema = _of_values_section(Values)
    schema["properties"]["global"] = {"type": "object"}  # Helm adds it when the chart is a subchart.
    return {"$schema": "http://json-schema.org/draft-07/schema#", "$comment": NOTICE, **schema}


def _quantities() -> dict[str, list[str]]:
    """The values that each parser reads. Those of `steering` stand at the top of the chart's values."""
    found: dict[str, list[str]] = {}
    for key, field in load.known_keys().items():
        for parser in (each.func for each in field.metadata if each.func in quantities.SHOW):
            found.setdefault(parser.__name__, []).append(f"config.{key}".removeprefix("config.steering."))
    return found


def known() -> Json:
    """What the templates must know of the presets, the identity sources and the config file."""
    needs = {name: IdentityConfig().needs(name) for name in get_args(SourceName)}
    return {
        "presets": {
            name: {to_camel(key): value for key, value in each._asdict().items()}
            for name, each in PRESETS.items()
        },
        "sources": {
            name: {"keys": list(each.keys), "hostPath": each.host_path} for name, each in needs.items()
        },
        "quantities": _quantities(),
        "defaults": {key: value for key, value in load.effective(Config()).items() if key not in FILLED_IN},
    }


def generated() -> dict[Path, str]:
    plain = json.loads(json.dumps(known()))
    return {
        CHART / "values.schema.json": json.dumps(values_schema(), indent=2) + "\n",
        CHART
        / "files"
        / "known.yaml": f"# {NOTICE}\n{yaml.safe_dump(plain, sort_keys=False, default_flow_style=None)}",
    }
