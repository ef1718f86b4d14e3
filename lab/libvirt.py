"""A real libvirtd and sshd on each of the lab's hypervisors, and a guest that they can migrate."""

import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from lab import qemu
from lab.network import Hypervisor
from lab.provider import Provider
from lab.sandbox import run, wait_for

QEMU_CONF = """\
user = "root"
group = "root"
security_driver = "none"
dynamic_ownership = 0
remember_owner = 0
namespaces = []
cgroup_controllers = []
stdio_handler = "file"
"""
# libvirt rounds a guest's memory to whole MiB, which qemu.MEMORY must not be.
EMULATOR = f"""\
#!/bin/bash
set -- "${{@//:536870912/:{int(qemu.MEMORY[:-1]) * 1024}}}"
for word; do shift; case $word in 512 | size=524288k) word={qemu.MEMORY} ;; esac; set -- "$@" "$word"; done
exec qemu-system-x86_64 "$@"
"""
# In mount and PID namespaces of its own, so that it has its own /etc/libvirt, and its guests end with it.
BOOT = """\
set -e
for each in /run /var/lib /var/cache /var/log; do mount -t tmpfs lab $each; done
mkdir -p /run/sshd
mount --bind {own} /etc/libvirt
for each in hosts passwd group; do mount --bind {shared}/$each /etc/$each; done
mount --bind {shared}/ssh_config /etc/ssh/ssh_config
/usr/sbin/sshd -e -f {shared}/sshd_config
libvirtd &
wait
"""
DOMAIN = """\
<domain type='qemu'>
  <name>{name}</name><uuid>{uuid}</uuid><memory unit='MiB'>512</memory>
  <os><type>hvm</type><kernel>{kernel}</kernel><initrd>{initramfs}</initrd><cmdline>{flags}</cmdline></os>
  <features><acpi/></features>
  <devices>
    <emulator>{emulator}</emulator>
    <disk type='file'><source file='{disk}'/><target dev='vda' bus='virtio'/><readonly/></disk>
    <interface type='bridge'><source bridge='vmbr0'/><model type='virtio'/><rom enabled='no'/></interface>
    <rng model='virtio'><backend model='random'>/dev/urandom</backend></rng>
    <controller type='usb' model='none'/><memballoon model='none'/>
  </devices>
</domain>
"""


class Libvirt:
    """The hypervisors know each other by name on the management network, and trust one SSH key."""

    def __init__(self, lab: Provider, hypervisors: Sequence[Hypervisor]) -> None:
        self._lab, self._shared = lab, lab.box.dir / "libvirt"
        addresses = {each.name: f"198.19.0.{each.number}" for each in hypervisors}
        self._write_shared_files(addresses)
        self.ssh = f"ssh -n -l root -F {self._shared}/ssh_config"
        for each in hypervisors:
            port = f"mgmt{each.number}"
            each.ip(
                f"link add eth1 type veth peer name {port} netns {each.core.netns}",
                f"addr add {addresses[each.name]}/24 dev eth1",
                "link set eth1 up",
            )
            each.core.ip(f"link set {port} master mgmt up")
            own = lab.box.write(f"libvirt/{each.name}/qemu.conf", QEMU_CONF).parent
            (own / "libvirtd.conf").write_text(f'host_uuid = "{uuid.uuid4()}"\nauth_unix_rw = "none"\n')
            isolated = "unshare", "--mount-proc", "--pid", "--fork", "--kill-child"
            each.spawn(
                f"libvirt-{each.name}", *isolated, "sh", "-c", BOOT.format(own=own, shared=self._shared)
            )
        for name in addresses:
            wait_for(f"libvirtd on {name}", lambda name=name: self.virsh(name, "version"), every=0.5)  # type: ignore[misc]

    def _write_shared_files(self, addresses: Mapping[str, str]) -> None:
        key = self._shared / "key"
        aliases = "".join(f"Host {name}\n  HostName {address}\n" for name, address in addresses.items())
        files = {
            "hosts": "127.0.0.1 localhost\n" + "".join(f"{at} {name}\n" for name, at in addresses.items()),
            # A root whose shell reads nothing of this machine's, and the accounts that libvirt looks up.
            "passwd": "root:*:0:0::/run:/bin/sh\nsshd:*:101:65534::/run/sshd:/bin/false\n"
            "libvirt-qemu:*:102:102::/run:/bin/false\n",
            "group": "root:x:0:\nkvm:x:103:\nlibvirt-qemu:x:102:\n",
            "ssh_config": f"IdentityFile {key}\nUserKnownHostsFile {self._shared}/known_hosts\n"
            f"HostKeyAlias lab\nBatchMode yes\n{aliases}",
            "sshd_config": f"HostKey {key}\nAuthorizedKeysFile {key}.pub\nStrictModes no\nUsePAM no\n",
            "emulator": EMULATOR,
        }
        for name, text in files.items():
            self._lab.box.write(f"libvirt/{name}", text)
        (self._shared / "emulator").chmod(0o755)
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
        (self._shared / "known_hosts").write_text(f"lab {key.with_suffix('.pub').read_text()}")

    def virsh(self, hypervisor: str, words: str) -> str:
        return self._lab.kube.core.run(*self.ssh.split(), hypervisor, f"virsh {words}")

    def start_guest(self, name: str, hypervisor: str, disk: Path) -> None:
        """It runs the agent's image, and has a Node with its UUID."""
        lab, own_uuid = self._lab, str(uuid.uuid4())
        lab.kube.add_node(name)
        lab.kube.merge(f"/api/v1/nodes/{name}/status", {"status": {"nodeInfo": {"systemUUID": own_uuid}}})
        lab.kube.core.ip(f"addr replace {qemu.GATEWAY}/24 dev switch")
        domain = DOMAIN.format(
            name=name,
            uuid=own_uuid,
            kernel=qemu.kernel_image(),
            initramfs=qemu.initramfs(lab.box.dir / name, name, qemu.agent_files(lab, name, "lldp")),
            flags=qemu.KERNEL_FLAGS,
            emulator=self._shared / "emulator",
            disk=disk,
        )
        self.virsh(hypervisor, f"define {lab.box.write(f'{name}.xml', domain)}")
        self.virsh(hypervisor, f"start {name}")
