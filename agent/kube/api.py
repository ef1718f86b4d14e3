"""Plain JSON calls to the API server."""

import json
import random
import ssl
from collections.abc import Container, Iterator, Mapping
from functools import partial
from typing import Any
from urllib.parse import urlencode

import urllib3

from agent.kube.connection import Connection
from agent.kube.errors import ApiError
from probes.text import printable

Json = dict[str, Any]
NODES = "/api/v1/nodes"
MERGE, STRATEGIC = "application/merge-patch+json", "application/strategic-merge-patch+json"
AS_TABLE = "application/json;as=Table;g=meta.k8s.io;v=v1"
TIMEOUT = urllib3.Timeout(connect=5, read=10)
PAGE = 50  # small pages keep a long list from raising the agent's memory for good
AT_ONCE = "500"  # a page for a command, which ends soon
# The server sends a bookmark every minute unless nothing has changed, so a longer silence is suspect.
WATCH_TIMEOUT = urllib3.Timeout(connect=5, read=90)


class Api:
    def __init__(self, kubeconfig: str | None = None, context: str | None = None) -> None:
        self._connect = partial(Connection, kubeconfig, context)
        self._connection = self._connect()
        self.namespace = self._connection.namespace  # the context's

    def _send(
        self,
        method: str,
        path: str,
        query: Mapping[str, str],
        headers: dict[str, str],
        body: object,
        timeout: urllib3.Timeout,
    ) -> urllib3.BaseHTTPResponse:
        target = f"{path}?{urlencode(query)}" if query else path
        text = None if body is None else json.dumps(body)
        for last_try in (False, True):
            try:
                response = self._connection.request(method, target, headers, text, timeout)
                if response.status < 300:
                    return response
                refusal = _refusal(response)
            except (urllib3.exceptions.HTTPError, OSError) as error:
                raise self._no_answer(error) from error
            if refusal.status != 401 or last_try:
                break
            self._connection = self._connect()  # the token may have been rotated since it was read
        raise refusal

    def _no_answer(self, error: Exception) -> ApiError:
        server, cause = self._connection.server, error.args[0] if error.args else None
        if isinstance(cause, ssl.SSLCertVerificationError):
            cure = "check the kubeconfig's certificate-authority and tls-server-name"
            return ApiError(0, f"the API server at {server} is not trusted ({cause.verify_message}); {cure}")
        detail = printable(str(error).rpartition(": ")[2].strip(), 120)
        return ApiError(
            0, f"the API server at {server} did not answer ({detail}); check that kubectl reaches it"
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

    def text(self, path: str, **query: str) -> str:
        response = self._send("GET", path, query, {}, None, TIMEOUT)
        try:
            return response.data.decode(errors="replace")
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise self._no_answer(error) from error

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
    only = f";as=PartialObjectMetadata{suffix};g=meta.k8s.io;v=v1"
    return "application/json" + (only if metadata_only else "")


def _refusal(response: urllib3.BaseHTTPResponse) -> ApiError:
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
