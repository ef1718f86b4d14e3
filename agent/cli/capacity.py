"""`capacity`: how much room is left near each storage class, and the largest pod that fits."""

import click

from agent.api.output.capacity import (
    AmountsOutput,
    CapacityDocument,
    ClassRoom,
    LargestPods,
    NodeRoom,
    PodShape,
)
from agent.cli.shared import options, situation, terminal
from agent.controller import capacity, room
from agent.kube import resources
from agent.kube.node import fetch_all
from agent.kube.resources import CPU, GPUS, MEMORY, PODS, Amounts
from agent.rules import units


def _amounts(some: Amounts) -> AmountsOutput:
    return AmountsOutput(
        cpu_cores=some.get(CPU, 0) / 1000,
        memory_bytes=some.get(MEMORY, 0),
        gpus=resources.gpus(some),
        pods=some.get(PODS, 0),
    )


def _largest(near: capacity.Room, *kinds: str) -> PodShape | None:
    """The pod with most of any of these kinds of resource. Only GPUs come in several kinds."""
    candidates = filter(None, map(near.largest, kinds))
    best = max(candidates, key=lambda each: resources.gpus(each[1]), default=None)
    if best is None:
        return None
    node, free = best
    return PodShape(**vars(_amounts({**free, PODS: 1})), node=node)


def _of_class(name: str, pool: str, near: capacity.Room) -> ClassRoom:
    return ClassRoom(
        name=name,
        pool=pool,
        free=_amounts({kind: near.total(kind) for kind in room.SHOWN}),
        largest_pod=LargestPods(_largest(near, CPU), _largest(near, MEMORY), _largest(near, *GPUS)),
        nodes=[NodeRoom(node, _amounts(free)) for node, free in sorted(near.free.items())],
    )


def _cells(free: AmountsOutput) -> list[str]:
    return [f"{free.cpu_cores:g}", units.size(free.memory_bytes), str(free.gpus), str(free.pods)]


def _in_words(largest: LargestPods) -> list[str]:
    shapes = {each.node: each for each in (largest.by_cpu, largest.by_memory, largest.by_gpus) if each}
    return [
        f"{each.cpu_cores:g} CPU and {units.size(each.memory_bytes)}{units.with_gpus(each.gpus)}, on {node}"
        for node, each in shapes.items()
    ] or ["none fits"]


def _show_table(document: CapacityDocument, with_nodes: bool) -> None:
    rows: list[list[terminal.Cell]] = []
    for each in document.classes:
        rows.append([each.name, str(len(each.nodes)), *_cells(each.free)])
        if with_nodes:
            rows += ([terminal.indented(node.name), "", *_cells(node.free)] for node in each.nodes)
    terminal.show(
        terminal.table(("CLASS", "NEAR NODES", "FREE CPU", "MEMORY", "GPUS", "POD SLOTS"), rows),
        "The largest pod that still fits:",
        terminal.sections({each.name: _in_words(each.largest_pod) for each in document.classes}),
    )


@click.command("capacity")
@click.argument("names", metavar="[NODE]...", nargs=-1, shell_complete=options.node_names)
@options.output
@click.option("--class", "storage_class", metavar="NAME", help="Default: every Ceph storage class.")
@options.any_namespace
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
    chosen = options.named_nodes(nodes, names)
    found = situation.look(common.api, common.config, nodes, whole=True)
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
    document = CapacityDocument(classes)
    if output in options.DATA:
        terminal.show_data(document, output)
    else:
        _show_table(document, with_nodes=output == "wide" or bool(names))
