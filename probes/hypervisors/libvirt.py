"""How libvirt moves a VM. A libvirt guest learns its hypervisor's name from the `lldp` or `fw-cfg` source."""

from probes.hypervisors.source import Machine, Mover, checked_uuid

GUEST = "libvirt"  # What a source reports as `Hypervisor.guest`, since the UUID says which VM it is.


def _migration_command(machine: Machine, guest: str, target: str) -> str | None:
    uuid = checked_uuid(machine)
    return uuid and f"virsh migrate --live --persistent --undefinesource {uuid} qemu+ssh://{target}/system"


MOVER = Mover(
    name="libvirt",
    knows=lambda _, guest: guest == GUEST,
    command=_migration_command,
    runs_on_source=True,
    caveat="libvirt refuses to move a VM whose disks are not shared. For such a VM, add --copy-storage-all.",
)
