"""Is this node near its storage? The agent, `steer` and the commands all ask here.

Near and far are not opposites. A node with no tier, or with a fault that has earned nothing yet, is neither:
no tenant is sent to it, and none is moved off it.
"""

from enum import StrEnum
from typing import NamedTuple


class Tier(StrEnum):
    """How near a node is to storage, the nearest first. docs/tiers.md defines each."""

    ENABLED = "enabled"
    LOCAL = "local"
    NETWORK = "network"
    REMOTE = "remote"


class Nearness(NamedTuple):
    """What decides whether a node is a place for the tenants of one pool."""

    tier: Tier | None
    degraded: bool = False  # Some path to an OSD host has a fault.
    earned_taint: bool = False  # A witness has confirmed that fault, and it is not others' traffic.
    is_current: bool = True  # The node is Ready, its agent reports, and it has not moved since its verdict.

    @property
    def is_near(self) -> bool:
        """By its last verdict, however old that is."""
        return self.tier not in (None, Tier.REMOTE) and not self.degraded

    @property
    def is_well(self) -> bool:
        """It has a current verdict with no fault, near or far."""
        return self.tier is not None and self.is_current and not self.degraded

    @property
    def is_surely_near(self) -> bool:
        """A tenant may be moved to it, or promised room on it."""
        return self.is_near and self.is_well

    @property
    def is_far(self) -> bool:
        """Its tenants are stranded, and it may be closed to new ones. A storage node never is."""
        return self.tier is Tier.REMOTE or (self.earned_taint and self.tier is not Tier.ENABLED)
