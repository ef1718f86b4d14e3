"""Install the programs that the lab runs: `python -m lab.install demo|test`."""

import asyncio
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

REPO = Path(__file__).resolve().parent.parent
CACHE = REPO / ".cache"
TOOLS = CACHE / "tools"

DEMO_PACKAGES = [
    "ca-certificates", "ceph-common", "ceph-mon", "ceph-osd", "etcd-server", "fio", "iproute2", "lldpd",
    "nftables", "openssl", "procps", "python3-rados", "python3-rbd",
]  # fmt: skip
TEST_PACKAGES = [
    *DEMO_PACKAGES, "bc", "curl", "jq",
    "buildah", "busybox-static", "ceph-mgr", "containerd", "containernetworking-plugins",
    "cpio", "e2fsprogs", "git", "golang-github-vmware-govmomi-dev", "golang-go", "iperf3", "iputils-ping",
    "kmod", "libvirt-clients", "libvirt-daemon", "libvirt-daemon-driver-qemu", "mmdebstrap", "netavark",
    "openssh-server", "prometheus", "prometheus-blackbox-exporter", "qemu-system-x86", "runc",
]  # fmt: skip
CONDA_PACKAGES = [
    "kubernetes-server 1.34.*", "kubernetes-client 1.34.*", "kubernetes-helm 4.*", "actionlint", "shellcheck",
]  # fmt: skip
# Programs that a machine may already have from a rival package, which apt would otherwise remove.
RIVALS = {"containerd": "containerd.io", "runc": "containerd.io"}


def _installed(package: str) -> bool:
    query = subprocess.run(["dpkg-query", "-W", "-f=${Status}", package], capture_output=True, text=True)
    return query.stdout.endswith("ok installed")


def _enabled_units() -> set[Path]:
    return set(Path("/etc/systemd/system").glob("*.wants/*"))


@contextmanager
def _no_services() -> Iterator[None]:
    """Keep Debian from starting lldpd, etcd and the rest on the machine itself, now or at the next boot."""
    policy = Path("/usr/sbin/policy-rc.d")
    ours = not policy.exists()
    if ours:
        policy.write_text("#!/bin/sh\nexit 101\n")
        policy.chmod(0o755)
    before = _enabled_units()
    try:
        yield
    finally:
        if ours:
            policy.unlink()
        for unit in _enabled_units() - before:
            unit.unlink()


def install_debian(packages: list[str]) -> None:
    missing = [p for p in packages if not _installed(p) and not (p in RIVALS and _installed(RIVALS[p]))]
    if not missing:
        return
    print(f"Installing from Debian: {' '.join(missing)}", flush=True)
    env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    # An unrelated source that fails to refresh must not stop us; a real problem fails the install below.
    subprocess.run(["apt-get", "update", "-qq"], env=env)
    with _no_services():
        install = ["apt-get", "install", "-y", "-qq", "--no-install-recommends", *missing]
        subprocess.run(install, env=env, check=True, stdout=subprocess.DEVNULL)


def install_kubernetes() -> None:
    stamp = TOOLS / "installed"
    if stamp.exists() and stamp.read_text() == str(CONDA_PACKAGES):
        return
    print(f"Installing from conda-forge into .cache/tools: {', '.join(CONDA_PACKAGES)}", flush=True)
    from rattler import VirtualPackage, install, solve

    async def fetch() -> None:
        records = await solve(["conda-forge"], CONDA_PACKAGES, virtual_packages=VirtualPackage.detect())
        await install(records, TOOLS, show_progress=False)

    asyncio.run(fetch())
    stamp.write_text(str(CONDA_PACKAGES))


if __name__ == "__main__":
    if os.geteuid() != 0:
        sys.exit("The lab installs packages and makes network namespaces: run this as root.")
    install_debian({"demo": DEMO_PACKAGES, "test": TEST_PACKAGES}[sys.argv[1]])
    install_kubernetes()
    # rattler's worker threads can crash the interpreter while it shuts down.
    os._exit(0)
