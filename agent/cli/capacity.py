"""`capacity`: how much room is left near each storage class, and the largest pod that fits."""

from typing import Any

import click

from agent.cli.shared import options, situation, terminal
from agent.controller import capacity, room
from agent.kube import resources
from agent.kube.node import fetch_all
from agent.kube.resources import CPU, GPUS, MEMORY, PODS, Amounts
from agent.rules import units


def _amounts(some: Amounts) -> dict[str, float]:
    return {
        "cpuCores": some.get(CPU, 0) / 1000,
        "memoryBytes": some.get(MEMORY, 0),
        "gpus": resources.gpus(some),
        "pods": some.get(PODS, 0),
    }


def _of_class(name: str, pool: str, near: capacity.Room) -> dict[str, Any]:
    def largest(*kinds: str) -> dict[str, object] | None:
        best = max(
            filter(None, map(near.largest, kinds)), key=lambda each: resources.gpus(each[1]), default=None
        )
        return best and {"node": best[0], **_amounts(best[1]), "pods": 1}

    return {
        "name": name,
        "pool": pool,
        "free": _amounts({kind: near.total(kind) for kind in room.SHOWN}),
        "largestPod": {"byCpu": largest(CPU), "byMemory": largest(MEMORY), "byGpus": largest(*GPUS)},
        "nodes": [{"name": node, "free": _amounts(free)} for node, free in sorted(near.free.items())],
    }


def _cells(free: dict[str, Any]) -> list[str]:
    return [f"{free['cpuCores']:g}", units.size(free["memoryBytes"]), str(free["gpus"]), str(free["pods"])]


def _largest(of_class: dict[str, Any]) -> list[str]:
    shapes = {each["node"]: each for each in of_class["largestPod"].values() if each}
    return [
        f"{each['cpuCores']:g} CPU and {units.size(each['memoryBytes'])}{units.with_gpus(each['gpus'])}"
        f", on {node}"
        for node, each in shapes.items()
    ] or ["none fits"]


@click.command("capacity")
@click.argument("names", metavar="[NODE]...", nargs=-1, shell_complete=options.node_names)
@options.output
@click.option("--class", "storage_class", metavar="NAME", help="Default: every Ceph storage class.")
@options.common
def command(common: options.Common, names: tuple[str, ...], output: str, storage_class: str | None) -> None:
    """Show what is free near each storage class.

    It counts near nodes that are well and open to tenants, less the room that Pending storage pods and
    rescues will take. -o wide lists each node.

    \b
    Example:
      kubectl proximity capacity
    """
    nodes = fetch_all(common.api)
    chosen, found = (
        options.named_nodes(nodes, names),
        situation.look(common.api, common.config, nodes, whole=True),
    )
    pools = room.pool_by_class(found.cluster)
    if not pools:
        raise click.ClickException("this cluster has no Ceph storage class; check --context")
    if storage_class and storage_class not in pools:
        raise options.unknown("class", storage_class, pools, f"choose from {', '.join(pools)}")
    classes = [
        _of_class(name, pools[name], capacity.Room({n: free for n, free in near.free.items() if n in chosen}))
        for name, near in capacity.by_class(capacity.spoken_for(found.cluster, found.steering)).items()
        if storage_class in (None, name)
    ]
    if output in options.DATA:
        return terminal.show_data({"schemaVersion": 1, "classes": classes}, output)
    rows: list[list[terminal.Cell]] = []
    for each in classes:
        rows.append([each["name"], str(len(each["nodes"])), *_cells(each["free"])])
        for node in each["nodes"] if output == "wide" or names else ():
            rows.append([terminal.indented(node["name"]), "", *_cells(node["free"])])
    return terminal.show(
        terminal.table(("CLASS", "NEAR NODES", "FREE CPU", "MEMORY", "GPUS", "POD SLOTS"), rows),
        "The largest pod that still fits:",
        terminal.sections({each["name"]: _largest(each) for each in classes}),
    )
