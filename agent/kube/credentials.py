"""Turn a kubeconfig's user into the headers and the certificate that prove it."""

import base64
import json
import math
import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from urllib.parse import quote

from agent.kube import kubeconfig
from agent.kube.errors import CredentialError
from agent.kube.kubeconfig import Cluster, Plugin, User

# How often client-go reads a token file again. The kubelet replaces a pod's well before it expires.
TOKEN_FILE_PERIOD = 60.0
# A plug-in may be waiting for a person to log in through a browser.
PLUGIN_DEADLINE = 300
EXPIRY_MARGIN = 10.0


@dataclass(frozen=True)
class Credentials:
    headers: list[tuple[str, str]] = field(repr=False)
    certificate: str = field(repr=False)  # PEM, followed by its key
    expires: float  # on the wall clock


def resolve(cluster: Cluster, user: User) -> Credentials:
    token, expires = _token(user)
    certificate = user.client_certificate_data or _file(user.client_certificate)
    if certificate:
        certificate += "\n" + (user.client_key_data or _file(user.client_key))
    if user.exec and not (token or user.username or certificate):
        token, certificate, expires = _ask(user.exec, cluster)
    headers = _impersonation(user)
    if token:
        headers.append(("Authorization", f"Bearer {token}"))
    elif user.username:
        pair = base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
        headers.append(("Authorization", f"Basic {pair}"))
    for name, value in headers:
        # Left to http.client, this would raise an error that quotes the value.
        if not value.isprintable():
            what = "token" if name == "Authorization" else "`as` setting"
            raise CredentialError(
                f"the Kubernetes user's {what} holds a line break or control character; put it on one line"
            )
    # Go sends a header's UTF-8 as it is, and http.client encodes as Latin-1.
    return Credentials([(n, value.encode().decode("latin-1")) for n, value in headers], certificate, expires)


def _file(path: str) -> str:
    return kubeconfig.file_text(path) if path else ""


def _token(user: User) -> tuple[str, float]:
    if user.token_file:
        try:
            token = _file(user.token_file).strip()
        except CredentialError:
            if not user.token:
                raise
            token = ""
        if not (token := token or user.token.strip()):
            raise CredentialError(f"{user.token_file} is empty; write the Kubernetes token to it")
        return token, time.time() + TOKEN_FILE_PERIOD
    if user.auth_provider and not user.token:
        settings = user.auth_provider.config
        token = settings.get("id-token") or settings.get("access-token", "")
        return token, _jwt_expiry(token) - EXPIRY_MARGIN if token else -math.inf
    return user.token.strip(), math.inf


def _jwt_expiry(token: str) -> float:
    with suppress(ValueError, LookupError, TypeError):
        return float(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"])
    return math.inf


def renew_with_kubectl(path: str | None, context: str | None) -> None:
    """Have kubectl renew an auth-provider's token. Only it can store the new refresh token safely."""
    flags = [f"--{name}={value}" for name, value in (("kubeconfig", path), ("context", context)) if value]
    with suppress(OSError, subprocess.TimeoutExpired):
        subprocess.run(["kubectl", *flags, "get", "--raw=/version"], capture_output=True, timeout=60)


def _impersonation(user: User) -> list[tuple[str, str]]:
    if not user.act_as:
        return []
    headers = [("Impersonate-User", user.act_as), *(("Impersonate-Group", each) for each in user.as_groups)]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    return headers + ([("Impersonate-Uid", user.as_uid)] if user.as_uid else [])


def _cluster_info(cluster: Cluster) -> dict[str, Any]:
    authority = cluster.certificate_authority_data or _file(cluster.certificate_authority)
    extensions = {each.get("name"): each.get("extension") for each in cluster.extensions}
    info = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(authority.encode()).decode(),
        "proxy-url": cluster.proxy_url,
        "config": extensions.get("client.authentication.k8s.io/exec"),
    }
    return {key: value for key, value in info.items() if value}


def _ask(plugin: Plugin, cluster: Cluster) -> tuple[str, str, float]:
    """Run a credential plug-in. As under kubectl, it speaks to the user on our standard error."""
    name = f"the kubeconfig's credential plug-in {plugin.command}"
    interactive = plugin.interactive_mode != "Never" and sys.stdin is not None and sys.stdin.isatty()
    if plugin.interactive_mode == "Always" and not interactive:
        raise CredentialError(f"{name} needs a terminal; run this from one")
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster)
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    env = os.environ | {each.name: each.value for each in plugin.env}
    try:
        done = subprocess.run(
            [plugin.command, *plugin.args],
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            env=env | {"KUBERNETES_EXEC_INFO": json.dumps(request)},
            timeout=PLUGIN_DEADLINE,
        )
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", "its settings are malformed")
        raise CredentialError(
            f"cannot run {name} ({reason}); {plugin.install_hint or 'install it'}"
        ) from None
    except subprocess.TimeoutExpired:
        raise CredentialError(f"{name} gave no answer within {PLUGIN_DEADLINE} s; log in again") from None
    if done.returncode:
        raise CredentialError(f"{name} failed with exit code {done.returncode}; log in again, or repair it")
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        status = json.loads(done.stdout)["status"]
        token, certificate = status.get("token", "").strip(), status.get("clientCertificateData", "")
        stamp = status.get("expirationTimestamp")
        if token or certificate:
            return (
                token,
                certificate and f"{certificate}\n{status['clientKeyData']}",
                datetime.fromisoformat(stamp).timestamp() if stamp else math.inf,
            )
    raise CredentialError(f"{name} printed no ExecCredential with a token or certificate; repair it")
