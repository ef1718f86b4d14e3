"""Verdicts that no agent made, for trying `steer` on Nodes that have no machine."""

import json
import zlib
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from typing import Any

from lab.kube import Kube
from lab.sandbox import wait_for

REMOTE = "storage.node/remote"
THRESHOLD = 1.5e9
LIMITS = {
    "minThroughputBitsPerSecond": THRESHOLD,
    "maxLatencySeconds": 0.002,
    "maxLossRatio": 0.05,
    "recoveryDelaySeconds": 30,
    "effect": "PreferNoSchedule",
}


def patch_for(tier: str, degraded: str = "", fault: str = "", **evidence: object) -> dict[str, Any]:
    """What an agent writes to its Node's status. A degraded path has earned its taint."""
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    record: dict[str, object] = {"schemaVersion": 1, "time": now, "tier": tier, "measured": True, **evidence}
    if degraded:
        where = {"host": "s", "address": "198.18.0.10", "port": 6800}
        record["degraded"] = {"id": "1", "reason": degraded, "message": "", "confirmed": True, **where}
    reasons = {
        "StorageRemote": ("SlowNetwork" * (tier == "remote"), "FastNetwork"),
        "StoragePathDegraded": (degraded, "PathHealthy"),
        "StorageProbeFailed": (fault, "ProbesWorking"),
    }
    conditions = [
        {"type": kind, "status": str(bool(bad)), "reason": bad or good, "lastHeartbeatTime": now}
        for kind, (bad, good) in reasons.items()
    ]
    labels = {"storage.node/tier": tier, "storage.node/degraded": "true" if degraded else None}
    metadata = {"labels": labels, "annotations": {"storage.node/evidence": json.dumps(record)}}
    return {"metadata": metadata, "status": {"conditions": conditions}}


def layout_evidence(
    node: str, hypervisor: str, storage: Mapping[str, str], slow: Collection[str]
) -> dict[str, Any]:
    """What an agent would find on Proxmox. `storage` gives each OSD host's hypervisor. Some are `slow`."""

    def rate(home: str) -> float:
        return 20e9 if home == hypervisor else 0.94e9 if home in slow or hypervisor in slow else 9.4e9

    rates = {host: rate(home) for host, home in storage.items()}
    beside = [host for host, home in storage.items() if home == hypervisor]
    fast = [host for host in storage if rates[host] > THRESHOLD]
    return {
        "tier": "enabled" if node in storage else "local" if beside else "network" if fast else "remote",
        "hypervisor": {"name": hypervisor},
        "guest": f"proxmox:{100 + zlib.crc32(node.encode()) % 900}",
        "sources": {"lldp": hypervisor},
        "osdHosts": [node] if node in storage else [],
        "localOsdHosts": beside,
        "homes": {host: {"name": home} for host, home in storage.items()},
        "limits": LIMITS,
        "paths": [
            {"host": host, "address": host, "rttSeconds": 0.0002, "throughputBitsPerSecond": rates[host]}
            for host in storage
        ],
        "proofs": {host: {"grade": "fast" if host in fast else "slow"} for host in storage},
        "slowLinks": [host for host in storage if host not in fast] if node in storage else [],
        "volume": {
            "measuredAt": datetime.now(UTC).isoformat(),
            "readBitsPerSecond": min(*rates.values(), 4e9),
            "writeBitsPerSecond": min(*rates.values(), 4e9) / 2,
        },
    }


def declare(
    kube: Kube, node: str, tier: str, degraded: str = "", fault: str = "", **evidence: object
) -> None:
    kube.request("PATCH", f"/api/v1/nodes/{node}/status", patch_for(tier, degraded, fault, **evidence))


def set_remote_taint(kube: Kube, node: str, effect: str | None) -> None:
    """As an agent does. `steer` may be changing the node's taints too."""

    def write() -> bool:
        found = kube.get(f"/api/v1/nodes/{node}")
        taints = [each for each in found["spec"].get("taints", []) if each["key"] != REMOTE]
        if effect:
            taints.append({"key": REMOTE, "value": "true", "effect": effect})
        version = {"resourceVersion": found["metadata"]["resourceVersion"]}
        kube.merge(f"/api/v1/nodes/{node}", {"metadata": version, "spec": {"taints": taints}})
        return True

    wait_for(f"the taints of {node}", write, every=0.01)
