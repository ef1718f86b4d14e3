"""The base of every format that we store as JSON in an annotation.

Releases read each other's annotations during an upgrade. So add fields with defaults, and never rename or
retype one. Where a stored value has changed its meaning, add a step to migrations.py.
"""

from typing import Self

from pydantic import (
    BaseModel,
    ConfigDict,
    ValidationError,
)
from pydantic.alias_generators import to_camel

MAX_ANNOTATION_SIZE = 128 << 10  # of an annotation; half of what Kubernetes allows all of an object's
STORED = "stored"  # The validation context for text that some release wrote, as opposed to what we build.


class Stored(BaseModel):
    """A stored document, or a part of one. Its keys are in camel case, and it cannot be changed."""

    model_config = ConfigDict(
        alias_generator=to_camel, populate_by_name=True, frozen=True, defer_build=True, allow_inf_nan=False
    )

    @classmethod
    def parse(cls, text: str | None) -> Self | None:
        """None for what is absent or unreadable: one node's bad annotation must not stop another's agent."""
        try:
            return (
                cls.model_validate_json(text, context=STORED)
                if text and len(text) <= MAX_ANNOTATION_SIZE
                else None
            )
        except ValidationError:
            return None

    def text(self) -> str:
        return self.model_dump_json(by_alias=True, exclude_defaults=True)
