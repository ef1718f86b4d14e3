"""How many of a pool's copies are left, in its unluckiest placement group, once some OSDs are lost."""

from collections.abc import Callable, Collection, Iterable

from probes.results import CrushTake, Durability, PoolCopies


def hosts_of(pool: PoolCopies) -> set[str]:
    return {host for take in pool.takes for domain in take.domains for part in domain for host in part}


def _most(take: CrushTake, parts_by_domain: Iterable[int]) -> int:
    """The most copies that the take can put in those parts."""
    each = sorted((min(parts, take.per_domain) for parts in parts_by_domain), reverse=True)
    return sum(each[: take.count])


def _stops(pool: PoolCopies, lost_parts: Callable[[CrushTake], Iterable[int]]) -> bool:
    placed = lost = 0
    for take in pool.takes:
        copies = min(_most(take, map(len, take.domains)), pool.size - placed)
        placed, lost = placed + copies, lost + min(_most(take, lost_parts(take)), copies)
    return lost > 0 and placed - lost < pool.min_size


def stops_without(pool: PoolCopies, lost_hosts: Collection[str]) -> bool:
    def lost_parts(take: CrushTake) -> list[int]:
        return [sum(any(host in lost_hosts for host in part) for part in domain) for domain in take.domains]

    return _stops(pool, lost_parts)


def blocked_pools(durability: Durability) -> tuple[str, ...]:
    """The tenants' pools in which the OSDs that are down now leave too few copies."""
    blocked = (pool for pool in durability.pools if _stops(pool, lambda take: take.down))
    return tuple(name for pool in blocked for name in pool.names)


def loses_quorum(monitors: int, lost: int) -> bool:
    return lost > 0 and 2 * (monitors - lost) <= monitors
