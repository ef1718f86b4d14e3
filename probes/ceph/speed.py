"""The speed check: a short read from one OSD host and a short upload to it, over the standing session."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from probes.ceph.session import Answers, PoolSession
from probes.network.counters import Traffic
from probes.results import Read, Transfer

SMALL, PIECE = 4 << 10, 128 << 10
SHORT, LONG = 256 << 10, 2 << 20
# What a shaper may let through at any speed. Proxmox's `rate=` has a bucket this deep.
BUCKET = 1 << 20
# The answers after so many bytes have met an empty bucket.
HEAD = BUCKET + 2 * PIECE
# A transfer ends just as a stalling OSD runs, so a 4k read that is to catch it stalled comes this much later.
BREATH = 0.01
# If our threads waited for a CPU for this share of a transfer, fio's figure says nothing of the path.
STARVED = 0.1
# Such a transfer is made up to so many times. A rest between them earns our threads their next turn at a CPU.
MAX_TRIES, MAX_REST = 3, 0.1


class Bounds(NamedTuple):
    """What one transfer shows of the path's speed."""

    least: float
    most: float


def bounds(answers: Answers) -> Bounds:
    """Both hold behind a token bucket, and however long our threads waited for a CPU.

    Such a wait makes a transfer seem slow. It can also make its tail seem fast, since the answers that came
    meanwhile are handed over together. So it is subtracted for one bound, and added for the other.
    """
    tail = answers.times[HEAD // answers.piece - 1 :]
    tail_rate = _rate((len(tail) - 1) * answers.piece, tail[-1] - tail[0] + answers.waited)
    least = max(
        min(tail_rate, _rate(answers.size, answers.elapsed)),
        _rate(answers.size - BUCKET, answers.elapsed),
    )
    most = min(_at_most([0.0, *answers.times], answers), _at_most(tail, answers))
    return Bounds(least, max(least, most))


def _at_most(times: Sequence[float], answers: Answers) -> float:
    """Without our wait, or without the longest gap: that may be a disk, or a pause of the whole VM."""
    gaps = [later - earlier for earlier, later in pairwise(times)]
    return max(
        _rate(len(gaps) * answers.piece, sum(gaps) - answers.waited),
        _rate((len(gaps) - 1) * answers.piece, sum(gaps) - max(gaps)),
    )


def _rate(size: int, seconds: float) -> float:
    return size * 8 / seconds if seconds > 0 else math.inf


def latency(answers: Answers) -> float:
    """Of a single piece, without our own wait for a CPU."""
    return max(answers.elapsed - answers.waited, 0.0)


def small_read(ceph: PoolSession, name: str) -> Answers:
    return ceph.transfer("read", [name], SMALL)


def glance(ceph: PoolSession, name: str, download: int, upload: int, rtt: float) -> float:
    """The most that the slower direction seems to carry. It proves nothing, and may call for a full check."""
    down = ceph.transfer("read", [name] * (download // PIECE), PIECE)
    up = ceph.transfer("upload", [name] * (upload // PIECE), PIECE)
    return min(seeming_rate(down, rtt), seeming_rate(up, rtt))


def seeming_rate(answers: Answers, rtt: float) -> float:
    if answers.size >= LONG:
        return bounds(answers).most
    # The first piece only drains a small bucket, and TCP's slow start may cost the rest a round trip.
    return _rate(answers.size - answers.piece, answers.elapsed - answers.times[0] - answers.waited - rtt)


def check(
    ceph: PoolSession, name: str, nics: tuple[str, ...], band: Bounds, ping: Callable[[], list[float]]
) -> Read:
    """A long transfer each way, between pings that show a queue and 4k reads that show a stalling OSD.

    A path is slow under `band`, and fast over it. A slow download is answer enough, and no upload follows it.
    """
    start, traffic = time.monotonic(), Traffic(nics)
    before = ping()
    waits = [latency(small_read(ceph, name))]
    down, up = _until_clear(ceph, "read", name, band), []
    if _narrowest(down).most >= band.least:
        up = _until_clear(ceph, "upload", name, band)
    time.sleep(BREATH)
    waits.append(latency(small_read(ceph, name)))
    after = ping()
    others = traffic.besides(len(down) * LONG, len(up) * LONG)
    return Read(
        at=start,
        download=transfer(down, others.received),
        upload=transfer(up, others.sent) if up else None,
        latency=max(waits),
        least_rtt=min(before + after, default=None),
        usual_rtt=max((statistics.median(each) for each in (before, after) if each), default=None),
        worst_rtt=max(before + after, default=0.0),
        load=max(others.received, others.sent),
        nics=others.nics,
        size=(len(down) + len(up)) * LONG,
    )


def _until_clear(
    ceph: PoolSession, kind: Literal["read", "upload"], name: str, band: Bounds
) -> list[Answers]:
    """On a busy node it is luck whether a transfer gets a CPU, so one that has waited is tried again."""
    tries = [ceph.transfer(kind, [name] * (LONG // PIECE), PIECE)]
    while needs_another_try(tries, band):
        time.sleep(min(tries[-1].waited, MAX_REST))
        tries.append(ceph.transfer(kind, [name] * (LONG // PIECE), PIECE))
    return tries


def needs_another_try(tries: Sequence[Answers], band: Bounds) -> bool:
    """Whether a wait for a CPU has left it open on which side of the band the path is."""
    least, most = _narrowest(tries)
    is_clear = most < band.least or least >= band.most
    return not is_clear and len(tries) < MAX_TRIES and tries[-1].waited > STARVED * tries[-1].elapsed


def _narrowest(tries: Sequence[Answers]) -> Bounds:
    least = max(bounds(each).least for each in tries)
    return Bounds(least, max(least, min(bounds(each).most for each in tries)))


def long_upload(answers: Answers, other_traffic: float) -> Transfer:
    """Beside fio's download, and long enough for its plain rate to be the figure."""
    least, most = bounds(answers)
    own = max(least, min(_rate(answers.size, answers.elapsed), most))
    return Transfer(own, max(own, other_traffic), most)


def transfer(tries: Sequence[Answers], other_traffic: float) -> Transfer:
    least, most = _narrowest(tries)
    # Other flows give way to ours, so the two rates cannot be added. The path has carried each.
    return Transfer(least, max(least, other_traffic), most)
