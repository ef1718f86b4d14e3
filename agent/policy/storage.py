"""Faults that are storage's and not the node's. They keep the tier and add no taint."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from agent.policy import reach
from agent.policy.clock import Clock
from agent.policy.inputs import Evidence, Fleet
from agent.policy.speed import Reading, Speed
from agent.policy.state import Health, Site, StorageHealth
from agent.policy.units import listed, seconds
from probes.results import Banner, Cause, Fault


def hear_own_agents(storage: StorageHealth, fleet: Fleet, now: float) -> StorageHealth:
    """Note which OSD hosts are slow even for their own agents. Reads made meanwhile never count."""
    slow = tuple(sorted(host for peer in fleet.peers if peer.alive for host in peer.self_reported_slow))
    if slow == storage.self_reported_slow:
        return storage
    ended = {host: now for host in storage.self_reported_slow if host not in slow}
    return replace(storage, self_reported_slow=slow, slow_until={**storage.slow_until, **ended})


def assess(
    old: StorageHealth,
    site: Site,
    health: Health,
    readings: Mapping[str, Reading],
    evidence: Evidence,
    clock: Clock,
) -> StorageHealth:
    slow_own = old.slow_own_hosts
    if evidence.paths:
        speeds = {host: readings[host].throughput if host in readings else None for host in site.own_hosts}
        slow_own = tuple(
            host
            for host, speed in speeds.items()
            if speed is Speed.OSD_SLOW or (host in old.slow_own_hosts and speed is not Speed.FAST)
        )
    fault, known = old.fault, old.probes_known
    suspected = any(each.throughput is Speed.SUSPECT for each in readings.values())
    # Only a read that works, begun after the fault was last seen, shows that probes work.
    worked = any(path.reads and (fault is None or path.reads[-1].at > fault.at) for path in evidence.paths)
    if found := next(_faults(old, health, readings, evidence, clock), None):
        fault, known = replace(found, at=clock.now), False
    elif not evidence.has_key:
        fault = None
    elif not (fault and fault.cause is Cause.OSD_SLOW and suspected) and worked:
        fault, known = None, True
    return StorageHealth(fault, known, slow_own, old.self_reported_slow, old.slow_until)


def _faults(
    storage: StorageHealth, health: Health, readings: Mapping[str, Reading], evidence: Evidence, clock: Clock
) -> Iterator[Fault]:
    """Every fault that there is, the one that best explains the others first."""
    if evidence.fault and evidence.fault.cause not in reach.TIMEOUTS:
        yield evidence.fault
    if down := [f"osd.{osd} on {path.host}" for path in evidence.paths for osd in path.down]:
        yield Fault(Cause.OSD_DOWN, f"Ceph reports {listed(down)} down; see `ceph osd tree`")
    for reading in readings.values():
        yield from _osd_faults(storage, reading, clock)
    failures = [
        path.failed_reads[-1]
        for path in evidence.paths
        # One failed read may be a blip.
        if path.failed_reads
        and (len(path.failed_reads) > 1 or path.failed_reads[-1].cause not in reach.TIMEOUTS)
    ]
    cut_off = bool(health.degradations) and not evidence.paths
    for fault in filter(None, [evidence.fault, *failures]):
        if fault.cause not in reach.TIMEOUTS or (fault.at > health.doubted_at and not cut_off):
            yield fault
    if evidence.write_fault:
        yield evidence.write_fault
    if missed := [path.host for path in evidence.paths if path.uncovered]:
        message = f"the probe image has no object on {listed(missed)}; run `storage-proximity prepare` again"
        yield Fault(Cause.IMAGE_COVERAGE, message)


def _osd_faults(storage: StorageHealth, reading: Reading, clock: Clock) -> Iterator[Fault]:
    path = reading.path
    if path.checks and (last := path.checks[-1]).banner is not Banner.ANSWERED:
        osd = f"the OSD at {last.endpoint} on {path.host}"
        if reach.is_restarting(path, clock):
            yield Fault(
                Cause.OSD_DOWN, f"{osd} has stopped, and Ceph has no new address for it yet; wait for it"
            )
        if last.banner is Banner.REFUSED and (last.thorough or len(path.checks) > 1):
            yield Fault(Cause.OSD_DOWN, f"{osd} refuses connections though its host answers; restart it")
        if [check.banner for check in path.checks[-2:]] == [Banner.SILENT] * 2 and not last.loss:
            yield Fault(Cause.OSD_FROZEN, f"{osd} accepts connections and says nothing; restart it")
    if reading.throughput is Speed.OSD_SLOW:
        sign = f"takes {seconds(path.reads[-1].latency)} for a cached 4k read"
        if path.host in (*storage.self_reported_slow, *storage.slow_own_hosts):
            sign = "is slow even for its own node's agent"
        yield Fault(Cause.OSD_SLOW, f"OSD host {path.host} {sign}; see `ceph osd perf`")
