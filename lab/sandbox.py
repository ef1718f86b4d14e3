"""Owns a lab's namespaces, processes and files, and removes them even after a crash."""

import ctypes
import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import psutil
import urllib3

from lab.install import TOOLS

T = TypeVar("T")
Arg = str | int | Path

LABS = Path(tempfile.gettempdir()) / "storage-proximity-lab"
NAMESPACES = Path("/run/netns")
CGROUPS = Path("/sys/fs/cgroup")
ENV = {
    "PATH": f"{Path(sys.executable).parent}:{TOOLS / 'bin'}:/usr/sbin:/usr/bin:/sbin:/bin",
    "LANG": "C.UTF-8",
}


class LabError(Exception):
    """A part of the lab did not do what was asked."""


def wait_for(what: str, check: Callable[[], T | None], timeout: float = 90, every: float = 0.1) -> T:
    """Poll until `check` returns something true. A LabError from it counts as "not yet"."""
    deadline = time.monotonic() + timeout
    while True:
        last: object
        try:
            if result := check():
                return result
            last = result
        except LabError as error:
            last = error
        if time.monotonic() > deadline:
            raise LabError(f"gave up after {timeout:g} s waiting for {what}; last saw: {last}")
        time.sleep(every)


def run(*args: Arg, stdin: str | None = None, env: Mapping[str, str] = ENV, timeout: float = 120) -> str:
    argv = [str(arg) for arg in args]
    done = subprocess.run(argv, input=stdin or "", capture_output=True, text=True, env=env, timeout=timeout)
    if done.returncode:
        raise LabError(
            f"{' '.join(argv)} exited {done.returncode}: {done.stderr[-3000:]}{done.stdout[-2000:]}"
        )
    return done.stdout


def kill_tree(process: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        family = [process, *process.children(recursive=True)]
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        wait_for("killed processes to end", lambda: not any(map(_alive, family)), every=0.02)


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _start_ticks(pid: int) -> str:
    """With the id, this names a process for good, whatever the clock does and however ids are reused."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]


def _dismantle(directory: Path) -> None:
    with suppress(FileNotFoundError):
        for line in reversed((directory / "pids").read_text().splitlines()):
            pid, ticks = line.split()
            with suppress(FileNotFoundError, ProcessLookupError, psutil.NoSuchProcess):
                if _start_ticks(int(pid)) == ticks:
                    kill_tree(psutil.Process(int(pid)))
    for namespace in NAMESPACES.glob(f"{directory.name}-*"):
        run("ip", "netns", "delete", namespace.name)
    with suppress(FileNotFoundError):
        for cgroup in (directory / "cgroups").read_text().splitlines():
            for path, _, _ in os.walk(cgroup, topdown=False):
                with suppress(OSError):
                    os.rmdir(path)
    shutil.rmtree(directory, ignore_errors=True)


def sweep() -> None:
    """Dismantle every lab whose owner has died, and so no longer holds its lock."""
    for lock in LABS.glob("*/lock"):
        with suppress(BlockingIOError, FileNotFoundError), lock.open() as held:
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _dismantle(lock.parent)


class Process:
    def __init__(self, popen: subprocess.Popen[bytes], log: Path, log_start: int) -> None:
        self.popen, self.log, self._log_start = popen, log, log_start
        self.handle = psutil.Process(popen.pid)

    def output(self) -> str:
        """What this process has printed. The log also holds that of earlier ones with its name."""
        return self.log.read_bytes()[self._log_start :].decode(errors="replace")

    def stop(self) -> int:
        self.popen.terminate()
        return self.popen.wait(30)

    def kill(self) -> None:
        kill_tree(self.handle)
        self.popen.wait()


class Sandbox:
    def __init__(self) -> None:
        LABS.mkdir(exist_ok=True)
        sweep()
        self.id = f"sp{os.urandom(3).hex()}"
        self.dir = LABS / self.id
        self.dir.mkdir()
        self._lock = (self.dir / "lock.new").open("w")
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        (self.dir / "lock.new").rename(self.dir / "lock")
        self._processes: list[Process] = []

    def write(self, name: str, text: str) -> Path:
        """Replace a file in one step, as a reader may be watching it."""
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.new")
        draft.write_text(text)
        return draft.replace(path)

    def spawn(self, name: str, *args: Arg, env: Mapping[str, str] = ENV) -> Process:
        """Start a daemon that dies with the calling thread. Its output goes to <name>.log."""
        log = self.dir / f"{name}.log"
        argv = ["setpriv", "--pdeathsig", "KILL", *map(str, args)]
        with log.open("ab") as out:
            log_start = out.tell()
            popen = subprocess.Popen(
                argv, stdin=subprocess.DEVNULL, stdout=out, stderr=out, env=env, start_new_session=True
            )
        with (self.dir / "pids").open("a") as pids:
            print(popen.pid, _start_ticks(popen.pid), file=pids)
        self._processes.append(Process(popen, log, log_start))
        return self._processes[-1]

    def cgroups(self, name: str) -> list[Path]:
        """A new cgroup below our own in every hierarchy but v1's memory, whose limits stay as they are."""
        made = []
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, own = line.split(":", 2)
            mount = CGROUPS / (controllers.removeprefix("name=") or "unified")
            parent = (mount if controllers or mount.exists() else CGROUPS) / own.lstrip("/")
            if controllers != "memory" and (parent / "cgroup.procs").exists():
                made.append(parent / f"{self.id}-{name}")
                with (self.dir / "cgroups").open("a") as record:
                    print(made[-1], file=record)
                made[-1].mkdir()
                for setting in ("cpuset.cpus", "cpuset.mems") if controllers == "cpuset" else ():
                    (made[-1] / setting).write_text((parent / setting).read_text())
        return made

    def close(self) -> None:
        _dismantle(self.dir)
        for process in self._processes:
            process.popen.wait()
        self._lock.close()


class Namespace:
    """A network namespace with a host name of its own. It never gets a default route."""

    def __init__(self, box: Sandbox, name: str) -> None:
        self.box, self.name, self.netns = box, name, f"{box.id}-{name}"
        run("ip", "netns", "add", self.netns)
        self.ip("link set lo up")

    def ip(self, *commands: str) -> None:
        run("ip", "-n", self.netns, "-batch", "-", stdin="\n".join(commands))

    def command(self, *args: Arg) -> list[str]:
        named = ["unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', self.name]
        return ["ip", "netns", "exec", self.netns, *named, *map(str, args)]

    def run(self, *args: Arg, stdin: str | None = None, env: Mapping[str, str] = ENV) -> str:
        return run(*self.command(*args), stdin=stdin, env=env, timeout=300)

    def attempt(self, *args: Arg, env: Mapping[str, str] = ENV) -> subprocess.CompletedProcess[str]:
        """Like `run`, for a command that may fail."""
        return subprocess.run(self.command(*args), capture_output=True, text=True, env=env, timeout=300)

    def spawn(self, name: str, *args: Arg, env: Mapping[str, str] = ENV) -> Process:
        return self.box.spawn(name, *self.command(*args), env=env)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Sockets that this thread opens inside the block belong to the namespace."""
        with open("/proc/thread-self/ns/net") as home, (NAMESPACES / self.netns).open() as there:
            _setns(there.fileno())
            try:
                yield
            finally:
                _setns(home.fileno())


def fetch(namespace: Namespace, url: str) -> str:
    try:
        with namespace.entered(), urllib3.PoolManager(retries=False, timeout=30) as pool:
            response = pool.request("GET", url)
    except urllib3.exceptions.HTTPError as error:
        raise LabError(f"{url}: {error}") from error
    if response.status != 200:
        raise LabError(f"{url} answered {response.status}: {response.data.decode()}")
    return response.data.decode()


def _setns(descriptor: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, 0):
        raise LabError(f"setns failed: {os.strerror(ctypes.get_errno())}")
