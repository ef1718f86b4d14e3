"""Which VMs left a hypervisor when it was last emptied, by the nodes' own histories. Pure."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import pairwise

from agent.api.history import History
from agent.cli.shared.moves import Migration, migrations
from agent.kube.node import Node
from probes.hypervisors.names import same_host

# Departures belong to one evacuation if they are no further apart. Copying a VM's disks can take hours.
SAME_EVACUATION = timedelta(hours=6)
# A VM that has been on a hypervisor for longer belongs there.
LONGEST_VISIT = timedelta(days=3)


def _without_returns(moves: Iterable[Migration]) -> Iterator[Migration]:
    """A VM that only goes back to where it came from, as after another host's maintenance, is home again."""
    trip: list[Migration] = []
    for move in moves:
        trip = [each for each in trip if move.at - each.at < LONGEST_VISIT]
        left_from = [number for number, each in enumerate(trip) if same_host(each.source, move.target)]
        if left_from:
            del trip[left_from[0] :]
        else:
            trip.append(move)
            yield move


def departures(nodes: Sequence[Node], hypervisor: str, since: datetime | None = None) -> list[Migration]:
    """The latest run of departures, or all since a time. Some of those VMs may be back already."""
    left = []
    for node in nodes:
        moves = migrations(node.name, History.of(node.name, node.annotations).pools.get(node.pool, ()))
        chosen = _without_returns(moves) if since is None else moves
        left += [move for move in chosen if same_host(move.source, hypervisor)]
    left.sort()
    if since is None:
        gaps = (later.at for earlier, later in pairwise(left) if later.at - earlier.at > SAME_EVACUATION)
        since = max(gaps, default=None)
    return [move for move in left if since is None or move.at >= since]
