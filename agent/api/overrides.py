"""The annotations by which an operator overrides an agent: pins, pauses and requests to reassess."""

from typing import Literal

from agent.api.stored import Stored
from agent.api.timestamps import Moment, now
from agent.rules.nearness import Tier


class StoredOverride(Stored):
    """The annotation storage.node/pin or storage.node/pause, with its reason and its end."""

    schema_version: Literal[1]
    reason: str
    until: Moment
    tier: Tier | None = None
    pool: str = ""  # a pin without one is for every pool

    def active(self) -> bool:
        return now() < self.until


class Reassess(Stored):
    """The annotation storage.node/reassess. A new id in it makes the agent measure everything again."""

    schema_version: Literal[1]
    id: str
