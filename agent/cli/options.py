"""Options that every command takes."""

import difflib
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from agent.config.load import DEFAULT_PATH, load
from agent.config.schema import Config
from agent.kube.errors import ApiError
from agent.policy.inputs import MAIN_POOL
from probes.text import printable

if TYPE_CHECKING:
    from agent.kube.api import Api
    from agent.kube.node import Node

Handler = Callable[..., None]


@dataclass(frozen=True)
class Common:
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


output = click.option("-o", "--output", type=choice("table", "json"), default="table", help="Default: table.")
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
listen = click.option(
    "--listen", metavar="HOST:PORT", help="Serve metrics and health here, in place of metrics.listen."
)


def with_listen(config: Config, address: str | None) -> Config:
    """The chart passes the node's address, which a shared config file cannot hold."""
    if address is None:
        return config
    host, _, port = address.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise click.BadParameter("write it like 127.0.0.1:9847", param_hint="--listen")
    host = f"[{host}]" if ":" in host and not host.startswith("[") else host
    return config.model_copy(
        update={"metrics": config.metrics.model_copy(update={"listen": f"{host}:{port}"})}
    )


def chosen_pools(common: Common, nodes: "Sequence[Node]", storage_class: str | None) -> list[str]:
    """The pool that serves a class, or every pool that these nodes report."""
    from agent.kube import classes, node

    further = node.classes_by_pool(nodes)
    if storage_class is None:
        return [MAIN_POOL, *further]
    if found := [pool for pool, names in further.items() if storage_class in names]:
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
    near = difflib.get_close_matches(name, [each.name for each in node.fetch_all(common.api)], n=1)
    cure = f"did you mean {near[0]}?" if near else "`status` lists them"
    raise click.BadParameter(printable(f"there is no node {name}; {cure}"), param_hint="NODE")
