"""Where the probe pool belongs, and how many placement groups it needs. Pure.

The chart makes the same choice of a tenants' pool where it can read the cluster (templates/_rook.tpl).
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from agent.config.values import RookValues
from agent.rook.blockpools import BlockPool, Placement, PoolChange, Request
from agent.rook.rook_cluster import CephCluster
from agent.rules.units import listed
from probes.ceph.layout import Layout, Steps

USUAL_REPLICAS, STRETCHED_REPLICAS = 3, 4
# Ceph warns at 250 copies of placement groups on an OSD, and its autoscaler aims for 100.
MAX_PER_OSD, MAX_OURS_PER_OSD = 200, 100
MAX_GROUPS = 1024  # half of the largest image's objects

# How many failure domains of a kind there are under a CRUSH root.
Count = Callable[[str, str], int]


class Unplaceable(Exception):
    """Only the operator can settle this."""

    def __init__(self, cause: str, cure: str) -> None:
        super().__init__(f"{cause}; {cure}")
        self.cause = cause


class AmbiguousTenantPool(Unplaceable):
    """There are several pools that could be the tenants'."""


def described(placement: Placement) -> str:
    osds = "/".join(filter(None, (placement.crush_root, placement.device_class, *placement.hybrid))) or "all"
    return f"size {placement.replicas} by {placement.failure_domain} on {osds} OSDs"


def steps(placement: Placement, cluster: CephCluster) -> Steps:
    """The rule that Rook makes for a placement."""
    root, domain = placement.crush_root or cluster.crush_root, placement.failure_domain
    if placement.hybrid:
        return Steps(tuple(f"{root}~{each}" for each in placement.hybrid), (domain, domain))
    take = f"{root}~{placement.device_class}" if placement.device_class else root
    return Steps((take,), (domain, placement.sub_domain or "host") if placement.per_domain > 1 else (domain,))


def rook_updates_rule(placement: Placement, cluster: CephCluster) -> bool:
    """Whether to set enableCrushUpdates.

    Rook names the new rule after the failure domain and the class alone, and reuses a rule of that name.
    Were one ever made under another root, the pool would be moved back to it.
    """
    plain = not placement.hybrid and placement.per_domain <= 1
    return plain and placement.crush_root in ("", cluster.crush_root)


def tenant_pools(pools: Sequence[BlockPool]) -> list[BlockPool]:
    return [p for p in pools if not (p.ours or p.built_in or p.terminating) and p.placement.replicas]


def requested(values: RookValues, pools: Sequence[BlockPool]) -> Request:
    """What the chart would ask for with these values."""
    given = {} if tenant_pools(pools) else values.placement.model_dump(exclude_defaults=True)
    return Request(tenant_pool=values.tenant_pool, **given)


def tenant_pool(
    request: Request, pools: Sequence[BlockPool], cluster: CephCluster, now: Steps | None
) -> BlockPool | None:
    """The pool to copy. `now` is the probe pool's rule, which a pool added later must not unsettle."""
    tenants = tenant_pools(pools)
    if request.tenant_pool:
        for pool in tenants:
            if pool.name == request.tenant_pool:
                return pool
        raise Unplaceable(f"there is no CephBlockPool {request.tenant_pool}", "correct rook.tenantPool")
    by_osds: dict[tuple[str, ...], list[BlockPool]] = {}
    for pool in tenants:
        have = pool.placement
        if (
            request.failure_domain in ("", have.failure_domain)
            and request.crush_root in ("", have.crush_root or cluster.crush_root)
            and request.device_class in ("", have.device_class, *have.hybrid[:1])
        ):
            by_osds.setdefault(steps(have, cluster).takes, []).append(pool)
    if now and now.takes in by_osds:
        by_osds = {now.takes: by_osds[now.takes]}
    best = [min(alike, key=_frailty) for alike in by_osds.values()]
    if len(best) > 1:
        names = listed(sorted(pool.name for pool in best), 8)
        raise AmbiguousTenantPool(
            f"CephBlockPools {names} use different OSDs",
            "list all but one in config.pools, or set rook.tenantPool to the tenants' one",
        )
    return best[0] if best else None


def _frailty(pool: BlockPool) -> tuple[bool, int, str]:
    """Copying the sturdiest pool means that ours is never the first to go inactive in a drain."""
    return pool.placement.failure_domain == "osd", -pool.placement.replicas, pool.name


def choose(
    request: Request, pools: Sequence[BlockPool], cluster: CephCluster, now: Steps | None, count: Count
) -> Placement:
    given = Placement(
        request.replicas, request.failure_domain or "host", request.crush_root, request.device_class
    )
    if request.replicas and not request.tenant_pool:
        return given
    if copied := tenant_pool(request, pools, cluster, now):
        return copied.placement
    if cluster.stretched:
        return replace(given, replicas=STRETCHED_REPLICAS)
    (take,) = steps(given, cluster).takes
    domain = request.failure_domain or ("host" if count(take, "host") > 1 else "osd")
    fitted = replace(given, failure_domain=domain, replicas=max(1, min(count(take, domain), USUAL_REPLICAS)))
    check_fits(fitted, cluster, count)
    return fitted


def counter(osds: Sequence[Mapping[str, str]]) -> Count:
    """Failure domains, by the labels on Rook's OSDs. With no OSD in sight, no shortage can be shown."""

    def count(take: str, domain: str) -> int:
        root, _, device_class = take.partition("~")
        key = "ceph-osd-id" if domain == "osd" else f"topology-location-{domain}"
        under = [
            each
            for each in osds
            if root in (value for label, value in each.items() if label.startswith("topology-location-"))
            and device_class in ("", each.get("device-class"))
        ]
        return len({each[key] for each in under if key in each}) if osds else STRETCHED_REPLICAS

    return count


def check_fits(placement: Placement, cluster: CephCluster, count: Count) -> None:
    """Groups that can never be clean keep Rook's disruption budgets from allowing a second drain."""
    if placement.hybrid or cluster.stretched:
        return
    (take,) = steps(placement, cluster).takes
    have, needed = count(take, placement.failure_domain), placement.replicas // max(placement.per_domain, 1)
    if have < needed:
        raise Unplaceable(
            f"the probe pool needs {needed} of failure domain {placement.failure_domain} under {take}, "
            f"and Ceph has {have}",
            "correct rook.placement, or set it to null",
        )


def power_of_two(least: int) -> int:
    """Any other number of placement groups is a health warning."""
    return 1 << (least - 1).bit_length()


def groups(pool: BlockPool, least: int, replicas: int, layout: Layout) -> int:
    """Doubled while a host leads no group, and never lowered."""
    actual = layout.pool
    wanted = max(power_of_two(least), pool.groups, actual.groups if actual else 0)
    if actual and actual.hosts_without_primary and not actual.splitting and wanted == actual.groups:
        room = (
            2 * wanted <= MAX_GROUPS
            and 2 * wanted * replicas <= MAX_OURS_PER_OSD * actual.osds
            and layout.groups_per_osd(added=wanted * replicas) <= MAX_PER_OSD
        )
        return 2 * wanted if room else wanted
    return wanted


def next_change(
    pool: BlockPool, pools: Sequence[BlockPool], cluster: CephCluster, layout: Layout
) -> PoolChange | None:
    """The next thing to ask of Rook for the probe pool. None when there is nothing, or Rook is at work."""
    request, actual = pool.request or Request(), layout.pool
    placement = pool.placement
    # A placement that the operator wrote into the spec is theirs.
    if pool.placed or not placement.replicas:
        placement = choose(request, pools, cluster, actual.steps if actual else None, layout.count)
    asked, rule = steps(placement, cluster), pool.rule
    if pool.placed and rule and layout.steps_of(rule) != asked:
        rule = ""
    if actual and actual.steps != asked and not cluster.stretched:
        had_its_chance = pool.ready and placement == pool.placement
        if had_its_chance or not _rook_follows(actual.steps, placement, cluster):
            # In one step with a new size, or the old rule might leave too few replicas for Rook to go on.
            if not (rule := layout.rule_in_use(asked) or "") and not all(
                p.ready for p in tenant_pools(pools)
            ):
                return None  # the rule may be on its way
            if not rule or (had_its_chance and rule == pool.rule):
                raise Unplaceable(
                    f"Rook cannot move pool {pool.name} from {' and '.join(actual.steps.takes)} to "
                    f"{' and '.join(asked.takes)}",
                    "set config.ceph.pool to a new name, which makes a new pool",
                )
    if placement != pool.placement:
        if request.replicas and not request.tenant_pool:
            check_fits(placement, cluster, layout.count)
        wanted = max(power_of_two(request.placement_groups), pool.groups, actual.groups if actual else 0)
        return PoolChange(placement, rook_updates_rule(placement, cluster), wanted, rule)
    if rule != pool.rule:
        return PoolChange(rule=rule)
    if not pool.ready or not actual:
        return None
    wanted = groups(pool, request.placement_groups, placement.replicas, layout)
    return PoolChange(groups=wanted) if wanted != pool.groups else None


def _rook_follows(now: Steps, placement: Placement, cluster: CephCluster) -> bool:
    """Rook changes no pool's root and remakes no special rule. It can only be told of a rule that exists."""
    return rook_updates_rule(placement, cluster) and now.takes[0].partition("~")[0] == cluster.crush_root
