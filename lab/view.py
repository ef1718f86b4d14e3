"""A Node as a user sees it. Written apart from the agent's own reading of it, so that tests check that."""

import json
from typing import Any

PREFIX = "storage.node"


class NodeView:
    def __init__(self, raw: Any) -> None:
        self.raw = raw
        self.name: str = raw["metadata"]["name"]
        labels = raw["metadata"].get("labels", {})
        self.labels: dict[str, str] = {key: value for key, value in labels.items() if key.startswith(PREFIX)}
        self.tier = self.labels.get(f"{PREFIX}/tier")
        self.hypervisor = self.labels.get(f"{PREFIX}/hypervisor")
        self.taints: dict[str, str] = {
            taint["key"].removeprefix(f"{PREFIX}/"): taint["effect"]
            for taint in raw["spec"].get("taints", [])
            if taint["key"].startswith(PREFIX)
        }
        conditions = raw["status"].get("conditions", [])
        self.conditions: dict[str, Any] = {
            c["type"]: c for c in conditions if c["type"].startswith("Storage")
        }
        self.path = self.conditions.get("StoragePathDegraded", {}).get("reason")
        self.probes = self.conditions.get("StorageProbeFailed", {}).get("reason")
        self.evidence = json.loads(raw["metadata"].get("annotations", {}).get(f"{PREFIX}/evidence", "{}"))

    @property
    def healthy(self) -> bool:
        return (self.path, self.probes) == ("PathHealthy", "ProbesWorking") and bool(
            self.evidence.get("measured")
        )

    def __repr__(self) -> str:
        reasons = {c["reason"]: c["message"] for c in self.conditions.values()}
        held = self.evidence.get("heldBack", "")
        return f"<{self.name} {self.tier} on {self.hypervisor} {self.taints} {reasons} {held}>"
