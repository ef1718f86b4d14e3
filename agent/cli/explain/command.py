"""The flags and output of `explain`, for a node, a hypervisor or a pod."""

import click

from agent.api.output.explain import (
    ExplainedPath,
    ExplainedPool,
    NodeDocument,
    PodDocument,
    PoolOfPod,
    Sentences,
    ThresholdsOutput,
)
from agent.api.output.figures import ConditionOutput
from agent.cli.explain import explanation, hypervisor, tenant
from agent.cli.shared import attention, options, situation, summary, terminal, verdicts
from agent.cli.shared.situation import Situation
from agent.kube.node import Node, fetch_all
from agent.rules import units


@click.command("explain")
@options.subject("NODE|HYPERVISOR|pod/NAME")
def command(
    common: options.Common,
    words: tuple[str, ...],
    namespace: str | None,
    output: str,
    storage_class: str | None,
) -> None:
    """Say why a node has its tier, or what a pod's volume gets.

    For a pod it also says why it is Pending or far from its storage. For a hypervisor it says what runs on
    it, and what its links carry.

    \b
    Example:
      kubectl proximity explain worker-1
      kubectl proximity explain pve1
      kubectl proximity explain pod/db-0 -n shop
    """
    kind, name = options.kind_and_name(words, ("node", "hypervisor", "pod"))
    if kind == "pod":
        _explain_pod(common, namespace or common.api.namespace, name, output)
        return
    nodes = fetch_all(common.api)
    names = options.nodes_or_vms(nodes, [f"{kind}/{name}"])
    found = situation.look(common.api, common.config, nodes)
    pools = options.chosen_pools(common, [node for node in nodes if node.name in names], storage_class)
    if kind == "node" and name in found.cluster.node:
        _explain_node(found.cluster.node[name], found, pools, output)
    else:
        hypervisor.show(hypervisor.document_of(found, pools, names), output)


def _explain_node(node: Node, found: Situation, pools: list[str], output: str) -> None:
    document = NodeDocument(
        attention=attention.concerns(found, {node.name}),
        pools=[of_node(node.for_pool(pool), found, output == "wide") for pool in pools],
    )
    if output in options.DATA:
        terminal.show_data(document, output)
    else:
        parts = (part for pool in document.pools for part in _parts(pool, several=len(node.pools) > 1))
        terminal.show(summary.leading(document.attention), *parts)


def of_node(node: Node, found: Situation, wide: bool) -> ExplainedPool:
    saved = node.record
    if saved is None or saved.limits is None:
        raise click.ClickException(f"no agent has reported from {node.name}; run `doctor` to see why")
    several_pools = len(found.cluster.pools) > 1
    return ExplainedPool(
        **vars(summary.of_node(node, found)),
        pool=node.pool,
        storage_classes=saved.storage_classes,
        conditions=[ConditionOutput.of(each) for each in node.conditions.values()],
        paths=[
            ExplainedPath(**path.model_dump(), checks=[*explanation.comparisons(saved, path, saved.limits)])
            for path in saved.paths
        ],
        thresholds=ThresholdsOutput(**saved.limits.model_dump()),
        words=Sentences(
            hypervisor=[*explanation.hypervisor(saved, wide)],
            unpaused=verdicts.paused_verdict(saved),
            volume=[*explanation.volume(saved)],
            taints=[*explanation.taints(node, saved, several_pools, found.is_fenced(node))],
            next=[*explanation.outlook(node, saved, saved.limits)],
        ),
    )


def _tier_text(tier: str | None, without_pause: str) -> str:
    shown = tier or "unknown"
    return f"Really {without_pause}. A pause holds its label at {shown}." if without_pause else shown


def _parts(pool: ExplainedPool, several: bool) -> list[terminal.Block]:
    words, classes = pool.words, ", ".join(pool.storage_classes) or "every other Ceph class"
    head = {
        "Node": [pool.name],
        "Pool": [f"{pool.pool}, for {classes}"] if several else [],
        "Tier": [_tier_text(pool.tier, words.unpaused)],
        "Last report": [f"{units.age(pool.evidence_age_seconds or 0)} ago"],
        "Hypervisor": words.hypervisor,
    }
    figures = [
        ("" if number else path.host, check.measure, check.figure, check.threshold, check.result)
        for path in pool.paths
        for number, check in enumerate(path.checks)
    ]
    return [
        terminal.sections(head),
        terminal.fields(
            (each.type, f"{each.status}, {each.reason}: {each.message}") for each in pool.conditions
        ),
        terminal.table(("OSD HOST", "MEASURE", "FIGURE", "THRESHOLD", "RESULT"), figures),
        terminal.sections({"Volume": words.volume, "Steering": words.taints, "What next": words.next}),
    ]


def _explain_pod(common: options.Common, namespace: str, name: str, output: str) -> None:
    found = situation.look(common.api, common.config, fetch_all(common.api), whole=True)
    pod = next(
        (each for each in found.cluster.pods if (each.namespace, each.name) == (namespace, name)), None
    )
    if pod is None:
        raise options.unknown_pod(common, namespace, name)
    status, node = tenant.status_of(pod, found), found.cluster.node.get(pod.node)
    views = [node.for_pool(pool) for pool in status.pools] if node else []
    document = PodDocument(
        namespace=namespace,
        name=name,
        node=pod.node or None,
        state=status.state,
        reasons=status.reasons,
        storage_classes=status.classes,
        pools=[_pool_of_pod(view, found) for view in views],
    )
    if output in options.DATA:
        terminal.show_data(document, output)
    else:
        terminal.show(terminal.sections(_pod_sections(document, node, views, bool(found.cluster.additional))))


def _pool_of_pod(node: Node, found: Situation) -> PoolOfPod:
    shown = summary.of_node(node, found)
    return PoolOfPod(
        pool=node.pool,
        hypervisor=shown.hypervisor,
        tier=shown.tier,
        health=shown.health,
        fenced=shown.fenced,
        volume=shown.volume,
        unpaused=shown.unpaused,
    )


def _pod_sections(
    document: PodDocument, node: Node | None, views: list[Node], several: bool
) -> dict[str, list[str]]:
    """`views` is the pod's node as it stands to each pool that the pod needs."""
    sections = {
        "Pod": [f"{document.namespace}/{document.name}"],
        "State": [f"{document.state}.", *document.reasons],
        "Class": [", ".join(document.storage_classes) or "none"],
    }
    if node:
        place = node.record.place if node.record else ""
        sections["Node"] = [f"{node.name}, on {place}" if place else node.name]
    for view in views:
        which, saved = f", {view.pool}" if several else "", view.record
        sections[f"Tier{which}"] = [_tier_text(view.tier, verdicts.paused_verdict(saved) if saved else "")]
        if document.state != "Blocked":
            sections[f"Volume{which}"] = [*explanation.volume(saved)] if saved else ["Not measured yet."]
    return sections
