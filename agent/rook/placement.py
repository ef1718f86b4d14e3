"""Where a probe pool belongs, and how many placement groups it needs. Pure."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from agent.config.values import RookValues
from agent.rook import discovery
from agent.rook.blockpools import BlockPool, Placement, PoolChange, Request
from agent.rook.rook_cluster import CephCluster
from agent.rook.tenants import Shape, Tenants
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


def described(placement: Placement, rule: str = "") -> str:
    if rule:
        return f"size {placement.replicas} and the CRUSH rule {rule}"
    osds = "/".join(filter(None, (placement.crush_root, placement.device_class, *placement.hybrid))) or "all"
    return f"size {placement.replicas} by {placement.failure_domain} on {osds} OSDs"


def rook_updates_rule(placement: Placement, cluster: CephCluster) -> bool:
    """Whether to set enableCrushUpdates.

    Rook names the new rule after the failure domain and the class alone, and reuses a rule of that name.
    Were one ever made under another root, the pool would be moved back to it.
    """
    plain = not placement.hybrid and placement.per_domain <= 1
    return plain and placement.crush_root in ("", cluster.crush_root)


def requested(values: RookValues, pools: Sequence[BlockPool]) -> Request:
    """What the chart would ask for with these values. A pool to copy wins over rook.placement."""
    if values.tenant_pool or any(pool.is_tenants for pool in pools):
        return Request(tenant_pool=values.tenant_pool)
    return Request(**values.placement.model_dump(exclude_defaults=True))


def of_first_pool(
    request: Request, tenants: Tenants, additional: discovery.Additional, standing: Steps | None, count: Count
) -> Shape:
    """The shape that ceph.pool should have. `standing` is the rule that it has now."""
    if request.tenant_pool:
        if request.tenant_pool not in tenants.pools:
            raise Unplaceable(f"there is no CephBlockPool {request.tenant_pool}", "correct rook.tenantPool")
        return tenants.pools[request.tenant_pool]
    given = Placement(
        request.replicas, request.failure_domain or "host", request.crush_root, request.device_class
    )
    if request.replicas:
        return Shape.of(given, tenants.cluster)
    candidates = (
        tenants.pools if request.names_osds else discovery.for_first_pool(tenants, additional, standing)
    )
    fitting = {
        name: each for name, each in candidates.items() if _fits(each.placement, request, tenants.cluster)
    }
    if standing:
        fitting = discovery.on_osds_of(standing, fitting, tenants) or fitting
    if fitting:
        return _sturdiest(fitting, tenants)
    return Shape.of(_fitted(given, request, tenants.cluster, count), tenants.cluster)


def of_additional_pool(classes: Sequence[str], tenants: Tenants) -> Shape | None:
    """None if no pool is behind those classes."""
    first = discovery.first_of(classes, tenants)
    if first is None:
        return None
    theirs = {name: shape for name, shape in tenants.by_class.items() if name in classes}
    return _sturdiest(discovery.on_osds_of(first.steps, theirs, tenants), tenants)


def _fits(placement: Placement, request: Request, cluster: CephCluster) -> bool:
    """Without a number of replicas, the keys of rook.placement only narrow down which pool is copied."""
    return (
        request.failure_domain in ("", placement.failure_domain)
        and request.crush_root in ("", placement.crush_root or cluster.crush_root)
        and request.device_class in ("", placement.device_class, *placement.hybrid[:1])
    )


def _sturdiest(pools: Mapping[str, Shape], tenants: Tenants) -> Shape:
    """Copying the sturdiest pool means that ours is never the first to go inactive in a drain."""

    def frailty(name: str) -> tuple[bool, int, str]:
        placement = pools[name].placement
        return placement.failure_domain == "osd", -placement.replicas, name

    best_by_osds: dict[tuple[str, ...], str] = {}
    for name in sorted(pools, key=frailty):
        best_by_osds.setdefault(tenants.osds(pools[name].steps), name)
    best = sorted(best_by_osds.values())
    if len(best) > 1:
        raise AmbiguousTenantPool(
            f"CephBlockPools {listed(best, 8)} use different OSDs",
            "list all but one in config.pools, or set rook.tenantPool to the tenants' one",
        )
    return pools[best[0]]


def _fitted(given: Placement, request: Request, cluster: CephCluster, count: Count) -> Placement:
    """With no pool to copy: as many replicas as there are failure domains, up to three."""
    if cluster.stretched:
        return replace(given, replicas=STRETCHED_REPLICAS)
    (take,) = given.steps(cluster.crush_root).takes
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
    (take,) = placement.steps(cluster.crush_root).takes
    have = count(take, placement.failure_domain)
    needed = placement.replicas // max(placement.per_domain, 1)
    if have < needed:
        raise Unplaceable(
            f"the probe pool needs {needed} of failure domain {placement.failure_domain} under {take}, "
            f"and Ceph has {have}",
            "correct rook.placement, or set it to null",
        )


def power_of_two(least: int) -> int:
    """Any other number of placement groups is a health warning."""
    return 1 << (least - 1).bit_length()


def _groups_so_far(pool: BlockPool, layout: Layout) -> int:
    """The number of placement groups is never lowered."""
    least = (pool.request or Request()).placement_groups
    return max(power_of_two(least), pool.groups, layout.pool.groups if layout.pool else 0)


def _groups(pool: BlockPool, layout: Layout) -> int:
    """Doubled while a host leads no group, as long as Ceph has room."""
    actual, groups, replicas = layout.pool, _groups_so_far(pool, layout), pool.placement.replicas
    if not actual or not actual.hosts_without_primary or actual.splitting or groups != actual.groups:
        return groups
    has_room = (
        2 * groups <= MAX_GROUPS
        and 2 * groups * replicas <= MAX_OURS_PER_OSD * actual.osds
        and layout.groups_per_osd(added=groups * replicas) <= MAX_PER_OSD
    )
    return 2 * groups if has_room else groups


def next_change(pool: BlockPool, wanted: Shape, tenants: Tenants, layout: Layout) -> PoolChange | None:
    """The next thing to ask of Rook for a probe pool. None when there is nothing, or Rook is at work."""
    cluster, request = tenants.cluster, pool.request or Request()
    rule = _rule_to_borrow(pool, wanted, tenants, layout)
    if rule is None:
        return None
    # A new rule goes in one step with a new size, or the old rule might leave Rook too few replicas to go on.
    crush_updates = not wanted.rule and rook_updates_rule(wanted.placement, cluster)
    if wanted.placement != pool.placement or (wanted.rule and rule != pool.rule):
        if request.replicas and not request.tenant_pool:
            check_fits(wanted.placement, cluster, layout.count)
        return PoolChange(wanted.placement, crush_updates, _groups_so_far(pool, layout), rule)
    if rule != pool.rule:
        return PoolChange(rule=rule)
    if not pool.ready or not layout.pool:
        return None
    groups = _groups(pool, layout)
    return PoolChange(groups=groups) if groups != pool.groups else None


def _rule_to_borrow(pool: BlockPool, wanted: Shape, tenants: Tenants, layout: Layout) -> str | None:
    """Another pool's CRUSH rule, where Rook cannot give ours the right one. None means that it must wait.

    A rule of its own is better, since Ceph cannot remove a tenants' rule while the probe pool uses it.
    """
    if wanted.rule:
        # Until Rook has made that tenants' pool, what its rule does is not known.
        return wanted.rule if layout.steps_of(wanted.rule) == wanted.steps else None
    is_outdated = pool.placed and layout.steps_of(pool.rule) != wanted.steps
    present_rule = "" if is_outdated else pool.rule
    actual = layout.pool
    if not actual or actual.steps == wanted.steps or tenants.cluster.stretched:
        return present_rule
    had_its_chance = pool.ready and wanted.placement == pool.placement
    if not had_its_chance and _rook_follows(actual.steps, wanted.placement, tenants.cluster):
        return present_rule
    rule = layout.rule_in_use(wanted.steps)
    if rule is None and not tenants.all_ready:
        return None  # The rule may be on its way.
    if rule is None or (had_its_chance and rule == pool.rule):
        raise Unplaceable(
            f"Rook cannot move pool {pool.name} from {' and '.join(actual.steps.takes)} to "
            f"{' and '.join(wanted.steps.takes)}",
            "set config.ceph.pool to a new name, which makes a new pool",
        )
    return rule


def _rook_follows(now: Steps, placement: Placement, cluster: CephCluster) -> bool:
    """Rook changes no pool's root and remakes no special rule. It can only be told of a rule that exists."""
    return rook_updates_rule(placement, cluster) and now.takes[0].partition("~")[0] == cluster.crush_root
