"""Which probe pool serves each storage class, and which tenants' pools each probe pool may copy. Pure."""

import re
from collections.abc import Mapping, Sequence
from itertools import count

from agent.rook.tenants import Shape, Tenants
from agent.rules.inputs import MAIN_POOL
from probes.ceph.layout import Steps

Additional = Mapping[str, Sequence[str]]  # The storage classes of each additional pool.
MAX_NAME = 40


def first_of(classes: Sequence[str], tenants: Tenants) -> Shape | None:
    """The tenants' pool that an additional probe pool copies, should its classes differ."""
    return next((shape for name, shape in tenants.by_class.items() if name in classes), None)


def for_first_pool(tenants: Tenants, additional: Additional, standing: Steps | None) -> dict[str, Shape]:
    """The tenants' pools that ceph.pool may copy. `standing` is the rule that it has now."""
    listed = {name for classes in additional.values() for name in classes}
    taken = {tenants.osds(shape.steps) for name, shape in tenants.by_class.items() if name in listed}
    of_its_classes = [shape for name, shape in tenants.by_class.items() if name not in listed]
    free = {
        name: shape
        for name, shape in tenants.pools.items()
        if shape in of_its_classes or tenants.osds(shape.steps) not in taken
    } or dict(tenants.pools)
    # It stays where it stands, so that a pool added later does not unsettle it. Else the first class wins.
    for steps in filter(None, (standing, *(shape.steps for shape in of_its_classes[:1]))):
        if found := on_osds_of(steps, free, tenants):
            return found
    return free


def on_osds_of(steps: Steps, pools: Mapping[str, Shape], tenants: Tenants) -> dict[str, Shape]:
    return {name: shape for name, shape in pools.items() if tenants.osds(shape.steps) == tenants.osds(steps)}


def pools_by_class(tenants: Tenants, first: Steps, additional: Additional) -> dict[str, str]:
    """The probe pool that each class calls for: one that is on its OSDs, or else a name for a new one."""
    names = {tenants.osds(first): MAIN_POOL}
    for name, classes in additional.items():
        if shape := first_of(classes, tenants):
            names.setdefault(tenants.osds(shape.steps), name)
    found = {}
    for name, shape in sorted(tenants.by_class.items()):
        osds = tenants.osds(shape.steps)
        if osds not in names:
            names[osds] = _new_name(osds, tenants.cluster.crush_root, taken={*names.values(), *additional})
        found[name] = names[osds]
    return found


def _new_name(osds: Sequence[str], default_root: str, taken: set[str]) -> str:
    """After the CRUSH roots and device classes, such as `hdd`. The chart guesses alike at an install."""
    roots = [take.partition("~")[0] for take in osds]
    words = [
        *dict.fromkeys(root for root in roots if root != default_root),
        *(take.partition("~")[2] for take in osds),
    ]
    name = re.sub(r"[^a-z0-9]+", "-", "-".join(words).lower()).strip("-")[:MAX_NAME].rstrip("-")
    if name in ("", MAIN_POOL):
        name = "all"
    if name not in taken:
        return name
    numbered = (f"{name[: MAX_NAME - 4]}-{number}" for number in count(2))
    return next(each for each in numbered if each not in taken)


def by_pool(pool_by_class: Mapping[str, str]) -> dict[str, list[str]]:
    """The classes of each additional pool."""
    found: dict[str, list[str]] = {}
    for name, pool in sorted(pool_by_class.items()):
        if pool != MAIN_POOL:
            found.setdefault(pool, []).append(name)
    return found
