"""A real Prometheus that finds the chart's pods and evaluates the chart's alerts."""

import json
from typing import Any
from urllib.parse import urlencode

from lab.kube import NAMESPACE, Kube
from lab.provider import CHART
from lab.sandbox import fetch


class Prometheus:
    def __init__(self, kube: Kube) -> None:
        self._core = kube.core
        # What the Prometheus Operator makes of the chart's PodMonitor, at a shorter interval.
        keep = [
            "__meta_kubernetes_pod_label_app_kubernetes_io_name",
            "__meta_kubernetes_pod_container_port_name",
        ]
        job = {
            "job_name": f"{NAMESPACE}/storage-proximity",
            "honor_labels": True,
            "kubernetes_sd_configs": [{"role": "pod", "kubeconfig_file": str(kube.kubeconfig)}],
            "relabel_configs": [
                {"action": "keep", "source_labels": keep, "regex": "storage-proximity;metrics"},
                {"source_labels": ["__meta_kubernetes_pod_node_name"], "target_label": "node"},
            ],
        }
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(CHART / "files/alerts.yaml")],
            "scrape_configs": [job],
        }
        self.process = kube.core.spawn(
            "prometheus", "prometheus", "--config.file", kube.box.write("prometheus.yaml", json.dumps(config)),
            "--storage.tsdb.path", kube.box.dir / "tsdb", "--web.listen-address=127.0.0.1:9090",
        )  # fmt: skip

    def query(self, expression: str) -> list[Any]:
        reply = fetch(self._core, f"http://127.0.0.1:9090/api/v1/query?{urlencode({'query': expression})}")
        return list(json.loads(reply)["data"]["result"])

    def firing(self) -> list[dict[str, str]]:
        return [alert["metric"] for alert in self.query('ALERTS{alertstate="firing"}')]
