"""Load credentials with the `kubernetes` package, and correct it where it would differ from kubectl.

The package's own errors quote whole entries of a kubeconfig, tokens included, so none of them is shown.
"""

import base64
import os
import re
import subprocess
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote
from urllib.request import getproxies

import yaml
from kubernetes.client import Configuration
from kubernetes.config import ConfigException, load_incluster_config
from kubernetes.config.exec_provider import ExecProvider
from kubernetes.config.kube_config import ConfigNode, KubeConfigLoader, KubeConfigMerger

from agent.kube.errors import CredentialError

Entry = dict[str, Any]
LISTS = ("clusters", "contexts", "users")
# What the package raises for an entry that is missing or of the wrong type.
MALFORMED = (ConfigException, AttributeError, LookupError, TypeError, ValueError)


@dataclass(frozen=True)
class Login:
    """Whom we speak to, and as whom."""

    configuration: Configuration = field(repr=False)
    context: str | None = None  # None for a pod's own service account
    namespace: str = "default"
    impersonation: tuple[tuple[str, str], ...] = ()  # HTTP headers
    renewed_by_kubectl: bool = False


def failure(cause: str, cure: str = "check --kubeconfig, KUBECONFIG and --context") -> CredentialError:
    return CredentialError(f"cannot load Kubernetes credentials ({cause}); {cure}")


class _Files(KubeConfigMerger):
    """As under kubectl, the first file to name a current context wins, and an empty file is no error."""

    def __init__(self, path: str | None) -> None:
        self.found: list[str] = []
        if path and os.path.exists(path):  # the package would split a name that has a colon
            super().__init__("")
            self.load_config(path)
        else:
            super().__init__(path or os.environ.get("KUBECONFIG") or "~/.kube/config")

    def load_config(self, path: str) -> None:
        self.found.append(path)
        try:
            with open(path, "rb") as file:
                document = next(yaml.load_all(file, yaml.CSafeLoader), None) or {}
        except (yaml.YAMLError, ValueError) as error:
            mark = getattr(error, "problem_mark", None)
            raise failure(f"{path}{f':{mark.line + 1}' if mark else ''} is not YAML in UTF-8") from None
        self.config_merged = self.config_merged or ConfigNode(path, {kind: [] for kind in LISTS}, path)
        try:
            for kind in LISTS:
                self._merge(kind, document.get(kind) or [], path)
        except MALFORMED:
            raise failure(f"{path} is not a kubeconfig") from None
        if document.get("current-context"):
            self.config_merged.value.setdefault("current-context", document["current-context"])

    def entry(self, kind: str, name: object) -> tuple[Entry, Path]:
        """A cluster, context or user, to be corrected in place, and the directory of its file."""
        found = self.config[f"{kind}s"].get_with_name(name, safe=True) if self.config else None
        if found is None:
            return {}, Path()
        # To kubectl, an empty value is an absent one.
        found.value[kind] = {key: value for key, value in (found.safe_get(kind) or {}).items() if value}
        return found.value[kind], Path(found.path).absolute().parent


def load(path: str | None, context: str | None) -> Login:
    """From that file, or KUBECONFIG, or ~/.kube/config. With no context in any, from the pod's account."""
    try:
        files = _Files(path)
        if path and not files.found:
            raise failure(f"{path} does not exist")
        if name := context or (files.config and files.config.safe_get("current-context")):
            return _of_context(files, name)
    except OSError as error:
        raise failure(f"cannot use {error.filename or 'a temporary file'}: {error.strerror}") from None
    except MALFORMED:
        raise failure("the context's cluster or user is malformed", "get the kubeconfig again") from None
    if not os.environ.get("KUBERNETES_SERVICE_HOST"):
        raise failure("no context is current" if files.found else "there is no kubeconfig")
    return of_pod()


def of_pod() -> Login:
    configuration = Configuration(proxy="")
    try:
        load_incluster_config(configuration)
    except (ConfigException, OSError) as error:
        raise failure(str(error), "mount the pod's service account token, or pass --kubeconfig") from None
    _choose_proxy(configuration)
    return Login(configuration)


def _of_context(files: _Files, name: str) -> Login:
    context, _ = files.entry("context", name)
    if not context:
        raise failure(f"there is no context {name}")
    cluster, cluster_directory = files.entry("cluster", context.get("cluster"))
    user, user_directory = files.entry("user", context.get("user"))
    if not re.match(r"https?://.", cluster.get("server", "")):
        raise failure(f"the cluster of context {name} has no server like https://HOST:PORT")
    if not isinstance(cluster.get("insecure-skip-tls-verify", False), bool):  # "false" would count as true
        raise failure("insecure-skip-tls-verify is text", "write it as true or false, with no quotes")
    impersonation, has_provider = _impersonation(user), "auth-provider" in user
    if cluster["server"].startswith("https:"):
        _find_files(cluster, cluster_directory, "certificate-authority")
        _find_files(user, user_directory, "client-certificate", "client-key")
        _settle_user(user, user_directory, cluster)
    else:
        user.clear()  # kubectl sends no credential in the clear
    configuration = Configuration(proxy="")
    KubeConfigLoader(files.config, active_context=name).load_and_set(configuration)
    _choose_proxy(configuration)
    return Login(configuration, name, str(context.get("namespace", "default")), impersonation, has_provider)


def _choose_proxy(configuration: Configuration) -> None:
    """As kubectl does. NO_PROXY limits only the environment's proxy, and ALL_PROXY is not read."""
    if configuration.proxy:
        configuration.no_proxy = ""
    else:
        configuration.proxy = getproxies().get(configuration.host.partition(":")[0])
        configuration.no_proxy = f"{configuration.no_proxy or ''},localhost,127.0.0.0/8,::1"


def _find_files(entry: Entry, directory: Path, *keys: str) -> None:
    """A path is relative to the file that holds it. The package takes a user's for the cluster's."""
    for key in keys:
        if key in entry and f"{key}-data" not in entry:
            entry[key] = str(directory / entry[key])
            os.stat(entry[key])  # so that the error names the file


def _settle_user(user: Entry, directory: Path, cluster: Entry) -> None:
    """Leave the package the token or certificate that kubectl would choose."""
    if token_file := user.pop("tokenFile", None):
        try:
            user["token"] = (directory / token_file).read_text("utf-8-sig")
        except OSError:
            if "token" not in user:
                raise
    # The package would renew this token over TLS that it does not verify, so kubectl is left to do that.
    if provider := user.pop("auth-provider", {}).get("config"):
        user.setdefault("token", provider.get("id-token") or provider.get("access-token", ""))
    plugin = user.pop("exec", None)
    if plugin and not user.keys() & {"token", "username", "client-certificate", "client-certificate-data"}:
        user |= _ask(plugin, directory, cluster)
    if "token" in user:
        user["token"] = user["token"].strip()
    for key in user.keys() & {"username", "password"}:
        user[key] = str(user[key]).encode().decode("latin-1")  # so that UTF-8 goes on the wire


def _ask(plugin: Entry, directory: Path, cluster: Entry) -> Entry:
    """Run a credential plug-in. The package's loader would log its failure and go on as nobody."""
    command = plugin["command"]
    name = f"the credential plug-in {command}"
    if os.sep in command:  # a bare name is looked up in PATH
        plugin["command"] = str(directory / command)
    try:
        status = ExecProvider(ConfigNode("exec", plugin), None, ConfigNode("cluster", cluster)).run()
        if status.get("token"):
            return {"token": status["token"]}
        return {
            "client-certificate-data": base64.b64encode(status["clientCertificateData"].encode()),
            "client-key-data": base64.b64encode(status["clientKeyData"].encode()),
        }
    except OSError as error:
        cure = plugin.get("installHint") or "install it"
        raise failure(f"cannot run {name}: {error.strerror}", cure) from None
    except MALFORMED as error:
        status_code = re.match(r"exec: process returned (-?\d+)", str(error))
        cause = f"failed with exit code {status_code[1]}" if status_code else "printed no ExecCredential"
        raise failure(f"{name} {cause}", "log in again; `kubectl version` shows what it says") from None


def _impersonation(user: Entry) -> tuple[tuple[str, str], ...]:
    """The package ignores these keys, and would act with the rights of the user behind them."""
    headers = [("Impersonate-Group", group) for group in user.get("as-groups", ())]
    for key, header in (("as", "Impersonate-User"), ("as-uid", "Impersonate-Uid")):
        if key in user:
            headers.append((header, user[key]))
    for key, values in user.get("as-user-extra", {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    return tuple((header, str(value)) for header, value in headers)


def renew_with_kubectl(path: str | None, context: str | None) -> None:
    """Have kubectl renew an auth-provider's token, and store the new one in the kubeconfig."""
    flags = [f"--{name}={value}" for name, value in (("kubeconfig", path), ("context", context)) if value]
    with suppress(OSError, subprocess.TimeoutExpired):
        subprocess.run(["kubectl", *flags, "get", "--raw=/version"], capture_output=True, timeout=60)
