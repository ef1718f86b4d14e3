"""One drawn day at a small provider: tenants come and go, a balancer moves VMs, and a hypervisor reboots."""

from collections import Counter
from collections.abc import Iterator
from random import Random
from typing import NamedTuple

HOUR = 3600
DAY = 24 * HOUR
CORES = 16
TIERS = {"pve1": "local", "pve2": "network", "pve3": "remote", "pve4": "remote"}
HOMES = {f"{hypervisor}-vm{number}": hypervisor for hypervisor in TIERS for number in range(3)}
MOVES = 12
SERVICED = "pve2"


class Lease(NamedTuple):
    name: str
    storage: bool
    cores: int
    start: float
    end: float


class Move(NamedTuple):
    at: float
    node: str
    hypervisor: str


def leases(random: Random) -> Iterator[Lease]:
    """The cluster is about half full. A third of the tenants have a volume, and they stay longer."""
    for storage, per_hour, hours in ((True, 1.25, 12), (False, 7.5, 4)):
        at = -2.0 * DAY  # so that the day begins with its usual tenants
        while (at := at + random.expovariate(per_hour / HOUR)) < DAY:
            end = at + HOUR / 4 + random.expovariate(1 / hours / HOUR)
            if end > 0:
                name = f"{'db' if storage else 'web'}{random.getrandbits(32):x}"
                yield Lease(name, storage, random.choice((1, 1, 2, 4)), max(at, 0), end)


def moves(random: Random) -> Iterator[Move]:
    """A hypervisor has two to four VMs, but for the hour in which one is emptied."""
    where, service = dict(HOMES), random.uniform(2, 21) * HOUR
    times = (random.uniform(0, DAY - HOUR) for _ in range(MOVES))
    for at in sorted([service, *(each + HOUR * (each >= service) for each in times)]):
        load = Counter(where.values())
        if at == service:
            for turn, node in enumerate(name for name in where if where[name] == SERVICED):
                target = min((name for name in TIERS if name != SERVICED), key=lambda name: load[name])
                load[target] += 1
                yield Move(at + 60 * turn, node, target)
                yield Move(at + HOUR - 300 + 60 * turn, node, SERVICED)
        else:
            node = random.choice([name for name in where if load[where[name]] > 2])
            where[node] = random.choice([name for name in TIERS if name != where[node] and load[name] < 4])
            yield Move(at, node, where[node])
