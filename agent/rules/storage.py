"""Faults that are storage's and not the node's. They keep the tier and add no taint."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from agent.rules import monitors, reach, stalls
from agent.rules.deadlines import Deadlines
from agent.rules.inputs import Evidence, Fleet
from agent.rules.speed import Reading, Speed
from agent.rules.state import Health, OsdTopology, StorageHealth
from agent.rules.units import listed, seconds
from probes.results import Banner, Cause, Fault, Timing


def hear_own_agents(storage: StorageHealth, fleet: Fleet, now: float) -> StorageHealth:
    """Note which OSD hosts are slow even for their own agents. Reads made meanwhile never count."""
    slow = tuple(sorted(host for peer in fleet.peers if peer.alive for host in peer.self_reported_slow))
    if slow == storage.self_reported_slow:
        return storage
    ended = {host: now for host in storage.self_reported_slow if host not in slow}
    return replace(storage, self_reported_slow=slow, slow_until={**storage.slow_until, **ended})


def follow_timings(storage: StorageHealth, evidence: Evidence, writing: bool, now: float) -> StorageHealth:
    """Note which hosts stall. Speed checks made meanwhile never count."""
    if not (up := [path for path in evidence.paths if path.up]):
        return storage
    hosts = tuple(
        path.host
        for path in up
        if stalls.is_stalling(path.timings, path, stalls.READ_ALLOWANCE, path.host in storage.stalling_hosts)
    )
    writes = writing and stalls.is_stalling(
        evidence.write_timings, up[0], stalls.WRITE_ALLOWANCE, storage.stalling_writes
    )
    if (hosts, writes) == (storage.stalling_hosts, storage.stalling_writes):
        return storage
    ended = {host: now for host in storage.stalling_hosts if host not in hosts}
    return replace(
        storage, stalling_hosts=hosts, stalling_writes=writes, slow_until={**storage.slow_until, **ended}
    )


def assess(
    old: StorageHealth,
    topology: OsdTopology,
    health: Health,
    readings: Mapping[str, Reading],
    evidence: Evidence,
    clock: Deadlines,
) -> StorageHealth:
    slow_own = old.slow_own_hosts
    if evidence.paths:
        speeds = {
            host: readings[host].throughput if host in readings else None for host in topology.own_hosts
        }
        slow_own = tuple(
            host
            for host, speed in speeds.items()
            if speed is Speed.OSD_SLOW or (host in old.slow_own_hosts and speed is not Speed.FAST)
        )
    fault, known = old.fault, old.probes_known
    suspected = any(each.throughput is Speed.SUSPECT for each in readings.values())
    # Only a run of fio that works, begun after the fault was last seen, shows that probes work.
    runs = [path.fio_reads[-1] for path in evidence.paths if path.fio_reads]
    worked = any(fault is None or run.at > fault.at for run in runs)
    if found := next(_faults(old, health, readings, evidence, clock), None):
        fault, known = replace(found, at=clock.now), False
    elif not evidence.has_key or (
        health.degradations and monitors.are_silent(evidence) and not evidence.paths
    ):
        fault = None
    elif not (fault and fault.cause is Cause.OSD_SLOW and suspected) and worked:
        fault, known = None, True
    return replace(old, fault=fault, probes_known=known, slow_own_hosts=slow_own)


def _faults(
    storage: StorageHealth,
    health: Health,
    readings: Mapping[str, Reading],
    evidence: Evidence,
    clock: Deadlines,
) -> Iterator[Fault]:
    """Every fault that there is, the one that best explains the others first."""
    if evidence.fault and evidence.fault.cause not in reach.TIMEOUTS:
        yield evidence.fault
    if down := [f"osd.{osd} on {path.host}" for path in evidence.paths for osd in path.down]:
        yield Fault(Cause.OSD_DOWN, f"Ceph reports {listed(down)} down; see `ceph osd tree`")
    for reading in readings.values():
        yield from _osd_faults(storage, reading, clock)
    if storage.stalling_writes:
        yield Fault(
            Cause.OSD_SLOW, f"A 4k write takes {_typical(evidence.write_timings)}; see `ceph osd perf`"
        )
    failures = [
        failed[-1]
        for path in evidence.paths
        for failed in (path.failed_reads, path.failed_checks)
        # One failed read may be a blip.
        if failed and (len(failed) > 1 or failed[-1].cause not in reach.TIMEOUTS)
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


def _osd_faults(storage: StorageHealth, reading: Reading, clock: Deadlines) -> Iterator[Fault]:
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
    if path.host in storage.stalling_hosts:
        observed = f"takes {_typical(path.timings)} for a cached 4k read"
        yield Fault(Cause.OSD_SLOW, f"OSD host {path.host} {observed}; see `ceph osd perf`")
    elif reading.throughput is Speed.OSD_SLOW:
        observed = "is slow even for its own node's agent"
        yield Fault(Cause.OSD_SLOW, f"OSD host {path.host} {observed}; see `ceph osd perf`")


def _typical(timings: Sequence[Timing]) -> str:
    """Half of them may date from before the stall, and there are none after a restart."""
    return seconds(statistics.median_high(each.seconds for each in timings)) if timings else "long"
