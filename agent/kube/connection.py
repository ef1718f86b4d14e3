"""An HTTP client for one cluster and one user, with kubectl's rules for TLS and proxies."""

import ipaddress
import os
import socket
import ssl
import tempfile
import time
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import urllib3

from agent.kube import credentials, kubeconfig
from agent.kube.errors import CredentialError
from agent.kube.kubeconfig import Cluster

KEEPALIVE = [
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, getattr(socket, "TCP_KEEPIDLE", 0x10), 15),  # the fallback is macOS's name for it
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5),
    (socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 3),
]


class Connection:
    def __init__(self, path: str | None, context: str | None) -> None:
        self._cluster, self._user, self.namespace = kubeconfig.load(path, context)
        self._credentials = credentials.resolve(self._cluster, self._user)
        if self._user.auth_provider and self._credentials.expires < time.time():
            credentials.renew_with_kubectl(path, context)
            self._cluster, self._user, self.namespace = kubeconfig.load(path, context)
            self._credentials = credentials.resolve(self._cluster, self._user)
        self.server = _server(self._cluster, bool(self._credentials.certificate))
        self._pool = _pool(self._cluster, self.server, self._credentials.certificate)

    def request(
        self, method: str, target: str, headers: dict[str, str], body: str | None, timeout: urllib3.Timeout
    ) -> urllib3.BaseHTTPResponse:
        if (old := self._credentials).expires < time.time():
            self._credentials = new = credentials.resolve(self._cluster, self._user)
            if new.certificate != old.certificate:
                self._pool = _pool(self._cluster, self.server, new.certificate)
        fields = urllib3.HTTPHeaderDict(self._credentials.headers, **headers)
        fields["User-Agent"] = "storage-proximity"
        return self._pool.urlopen(
            method,
            self.server + target,
            redirect=False,
            headers=fields,
            body=body,
            timeout=timeout,
            preload_content=False,
        )


def _parsed(url: str, what: str) -> urllib3.util.Url:
    with suppress(urllib3.exceptions.LocationParseError):
        if (parsed := urllib3.util.parse_url(url)).host:
            return parsed
    raise CredentialError(f"{what} is not a URL; write it like https://HOST:PORT")


def _server(cluster: Cluster, has_certificate: bool) -> str:
    """The API's base URL, which is safe to show: it holds no password."""
    url = cluster.server
    if "://" not in url:
        authority = cluster.certificate_authority or cluster.certificate_authority_data
        secure = authority or has_certificate or cluster.insecure_skip_tls_verify
        url = f"{'https' if secure else 'http'}://{url}"
    return (
        _parsed(url, "the kubeconfig's server")._replace(auth=None, query=None, fragment=None).url.rstrip("/")
    )


def _tls(cluster: Cluster, certificate: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # As Go does: trust any certificate of the bundle, and ask for no extension that an older CA lacks.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    authority = cluster.certificate_authority_data
    if cluster.certificate_authority and not authority:
        authority = kubeconfig.file_text(cluster.certificate_authority)
    try:
        if cluster.insecure_skip_tls_verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        elif authority:
            # A bundle may have comments, in any language, between its certificates.
            context.load_verify_locations(cadata=authority.encode("ascii", "ignore").decode())
        else:
            context.load_default_certs()
    except (ssl.SSLError, ValueError):
        raise CredentialError(
            "the kubeconfig's certificate-authority holds no PEM certificate; get the kubeconfig again"
        ) from None
    if certificate:
        # ssl reads a key only from a file.
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
            file.write(certificate)
            file.flush()
            try:
                context.load_cert_chain(file.name, password="")
            except ssl.SSLError:
                raise CredentialError(
                    "the kubeconfig's client certificate and key are not a PEM pair; get the kubeconfig again"
                ) from None
    return context


def _environment(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name) or ""


def _proxy_from_environment(server: urllib3.util.Url) -> str:
    """Go's reading of HTTPS_PROXY and NO_PROXY. Unlike Python's it takes networks, and spares loopback."""
    host, port = (server.host or "").strip("[]"), server.port or (443 if server.scheme == "https" else 80)
    for entry in ("localhost", "127.0.0.0/8", "::1", *_environment("no_proxy").lower().split(",")):
        entry = entry.strip().removesuffix(f":{port}").strip("[]")
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False):
                return ""
        if entry and (entry in ("*", host) or host.endswith("." + entry.lstrip("*."))):
            return ""
    return _environment(f"{server.scheme}_proxy")


def _pool(cluster: Cluster, server: str, certificate: str) -> urllib3.PoolManager:
    url = urllib3.util.parse_url(server)
    options: dict[str, Any] = {"retries": False, "maxsize": 8, "socket_options": KEEPALIVE}
    if url.scheme == "https":
        options["ssl_context"] = tls = _tls(cluster, certificate)
        options |= {"cert_reqs": tls.verify_mode, "server_hostname": cluster.tls_server_name or None}
        if cluster.insecure_skip_tls_verify:
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
    if not (named := cluster.proxy_url or _proxy_from_environment(url)):
        return urllib3.PoolManager(**options)
    proxy = _parsed(named if "://" in named else f"http://{named}", "the proxy's address")
    login = unquote(proxy.auth or "")
    if proxy.scheme in ("socks5", "socks5h"):
        from urllib3.contrib.socks import SOCKSProxyManager

        name, _, password = login.partition(":")
        # Go always leaves it to the proxy to look up the server's name.
        address = proxy._replace(scheme="socks5h", auth=None).url
        return SOCKSProxyManager(address, name or None, password or None, **options)
    if proxy.scheme not in ("http", "https"):
        raise CredentialError("the proxy's address has an unknown scheme; use http, https or socks5")
    headers = urllib3.make_headers(proxy_basic_auth=login or None, proxy_basic_auth_encoding="utf-8")
    return urllib3.ProxyManager(proxy._replace(auth=None).url, proxy_headers=headers, **options)
