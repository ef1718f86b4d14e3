"""A real Prometheus that scrapes one node's agent and evaluates the chart's alerts."""

import json
from typing import Any
from urllib.parse import urlencode

from lab.kube import NAMESPACE, Kube
from lab.network import Machine
from lab.provider import CHART
from lab.sandbox import fetch


class Prometheus:
    def __init__(self, kube: Kube, node: Machine) -> None:
        self._core = kube.core
        # Debian's build has no Kubernetes discovery, so this is the target that the PodMonitor would give.
        job = {
            "job_name": f"{NAMESPACE}/storage-proximity",
            "honor_labels": True,
            "static_configs": [{"targets": [f"{node.management}:9847"], "labels": {"node": node.name}}],
        }
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(CHART / "files/alerts.yaml")],
            "scrape_configs": [job],
        }
        self.process = kube.core.spawn(
            "prometheus", "prometheus",
            "--config.file", kube.box.write("prometheus.yaml", json.dumps(config)),
            "--storage.tsdb.path", kube.box.dir / "tsdb", "--web.listen-address=127.0.0.1:9090",
        )  # fmt: skip

    def query(self, expression: str) -> list[Any]:
        reply = fetch(self._core, f"http://127.0.0.1:9090/api/v1/query?{urlencode({'query': expression})}")
        return list(json.loads(reply)["data"]["result"])

    def firing(self) -> list[dict[str, str]]:
        return [alert["metric"] for alert in self.query('ALERTS{alertstate="firing"}')]
