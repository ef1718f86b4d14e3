"""Carry out one order. Each function blocks, decides nothing, and may raise ProbeError."""

import math
import random
import statistics
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal

from agent.node.schedule.orders import (
    Alarm,
    Fio,
    Glance,
    Look,
    Mapped,
    SpeedCheck,
    TimeRead,
    TimeWrite,
    VolumeFio,
    Watch,
)
from probes.ceph import fio, osdmap, speed, volume
from probes.ceph.access import Access
from probes.ceph.osdmap import OsdHost, OsdMap
from probes.ceph.session import PATIENCE, Hung, Session
from probes.ceph.worker.names import SCRATCH_OBJECTS, SCRATCH_PREFIX
from probes.network import links, reach
from probes.network.counters import Load, Traffic
from probes.results import Check, ProbeError, Read, Timing, Transfer, VolumeRun

PINGS_FOR_A_CHANGE = 3
# After a lost ping one more is sent at once, with this share of the patience.
SECOND_TRY = 0.25
QUEUE_PINGS = 5  # before a transfer, and again after it


def read_map(access: Access, fixed: tuple[OsdHost, ...]) -> Mapped:
    found = OsdMap(fixed, None) if fixed else osdmap.read(access)
    try:
        if not fixed:
            fio.require()
    except ProbeError as error:
        found = replace(found, error=error)
    osds = (*found.benched, *(osd for host in found.hosts or () for osd in host.osds))
    return Mapped(found, links.routes({endpoint.address for osd in osds for endpoint in osd.endpoints}))


def look(order: Look) -> Check:
    load = Load(order.nics, order.load_limit)
    return reach.thorough(order.endpoint, load) if order.thorough else reach.quick(order.endpoint, load)


def watch(order: Watch, cancelled: threading.Event) -> Check | Alarm | None:
    with reach.ticking(order.endpoint, order.by_tcp) as tick:
        return _watch(order, tick, cancelled)


def _watch(
    order: Watch, tick: Callable[[float], float | None], cancelled: threading.Event
) -> Check | Alarm | None:
    load, start = Load(order.nics, order.load_limit), time.monotonic()
    least, changed, due = math.inf, 0, start
    if not order.pings and cancelled.wait(order.seconds):
        return None
    while order.pings and due < start + order.seconds:
        sent = time.monotonic()
        rtt = tick(order.patience)
        if rtt is None and order.minds_loss:
            return Alarm(sent, tick(order.patience * SECOND_TRY) is None)
        if rtt is not None:
            least, changed = min(least, rtt), changed + 1 if (rtt > order.late_above) != order.was_late else 0
        if changed >= PINGS_FOR_A_CHANGE and sent - start > order.minds_change_after:
            return Alarm(sent, silent=False)
        # All hosts' pings share one beat. A CPU that wakes once for three spends half as much on them.
        due = min((sent // order.interval + 1) * order.interval, start + order.seconds)
        if cancelled.wait(due - time.monotonic()):
            return None
    check = reach.quick(order.endpoint, load)
    return replace(check, rtt=min(check.rtt, least)) if check.rtt else check


def time_read(order: TimeRead, access: Access, session: Session) -> Timing:
    return _timed(order, "read", order.extent.object, access, session)


def time_write(order: TimeWrite, access: Access, session: Session) -> Timing:
    name = f"{SCRATCH_PREFIX}.{random.randrange(SCRATCH_OBJECTS):016x}"
    return _timed(order, "write", name, access, session)


def _timed(
    order: TimeRead | TimeWrite, kind: Literal["read", "write"], name: str, access: Access, session: Session
) -> Timing:
    start = time.monotonic()
    try:
        with session.use(access) as ceph:
            answers = ceph.transfer(kind, [name], speed.SMALL)
        timing = Timing(start, answers.elapsed, answers.waited)
    except Hung:
        timing = Timing(start, PATIENCE)
    if timing.seconds <= order.ping_above:
        return timing
    return timing._replace(rtt=max(reach.sample(order.endpoint, order.by_tcp, 2), default=None))


def glance(order: Glance, access: Access, session: Session) -> float | None:
    with session.use(access) as ceph:
        most = speed.glance(ceph, order.extent.object, order.download, order.upload, order.rtt)
        # Asking the monitors each time would be most of their work in a large cluster.
        is_long = speed.LONG in (order.download, order.upload)
        return None if is_long and ceph.primary(order.extent.object) not in order.osds else most


def check_speed(order: SpeedCheck, access: Access, session: Session) -> Read | None:
    ping = partial(reach.sample, order.endpoint, order.by_tcp, QUEUE_PINGS)
    band = speed.Bounds(order.slow_below, order.fast_above)
    with session.use(access) as ceph:
        found = speed.check(ceph, order.extent.object, order.nics, band, ping)
        # A read counts for the host that served it, and for no other.
        return found if ceph.primary(order.extent.object) in order.osds else None


def read(order: Fio, access: Access, session: Session) -> Read | None:
    """fio's download, and an upload over the session, since fio could send only by writing."""
    start, name = time.monotonic(), order.extent.object
    rtts = reach.sample(order.endpoint, order.by_tcp, QUEUE_PINGS)
    down = fio.measure(access, order.extent, order.size, order.nics)
    with session.use(access) as ceph:
        if ceph.primary(name) not in order.osds:
            return None
        speed.small_read(ceph, name)  # connects
        traffic = Traffic(order.nics)
        up = ceph.transfer("upload", [name] * (order.upload_size // speed.PIECE), speed.PIECE)
        others = traffic.besides(0, up.size)
    rtts += reach.sample(order.endpoint, order.by_tcp, QUEUE_PINGS)
    starved = up.waited > speed.STARVED * up.elapsed
    return Read(
        at=start,
        download=Transfer(down.own, down.total, math.inf if starved else down.own),
        upload=speed.long_upload(up, others.sent),
        latency=down.latency,
        least_rtt=min(rtts, default=None),
        usual_rtt=statistics.median(rtts) if rtts else None,
        worst_rtt=max(rtts, default=0.0),
        load=down.load,
        by_fio=True,
    )


def measure_volume(order: VolumeFio, access: Access, session: Session) -> VolumeRun:
    return volume.measure(replace(access, writes=order.writes), session, order.size)
