"""A real QEMU guest, under software emulation, that runs the agent's image and can be live-migrated."""

import json
import lzma
import os
import re
import shutil
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lab.install import CACHE
from lab.network import CONTROL_ADDRESS, Hypervisor
from lab.provider import Provider
from lab.sandbox import LabError, Process, run, wait_for

# Under emulation, QEMU 7.2 can lose a busy guest's writes during a migration, and the guest then panics.
# A size that is no multiple of 256 KiB keeps it from its shortcut for finding dirty pages.
MEMORY = f"{(512 << 10) + 8}K"
KERNEL_FLAGS = "console=ttyS0 quiet panic=-1 mitigations=off random.trust_cpu=on"
SHELL_PORT = 7000
ADDRESS, GATEWAY = "198.18.0.200", "198.18.0.1"
MODULES = ("virtio_pci", "virtio_blk", "virtio_net", "qemu_fw_cfg", "ext4", "rbd", "aes_generic", "cbc")
# The recipe of docs/platforms.md.
FW_CFG = """printf '%-128s' "$(hostname) $(printf %s "$(hostname)" | sha256sum | cut -c1-8)" """

INIT = """\
#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs devtmpfs /dev
for module in /modules/*; do insmod $module; done
hostname {name}
ip link set lo up; ip link set eth0 up; ip addr add {address}/24 dev eth0; ip route add {api} via {gateway}
mount -o ro -t ext4 /dev/vda /root
for shared in proc sys dev; do mount --bind /$shared /root/$shared; done
mount --bind /lab /root/mnt
(/bin/busybox nc -ll -p {shell_port} -e /bin/sh &)
export PATH=/opt/storage-proximity/bin:/usr/bin:/bin
exec /bin/chroot /root /usr/bin/env storage-proximity run --node-name {name} \\
  --config /mnt/config.yaml --kubeconfig /mnt/kubeconfig
"""


def _kernel() -> Path:
    """Debian's cloud kernel, unpacked rather than installed."""
    root = CACHE / "kernel"
    if not (root / "done").exists():
        shutil.rmtree(root, ignore_errors=True)
        root.mkdir(parents=True)
        fetch = 'cd "$0" && apt-get -qq download "$1" && dpkg -x ./*.deb . && rm ./*.deb'
        for last_try in (False, True):
            try:
                depends = run("apt-cache", "depends", "linux-image-cloud-amd64")
                run(
                    "sh",
                    "-c",
                    fetch,
                    root,
                    re.findall(r"Depends: (\S+)", depends)[0],
                    env=os.environ,
                    timeout=600,
                )
                break
            except LabError:
                if last_try:
                    raise
                run("apt-get", "update", "-qq", env=os.environ)  # the package lists may be old
        if not (root / "lib").exists():  # as from Debian 13, which also compresses its modules
            (root / "lib").symlink_to("usr/lib")
        run("depmod", "-b", root, next((root / "lib/modules").iterdir()).name)
        (root / "done").touch()
    return root


def kernel_image() -> Path:
    return next((_kernel() / "boot").glob("vmlinuz-*"))


def agent_files(lab: Provider, name: str, source: str) -> dict[str, str]:
    """What a guest's agent needs in /mnt. An emulated CPU is slow, so the thresholds are too."""
    config = {
        "ceph": {"monitors": [lab.ceph.monitor], "keyring": "/mnt/keyring"},
        "identity": {"sources": [source]},
        "thresholds": {"minThroughput": "20Mbit/s", "maxLatency": "100ms"},
    }
    return {
        "config.yaml": json.dumps(config),
        "kubeconfig": lab.credentials(name).read_text().replace(str(lab.kube.cert), "/mnt/cert"),
        "cert": lab.kube.cert.read_text(),
        "keyring": lab.keyring.read_text(),
    }


def initramfs(directory: Path, name: str, files: Mapping[str, str]) -> Path:
    kernel = _kernel()
    version = next((kernel / "lib/modules").iterdir()).name
    for each in ("bin", "dev", "lab", "modules", "proc", "root", "sys"):
        (directory / each).mkdir(parents=True)
    shutil.copy("/bin/busybox", directory / "bin")
    needed = run("modprobe", "-d", kernel, "-S", version, "--show-depends", "-a", *MODULES)
    for number, module in enumerate(dict.fromkeys(re.findall(r"insmod (\S+)", needed))):
        code = Path(module).read_bytes()
        unpacked = lzma.decompress(code) if module.endswith(".xz") else code
        (directory / "modules" / f"{number:02}.ko").write_bytes(unpacked)
    for filename, text in files.items():
        (directory / "lab" / filename).write_text(text)
    (directory / "init").write_text(
        INIT.format(name=name, address=ADDRESS, api=CONTROL_ADDRESS, gateway=GATEWAY, shell_port=SHELL_PORT)
    )
    (directory / "init").chmod(0o755)
    archive = directory.with_suffix(".cpio")
    run("sh", "-c", 'cd "$0" && find . | cpio --quiet -o -H newc > "$1"', directory, archive)
    return archive


class Guest:
    """`files` appear in /mnt, and must include config.yaml and kubeconfig."""

    def __init__(self, name: str, hypervisor: Hypervisor, disk: Path, files: Mapping[str, str]) -> None:
        self._name, self._disk, self._box, self._starts = name, disk, hypervisor.box, 0
        self._initramfs = initramfs(self._box.dir / name, name, files)
        self._core = hypervisor.core
        hypervisor.core.ip(f"addr replace {GATEWAY}/24 dev switch")
        self.process, self._monitor = self._start(hypervisor)

    def _start(self, hypervisor: Hypervisor, *flags: str) -> tuple[Process, Path]:
        self._starts += 1
        monitor = self._box.dir / f"{self._name}-{self._starts}.qmp"
        entry = self._box.write(f"fw-cfg-{hypervisor.name}", hypervisor.run("sh", "-c", FW_CFG))
        plug = self._box.write("plug.sh", '#!/bin/sh\nip link set "$1" master vmbr0 up\n')
        plug.chmod(0o755)
        process = hypervisor.spawn(
            self._name, "qemu-system-x86_64", "-accel", "tcg", "-m", MEMORY, "-nodefaults",
            "-display", "none", "-no-reboot", "-serial", "stdio",
            "-qmp", f"unix:{monitor},server=on,wait=off",
            "-kernel", kernel_image(), "-initrd", self._initramfs,
            "-append", KERNEL_FLAGS,
            "-drive", f"file={self._disk},format=raw,if=virtio,readonly=on", "-device", "virtio-rng-pci",
            "-netdev", f"tap,id=net,ifname=tap200i0,script={plug},downscript=no",
            "-device", "virtio-net-pci,netdev=net,romfile=,mac=52:54:00:00:02:00",
            "-fw_cfg", f"name=opt/storage.node/hypervisor,file={entry}", *flags,
        )  # fmt: skip
        wait_for("QEMU", monitor.exists)
        return process, monitor

    def run(self, script: str) -> str:
        """In the guest's own shell, outside the agent's image."""
        with self._core.entered(), socket.create_connection((ADDRESS, SHELL_PORT), 120) as shell:
            shell.sendall(f"(set -e\n{script}\n) 2>&1; echo $?; exit\n".encode())
            output, _, status = shell.makefile().read().rstrip().rpartition("\n")
        if status != "0":
            raise LabError(f"the guest's script exited {status}: {output}")
        return output

    def migrate(self, hypervisor: Hypervisor) -> None:
        """Returns when the guest has resumed on `hypervisor`."""
        channel = self._box.dir / f"{self._name}-{self._starts}.migration"
        process, monitor = self._start(hypervisor, "-incoming", f"unix:{channel}")
        wait_for("the destination", channel.exists)
        _qmp(self._monitor, "migrate-set-parameters", **{"max-bandwidth": 10**10, "downtime-limit": 1000})
        _qmp(self._monitor, "migrate", uri=f"unix:{channel}")
        wait_for("the guest to resume", lambda: _qmp(monitor, "query-status")["running"], every=0.02)
        self.process.kill()
        self.process, self._monitor = process, monitor


def _qmp(monitor: Path, command: str, **arguments: object) -> Any:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(60)
        connection.connect(str(monitor))
        lines = connection.makefile()
        for request in ({"execute": "qmp_capabilities"}, {"execute": command, "arguments": arguments}):
            connection.sendall(json.dumps(request).encode())
            reply = next(r for r in map(json.loads, lines) if "return" in r or "error" in r)
            if "error" in reply:
                raise LabError(f"QEMU refused {command}: {reply['error']}")
        return reply["return"]
