"""How libvirt moves a VM. A libvirt guest learns its hypervisor's name from the `lldp` or `fw-cfg` source."""

import re

from probes.hypervisors.source import Machine

GUEST = "libvirt"  # What a source reports as `Hypervisor.guest`, since the UUID says which VM it is.


def migration_command(machine: Machine, guest: str, target: str) -> list[str] | None:
    if guest != GUEST or not re.fullmatch(r"[0-9a-fA-F][0-9a-fA-F-]+", machine.uuid):
        return None
    flags = ["--live", "--persistent", "--undefinesource"]
    return ["virsh", "migrate", *flags, machine.uuid, f"qemu+ssh://{target}/system"]
