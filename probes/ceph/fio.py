"""RBD latency and throughput from one OSD host, by fio's rbd engine."""

import json
import math
import shutil
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

from probes.ceph import client
from probes.ceph.access import Access
from probes.ceph.osdmap import Extent
from probes.child import Finished
from probes.network import counters
from probes.results import Cause, ProbeError
from probes.text import printable

MIB = 1 << 20
# fio's own --runtime only stops it from starting new reads, so it is no bound.
DEADLINE = 45
# Some drivers refresh their counters only every two seconds.
COUNTER_LAG = 2.5


@dataclass(frozen=True)
class Figures:
    """What one run of fio reported."""

    rate: float
    latency: float
    bytes_read: int


def require() -> None:
    if not shutil.which("fio"):
        raise ProbeError(Cause.FIO_MISSING, "fio is not installed; install fio with its rbd engine")


class Download(NamedTuple):
    """The speed of a read by fio, and the traffic that ran beside it."""

    own: float
    total: float  # with the NICs' other traffic added
    latency: float  # the median of 4k reads
    load: float  # that traffic, in the busier direction


def measure(access: Access, extent: Extent, size: int, nics: tuple[str, ...]) -> Download:
    """Read `size` bytes from the host that serves `extent`."""
    require()
    before = counters.received()
    with counters.Recorder(nics) as recorder:
        done = access.run(_command(access, extent, size), DEADLINE)
    figures = parse(done)
    # Replies may arrive on another interface than requests leave by, so any one will do.
    timeout = time.monotonic() + COUNTER_LAG
    while max(n - before.get(nic, n) for nic, n in counters.received().items()) < 0.9 * figures.bytes_read:
        if time.monotonic() > timeout:
            raise client.image_sparse(access)
        time.sleep(0.25)
    total = counters.with_other_traffic(figures.rate, figures.bytes_read, recorder.samples)
    return Download(figures.rate, total, figures.latency, recorder.other_traffic(figures.bytes_read))


def _command(access: Access, extent: Extent, size: int) -> list[str]:
    # A small transfer is for a very slow path, where a deep queue would time out.
    depth = 8 if size >= 4 * MIB else 2
    # The first job pulls the bytes into the OSD's cache, so that the others measure the path, not a disk.
    return [
        *command(access, access.image, read_only=True),
        f"--offset={extent.offset}", f"--size={min(extent.size, MIB)}",
        "--name=warm", "--rw=read", "--bs=256k", "--iodepth=2",
        "--name=latency", "--rw=randread", "--bs=4k", "--iodepth=1", "--number_ios=15", "--runtime=1",
        "--name=throughput", "--rw=randread", "--norandommap", "--bs=256k", f"--iodepth={depth}",
        f"--io_size={size}", "--runtime=2",
    ]  # fmt: skip


def command(access: Access, image: str, read_only: bool) -> list[str]:
    """Without its jobs, which run one after another."""
    return [
        "fio", *(["--readonly"] if read_only else []), "--output-format=json", "--thread", "--disk_util=0",
        "--ioengine=rbd", f"--clientname={access.user}", f"--pool={access.pool}", f"--rbdname={image}",
        "--direct=1", "--stonewall",
        "--clocksource=clock_gettime",  # or fio spins for 65 ms more, to calibrate the CPU's own clock
    ]  # fmt: skip


def parse(done: Finished) -> Figures:
    reads = jobs(done, "read")
    if not {"latency", "throughput"} <= reads.keys():
        raise ProbeError(Cause.READ_FAILED, "fio's report lacks a job; report it, with `fio --version`")
    total = sum(read["io_bytes"] for read in reads.values())
    return Figures(rate(reads["throughput"]), latency(reads["latency"]), total)


def rate(job: Any) -> float:
    return float(job["bw_bytes"]) * 8


def latency(job: Any) -> float:
    return float(job["clat_ns"]["percentile"]["50.000000"]) / 1e9


def jobs(done: Finished, direction: str) -> dict[str, Any]:
    """Each job's figures. fio prints plausible JSON after a failure too, and sometimes text before it."""
    if "not loadable" in done.stderr:
        raise ProbeError(Cause.FIO_MISSING, "fio has no rbd engine; install a build or plug-in that has it")
    try:
        report, _ = json.JSONDecoder().raw_decode(done.stdout[done.stdout.index("{\n") :])
        found = {job["jobname"]: job[direction] for job in report["jobs"]}
        whole = found and all(
            0 < each < math.inf
            for job in found.values()
            for each in (job["io_bytes"], rate(job), latency(job))
        )
        if done.status == 0 and whole and not any(job["error"] for job in report["jobs"]):
            return found
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        pass
    if done.status is None:
        detail = f"killed after {DEADLINE} s"
    else:
        detail = printable(done.stderr.strip().partition("\n")[0], 160) or f"exit status {done.status}"
    raise ProbeError(Cause.READ_FAILED, f"fio could not {direction} ({detail}); check `ceph health detail`")
