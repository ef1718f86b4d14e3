"""Build the real Dockerfile with buildah, on a base made by debootstrap, so no registry is needed."""

import functools
import os
import shutil
from pathlib import Path

from lab.install import CACHE, REPO
from lab.sandbox import Arg, run

IMAGE, PAUSE = "localhost/storage-proximity:0.1.0", "localhost/pause:lab"
BASE = "localhost/base:lab"
STORE = CACHE / "containers"


def buildah(*args: Arg) -> str:
    # In a mount namespace of its own, so that no mount of buildah's outlives the command.
    store: list[Arg] = ["--root", STORE / "root", "--runroot", STORE / "run", "--storage-driver", "overlay"]
    return run("unshare", "--mount", "buildah", *store, *args, env=os.environ, timeout=1200).strip()


def _image_from(directory: Path, name: str, *settings: str) -> None:
    container = buildah("from", "scratch")
    buildah("add", "--quiet", container, directory, "/")
    buildah("config", "--env", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", *settings, container)
    buildah("commit", "--quiet", "--rm", "--disable-compression", container, name)
    shutil.rmtree(directory)


def _base() -> None:
    root = CACHE / "base"
    shutil.rmtree(root, ignore_errors=True)
    run(
        "unshare",
        "--mount",
        "debootstrap",
        "--variant=minbase",
        "bookworm",
        root,
        env=os.environ,
        timeout=1200,
    )
    for leftovers in ("var/cache/apt/archives", "var/lib/apt/lists", "usr/share/doc", "usr/share/locale"):
        shutil.rmtree(root / leftovers)
        (root / leftovers).mkdir()
    (root / "etc/dpkg/dpkg.cfg.d/lab").write_text("force-unsafe-io\n")
    # The build trusts what this machine trusts, which matters behind a proxy.
    shutil.copy("/etc/ssl/certs/ca-certificates.crt", root / "etc/lab-ca.crt")
    (root / "etc/pip.conf").write_text("[global]\ncert = /etc/lab-ca.crt\n")
    _image_from(root, BASE)


def _pause() -> None:
    root = CACHE / "pause"
    root.mkdir(exist_ok=True)
    shutil.copy("/bin/busybox", root)
    _image_from(root, PAUSE, "--entrypoint", '["/busybox", "sleep", "inf"]')


@functools.cache
def build() -> None:
    STORE.mkdir(parents=True, exist_ok=True)
    have = buildah("images", "--format", "{{.Name}}:{{.Tag}}").split()
    if BASE not in have:
        _base()
    if PAUSE not in have:
        _pause()
    flags = ["--isolation", "chroot", "--pull-never", "--layers", "--build-arg", f"BASE={BASE}"]
    buildah("bud", *flags, "--tag", IMAGE, REPO)


def archive(name: str, path: Path) -> Path:
    build()
    buildah("push", "--quiet", name, f"docker-archive:{path}:{name}")
    return path


def disk(path: Path) -> Path:
    """The image's files as an ext4 disk, for a VM."""
    build()
    container = buildah("from", "--pull-never", IMAGE)
    try:
        script = 'mke2fs -q -t ext4 -O ^has_journal -d "$(buildah $1 mount $2)" "$3" 1G'
        store = f"--root {STORE / 'root'} --runroot {STORE / 'run'} --storage-driver overlay"
        run("unshare", "--mount", "sh", "-c", script, "sh", store, container, path)
    finally:
        buildah("rm", container)
    return path
