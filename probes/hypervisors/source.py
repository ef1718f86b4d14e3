"""The interface that every identity source implements, and how a platform says that its VMs are moved."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from probes.hypervisors import names
from probes.results import Hypervisor
from probes.text import printable


class NoAnswer(Exception):
    """The source cannot name the hypervisor now. The message says why, and never holds a secret."""


class Ambiguous(NoAnswer):
    """The source names two hypervisors at once."""


@dataclass(frozen=True)
class Machine:
    """What is known of this VM, for the sources that must find it in an inventory."""

    name: str
    uuid: str = ""
    provider_id: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Mover:
    """How one platform live-migrates a VM. The functions take the VM and its `Hypervisor.guest`."""

    name: str
    knows: Callable[[Machine, str], bool]  # Whether the VM is known to run on this platform.
    command: Callable[[Machine, str, str], str | None]  # A line of shell that moves it to a hypervisor.
    runs_on_source: bool  # Otherwise that line runs on the operator's machine.
    caveat: str


def checked_uuid(machine: Machine) -> str | None:
    """The system UUID, unless it holds anything that a shell would not take as it is."""
    return machine.uuid if re.fullmatch(r"[0-9a-fA-F][0-9a-fA-F-]+", machine.uuid) else None


class Source(ABC):
    """One way for a VM to learn the name of its hypervisor."""

    period = 1.0  # seconds between looks
    max_period = 30.0  # what the period backs off to while there is no answer
    remote = False  # each look is a request to someone else's server

    @abstractmethod
    def look(self, machine: Machine) -> Hypervisor:
        """The hypervisor now. May block for a bounded time. Raises NoAnswer."""

    def link_changed(self) -> None:  # noqa: B027 (most sources keep nothing that a move outdates)
        """A NIC reported a change, so the VM may have moved. Called from another thread."""


def named(name: str, chassis: str | None = None, guest: str = "") -> Hypervisor:
    if names.is_nameless(name):
        raise NoAnswer(f'"{printable(name, 60)}" could be any host; give each hypervisor a name of its own')
    if len(name) > 255 or not name.strip().isprintable():
        raise NoAnswer(f'"{printable(name, 60)}" is not a host name')
    return Hypervisor(names.normal(name), chassis, guest)
