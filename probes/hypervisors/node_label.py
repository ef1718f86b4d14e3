"""A label on the machine that a cloud controller refreshes after a migration."""

from probes.hypervisors.source import Machine, NoAnswer, Source, named
from probes.results import Hypervisor


class NodeLabel(Source):
    """The `node-label` source."""

    max_period = 1.0

    def __init__(self, label: str) -> None:
        self._label = label

    def look(self, machine: Machine) -> Hypervisor:
        if self._label not in machine.labels:
            raise NoAnswer(f"the node has no label {self._label}; check the cloud controller")
        return named(machine.labels[self._label])
