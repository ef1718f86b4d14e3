"""What `doctor` reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from agent.api.output.document import Document


@dataclass(frozen=True)
class FindingOutput:
    """One result of a check, with its cure as something to paste into a shell."""

    check: str
    level: Literal["ok", "warning", "error"]
    message: str
    cure: str


@dataclass(frozen=True)
class DoctorDocument(Document):
    """The findings, in the order in which their cures are to be pasted."""

    findings: Sequence[FindingOutput]
