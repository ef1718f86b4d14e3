"""Where is this node? Notices migrations and decides the tier."""

from dataclasses import replace

from agent.policy import identity, reach, speed
from agent.policy.inputs import Evidence, Fleet, Rules, Tier
from agent.policy.outputs import Placing, State
from agent.policy.speed import Speed
from probes.identity.names import same_host
from probes.results import Hypervisor

# How long the old tier of a node that has left may stand while it waits for its turn to measure.
PLACING_TIMEOUT = 300.0


def place(state: State, evidence: Evidence, fleet: Fleet, rules: Rules, now: float) -> State:
    state = _follow_own_hypervisor(state, evidence, rules, now)
    if evidence.paths:
        state = _follow_storage(state, evidence, fleet, rules, now)
        state = _follow_links(state, evidence, now)
    if state.own or state.near:
        return _settle(state, Tier.ENABLED if state.own else Tier.LOCAL) if evidence.paths else state
    if state.tier is None and not state.placing:
        state = replace(state, placing=Placing(now))
    if not state.placing and state.tier is not Tier.REMOTE:
        return state
    tier = _by_measurement(state, evidence, rules, now)
    if tier:
        return _settle(state, tier)
    if state.placing and state.placing.left and _cannot_measure(state, state.placing, evidence, rules, now):
        return _without_slowness(replace(state, tier=None, path_known=False))
    return state


def _moved(state: State, now: float, left: bool, alone: bool = False) -> State:
    """Reopen the tier, and disregard what was measured in the old place."""
    left = left or bool(state.placing and state.placing.left)
    return replace(state, moved_at=now, placing=Placing(now, left, alone), figures=(), measured=False)


def _settle(state: State, tier: Tier) -> State:
    if tier is state.tier and not state.placing:
        return state
    return _without_slowness(replace(state, tier=tier, placing=None))


def _without_slowness(state: State) -> State:
    return replace(state, trouble=None) if state.trouble and state.trouble.symptom.is_slowness else state


def _follow_own_hypervisor(state: State, evidence: Evidence, rules: Rules, now: float) -> State:
    old = state.identity.hypervisor
    state = replace(state, identity=identity.resolve(state.identity, evidence.sightings, rules, now))
    new = state.identity.hypervisor
    if not identity.differs(old, new):
        return state
    migrated = old is not None and new is not None
    state = replace(state, near=state.own, near_unsure=False)
    return _moved(state, now, left=migrated or state.tier is Tier.LOCAL, alone=migrated)


def _follow_storage(state: State, evidence: Evidence, fleet: Fleet, rules: Rules, now: float) -> State:
    hosts = {path.host for path in evidence.paths}
    told = {host: peer.hypervisor for peer in fleet.peers for host in peer.osd_hosts if host in hosts}
    # A storage node that is out of sight, its labels wiped perhaps, is taken to be where it last was.
    homes = {host: home for host, home in state.homes.items() if host in hosts}
    storage_moved = any(h and host in homes and identity.differs(homes[host], h) for host, h in told.items())
    homes |= {host: home for host, home in told.items() if home}
    own = tuple(path.host for path in evidence.paths if path.own)
    current = {host: home for host, home in homes.items() if told.get(host, home) and host not in own}
    current = {host: Hypervisor(name) for host, name in rules.storage_homes.items()} | current
    near, unsure = _cohosted(state, sorted(hosts), own, current, rules)

    lost = bool(set(state.near) - set(near))
    gained = bool(set(near) - set(state.near))
    described_by_identity = state.tier in (Tier.ENABLED, Tier.LOCAL)
    if (
        lost
        or (storage_moved and (gained or not near))
        or (described_by_identity and not near and not state.placing)
    ):
        state = _moved(state, now, left=described_by_identity)
    return replace(state, own=own, near=near, near_unsure=unsure, homes=homes, host_count=len(hosts))


def _cohosted(
    state: State, hosts: list[str], own: tuple[str, ...], homes: dict[str, Hypervisor], rules: Rules
) -> tuple[tuple[str, ...], bool]:
    here = state.identity.hypervisor
    if here is None:
        return own, False

    def is_here(host: str) -> bool:
        home = homes.get(host)
        if home is None:
            return same_host(here.name, host)  # Ceph runs on the hypervisor itself
        # Two chassis of one name are two hosts. A restarted lldpd may pick a new chassis id, though, and
        # two agents do not learn of it at the same moment, so this never ends a match that stands.
        twins = here.chassis and home.chassis and here.chassis != home.chassis and host not in state.near
        return same_host(here.name, home.name) and not twins

    near = tuple(host for host in hosts if host in own or is_here(host))
    if not near and any(same_host(here.name, name) for name in rules.storage_hypervisors):
        near = tuple(host for host in hosts if host not in homes)
        return near, len(near) > 1
    return near, False


def _follow_links(state: State, evidence: Evidence, now: float) -> State:
    links = [path.link for path in evidence.paths if path.link]
    speeds = {link.interface: link.speed for link in links if link.speed}
    changed = any(state.link_speeds.get(interface, rate) != rate for interface, rate in speeds.items())
    if changed and not state.near:
        state = _moved(state, now, left=False, alone=True)
    # A link that is down reports no speed, and its last one is what the next must be compared with.
    return replace(state, link_speeds=speeds or state.link_speeds)


def _by_measurement(state: State, evidence: Evidence, rules: Rules, now: float) -> Tier | None:
    paths = speed.judged(evidence, state)
    rates = {path.host: speed.throughput(path, state, rules) for path in paths}
    delays = {path.host: speed.latency(path, state, rules) for path in paths}
    slow = {
        path.host
        for path in paths
        if not reach.in_doubt(path, rules)
        and (rates[path.host] in (Speed.SLOW, Speed.BOUNDED) or delays[path.host] is Speed.SLOW)
    }
    if slow:
        # A host that is not slow may be on this very hypervisor, and identity gets time to say so.
        unplaced = [
            p
            for p in paths
            if p.host not in slow and not (state.identity.hypervisor and p.host in state.homes)
        ]
        first = state.tier is None and state.placing and not state.placing.left
        if unplaced and first and state.placing and now - state.placing.since < rules.identity_wait:
            return None
        return Tier.REMOTE
    needed = [path.host for path in speed.sample(evidence, state) if path.readable]
    doubted = any(rate not in (Speed.FAST, Speed.UNKNOWN) for rate in rates.values())
    if needed and not doubted and all(rates[host] is Speed.FAST for host in needed):
        checked = all(
            path.checks and path.checks[-1].at >= state.moved_at for path in paths if path.host in needed
        )
        if checked and Speed.SUSPECT not in delays.values():
            return Tier.NETWORK
    return None


def _cannot_measure(state: State, placing: Placing, evidence: Evidence, rules: Rules, now: float) -> bool:
    if now - placing.since > PLACING_TIMEOUT:
        return True
    paths = speed.sample(evidence, state)
    if any(path.bound is None or path.bound.at < state.moved_at for path in paths):
        return False  # large pings may yet prove it remote
    if not any(reach.can_read(evidence, path) for path in paths):
        return bool(evidence.paths or evidence.fault)
    return any(
        reach.symptom(evidence, path, rules)
        or any(fault.at >= state.moved_at for fault in path.failed_reads)
        or speed.throughput(path, state, rules) is Speed.OSD_SLOW
        for path in paths
    )
