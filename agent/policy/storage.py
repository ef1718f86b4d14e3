"""Faults that are storage's and not the node's. They keep the tier and add no taint."""

from collections.abc import Iterator
from dataclasses import replace

from agent.policy import reach, speed
from agent.policy.inputs import Evidence, Fleet, Rules
from agent.policy.outputs import State
from agent.policy.speed import Speed
from agent.policy.units import listed, seconds
from probes.results import Banner, Cause, Fault


def hear_own_agents(state: State, fleet: Fleet, now: float) -> State:
    """Note which OSD hosts are slow even for their own agents. Reads made meanwhile never count."""
    excused = tuple(sorted(host for peer in fleet.peers if peer.alive for host in peer.slow_osd_hosts))
    ended = {host: now for host in state.excused if host not in excused}
    return replace(state, excused=excused, excused_until={**state.excused_until, **ended})


def assess(state: State, evidence: Evidence, rules: Rules, now: float) -> State:
    rates = {path.host: speed.throughput(path, state, rules) for path in evidence.paths if path.up}
    if evidence.paths:
        slow_own = [
            host
            for host in state.own
            if rates.get(host) in (Speed.SLOW, Speed.OSD_SLOW)
            or (host in state.slow_own and rates.get(host) is not Speed.FAST)
        ]
        state = replace(state, slow_own=tuple(slow_own))
    fault = next(_faults(state, evidence, rates), None)
    if fault:
        return replace(state, fault=replace(fault, at=now), probes_known=False)
    if not evidence.has_key:
        return replace(state, fault=None)
    if state.fault and state.fault.cause is Cause.OSD_SLOW and Speed.SUSPECT in rates.values():
        return state
    # Only a read that works, begun after the fault was last seen, shows that probes work.
    reads = [read for path in evidence.paths for read in path.reads]
    if any(state.fault is None or read.at > state.fault.at for read in reads):
        return replace(state, fault=None, probes_known=True)
    return state


def _faults(state: State, evidence: Evidence, rates: dict[str, Speed]) -> Iterator[Fault]:
    """Every fault that there is, the one that best explains the others first."""
    if evidence.fault and evidence.fault.cause not in reach.TIMEOUTS:
        yield evidence.fault
    if down := [f"osd.{osd} on {path.host}" for path in evidence.paths for osd in path.down]:
        yield Fault(Cause.OSD_DOWN, f"Ceph reports {listed(down)} down; see `ceph osd tree`")
    yield from _osd_faults(state, evidence, rates)
    failures = [
        path.failed_reads[-1]
        for path in evidence.paths
        # One failed read may be a blip.
        if path.failed_reads
        and (len(path.failed_reads) > 1 or path.failed_reads[-1].cause not in reach.TIMEOUTS)
    ]
    cut_off = state.trouble is not None and not evidence.paths
    for fault in filter(None, [evidence.fault, *failures]):
        if fault.cause not in reach.TIMEOUTS or (fault.at > state.path_bad_at and not cut_off):
            yield fault
    if missed := [path.host for path in evidence.paths if path.uncovered]:
        message = f"the probe image has no object on {listed(missed)}; run `storage-proximity prepare` again"
        yield Fault(Cause.IMAGE_COVERAGE, message)


def _osd_faults(state: State, evidence: Evidence, rates: dict[str, Speed]) -> Iterator[Fault]:
    for path in evidence.paths:
        if not path.up or not path.checks:
            continue
        last = path.checks[-1]
        osd = f"the OSD at {last.endpoint} on {path.host}"
        if last.thorough or len(path.checks) > 1:
            if last.banner is Banner.REFUSED:
                yield Fault(Cause.OSD_DOWN, f"{osd} refuses connections though its host answers; restart it")
            if [check.banner for check in path.checks[-2:]] == [Banner.SILENT] * 2 and not last.loss:
                yield Fault(Cause.OSD_FROZEN, f"{osd} accepts connections and says nothing; restart it")
        if rates[path.host] is Speed.OSD_SLOW:
            if path.host in state.excused:
                sign = "is slow even for its own node's agent"
            else:
                sign = f"takes {seconds(path.reads[-1].latency)} for a cached 4k read"
            yield Fault(Cause.OSD_SLOW, f"OSD host {path.host} {sign}; see `ceph osd perf`")
