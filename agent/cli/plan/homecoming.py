"""Which VMs left a hypervisor when it was last emptied, by the nodes' own histories. Pure."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise

from agent.api.history import History
from agent.cli.shared.moves import Migration, migrations
from agent.kube.node import Node
from probes.hypervisors.names import same_host

# Departures belong to one evacuation if they are no further apart. Copying a VM's disks can take hours.
SAME_EVACUATION = timedelta(hours=6)


def departures(nodes: Sequence[Node], hypervisor: str, since: datetime | None = None) -> list[Migration]:
    """The latest run of departures, or all since a time. Some of those VMs may be back already."""
    every = (
        move
        for node in nodes
        for move in migrations(node.name, History.of(node.name, node.annotations).pools.get(node.pool, ()))
    )
    left = sorted(move for move in every if same_host(move.source, hypervisor))
    if since is None:
        gaps = (later.at for earlier, later in pairwise(left) if later.at - earlier.at > SAME_EVACUATION)
        since = max(gaps, default=None)
    return [move for move in left if since is None or move.at >= since]
