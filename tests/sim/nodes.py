"""The API server's Nodes: what an agent writes to them, and what its watches and lists find."""

from agent.api import keys
from agent.kube.node import Node
from agent.node.peers import incidents, peer_sample_of
from agent.node.schedule.fleet import WatchedPeers


class NodeStore:
    def __init__(self, names, pools):
        self.raw = {name: _blank(name) for name in names}
        self.nodes, self._peers, self._pools = {}, {}, pools
        for name in names:
            self.parse(name)

    def parse(self, name):
        """After a change to `raw`."""
        self.nodes[name] = node = Node.of(self.raw[name])
        self._peers[name] = {pool: node.for_pool(pool).peer() for pool in self._pools}
        return node

    def patch(self, name, desired):
        raw = self.raw[name]
        raw["metadata"]["labels"] = {key: value for key, value in desired.labels.items() if value}
        raw["metadata"]["annotations"][keys.EVIDENCE] = desired.record.text()
        raw["spec"]["taints"] = [
            {"key": key, "effect": effect} for key, effect in desired.taints.items() if effect
        ]
        raw["status"]["conditions"][1:] = [condition._asdict() for condition in desired.conditions]

    def _labelled(self, label, pool, value):
        key = keys.of_pool(label, pool)
        return [name for name, node in self.nodes.items() if node.labels.get(key) == value]

    def watch(self, pool):
        return WatchedPeers(
            [self._peers[name][pool] for name in self._labelled(keys.TIER, pool, "enabled")],
            {
                name: incidents(self.nodes[name].for_pool(pool).record)
                for name in self._labelled(keys.DEGRADED, pool, "true")
            },
        )

    def peer_sample(self, pool, count):
        degraded = set(self._labelled(keys.DEGRADED, pool, "true"))

        def healthy(tier, most):
            names = set(self._labelled(keys.TIER, pool, tier)) - degraded
            return [self._peers[name][pool] for name in sorted(names)[:most]]

        return peer_sample_of(healthy, len(self.nodes), len(degraded) if count else None)


def _blank(name):
    metadata = {"name": name, "resourceVersion": "1", "annotations": {}}
    return {"metadata": metadata, "spec": {}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}
