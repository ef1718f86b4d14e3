"""A file with one line, the hypervisor's name, that something outside keeps current."""

from probes.hypervisors.source import Machine, NoAnswer, Source, named
from probes.results import Hypervisor
from probes.text import UnreadableFile, read_text


class File(Source):
    """The `file` source."""

    max_period = 2.0

    def __init__(self, path: str) -> None:
        self._path = path

    def look(self, machine: Machine) -> Hypervisor:
        try:
            lines = [line.strip() for line in read_text(self._path).splitlines()]
        except UnreadableFile as error:
            raise NoAnswer(str(error)) from error
        names = [line for line in lines if line and not line.startswith("#")]
        if len(names) != 1:
            raise NoAnswer(f"{self._path} has {len(names)} lines; it must hold just the hypervisor's name")
        return named(names[0])
