"""Plain JSON calls to the API server. The client's typed models would add 22 MiB to the agent."""

import json
import os
import random
import socket
from collections.abc import Iterator, Mapping
from typing import Any

import urllib3
from kubernetes import client, config

from agent.kube.errors import ApiError
from probes.text import printable

Json = dict[str, Any]
NODES = "/api/v1/nodes"
MERGE, STRATEGIC = "application/merge-patch+json", "application/strategic-merge-patch+json"
TIMEOUT = (5, 10)
PAGE = 50  # small pages keep a long list from raising the agent's memory for good
# The server sends a bookmark every minute unless nothing has changed, so a longer silence is suspect.
WATCH_TIMEOUT = (5, 90)
KEEPALIVE = [
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, getattr(socket, "TCP_KEEPIDLE", 0x10), 15),  # the fallback is macOS's name for it
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5),
    (socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 3),
]


class Api:
    def __init__(self, kubeconfig: str | None = None, context: str | None = None) -> None:
        self._kubeconfig, self._context = kubeconfig or os.environ.get("KUBECONFIG"), context
        self._client = self._connect()

    def _connect(self) -> Any:
        settings = client.Configuration()
        try:
            if "KUBERNETES_SERVICE_HOST" in os.environ and not self._kubeconfig and not self._context:
                config.load_incluster_config(settings)
            else:
                config.load_kube_config(self._kubeconfig, self._context, settings, persist_config=False)
        except Exception as error:  # the loader lets through whatever a malformed file makes it raise
            # Only its own messages are safe to show: a YAML error quotes the file, which holds credentials.
            detail = str(error) if isinstance(error, config.ConfigException) else "the file is malformed"
            cure = "check --kubeconfig, KUBECONFIG and --context"
            raise ApiError(0, printable(f"cannot load Kubernetes credentials ({detail}); {cure}")) from None
        settings.retries, settings.socket_options, settings.connection_pool_maxsize = False, KEEPALIVE, 8
        connection = client.ApiClient(settings)
        connection.user_agent = "storage-proximity"
        return connection

    def _send(
        self, method: str, path: str, query: Mapping[str, str], headers: Json, body: object, timeout: object
    ) -> Any:
        for last_try in (False, True):
            try:
                request = self._client.param_serialize(
                    method,
                    path,
                    None,
                    list(query.items()),
                    dict(headers),
                    body,
                    auth_settings=["BearerToken"],
                )
                response = self._client.call_api(*request, _request_timeout=timeout).response
                if response.status < 300:
                    return response
                refusal = _refusal(response)
            except (
                urllib3.exceptions.HTTPError,
                client.ApiException,
                config.ConfigException,
                OSError,
            ) as error:
                raise self._no_answer(error) from error
            if refusal.status != 401 or last_try:
                break
            self._client = self._connect()  # the token may have been rotated since it was read
        raise refusal

    def _no_answer(self, error: Exception) -> ApiError:
        detail = printable(str(error).rpartition(": ")[2].strip(), 120)
        host = self._client.configuration.host
        return ApiError(
            0, f"the API server at {host} did not answer ({detail}); check that kubectl reaches it"
        )

    def call(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        query: Mapping[str, str] | None = None,
        content_type: str = "application/json",
        accept: str = "application/json",
    ) -> Json:
        headers = {"Accept": accept, "Content-Type": content_type}
        response = self._send(method, path, query or {}, headers, body, TIMEOUT)
        try:
            answer: Json = json.loads(response.data)
        except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
            raise self._no_answer(error) from error
        return answer

    def get(self, path: str, **query: str) -> Json:
        return self.call("GET", path, query=query)

    def pages(self, path: str, query: Mapping[str, str], metadata_only: bool = False) -> Iterator[Json]:
        query = {"limit": str(PAGE), **query}
        while True:
            page = self.call("GET", path, query=query, accept=_accept(metadata_only, "List"))
            page["items"] = page.get("items") or []
            yield page
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]

    def items(self, path: str, metadata_only: bool = False, **query: str) -> Iterator[Json]:
        for page in self.pages(path, query, metadata_only):
            yield from page["items"]

    def watch(self, path: str, query: Mapping[str, str], version: str, metadata_only: bool) -> Iterator[Json]:
        """Events after `version`, until the server ends the watch or falls silent."""
        lifetime = str(random.randint(1500, 3000))
        query = {
            **query,
            "watch": "1",
            "allowWatchBookmarks": "1",
            "resourceVersion": version,
            "timeoutSeconds": lifetime,
        }
        response = self._send("GET", path, query, {"Accept": _accept(metadata_only, "")}, None, WATCH_TIMEOUT)
        try:
            for line in response:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise ApiError(
                        event["object"].get("code", 0), printable(event["object"].get("message", ""))
                    )
                yield event
        except urllib3.exceptions.ReadTimeoutError:
            return  # a quiet cluster or a dead watch: watching again tells which
        except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
            raise self._no_answer(error) from error
        finally:
            response.close()
            response.release_conn()


def _accept(metadata_only: bool, suffix: str) -> str:
    partial = f";as=PartialObjectMetadata{suffix};g=meta.k8s.io;v=v1"
    return "application/json" + (partial if metadata_only else "")


def _refusal(response: Any) -> ApiError:
    try:
        message = json.loads(response.data)["message"]
    except (ValueError, KeyError, TypeError):
        message = response.reason
    cure = {401: "; renew the credentials", 403: "; `storage-proximity doctor` lists the permissions needed"}
    wait = response.headers.get("Retry-After", "")
    text = (
        f"the API server answered {response.status}: {printable(message, 300)}{cure.get(response.status, '')}"
    )
    return ApiError(response.status, text, min(float(wait), 60) if wait.isdecimal() else 0.0)
