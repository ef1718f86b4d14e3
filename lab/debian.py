"""Debian trees of other releases than this machine's, and running programs inside them."""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lab.install import CACHE
from lab.sandbox import LABS, Arg, run

# Each Ceph release, and the Debian release that ships it.
CEPH_SUITES = {16: "bookworm", 18: "trixie", 20: "forky"}
CEPH_PACKAGES = ("ceph-common", "ceph-mgr", "ceph-mon", "ceph-osd")

ENTER = """\
for shared in /proc /sys /dev {labs}; do mkdir -p "$0$shared"; mount --rbind $shared "$0$shared"; done
exec chroot "$0" "$@"
"""


@contextmanager
def locked(name: str) -> Iterator[None]:
    """Keep two test workers from building one thing at once."""
    CACHE.mkdir(exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name: str, make: Callable[[Path], object]) -> Path:
    """A directory in .cache. One that an interrupted build left is never taken for whole."""
    path, draft = CACHE / name, CACHE / f"{name}.new"
    with locked(name):
        if not path.exists():
            shutil.rmtree(draft, ignore_errors=True)
            make(draft)
            draft.rename(path)
    return path


def bootstrap(suite: str, root: Path, packages: tuple[str, ...] = ()) -> None:
    run(
        "unshare", "--mount", "mmdebstrap", "--quiet", "--mode=root", "--variant=apt",
        # A mirror's index of a testing release can be past its date, as a snapshot's is.
        '--aptopt=Acquire::Check-Valid-Until "false"', "--dpkgopt=force-unsafe-io",
        *(f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "locale", "man")),
        *(f"--include={package}" for package in packages), suite, root,
        env=os.environ, timeout=1800,
    )  # fmt: skip


def ceph_root(release: int) -> Path | None:
    """Where that Ceph release is installed; None if it is this machine's own."""
    if run("ceph-mon", "--version").startswith(f"ceph version {release}."):
        return None
    return cached(f"ceph-{release}", lambda root: bootstrap(CEPH_SUITES[release], root, CEPH_PACKAGES))


def inside(root: Path | None) -> tuple[Arg, ...]:
    """What to put before a command to run it in `root`, where it still sees the labs' files."""
    if root is None:
        return ("env", "--chdir=/")  # Debian 13's OSD looks for its RBD plug-in by a relative path
    return ("unshare", "--mount", "sh", "-ec", ENTER.format(labs=LABS), root)
