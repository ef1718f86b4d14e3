"""A pod's controller, in the form in which a rescue's record stores it."""

from typing import NamedTuple


class Owner(NamedTuple):
    """The object that controls a pod, such as a StatefulSet. It is stored as a list of its fields."""

    kind: str
    name: str
    uid: str
    api_version: str = "apps/v1"
