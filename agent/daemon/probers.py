"""Carry out one order. Each function blocks, and decides nothing."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from agent.schedule.budget import TRIPWIRE_PINGS
from agent.schedule.orders import (
    Alarm,
    Ballast,
    Calibrate,
    Fio,
    Listen,
    Look,
    Mapped,
    PathOrder,
    Train,
    Tripwire,
    VolumeFio,
    Watch,
)
from probes.ceph import fio, osdmap, upload, volume
from probes.ceph.access import Access
from probes.ceph.osdmap import OsdHost, OsdMap
from probes.ceph.worker.names import PIECE
from probes.network import ballast, ceiling, flows, links, reach
from probes.network.counters import CpuLoad, Load
from probes.results import BandwidthCeiling, Calibration, Check, Fault, ProbeError, Read, VolumeRun

PINGS_FOR_A_CHANGE = 3
# After a lost ping one more is sent at once, with this share of the patience.
SECOND_TRY = 0.25
SECOND_LOOK = 0.2  # as a share of the interval
LOAD_WINDOW = 0.05
UPLOAD_DEPTH, LONGEST_UPLOAD = 8, 1.0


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
    return (
        reach.thorough(order.endpoint, load)
        if order.thorough
        else reach.quick(order.endpoint, load, CpuLoad())
    )


def watch(order: Watch, cancelled: threading.Event) -> Check | Alarm | None:
    with reach.ticking(order.endpoint, order.by_tcp) as tick:
        return _watch(order, tick, cancelled)


def _watch(
    order: Watch, tick: Callable[[float], float | None], cancelled: threading.Event
) -> Check | Alarm | None:
    load, cpus, start = Load(order.nics, order.load_limit), CpuLoad(), time.monotonic()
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
    check = reach.quick(order.endpoint, load, cpus)
    return replace(check, rtt=min(check.rtt, least)) if check.rtt else check


def _is_busy(order: PathOrder) -> bool:
    load = Load(order.nics, order.load_limit)
    time.sleep(LOAD_WINDOW)
    return load.busy()


def train(order: Train) -> BandwidthCeiling:
    if _is_busy(order):
        return BandwidthCeiling(time.monotonic(), math.inf, disturbed=True)
    return ceiling.train(order.endpoint.address)


def send_ballast(order: Ballast) -> float | None:
    send = partial(ballast.delay, order.endpoint, order.size, order.by_tcp, order.tail)
    first = send()
    if first is None or first.wait <= order.level:
        return first.wait if first else None
    # A NIC that is this busy shows by itself that the path carries much. Looking also refills the bucket.
    second = None if _is_busy(order) else send()
    return None if second is None else min(first.wait, second.wait)


def calibrate(order: Calibrate) -> Calibration | None:
    return None if _is_busy(order) else ballast.calibrate(order.endpoint, order.by_tcp)


def listen(order: Listen, cancelled: threading.Event) -> str | None:
    """One slow sample is looked at again shortly."""
    hosts = {endpoint.address: host for endpoint, host in order.hosts.items()}
    with suppress(OSError):
        last, slow = flows.read(order.hosts), set[str]()
        while not cancelled.wait(order.interval * (SECOND_LOOK if slow else 1)):
            before, last, earlier = last, flows.read(order.hosts), slow
            slow = flows.held_below(order.level, before, last)
            if again := slow & earlier:
                return hosts[min(again)]
    return None


def tripwire(order: Tripwire) -> tuple[str, ...]:
    return tuple(
        wire.host
        for wire in order.wires
        if (
            ceiling.estimate(wire.address, TRIPWIRE_PINGS).rate >= wire.level
            if wire.rising
            # A second ping is much cheaper than a train, and weeds out a stray delay.
            else all(ceiling.estimate(wire.address, 1).rate < wire.level for _ in range(2))
        )
    )


def read(order: Fio, access: Access) -> Read | Fault | None:
    started = time.monotonic()
    try:
        found = fio.measure(access, order.extent, order.size, order.endpoint.address, order.nics, order.cold)
        pieces = [order.extent.object] * (order.upload_size // PIECE)
        sent = upload.measure(access, pieces, UPLOAD_DEPTH, LONGEST_UPLOAD, order.nics)
    except ProbeError as error:
        return error.fault(started)
    if sent.primary not in order.osds:
        return None  # a read counts for the host that served it, and for no other
    # What may have spoilt the slower direction is what matters.
    spoilers = sent if sent.upload.own < found.own else found
    return replace(found, upload=sent.upload, starved=spoilers.starved, load=spoilers.load)


def measure_volume(order: VolumeFio, access: Access) -> VolumeRun | Fault:
    started = time.monotonic()
    try:
        return volume.measure(replace(access, writes=order.writes), order.size)
    except ProbeError as error:
        return error.fault(started)
