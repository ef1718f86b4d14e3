"""The chart's values, as far as `doctor` needs them to foresee an install."""

from collections.abc import Mapping, Sequence
from typing import Any

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from agent.config.load import ConfigError, not_plain_text
from agent.rules.inputs import Effect
from probes.text import UnreadableFile, read_bytes


class ValuesSection(BaseModel):
    """One section of the chart's values. Unknown keys are left to Helm, and null means the default."""

    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_the_default(cls, raw: Any) -> Any:
        return {k: v for k, v in raw.items() if v is not None} if isinstance(raw, dict) else raw


class ImageValues(ValuesSection):
    """`image`: where our image is."""

    repository: str = ""
    tag: str = ""
    pull_policy: str = ""


class PlacementValues(ValuesSection):
    """`rook.placement`: where the probe pool goes when there is no tenants' pool to copy."""

    failure_domain: str = ""
    crush_root: str = ""
    device_class: str = ""
    replicas: int = 0


class RookValues(ValuesSection):
    """`rook`: whether Rook makes the probe pool and the keys, and how."""

    enabled: bool = True
    tenant_pool: str = ""
    placement: PlacementValues = Field(default_factory=PlacementValues)
    key_type: str = ""


class ExternalValues(ValuesSection):
    """`external`: the monitors and keys of a Ceph that Rook does not manage."""

    monitors: list[str] = []
    secret_name: str = ""
    prepare_user: str = "storage-proximity-prepare"
    prepare_secret_name: str = ""


class Switch(ValuesSection):
    """A section with an `enabled` key, which is None where the preset decides."""

    enabled: bool | None = None


class MonitoringValues(Switch):
    """`monitoring`: the PodMonitor and the alerts."""

    labels: dict[str, str] = {}


class GpuValues(ValuesSection):
    """`gpu`: whether GPU nodes are kept for GPU pods."""

    reserve: bool = False


class Values(ValuesSection):
    """The chart's values."""

    image: ImageValues = Field(default_factory=ImageValues)
    image_pull_secrets: list[str] = []
    identity_secret_name: str = ""
    external: ExternalValues = Field(default_factory=ExternalValues)
    preset: str = ""
    config: dict[str, Any] = {}
    rook: RookValues = Field(default_factory=RookValues)
    admission: Switch = Field(default_factory=Switch)
    reserve: str = "0"
    reserve_max: str = "0"
    gpu: GpuValues = Field(default_factory=GpuValues)
    monitoring: MonitoringValues = Field(default_factory=MonitoringValues)

    @property
    def reserve_effect(self) -> Effect:
        """The hardest that its taint gets. The chart decides the same (sp.softReserve)."""
        if all(size in ("0", "0%") for size in (self.reserve, self.reserve_max)):
            return Effect.NONE
        return Effect.SOFT if self.preset.lower() == "akash" else Effect.HARD


def merged(base: Mapping[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in extra.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both else value
    return result


def load(paths: Sequence[str]) -> Values:
    """As in Helm, a later file overrides an earlier one."""
    document: dict[str, Any] = {}
    for path in paths:
        try:
            data = read_bytes(path)
            for each in yaml.safe_load_all(data):
                document = merged(document, each or {})
        except UnreadableFile as error:
            raise ConfigError(f"{error}; pass --values the file that you give Helm") from None
        except yaml.reader.ReaderError as error:
            raise ConfigError(not_plain_text(path, data, error)) from None
        except (yaml.YAMLError, AttributeError, ValueError, RecursionError) as error:
            mark = getattr(error, "problem_mark", None)
            where = f"{path}:{mark.line + 1}" if mark else path
            raise ConfigError(
                f"{where}: not YAML with `key: value` lines; check quotes and indentation"
            ) from None
    try:
        return Values.model_validate(document)
    except ValidationError as error:
        key = ".".join(map(str, error.errors()[0]["loc"]))
        raise ConfigError(f"the value of {key} is of the wrong kind; see the chart's values.yaml") from None
