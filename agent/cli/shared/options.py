"""Options that every command takes."""

import difflib
import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import click

from agent.config.load import DEFAULT_PATH, load
from agent.config.schema import Config
from agent.kube.errors import ApiError
from agent.rules.inputs import MAIN_POOL
from probes.hypervisors.names import same_host
from probes.text import printable

if TYPE_CHECKING:
    from agent.kube.api import Api
    from agent.kube.node import Node

Handler = Callable[..., None]
Completer = Callable[[click.Context, click.Parameter, str], list[str]]
# What a command can be about, and how each may be written before the slash. A bare name is a node's, or else
# a hypervisor's.
SPELLINGS = {
    "node": ("", "no", "node", "nodes"),
    "hypervisor": ("hv", "hypervisor", "hypervisors"),
    "pod": ("po", "pod", "pods"),
    "pvc": ("pvc", "claim", "persistentvolumeclaim", "persistentvolumeclaims"),
    "namespace": ("ns", "namespace", "namespaces"),
}
GLOBAL_FLAGS = ("--config", "--kubeconfig", "--context", "--namespace", "--output", "-n", "-o")


class CommandGroup(click.Group):
    """Commands whose global flags may stand before their names, as kubectl's may."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        flags, rest = list[str](), list(args)
        while rest and (rest[0].partition("=")[0] in GLOBAL_FLAGS or rest[0][:2] in GLOBAL_FLAGS):
            count = 2 if rest[0] in GLOBAL_FLAGS else 1
            flags, rest = flags + rest[:count], rest[count:]
        named = bool(rest) and not rest[0].startswith("-")
        return super().parse_args(ctx, [rest[0], *flags, *rest[1:]] if named else rest)


@dataclass(frozen=True)
class Common:
    """The flags that every command takes. The config and the client are loaded only when first used."""

    config_path: str | None
    kubeconfig: str | None
    context: str | None

    @functools.cached_property
    def config(self) -> Config:
        return load(self.config_path)

    @functools.cached_property
    def api(self) -> "Api":
        from agent.kube.api import Api

        return Api(self.kubeconfig, self.context)


def common(handler: Handler) -> Handler:
    """Adds --config, --kubeconfig and --context, and passes them on as the first argument."""

    @click.option("--config", metavar="FILE", help=f"Default: {DEFAULT_PATH}, if it exists.")
    @click.option(
        "--kubeconfig", metavar="FILE", help="Default: KUBECONFIG, ~/.kube/config, or the pod's account."
    )
    @click.option("--context", metavar="NAME", help="The kubeconfig context to use.")
    @functools.wraps(handler)
    def wrapper(config: str | None, kubeconfig: str | None, context: str | None, **rest: Any) -> None:
        handler(Common(config, kubeconfig, context), **rest)

    return wrapper


def choice(*names: str) -> click.Choice[str]:
    return click.Choice(names, case_sensitive=False)


def _from_cluster(lister: "Callable[[Api, click.Context, str], Iterable[str]]") -> Completer:
    def complete(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
        try:
            api = Common(None, context.params.get("kubeconfig"), context.params.get("context")).api
            return [
                name for name in lister(api, context, typed) if name.startswith(typed) and name.isprintable()
            ]
        except ApiError:
            return []

    return complete


def _names(api: "Api", path: str) -> list[str]:
    return [each["metadata"]["name"] for each in api.items(path, metadata_only=True, limit="500")]


def _subjects(api: "Api", context: click.Context, typed: str) -> list[str]:
    within = f"/api/v1/namespaces/{context.params.get('namespace') or api.namespace}"
    paths = {
        "pod": f"{within}/pods",
        "pvc": f"{within}/persistentvolumeclaims",
        "namespace": "/api/v1/namespaces",
    }
    kind = typed.partition("/")[0]
    if "/" in typed and kind in paths:
        return [f"{kind}/{name}" for name in _names(api, paths[kind])]
    return [*_names(api, "/api/v1/nodes"), *_hypervisors(api)]


def _hypervisors(api: "Api", *_: object) -> list[str]:
    from agent.kube.node import fetch_all

    return sorted({node.record.place for node in fetch_all(api) if node.record} - {""})


node_names = _from_cluster(lambda api, *_: _names(api, "/api/v1/nodes"))
subject_names, hypervisor_names = _from_cluster(_subjects), _from_cluster(_hypervisors)
DATA = ("json", "yaml")
output = click.option(
    "-o", "--output", type=choice("table", "wide", *DATA), default="table", help="Default: table."
)
log_format = click.option("--log-format", type=choice("text", "json"), default="text", help="Default: text.")
log_level = click.option(
    "--log-level",
    type=choice("debug", "info", "warning"),
    default="info",
    help="With debug, each probe is logged with why it ran. Default: info.",
)
storage_class = click.option(
    "--class",
    "storage_class",
    metavar="NAME",
    help="Only for this storage class's pool. Default: every pool.",
)
lldp_wait = click.option(
    "--wait",
    type=click.IntRange(0, 120),
    default=5,
    metavar="SECONDS",
    help="How long the survey listens for LLDP on each node. Default: 5.",
)
# As with `kubectl get nodes`. People pass it from habit, and aliases add it to every command.
any_namespace = click.option(
    "-n", "--namespace", expose_value=False, help="Has no effect, since this covers the whole cluster."
)
listen = click.option(
    "--listen", metavar="HOST:PORT", help="Serve metrics and health here, in place of metrics.listen."
)


def subject(metavar: str) -> Callable[[Handler], Handler]:
    """Adds the argument and the flags of a command that is about one node, hypervisor or tenant's object."""
    words = click.argument("words", metavar=metavar, nargs=-1, required=True, shell_complete=subject_names)
    namespace = click.option("-n", "--namespace", help="That of a pod or a claim. Default: the context's.")
    return lambda handler: words(namespace(output(storage_class(common(handler)))))


def listen_address(given: str, flag: str) -> str:
    """Kubernetes puts a pod's IPv6 address into the flag with no brackets."""
    host, _, port = given.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise click.BadParameter("write it like 127.0.0.1:9847", param_hint=flag)
    return f"[{host}]:{port}" if ":" in host and not host.startswith("[") else given


def with_listen(config: Config, address: str | None) -> Config:
    """The chart passes the node's address, which a shared config file cannot hold."""
    if address is None:
        return config
    metrics = config.metrics.model_copy(update={"listen": listen_address(address, "--listen")})
    return config.model_copy(update={"metrics": metrics})


def chosen_pools(common: Common, nodes: "Sequence[Node]", storage_class: str | None) -> list[str]:
    """The pool that serves a class, or every pool that these nodes report."""
    from agent.kube import classes, node

    additional = node.classes_by_pool(nodes)
    if storage_class is None:
        return [MAIN_POOL, *additional]
    if found := [pool for pool, names in additional.items() if storage_class in names]:
        return found
    known = [each.name for each in classes.fetch_all(common.api) if each.is_ceph]
    if storage_class not in known:
        cure = f"choose from {', '.join(known)}" if known else "this cluster has none"
        raise click.BadParameter(
            printable(f"{storage_class} is no Ceph storage class; {cure}"), param_hint="--class"
        )
    return [MAIN_POOL]


def named_node(common: Common, name: str) -> "Node":
    from agent.kube import node

    try:
        return node.fetch(common.api, name or "?")
    except ApiError as error:
        if error.status != 404:
            raise
    raise unknown("node", name, _names(common.api, "/api/v1/nodes"))


def named_nodes(nodes: "Sequence[Node]", names: Sequence[str]) -> set[str]:
    """Those names, or with none, every node's."""
    known = {node.name for node in nodes}
    for name in names:
        if name not in known:
            raise unknown("node", name, known)
    return set(names) or known


def unknown(
    kind: str, name: str, known: Iterable[str], cure: str = "`status` lists them"
) -> click.BadParameter:
    near = difflib.get_close_matches(name[:300], list(known), n=1)
    cure = f"did you mean {near[0]}?" if near else cure
    return click.BadParameter(
        printable(f"there is no {kind} {name}; {cure}"), param_hint=kind.split()[0].upper()
    )


def nodes_or_vms(nodes: "Sequence[Node]", names: Sequence[str]) -> set[str]:
    """The nodes of those names, and the nodes on hypervisors of those names."""
    from agent.kube.node import hypervisors

    known, where, chosen = {node.name for node in nodes}, hypervisors(nodes), set()
    for word in names:
        kind, name = kind_and_name([word], ("node", "hypervisor"))
        if kind == "node" and name in known:
            chosen.add(name)
        elif vms := [node for node, hypervisor in where.items() if same_host(hypervisor, name)]:
            chosen.update(vms)
        else:
            raise unknown("node or hypervisor", name, {*known, *where.values()})
    return chosen


def kind_and_name(words: Sequence[str], kinds: Sequence[str]) -> tuple[str, str]:
    """Such as `worker-1`, `node/worker-1`, `pod/db-0` or `pod db-0`."""
    written, _, name = "/".join(words).rpartition("/")
    for kind in kinds:
        if written.lower() in SPELLINGS[kind]:
            return kind, name
    others = "".join(f", or {kind}/NAME" for kind in kinds if kind not in ("node", "hypervisor"))
    raise click.BadParameter(f"write the name of a node or a hypervisor{others}", param_hint="NAME")


def unknown_pod(common: Common, namespace: str, name: str) -> click.BadParameter:
    known = _names(common.api, f"/api/v1/namespaces/{quote(namespace, safe='')}/pods")
    if name in known:
        return click.BadParameter(
            f"pod {name} has finished; `history pod/{name}` shows its past", param_hint="POD"
        )
    return unknown("pod", name, known, f"if it is not in namespace {namespace}, pass -n")
