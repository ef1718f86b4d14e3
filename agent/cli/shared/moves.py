"""The migrations that the nodes' histories show."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from agent.api.history import Entry
from probes.hypervisors.names import same_host


class Migration(NamedTuple):
    """One VM's move from one hypervisor to another."""

    at: datetime
    node: str
    source: str
    target: str


def migrations(node: str, entries: Sequence[Entry]) -> Iterator[Migration]:
    """The oldest first. While a node knows no hypervisor, it counts as being on its last."""
    last = ""
    for entry in entries:
        if last and entry.hypervisor and not same_host(last, entry.hypervisor):
            yield Migration(entry.settled or entry.at, node, last, entry.hypervisor)
        last = entry.hypervisor or last
