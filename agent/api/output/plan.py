"""What `plan` and its subcommands report."""

from collections.abc import Sequence
from dataclasses import dataclass

from agent.api.output.document import Document
from agent.rules.nearness import Tier


@dataclass(frozen=True)
class VmMove:
    """One VM's migration, with the hypervisor's own command for it if that is known."""

    node: str
    from_: str | None
    to: str
    command: str | None


@dataclass(frozen=True)
class ForeseenTier:
    """A node's tier for one pool before and after the moves, and what that forecast rests on."""

    node: str
    pool: str
    from_: Tier | None
    to: Tier | None
    basis: str
    why: str


@dataclass(frozen=True)
class ForeseenStranding:
    """A storage pod that the moves would leave far from its storage."""

    pod: str
    node: str
    certain: bool
    rescue_to: str | None
    obstacle: str | None  # What would keep a rescue from taking it.


@dataclass(frozen=True)
class PlanDocument(Document):
    """Some moves, and what would follow from them."""

    warnings: Sequence[str]  # The moves would let the loss of one hypervisor stop I/O.
    moves: Sequence[VmMove]  # In the order that hurts least.
    tiers: Sequence[ForeseenTier]
    stranded: Sequence[ForeseenStranding]
    cure: Sequence[VmMove] | None  # None if no moves are known to cure every stranded pod.
    notes: Sequence[str]


@dataclass(frozen=True)
class HypervisorRule:
    """One placement rule for the hypervisors, with their own commands for it if those are known."""

    name: str
    kind: str  # "apart" for VMs that must not meet, or "hosts" for VMs that prefer some hypervisors.
    nodes: Sequence[str]
    hypervisors: Sequence[str]
    why: str
    commands: Sequence[str]


@dataclass(frozen=True)
class RulesDocument(Document):
    """What `plan rules` reports."""

    warnings: Sequence[str]
    rules: Sequence[HypervisorRule]
    notes: Sequence[str]
