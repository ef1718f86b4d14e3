"""A QEMU fw_cfg entry that each hypervisor fills from a file of its own.

The guest's driver caches the entry's size and slot at boot, so after a migration a longer value is cut, a
shorter one padded, and a moved one can be another entry's bytes. Hence a fixed length and a checksum:
the name, a space and the first eight hex digits of the name's SHA-256, padded with spaces to 128 bytes.
"""

import hashlib

from probes.hypervisors.source import Machine, NoAnswer, Source, named
from probes.results import Hypervisor

LENGTH = 128


def parse(data: bytes) -> Hypervisor:
    name, _, checksum = data.rstrip(b" ").rpartition(b" ")
    if len(data) != LENGTH or hashlib.sha256(name).hexdigest()[:8].encode() != checksum:
        raise NoAnswer("the entry is cut short or is not ours; write it as docs/platforms.md shows")
    return named(name.decode(errors="replace"))


class FwCfg(Source):
    """The `fw-cfg` source, for QEMU and libvirt."""

    period = 2.0  # each byte read costs an exit to the hypervisor, and a link event prompts a look anyway

    def __init__(self, path: str) -> None:
        self._path = path

    def look(self, machine: Machine) -> Hypervisor:
        try:
            with open(self._path, "rb", buffering=0) as entry:
                return parse(entry.read(LENGTH + 1))
        except OSError as error:
            raise NoAnswer(
                f"no entry ({error.strerror}); it needs the qemu_fw_cfg module and root"
            ) from error
