"""Find the cluster and the user as kubectl does, so that the plug-in never acts on another cluster.

No error here quotes a file, since any line of one may hold a credential.
"""

import base64
import binascii
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from agent.kube.errors import CredentialError
from probes.text import UnreadableFile, read_text

POD_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
# One file may hold the certificates of hundreds of clusters.
MAX_BYTES = 16 << 20
CURE = "check --kubeconfig, KUBECONFIG and --context"


def _decoded(text: object) -> str:
    try:
        return base64.b64decode(str(text)).decode(errors="replace")
    except binascii.Error:
        raise ValueError from None


Pem = Annotated[str, BeforeValidator(_decoded)]


class Entry(BaseModel):
    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"),
        populate_by_name=True,
        coerce_numbers_to_str=True,
        defer_build=True,
        hide_input_in_errors=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, raw: Any) -> Any:
        return {k: v for k, v in raw.items() if v is not None} if isinstance(raw, dict) else raw

    def __repr_args__(self) -> list[tuple[str, Any]]:
        return []


class Cluster(Entry):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: Pem = ""
    proxy_url: str = ""
    extensions: list[dict[str, Any]] = []

    def beside(self, directory: Path) -> Self:
        return self.model_copy(update=_resolved(self, directory, "certificate_authority"))


class Variable(Entry):
    name: str
    value: str = ""


class Plugin(Entry):
    command: str
    api_version: str = Field(alias="apiVersion")
    args: list[str] = []
    env: list[Variable] = []
    install_hint: str = Field(default="", alias="installHint")
    provide_cluster_info: bool = Field(False, alias="provideClusterInfo")
    interactive_mode: str = Field(default="IfAvailable", alias="interactiveMode")


class AuthProvider(Entry):
    name: str
    config: dict[str, str] = {}


class User(Entry):
    client_certificate: str = ""
    client_certificate_data: Pem = ""
    client_key: str = ""
    client_key_data: Pem = ""
    token: str = ""
    token_file: str = Field(default="", alias="tokenFile")
    username: str = ""
    password: str = ""
    act_as: str = Field(default="", alias="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}
    exec: Plugin | None = None
    auth_provider: AuthProvider | None = None

    def beside(self, directory: Path) -> Self:
        files = _resolved(self, directory, "client_certificate", "client_key", "token_file")
        if self.exec and os.sep in self.exec.command:  # a bare name is looked up in PATH
            files["exec"] = self.exec.model_copy(update=_resolved(self.exec, directory, "command"))
        return self.model_copy(update=files)


class Context(Entry):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


def _resolved(entry: Entry, directory: Path, *fields: str) -> dict[str, Any]:
    return {name: os.path.normpath(directory / path) for name in fields if (path := getattr(entry, name))}


def _failure(cause: str, cure: str = CURE) -> CredentialError:
    return CredentialError(f"cannot load Kubernetes credentials ({cause}); {cure}")


def file_text(path: str | Path) -> str:
    try:
        return read_text(path, MAX_BYTES)
    except UnreadableFile as error:
        raise _failure(str(error)) from None


def _document(path: Path) -> Mapping[str, Any]:
    text = file_text(path)
    try:
        document = json.loads(text)  # PyYAML refuses JSON that is indented with tabs
    except (ValueError, RecursionError):
        try:
            document = next(yaml.load_all(text, Loader=_Loader), None)
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            mark = getattr(error, "problem_mark", None)
            raise _failure(f"{path}{f':{mark.line + 1}' if mark else ''} is not valid YAML") from None
    if not isinstance(document or {}, dict):
        raise _failure(f"{path} is not a kubeconfig")
    return document or {}


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """libyaml, where there is one, takes tabs as kubectl's parser does. Dates and `=` are text to kubectl."""


for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_yaml_str)


class _Merged:
    """The first file that sets a name, or the current context, wins."""

    def __init__(self, paths: list[Path]) -> None:
        self._documents = [(path, _document(path)) for path in paths]
        self.current = next(
            (str(d["current-context"]) for _, d in self._documents if d.get("current-context")), ""
        )

    def find(self, model: type[Entry], name: str) -> tuple[Any, Path] | None:
        kind = model.__name__.lower()
        for path, document in self._documents:
            try:
                for each in document.get(f"{kind}s") or []:
                    if str(each.get("name") or "") == name:
                        return model.model_validate(each.get(kind) or {}), path.absolute().parent
            except ValidationError as error:
                key = ".".join(map(str, error.errors()[0]["loc"]))
                raise _failure(f"in {path}, {kind} {name} has a missing or malformed {key}") from None
            except (AttributeError, TypeError):
                raise _failure(f"in {path}, {kind}s is not a list of entries") from None
        return None


def _paths(explicit: str | None) -> list[Path]:
    if explicit and os.path.exists(explicit):
        return [Path(explicit)]
    listed = explicit or os.environ.get("KUBECONFIG") or "~/.kube/config"
    paths = [Path(os.path.expanduser(each)) for each in listed.split(os.pathsep) if each]
    found = [path for path in paths if os.path.exists(path)]
    if explicit and not found:
        raise _failure(f"{explicit} does not exist")
    return found


def _in_pod() -> tuple[Cluster, User]:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    return (
        Cluster(server=server, certificate_authority=str(POD_ACCOUNT / "ca.crt")),
        User.model_validate({"tokenFile": str(POD_ACCOUNT / "token")}),
    )


def load(explicit: str | None, context: str | None) -> tuple[Cluster, User, str]:
    """The last is the context's namespace."""
    merged = _Merged(paths := _paths(explicit))
    name = context or merged.current
    if not name:
        if os.environ.get("KUBERNETES_SERVICE_HOST"):
            return *_in_pod(), "default"
        raise _failure("no context is current" if paths else "there is no kubeconfig")
    if not (chosen := merged.find(Context, name)):
        raise _failure(f"there is no context {name}")
    cluster, user = merged.find(Cluster, chosen[0].cluster), merged.find(User, chosen[0].user)
    if not cluster or not cluster[0].server:
        raise _failure(f"the cluster of context {name} has no server")
    account = user[0].beside(user[1]) if user else User()
    return cluster[0].beside(cluster[1]), account, chosen[0].namespace or "default"
