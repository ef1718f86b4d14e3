"""Build the real Dockerfile with buildah, on bases made by mmdebstrap, so no registry is needed."""

import functools
import os
import re
import resource
import shutil
import tomllib
from pathlib import Path

from lab import debian
from lab.install import CACHE, REPO
from lab.sandbox import Arg, run

REPOSITORY, PAUSE = "localhost/storage-proximity", "localhost/pause:lab"
PROGRAM = "/opt/storage-proximity/bin/storage-proximity"
STORE = CACHE / "containers"
BUILDAH = ("buildah", f"--root={STORE / 'root'}", f"--runroot={STORE / 'run'}", "--storage-driver=overlay")


def buildah(*args: Arg) -> str:
    # In a mount namespace of its own, so that no mount of buildah's outlives the command.
    return run("unshare", "--mount", *BUILDAH, *args, env=os.environ, timeout=1800).strip()


def _exists(name: str) -> bool:
    STORE.mkdir(parents=True, exist_ok=True)
    return name in buildah("images", "--format", "{{.Name}}:{{.Tag}}").split()


def _image_from(directory: Path, name: str, *settings: str) -> None:
    container = buildah("from", "scratch")
    buildah("add", "--quiet", container, directory, "/")
    buildah("config", "--env", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", *settings, container)
    buildah("commit", "--quiet", "--rm", "--disable-compression", container, name)
    shutil.rmtree(directory)


def base(suite: str) -> str:
    """A stand-in for Debian's own image, under the name that a Dockerfile asks for."""
    name = f"localhost/debian:{suite}-slim"
    with debian.locked(f"base-{suite}"):
        if not _exists(name):
            root = CACHE / f"base-{suite}"
            shutil.rmtree(root, ignore_errors=True)
            debian.bootstrap(suite, root)
            # The build trusts what this machine trusts, which matters behind a proxy.
            shutil.copy("/etc/ssl/certs/ca-certificates.crt", root / "etc/lab-ca.crt")
            (root / "etc/pip.conf").write_text("[global]\ncert = /etc/lab-ca.crt\n")
            _image_from(root, name)
    return name


def pause() -> str:
    with debian.locked("pause"):
        if not _exists(PAUSE):
            root = CACHE / "pause"
            root.mkdir(exist_ok=True)
            shutil.copy("/bin/busybox", root)
            _image_from(root, PAUSE, "--entrypoint", '["/busybox", "sleep", "inf"]')
    return PAUSE


def bud(source: Path, *flags: str) -> str:
    # Debian 13's buildah raises these limits unless it is told some, and root in a container may not.
    # Debian 12's first lowers its own limit on processes to pid_max, and cannot raise it again.
    processes = int(Path("/proc/sys/kernel/pid_max").read_text())
    if (allowed := resource.getrlimit(resource.RLIMIT_NPROC)[0]) != resource.RLIM_INFINITY:
        processes = min(processes, allowed)
    files = resource.getrlimit(resource.RLIMIT_NOFILE)
    limits = ["--ulimit=nofile={}:{}".format(*files), f"--ulimit=nproc={processes}:{processes}"]
    return buildah("bud", "--isolation=chroot", "--pull-never", "--layers", *limits, *flags, source)


@functools.cache
def build(source: Path = REPO) -> str:
    """Build a tree's Dockerfile with no argument. Returns the image's name."""
    version = tomllib.loads((source / "pyproject.toml").read_text())["project"]["version"]
    base(re.findall(r"^ARG BASE=debian:(\w+)-slim$", (source / "Dockerfile").read_text(), re.M)[0])
    with debian.locked(f"image-{version}"):
        bud(source, f"--tag={REPOSITORY}:{version}")
    return f"{REPOSITORY}:{version}"


def archive(name: str, path: Path) -> Path:
    if not path.exists():
        buildah("push", "--quiet", name, f"docker-archive:{path}:{name}")
    return path


def _with_files(script: str, target: Path) -> Path:
    """Run a script with the image's files in $files."""
    container = buildah("from", "--pull-never", build())
    try:
        mounted = f'target=$1; shift; files=$("$@"); {script}'
        run("unshare", "--mount", "sh", "-ec", mounted, "sh", target, *BUILDAH, "mount", container)
    finally:
        buildah("rm", container)
    return target


def disk(path: Path) -> Path:
    """The image's files as an ext4 disk, for a VM."""
    return _with_files('mke2fs -q -t ext4 -O ^has_journal -d "$files" "$target" 1G', path)


def command(directory: Path) -> tuple[Arg, ...]:
    """Unpack the image there, and return the command that runs its entry point."""
    return (*debian.inside(_with_files('cp -a "$files" "$target"', directory)), PROGRAM)
