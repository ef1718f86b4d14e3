"""Why a node's tier changed, and why its volumes were far or slow. Pure.

The cause of a node's change is often in another node's history: that of a storage VM which moved.
"""

from collections.abc import Sequence
from datetime import timedelta
from functools import cached_property

from agent.api.history import GAP, IO_BLOCKED, SLOW_LINK, Entry, Experience, History
from agent.cli.shared.moves import Migration, migrations
from agent.kube.node import Node
from agent.rules.inputs import Symptom
from agent.rules.nearness import Tier
from probes.results import Cause

# A tier follows a move within five minutes at worst. The two times come from two nodes' clocks.
FOLLOWS_WITHIN, CLOCKS_DIFFER = timedelta(minutes=10), timedelta(minutes=1)
# The faults that a tenant can feel. Any other is only a failure of our probes.
TROUBLES: dict[str, str] = {
    Symptom.UNREACHABLE: "The network to storage was cut.",
    Symptom.PACKET_LOSS: "The network to storage lost packets.",
    Symptom.MTU_BLACK_HOLE: "The network to storage dropped large packets.",
    Symptom.HIGH_LATENCY: "The network to storage had long delays.",
    Symptom.LOW_THROUGHPUT: "The network to storage was slow or full.",
    IO_BLOCKED: "So many storage disks were down that reads and writes were blocked.",
    Cause.OSD_FROZEN: "A storage disk did not answer.",
    Cause.OSD_SLOW: "Storage itself answered slowly.",
    SLOW_LINK: "The link between two storage servers was slow.",
}


def troubles(entry: Entry) -> list[str]:
    """Those that a tenant can feel, the gravest first."""
    return [each for each in TROUBLES if each == entry.storage or each in entry.faults]


class Past:
    """Every node's history. With `for_tenant`, its sentences name no node and no hypervisor."""

    def __init__(self, nodes: Sequence[Node], for_tenant: bool = False) -> None:
        self.nodes, self.for_tenant = nodes, for_tenant
        self._pools = {node.name: History.of(node.name, node.annotations).pools for node in nodes}

    def entries(self, node: str, pools: Sequence[str] = ()) -> dict[str, Sequence[Entry]]:
        """For each of those pools, or with none for every pool."""
        return {pool: each for pool, each in self._pools[node].items() if not pools or pool in pools}

    @cached_property
    def _storage_moves(self) -> list[tuple[str, Migration]]:
        return [
            (pool, move)
            for node, pools in self._pools.items()
            for pool, entries in pools.items()
            if any(each.tier == Tier.ENABLED for each in entries)
            for move in migrations(node, entries)
        ]

    def move_behind(self, node: str, pool: str, entry: Entry) -> Migration | None:
        """The move, the node's own or a storage VM's, that came just before this entry."""
        at = entry.settled or entry.at
        own = (each for each in migrations(node, self._pools[node][pool]) if each.at <= at)
        of_storage = (move for each, move in self._storage_moves if each == pool and move.node != node)
        recent = [
            each for each in (*own, *of_storage) if at - FOLLOWS_WITHIN <= each.at <= at + CLOCKS_DIFFER
        ]
        return min(recent, key=lambda each: abs(at - each.at), default=None)

    def told(self, move: Migration, node: str) -> str:
        if self.for_tenant:
            what = "The server that ran the pod" if move.node == node else "The storage server"
            return f"{what} was moved to another host."
        what = move.node if move.node == node else f"Storage VM {move.node}"
        return f"{what} moved from {move.source} to {move.target}."

    def cause(self, node: str, pool: str, index: int) -> str:
        """Why the node was not near and well during that entry, or nothing if it was."""
        entry = self._pools[node][pool][index]
        if entry.experience is Experience.NEAR:
            return ""
        if entry.experience is Experience.UNKNOWN:
            return "Nothing was reported." if GAP in entry.faults else "The distance was being measured."
        if entry.tier == Tier.REMOTE and entry.storage != IO_BLOCKED:
            return self._why_remote(node, pool, index)
        if entry.storage == IO_BLOCKED:
            return TROUBLES[IO_BLOCKED]
        return next((TROUBLES[each] for each in troubles(entry)), "Storage was slow.")

    def _why_remote(self, node: str, pool: str, index: int) -> str:
        entries = self._pools[node][pool]
        earlier_tiers = [number for number in range(index) if entries[number].tier not in ("", Tier.REMOTE)]
        start = earlier_tiers[-1] + 1 if earlier_tiers else 0
        first = next(each for each in entries[start : index + 1] if each.tier == Tier.REMOTE)
        if first.held == "pinned":
            return "The operator had marked the server as far from storage."
        if move := self.move_behind(node, pool, first):
            return self.told(move, node)
        if not earlier_tiers:
            return f"{'The server' if self.for_tenant else node} was behind a slow network from the start."
        return "The network to storage measured slow, and no move is on record."
