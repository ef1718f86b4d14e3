"""The storage pods that have run on a node, in the annotation storage.node/stays.

By these a tenant's history reaches back past a restart. 0.2.0 noted only the pods that were stranded.
"""

from collections.abc import Mapping
from typing import Literal

from agent.api import keys
from agent.api.stored import Stored
from agent.api.timestamps import Moment


class Stay(Stored):
    """The time that one storage pod spent on a node, or that several did which replaced each other."""

    pod: str  # its namespace and name
    uid: str
    since: Moment
    until: Moment | None = None
    owner: str = ""  # the uid of a controller that gives each replacement a new name
    pools: tuple[str, ...] = ()
    claims: tuple[str, ...] = ()  # Their names, in the pod's namespace.
    restarts: int = 0  # How many earlier pods it also stands for.

    @property
    def namespace(self) -> str:
        return self.pod.partition("/")[0]


class Stays(Stored):
    """The whole annotation. It names its node, since annotations get copied."""

    schema_version: Literal[1]
    node: str
    stays: tuple[Stay, ...] = ()

    @classmethod
    def on(cls, node: str, annotations: Mapping[str, str]) -> tuple[Stay, ...]:
        """The stays in a Node's annotations, unless those were copied from another Node."""
        saved = cls.parse(annotations.get(keys.STAYS))
        return saved.stays if saved and saved.node == node else ()
