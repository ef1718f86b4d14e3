"""A move is a move without a name too: when slowness on a proven path places the node afresh."""

from collections.abc import Mapping
from dataclasses import replace

from agent.rules.deadlines import Deadlines
from agent.rules.inputs import Evidence, Fleet
from agent.rules.speed import Reading, Speed
from agent.rules.state import Degradation, LinkEvents, NodeState, PoolState, SpeedClass

# One migration makes several link events, and each that is counted is a write that every agent hears.
SAME_EVENT = 10.0
# Slowness is noticed this soon after the move that caused it, or a little before its news arrives.
NOTICED_WITHIN, NEWS_LAG = 180.0, 15.0
LASTING = 6 * 3600.0


def count(node: NodeState, evidence: Evidence) -> NodeState:
    """Where the hypervisor is known, its name tells of a move, and a link event alone does not."""
    if node.identity.hypervisor or evidence.link_event_at <= node.link_event_at + SAME_EVENT:
        return node
    return replace(node, link_events=node.link_events + 1, link_event_at=evidence.link_event_at)


def hear(known: Mapping[str, LinkEvents], fleet: Fleet, now: float) -> dict[str, LinkEvents]:
    """Note when each storage node's count changes, since clocks are not compared."""
    heard = {}
    for peer in fleet.peers:
        for host in peer.osd_hosts if peer.alive else ():
            last = known.get(host, LinkEvents(peer.link_events))
            heard[host] = last if last.total == peer.link_events else LinkEvents(peer.link_events, now)
    return heard


def outdated(pool: PoolState, node: NodeState, readings: Mapping[str, Reading], clock: Deadlines) -> set[str]:
    """The hosts whose fast proof must be made again."""
    if pool.topology.tier:
        return set()
    found = set()
    for each in pool.health.degradations:
        host_speed, reading = pool.tier_state.speeds.get(each.host), readings.get(each.host)
        if host_speed and reading and host_speed.current is SpeedClass.FAST and each.is_slow_now:
            events = node.link_event_at, pool.link_events.get(each.host, LinkEvents(0)).heard_at
            moved = any(at > host_speed.valid_from and _began_with(at, each, reading) for at in events)
            if moved or clock.reached(
                max(each.began_at, each.queue_seen_at, host_speed.valid_from) + LASTING
            ):
                found.add(each.host)
    return found


def _began_with(event_at: float, each: Degradation, reading: Reading) -> bool:
    fast_reads = reading.reads[: len(reading.reads) - len(reading.slow_reads)]
    seen_well = reading.latency is not Speed.SLOW and any(read.at > event_at for read in fast_reads)
    return event_at - NEWS_LAG <= each.began_at <= event_at + NOTICED_WITHIN and not seen_well
