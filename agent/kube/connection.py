"""The `kubernetes` package's client, held to one cluster, with deadlines and errors that are safe to show."""

import ssl
import threading
from typing import Any
from urllib.parse import unquote

import urllib3
from kubernetes.client import ApiClient, ApiException, Configuration
from kubernetes.client.rest import RESTClientObject, RESTResponse
from kubernetes.config import ConfigException, kube_config
from kubernetes.utils import tcp_keepalive_socket_options

from agent.kube import kubeconfig
from agent.kube.errors import ApiError, CredentialError
from agent.kube.kubeconfig import Login
from probes.text import printable

TIMEOUT = 5, 10  # seconds to connect, and to wait for the next bytes
NETWORK_ERRORS = (urllib3.exceptions.HTTPError, OSError)
# The package's watches and locks each make a client that they never use. A proxy must not make that fail.
Configuration.set_default(Configuration(proxy=""))


class Connection(ApiClient):
    """Every request passes through `call_api`, those of the package's own classes too.

    Credentials are loaded again when the server refuses them, but always for the same context and server.
    Threads share a Connection, and `_renewing` lets only one of them load the credentials at a time.
    """

    def __init__(self, path: str | None, context: str | None) -> None:
        super().__init__()
        self._path = path
        self._renewing = threading.Lock()
        self.server = ""  # safe to show, since it holds no password
        self._log_in(context, first=True)

    def _log_in(self, context: str | None, first: bool) -> None:
        try:
            login = kubeconfig.load(self._path, context) if first or context else kubeconfig.of_pod()
            server = _url(login.configuration.host, "the server")._replace(auth=None).url
            if not first and server != self.server:
                cause = f"context {context} now names {server}, and not {self.server}"
                raise kubeconfig.failure(cause, "run the command again if that is the cluster you mean")
            self.rest_client = _transport(login.configuration)
        finally:
            # The package leaves keys in temporary files until an orderly exit, which a signal prevents.
            kube_config._cleanup_temp_files()
        self.login: Login = login
        self.server = self.configuration.host = server

    def call_api(
        self,
        method: str,
        url: str,
        header_params: Any = None,
        body: Any = None,
        post_params: Any = None,
        _request_timeout: Any = None,
    ) -> RESTResponse:
        def send() -> RESTResponse:
            headers = self._headers(header_params or {})
            timeout = _request_timeout or TIMEOUT
            try:
                answer: RESTResponse = self.rest_client.request(method, url, headers, body, None, timeout)
            except (ApiException, *NETWORK_ERRORS) as error:
                raise self.no_answer(error) from None
            return answer

        used, response = self.login, send()
        if response.status != 401:
            return response
        response.response.close()
        with self._renewing:
            if self.login is used:
                if used.renewed_by_kubectl:
                    kubeconfig.renew_with_kubectl(self._path, used.context)
                self._log_in(used.context, first=False)
        return send()

    def _headers(self, given: dict[str, str]) -> urllib3.HTTPHeaderDict:
        """Not a dict, since a user may be in several groups."""
        identity = list(self.login.impersonation)
        try:
            if token := self.login.configuration.get_api_key_with_prefix("BearerToken"):
                identity.append(("Authorization", token))
        except (ConfigException, OSError):
            raise kubeconfig.failure("the pod's token cannot be read", "restart the pod") from None
        headers = urllib3.HTTPHeaderDict({**given, "User-Agent": "storage-proximity"})
        for name, value in identity:
            # Left to http.client, this would raise an error that quotes the value.
            if not value.isprintable():
                cause = "the user's token or `as` setting holds a line break or control character"
                raise kubeconfig.failure(cause, "put it on one line")
            headers.add(name, value.encode().decode("latin-1"))  # so that UTF-8 goes on the wire
        return headers

    def no_answer(self, error: Exception) -> ApiError:
        text = str(error.reason if isinstance(error, ApiException) else error)
        detail = printable(text.rpartition(": ")[2].strip(), 120)
        if "CERTIFICATE_VERIFY_FAILED" in text:
            cure = "check the kubeconfig's certificate-authority and tls-server-name"
            return ApiError(0, f"the API server at {self.server} is not trusted ({detail}); {cure}")
        cure = "check that kubectl reaches it"
        return ApiError(0, f"the API server at {self.server} did not answer ({detail}); {cure}")


def _url(text: str, what: str) -> urllib3.util.Url:
    try:
        url = urllib3.util.parse_url(text if "://" in text else f"http://{text}")
    except ValueError:
        url = urllib3.util.Url()
    if not url.host or url.scheme not in ("http", "https", "socks5", "socks5h"):
        raise kubeconfig.failure(f"the address of {what} is not a URL", "write it like https://HOST:PORT")
    return url


def _transport(configuration: Configuration) -> RESTClientObject:
    configuration.retries = False  # which also keeps a redirect from taking a request elsewhere
    configuration.socket_options = tcp_keepalive_socket_options(idle=15, interval=5, count=3)
    if configuration.proxy:
        proxy = _url(configuration.proxy, "the proxy")
        if proxy.scheme == "socks5":  # kubectl always leaves it to the proxy to look up the server's name
            proxy = proxy._replace(scheme="socks5h")
        elif proxy.auth and proxy.scheme != "socks5h":
            configuration.proxy_headers = urllib3.make_headers(proxy_basic_auth=unquote(proxy.auth))
        configuration.proxy = proxy.url
    transport = RESTClientObject(configuration)
    options = transport.pool_manager.connection_pool_kw
    options.update(ssl_context=_tls(configuration), ca_certs=None, cert_file=None, key_file=None)
    return transport


def _tls(configuration: Configuration) -> ssl.SSLContext:
    """Python 3.13's default context refuses the CA of many older clusters, which kubectl accepts."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        if not configuration.verify_ssl:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        elif configuration.ssl_ca_cert:
            context.load_verify_locations(configuration.ssl_ca_cert)
        else:
            context.load_default_certs()
        if configuration.cert_file:
            context.load_cert_chain(configuration.cert_file, configuration.key_file, password="")
    except OSError:
        raise CredentialError(
            "the kubeconfig's certificate-authority is not PEM, or its client certificate and key are not a "
            "PEM pair; get the kubeconfig again"
        ) from None
    return context
