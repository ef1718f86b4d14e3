"""The kinds of field that the config file's sections are made of."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel


def quantity(parse: Callable[[object], float], default: str) -> Any:
    """A field that is written with a unit and held in base units."""
    field = Field(default, validate_default=True)
    field.metadata.append(BeforeValidator(parse))
    return field


def as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def in_any_case(choices: Iterable[str]) -> BeforeValidator:
    spellings = {choice.lower(): choice for choice in choices}
    return BeforeValidator(
        lambda value: spellings.get(value.lower(), value) if isinstance(value, str) else value
    )


Names = Annotated[tuple[str, ...], BeforeValidator(as_list)]


class Section(BaseModel):
    """One section of the config file. Its keys are in camel case, and an unknown key is an error."""

    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", frozen=True, defer_build=True)
    # Keys of an earlier release that a migration removes, so that Helm must still let them through.
    retired_keys: ClassVar[tuple[str, ...]] = ()
