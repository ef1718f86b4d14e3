"""/metrics, /healthz and /readyz, for the agent and the controller alike. None of them depends on Ceph."""

import socket
import socketserver
import threading
import time
from collections.abc import Iterable, Mapping
from http.server import BaseHTTPRequestHandler

from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    Metric,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.registry import Collector

from agent.config.load import ConfigError
from agent.config.quantities import host_and_port

STALLED_AFTER = 120.0


def family(name: str, text: str, rows: Iterable[tuple[Mapping[str, str], float | None]]) -> Metric:
    """A gauge, or a counter if the name ends in _total. Rows with no value are left out."""
    name = f"storage_proximity_{name}"
    metric = Metric(name.removesuffix("_total"), text, "counter" if name.endswith("_total") else "gauge")
    for labels, value in rows:
        if value is not None:
            metric.add_sample(name, {key: str(label) for key, label in labels.items()}, float(value))
    return metric


class Endpoints:
    def __init__(self, listen: str, metrics: Collector) -> None:
        self.ready = False
        self._beat = time.monotonic()
        self._registry = CollectorRegistry()
        self._registry.register(metrics)
        ProcessCollector(registry=self._registry)
        if listen:
            self._serve(listen)

    def beat(self) -> None:
        """The main loop is alive."""
        self._beat = time.monotonic()

    def _answer(self, path: str) -> tuple[int, bytes]:
        match path.partition("?")[0]:
            case "/metrics":
                return 200, generate_latest(self._registry)
            case "/healthz":
                alive = time.monotonic() - self._beat < STALLED_AFTER
                return (200, b"ok\n") if alive else (503, b"the main loop has stalled\n")
            case "/readyz":
                return (200, b"ok\n") if self.ready else (503, b"waiting for the API server\n")
        return 404, b"try /metrics, /healthz or /readyz\n"

    def _serve(self, listen: str) -> None:
        host, port = host_and_port(listen)
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            timeout = 10

            def do_GET(self) -> None:
                status, body = answer(self.path)
                self.send_response_only(status)
                self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, format: str, *args: object) -> None:
                pass

        class Server(socketserver.ThreadingTCPServer):
            address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
            allow_reuse_address = daemon_threads = True

            def handle_error(self, request: object, client_address: object) -> None:
                pass  # a scraper that hung up

        try:
            server = Server((host, port or 0), Handler)
        except OSError as error:
            raise ConfigError(
                f"cannot listen on {listen} ({error.strerror}); change metrics.listen"
            ) from error
        threading.Thread(target=server.serve_forever, args=(3600,), name="http", daemon=True).start()
