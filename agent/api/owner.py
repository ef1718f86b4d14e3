"""A pod's controller, in the form in which a rescue's record stores it."""

from typing import NamedTuple


class Owner(NamedTuple):
    kind: str
    name: str
    uid: str
    api_version: str = "apps/v1"
