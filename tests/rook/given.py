"""A Rook cluster's objects, and Ceph's maps, for the tests of the probe pools."""

from agent.kube.classes import StorageClass
from agent.rook import tenants
from agent.rook.blockpools import BlockPool, Placement
from agent.rook.rook_cluster import CephCluster
from probes.ceph.layout import Layout

CLUSTER = CephCluster.of({"metadata": {"name": "c", "namespace": "rook"}})
SSD, HDD = Placement(3, device_class="ssd"), Placement(2, device_class="hdd")
CEPHFS = "rook.cephfs.csi.ceph.com"


def pools(**placements):
    return [BlockPool(name, placement, ready=True) for name, placement in placements.items()]


def storage_class(name, default=False, provisioner="rook.rbd.csi.ceph.com", **parameters):
    notes = {"storageclass.kubernetes.io/is-default-class": str(default).lower()}
    metadata = {"name": name, "annotations": notes}
    return StorageClass.of({"metadata": metadata, "provisioner": provisioner, "parameters": parameters})


def asked_for(block_pools=(), *classes, **more):
    return tenants.of_specs(CLUSTER, block_pools, classes, **more)


def ceph_pool(*takes, size=3, min_size=None, domain="host", erasure_coded=False, groups=0, splitting=False):
    """One of Ceph's pools, with a rule of its own."""
    steps = [
        step
        for take in takes
        for step in (
            {"op": "take", "item": -2 if take.startswith("cold") else -1, "item_name": take},
            {"op": "chooseleaf_firstn", "type": domain},
        )
    ]
    counts = dict.fromkeys(("pg_num", "pg_num_target", "pg_placement_num_target"), groups)
    sizes = {"size": size, "min_size": min_size or size - size // 2}
    return steps, {
        "type": 3 if erasure_coded else 1,
        "pg_placement_num": groups - splitting,
        **sizes,
        **counts,
    }


def layout(hosts=3, osds_each=1, leaders=None, **ceph_pools):
    """A flat cluster of SSDs and HDDs. The pool that is called `probe` is ours."""
    osds = range(hosts * osds_each)
    items = [[{"id": osd, "weight": 1} for osd in osds if osd // osds_each == host] for host in range(hosts)]
    buckets = [
        {"id": -3 - n, "name": f"h{n}", "type_name": "host", "items": each} for n, each in enumerate(items)
    ]
    children = [{"id": bucket["id"], "weight": 1} for bucket in buckets]
    buckets += [
        {"id": -1 - n, "name": name, "type_name": "root", "items": children}
        for n, name in enumerate(("default", "cold"))
    ]
    numbered = list(enumerate(ceph_pools.items()))
    state = {"in": 1, "up": 1, "primary_affinity": 1, "public_addrs": {"addrvec": []}}
    dump = {
        "osds": [{"osd": osd, **state} for osd in osds],
        "pools": [{"pool_name": name, "crush_rule": n, **entry} for n, (name, (_, entry)) in numbered],
    }
    crush = {
        "devices": [{"id": osd, "class": ("ssd", "hdd")[osd % 2]} for osd in osds],
        "buckets": buckets,
        "rules": [
            {"rule_id": n, "rule_name": f"{name}-rule", "steps": steps} for n, (name, (steps, _)) in numbered
        ],
    }
    return Layout(dump, crush, list(osds if leaders is None else range(leaders)), "probe")
