"""Start the worker under a Python that has Ceph's bindings, and read what it prints."""

import functools
import json
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from probes import child
from probes.results import Cause, ProbeError

# Our directory goes last on that Python's path, so that nothing in it hides the bindings.
START = "import sys; sys.path.append(sys.argv[1]); import probes.ceph.worker.main as m; m.main(*sys.argv[2:])"


@functools.cache
def _python() -> str:
    """An interpreter that has Ceph's bindings: the `ceph` command's, the system's or ours."""
    candidates = ["/usr/bin/python3", sys.executable]
    if ceph := shutil.which("ceph"):
        with suppress(OSError), open(ceph, errors="replace") as script:
            candidates[:0] = [word for word in script.readline(200)[2:].split()[:1] if "python" in word]
    look = "from importlib.util import find_spec as f; exit(not (f('rados') and f('rbd')))"
    for candidate in candidates:
        with suppress(OSError):
            if child.run([candidate, "-I", "-c", look], 30).status == 0:
                return candidate
    raise ProbeError(
        Cause.CLIENT_MISSING,
        "Ceph's Python bindings are not installed; install python3-rados and python3-rbd",
    )


def command(*arguments: str) -> list[str]:
    return [_python(), "-I", "-c", START, str(Path(__file__).parents[2]), *arguments]


def findings(done: child.Finished) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for line in done.stdout.splitlines():
        with suppress(ValueError, TypeError):
            found |= json.loads(line)
    return found


def run_with_conf(argv: Sequence[str], deadline: float, conf: str) -> child.Finished:
    """Run a Ceph client with this conf and no other setting."""
    with memory_file(conf) as file:
        return child.run(argv, deadline, environment(file), [file])


def environment(conf_file: int) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if not name.startswith("CEPH_")}
    return kept | {"CEPH_CONF": f"/proc/self/fd/{conf_file}"}


@contextmanager
def memory_file(text: str) -> Iterator[int]:
    descriptor = os.memfd_create("ceph")
    try:
        os.write(descriptor, text.encode())
        yield descriptor
    finally:
        os.close(descriptor)
