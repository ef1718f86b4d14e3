"""The flags and output of `explain`, for a node or a pod."""

from typing import Any

import click

from agent.cli import status
from agent.cli.explain import explanation, tenant
from agent.cli.shared import attention, options, situation, terminal
from agent.cli.shared.situation import Situation
from agent.kube.node import Node, fetch_all
from agent.rules import units

COLUMNS = ("measure", "figure", "threshold", "result")
OF_A_POOL = ("hypervisor", "tier", "health", "fenced", "volume", "unpaused")


@click.command("explain")
@click.argument(
    "words", metavar="NODE|pod/NAME", nargs=-1, required=True, shell_complete=options.subject_names
)
@options.pod_namespace
@options.output
@options.storage_class
@options.common
def command(
    common: options.Common,
    words: tuple[str, ...],
    namespace: str | None,
    output: str,
    storage_class: str | None,
) -> None:
    """Say why a node has its verdict, or what a pod gets.

    For a pod it also says why it is Pending or stranded.

    \b
    Example:
      kubectl proximity explain worker-1
      kubectl proximity explain pod/db-0 -n shop
    """
    kind, name = options.kind_and_name(words)
    nodes = fetch_all(common.api) if kind == "pod" else [options.named_node(common, name)]
    if kind == "pod":
        return _pod(common, nodes, namespace or common.api.namespace, name, output)
    found = situation.look(common.api, common.config, nodes)
    pools = options.chosen_pools(common, nodes, storage_class)
    views = [of_node(nodes[0].for_pool(pool), found, output == "wide") for pool in pools]
    concerns = status.concerns(found, {name})
    if output in options.DATA:
        return terminal.show_data({"schemaVersion": 1, "attention": concerns, "pools": views}, output)
    several = len(nodes[0].pools) > 1
    return terminal.show(
        status.leading(concerns), *(part for view in views for part in _parts(view, several))
    )


def of_node(node: Node, found: Situation, wide: bool) -> dict[str, Any]:
    saved = node.record
    if saved is None or saved.limits is None:
        raise click.ClickException(f"no agent has reported from {node.name}; run `doctor` to see why")
    return status.summary(node, found) | {
        "pool": node.pool,
        "storageClasses": saved.storage_classes,
        "conditions": [each._asdict() for each in node.conditions.values()],
        "paths": [
            path.model_dump(mode="json", by_alias=True)
            | {
                "checks": [
                    dict(zip(COLUMNS, row, strict=True))
                    for row in explanation.figure_rows(saved, path, saved.limits)
                ]
            }
            for path in saved.paths
        ],
        "thresholds": saved.limits.model_dump(mode="json", by_alias=True),
        "words": {
            "hypervisor": [*explanation.hypervisor(saved, wide)],
            "unpaused": attention.paused_verdict(saved),
            "volume": [*explanation.volume(saved)],
            "taints": [*explanation.taints(node, saved, len(found.cluster.pools) > 1, found.is_fenced(node))],
            "next": [*explanation.outlook(node, saved, saved.limits)],
        },
    }


def _tier_text(tier: str | None, without_pause: str) -> str:
    shown = tier or "unknown"
    return f"{shown}, held by a pause. It would be {without_pause}." if without_pause else shown


def _parts(view: dict[str, Any], several: bool) -> list[terminal.Block]:
    words = view["words"]
    classes = ", ".join(view["storageClasses"]) or "every other Ceph class"
    head = {
        "Node": [view["name"]],
        "Pool": [f"{view['pool']}, for {classes}"] if several else [],
        "Tier": [_tier_text(view["tier"], words["unpaused"])],
        "Evidence": [f"{units.age(view['evidenceAgeSeconds'])} old"],
        "Hypervisor": words["hypervisor"],
    }
    figures = [
        ("" if number else path["host"], *check.values())
        for path in view["paths"]
        for number, check in enumerate(path["checks"])
    ]
    return [
        terminal.sections(head),
        terminal.fields(
            (c["type"], f"{c['status']}, {c['reason']}: {c['message']}") for c in view["conditions"]
        ),
        terminal.table(("OSD HOST", *map(str.upper, COLUMNS)), figures),
        terminal.sections(
            {"Volume": words["volume"], "Steering": words["taints"], "What next": words["next"]}
        ),
    ]


def _pod(common: options.Common, nodes: list[Node], namespace: str, name: str, output: str) -> None:
    found = situation.look(common.api, common.config, nodes, whole=True)
    pod = next(
        (each for each in found.cluster.pods if (each.namespace, each.name) == (namespace, name)), None
    )
    if pod is None:
        raise options.unknown_pod(common, namespace, name)
    lot, node = tenant.lot(pod, found), found.cluster.node.get(pod.node)
    views = [node.for_pool(pool) for pool in lot.pools] if node else []
    if output in options.DATA:
        head = {"schemaVersion": 1, "namespace": namespace, "name": name, "node": pod.node or None}
        pools = [
            {"pool": view.pool, **{k: v for k, v in status.summary(view, found).items() if k in OF_A_POOL}}
            for view in views
        ]
        told = {"state": lot.state, "reasons": lot.reasons, "storageClasses": lot.classes, "pools": pools}
        return terminal.show_data(head | told, output)
    parts = {
        "Pod": [pod.title],
        "State": [f"{lot.state}.", *lot.reasons],
        "Class": [", ".join(lot.classes) or "none"],
    }
    if node:
        parts["Node"] = [
            node.name + (f", on {node.record.place}" if node.record and node.record.place else "")
        ]
    for view in views:
        which, saved = f", {view.pool}" if found.cluster.additional else "", view.record
        change = attention.paused_verdict(saved) if saved else ""
        parts[f"Tier{which}"] = [_tier_text(view.tier, change)]
        parts[f"Volume{which}"] = [*explanation.volume(saved)] if saved else ["Not measured yet."]
    return terminal.show(terminal.sections(parts))
