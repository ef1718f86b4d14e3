"""Requests and watches, in the few forms that we need."""

import json
import random
from collections.abc import Container, Iterator, Mapping
from typing import Any
from urllib.parse import urlencode

import urllib3
from kubernetes.client import ApiException
from kubernetes.watch import Watch

from agent.kube.connection import NETWORK_ERRORS, Connection
from agent.kube.errors import ApiError
from probes.text import printable

Json = dict[str, Any]
NODES = "/api/v1/nodes"
MERGE, STRATEGIC = "application/merge-patch+json", "application/strategic-merge-patch+json"
AS_TABLE = "application/json;as=Table;g=meta.k8s.io;v=v1"
DRY_RUN = {"dryRun": "All"}
PAGE = 50  # small pages keep a long list from raising the agent's memory for good
AT_ONCE = "500"  # a page for a command, which ends soon
# The server sends a bookmark every minute unless nothing has changed, so a longer silence is suspect.
WATCH_TIMEOUT = 5, 90


def dig(raw: Json | None, *path: str) -> Json:
    """The object at that path, or an empty one. Most of a custom resource may be absent or null."""
    for key in path:
        raw = (raw or {}).get(key)
    return raw or {}


class Api:
    """Objects stay plain JSON: the package's models drop a newer server's fields, and are slow to build."""

    def __init__(self, kubeconfig: str | None = None, context: str | None = None) -> None:
        self.connection = Connection(kubeconfig, context)
        self.namespace = self.connection.login.namespace  # the context's

    def _send(
        self,
        method: str,
        path: str,
        query: Mapping[str, str],
        headers: dict[str, str],
        body: Json | None = None,
        timeout: tuple[int, int] | None = None,
    ) -> urllib3.BaseHTTPResponse:
        url = self.connection.server + (f"{path}?{urlencode(query)}" if query else path)
        response: urllib3.BaseHTTPResponse = self.connection.call_api(
            method, url, headers, body, _request_timeout=timeout
        ).response
        if response.status >= 300:
            raise _refusal(response, self._read(response))
        return response

    def _read(self, response: urllib3.BaseHTTPResponse) -> bytes:
        try:
            return response.data
        except NETWORK_ERRORS as error:
            raise self.connection.no_answer(error) from None

    def call(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        query: Mapping[str, str] | None = None,
        content_type: str = "application/json",
        accept: str = "application/json",
    ) -> Json:
        response = self._send(
            method, path, query or {}, {"Accept": accept, "Content-Type": content_type}, body
        )
        try:
            answer: Json = json.loads(self._read(response))
        except ValueError as error:
            raise self.connection.no_answer(error) from None
        return answer

    def get(self, path: str, **query: str) -> Json:
        return self.call("GET", path, query=query)

    def text(self, path: str, **query: str) -> str:
        return self._read(self._send("GET", path, query, {})).decode(errors="replace")

    def find(self, path: str, **query: str) -> Json | None:
        """None if there is no such object, or no such kind."""
        try:
            return self.get(path, **query)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def unless(self, moot: Container[int], method: str, path: str, body: Json) -> bool:
        """A write that may have been made already, or have lost its object. Returns whether we made it."""
        try:
            self.call(method, path, body, content_type=MERGE if method == "PATCH" else "application/json")
        except ApiError as error:
            if error.status not in moot:
                raise
            return False
        return True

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

    def names(self, path: str, most: int | None = None, **query: str) -> list[str]:
        """As the rows of a table, which are far smaller than the objects' metadata."""
        query = {**query, "includeObject": "None", **({"limit": str(most)} if most else {})}
        table = self.call("GET", path, query=query, accept=AS_TABLE)
        return [row["cells"][0] for row in table.get("rows") or []]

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
            # Given a timeout, the package leaves it to us to watch again.
            yield from filter(None, Watch().stream(lambda **_: response, timeout_seconds=lifetime))
        except ApiException as error:
            raise ApiError(error.status or 0, printable(str(error.reason))) from None
        except urllib3.exceptions.ReadTimeoutError:
            return  # a quiet cluster or a dead watch: watching again tells which
        except NETWORK_ERRORS as error:
            raise self.connection.no_answer(error) from None


def _accept(metadata_only: bool, suffix: str) -> str:
    only = f";as=PartialObjectMetadata{suffix};g=meta.k8s.io;v=v1"
    return "application/json" + (only if metadata_only else "")


def _refusal(response: urllib3.BaseHTTPResponse, body: bytes) -> ApiError:
    try:
        reason = printable(json.loads(body)["message"], 500)
    except (ValueError, KeyError, TypeError):
        reason = printable(response.reason or "")
    cure = ""
    if response.status == 401:
        cure = "; renew the credentials"
    elif response.status == 403 and " cannot " in reason:  # RBAC's wording; a quota answers 403 too
        cure = "; `storage-proximity doctor` lists the permissions needed"
    wait = response.headers.get("Retry-After", "")
    message = f"the API server answered {response.status}: {reason}{cure}"
    return ApiError(response.status, message, min(float(wait), 60) if wait.isdecimal() else 0.0, reason)
