"""The tenants' pools, and which of them is behind each storage class.

Rook's objects say only what was asked for. A pool's CRUSH rule may have been set in Ceph's toolbox since, or
in its `parameters`, so `prepare` corrects them by Ceph's own map. `doctor` and `survey` have no Ceph key.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from agent.kube import classes
from agent.kube.api import Api
from agent.kube.classes import StorageClass
from agent.rook import filesystems
from agent.rook.blockpools import REPLICAS_FOR_ERASURE_CODE, BlockPool, Placement, rule_parameter
from agent.rook.filesystems import Filesystem
from agent.rook.rook_cluster import CephCluster
from probes.ceph.layout import Layout, PoolRule, Steps


@dataclass(frozen=True)
class Shape:
    """Where a pool puts its data, in the two forms that a probe pool needs to do the same."""

    placement: Placement  # What to ask of Rook.
    steps: Steps  # What the CRUSH rule does, which is more than `placement` can say if Rook did not make it.
    rule: str = ""  # The name of such a rule.

    @classmethod
    def of(cls, placement: Placement, cluster: CephCluster, rule: str = "") -> "Shape":
        """From a spec. What a named rule does cannot be known here, so it stands for OSDs of its own."""
        return cls(
            placement, Steps((f"rule-{rule}",), ()) if rule else placement.steps(cluster.crush_root), rule
        )


@dataclass(frozen=True)
class Tenants:
    """The pools that hold tenants' data."""

    cluster: CephCluster
    pools: Mapping[
        str, Shape
    ]  # By their names in Ceph: every CephBlockPool, and any pool that a class names.
    pool_of_class: Mapping[str, str] = field(default_factory=dict)  # The default class first, then RBD's.
    device_classes: frozenset[str] = frozenset()  # Those of the cluster's OSDs.
    all_ready: bool = True  # Rook has applied every CephBlockPool.

    @property
    def by_class(self) -> dict[str, Shape]:
        return {name: self.pools[pool] for name, pool in self.pool_of_class.items() if pool in self.pools}

    def osds(self, steps: Steps) -> tuple[str, ...]:
        """The OSDs that a rule takes. Where all have one device class, naming it makes no difference."""
        if len(self.device_classes) != 1:
            return steps.takes
        (sole_class,) = self.device_classes
        return tuple(take.removesuffix(f"~{sole_class}") for take in steps.takes)


def fetch(
    api: Api, cluster: CephCluster, block_pools: Sequence[BlockPool], device_classes: Iterable[str] = ()
) -> Tenants:
    """As Rook was asked to make them."""
    return of_specs(
        cluster,
        block_pools,
        classes.fetch_all(api),
        filesystems.fetch_all(api, cluster.namespace),
        filesystems.part_ids(api, cluster.namespace),
        device_classes,
    )


def of_specs(
    cluster: CephCluster,
    block_pools: Sequence[BlockPool],
    storage_classes: Sequence[StorageClass] = (),
    rooks_filesystems: Sequence[Filesystem] = (),
    part_ids: Mapping[str, str] | None = None,
    device_classes: Iterable[str] = (),
) -> Tenants:
    theirs = [pool for pool in block_pools if pool.is_tenants]
    pools = {pool.name: Shape.of(pool.placement, cluster, pool.rule) for pool in theirs}
    not_theirs = {pool.name for pool in block_pools if not pool.is_tenants}

    data_pools = {each.name: each.data_pools for each in rooks_filesystems}
    ids = {"": "", cluster.namespace: "", **(part_ids or {})}
    pool_of_class = {}
    for each in sorted(
        storage_classes, key=lambda each: (not each.is_default, not each.rbd_pools, each.name)
    ):
        if each.cluster_id not in ids:
            continue  # It belongs to another Ceph cluster.
        specs = data_pools.get(each.filesystem, {})
        named = (*each.rbd_pools, each.filesystem_pool, ids[each.cluster_id], *specs)
        name = next(filter(None, named), None)
        if name and name not in not_theirs:
            pool_of_class[each.name] = name
            if name in specs:
                pools[name] = Shape.of(Placement.of(specs[name]), cluster, rule_parameter(specs[name]))
    all_ready = all(pool.ready for pool in theirs)
    return Tenants(cluster, pools, pool_of_class, frozenset(device_classes), all_ready)


def as_in_ceph(asked: Tenants, layout: Layout) -> Tenants:
    """With the rule that Ceph really uses for each pool. One that Rook has yet to make stays as asked."""
    pools = dict(asked.pools)
    # In a stretched cluster every pool has the same rule, which Rook gives ours too.
    if not asked.cluster.stretched:
        for name in {*pools, *asked.pool_of_class.values()}:
            if real := layout.rule_of(name):
                pools[name] = _real_shape(real, pools.get(name), asked.cluster)
    return replace(asked, pools=pools, device_classes=frozenset(layout.device_classes()))


def _real_shape(real: PoolRule, asked: Shape | None, cluster: CephCluster) -> Shape:
    replicas = real.size if real.is_replicated else REPLICAS_FOR_ERASURE_CODE
    if asked and asked.steps == real.steps and asked.placement.replicas == replicas:
        return asked
    has_usual_min_size = not real.is_replicated or real.min_size == real.size - real.size // 2
    root, _, device_class = real.steps.takes[0].partition("~")
    plain = Placement(
        replicas=replicas,
        failure_domain=real.steps.domains[0] if real.steps.domains else "osd",
        crush_root="" if root == cluster.crush_root else root,
        device_class=device_class,
        min_size="" if has_usual_min_size else str(real.min_size),
    )
    shape = Shape.of(plain, cluster)
    # A replicated pool cannot borrow an erasure code's rule.
    if shape.steps == real.steps or not real.is_replicated:
        return shape
    return Shape(plain, real.steps, real.name)
