"""The hypervisor's own command that moves one node's VM. We only print it, and hold no right to run it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from agent.config import identity
from agent.kube.node import Node
from probes.hypervisors.source import Mover

# A hypervisor's name comes from outside, and goes into commands and addresses.
HOST_NAME = re.compile(r"[a-z0-9][a-z0-9._-]*", re.IGNORECASE)


class MigrationCommand(NamedTuple):
    """A line of shell, and the platform that it is for."""

    line: str
    mover: Mover


class Platforms:
    """Which platform runs each VM."""

    def __init__(self, nodes: Sequence[Node], chosen: str | None = None) -> None:
        movers = identity.movers()
        self._known = {
            node.name: mover
            for node in nodes
            for mover in movers[::-1]
            if mover.knows(node.machine(), node.guest)
        }
        # VMs can only move within one platform, so a VM that no source has named is on the others'.
        seen = {mover.name for mover in self._known.values()}
        name = chosen or (min(seen) if len(seen) == 1 else None)
        self._usual = next((mover for mover in movers if mover.name == name), None)

    def command(self, node: Node, target: str) -> MigrationCommand | None:
        mover = self._known.get(node.name, self._usual)
        if mover is None or not HOST_NAME.fullmatch(target):
            return None
        line = mover.command(node.machine(), node.guest, target)
        return MigrationCommand(line, mover) if line else None
