"""The flags and output of `history`, for a node or a pod."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import click

from agent.api import timestamps
from agent.api.history import KEPT
from agent.cli.history import timeline
from agent.cli.history.timeline import Line
from agent.cli.shared import options, terminal
from agent.config import quantities
from agent.controller import cluster
from agent.controller.stays import stay_of
from agent.kube.node import fetch_all
from agent.kube.pods import Pod
from probes.text import printable


def _since(text: str) -> datetime:
    with suppress(ValueError):
        return timestamps.now() - timedelta(
            seconds=min(quantities.duration(text), 100 * KEPT.total_seconds())
        )
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text)
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).astimezone(UTC)
    cure = "write it like 24h, 7d or 2026-03-01T08:00:00Z"
    raise click.BadParameter(printable(f"cannot read {text}; {cure}"), param_hint="--since")


def _of_pod(common: options.Common, namespace: str, name: str, since: datetime) -> list[Line]:
    api, nodes, present = common.api, fetch_all(common.api), None
    path = f"/api/v1/namespaces/{quote(namespace, safe='')}"
    if raw := api.find(f"{path}/pods/{quote(name or '?', safe='')}"):
        pod = Pod.of(raw)
        present = stay_of(pod, cluster.with_pods(api, cluster.of_nodes(nodes), [pod]).pools_of(pod))
    places = timeline.earlier_stays(nodes, f"{namespace}/{name}", present)
    if present is None and not places:
        raise options.unknown_pod(common, namespace, name)
    return timeline.of_pod(
        places + [(node, present) for node in nodes if present and node.name == pod.node], since
    )


def _entry(moment: Line) -> dict[str, object]:
    told: dict[str, object] = {
        "time": timestamps.stamp(moment.at),
        "node": moment.node,
        "message": moment.message,
    }
    if (entry := moment.entry) is None:
        return told
    rates = {"throughput": entry.throughput, "read": entry.read, "write": entry.write}
    return told | {
        "pool": moment.pool,
        "hypervisor": entry.hypervisor or None,
        "tier": entry.tier or None,
        "faults": entry.faults,
        **{f"{name}BitsPerSecond": rate and rate * 1e6 for name, rate in rates.items()},
    }


@click.command("history")
@click.argument(
    "words", metavar="NODE|pod/NAME", nargs=-1, required=True, shell_complete=options.subject_names
)
@click.option("--since", default="7d", metavar="TIME", help="A span such as 24h, or a date. Default: 7d.")
@options.pod_namespace
@options.output
@options.storage_class
@options.common
def command(
    common: options.Common,
    words: tuple[str, ...],
    since: str,
    namespace: str | None,
    output: str,
    storage_class: str | None,
) -> None:
    """Show a node's or a pod's moves, tiers, faults and figures.

    It reaches back 30 days. Times are UTC.

    \b
    Example:
      kubectl proximity history worker-1 --since 24h
      kubectl proximity history pod/db-0 -n shop
    """
    (kind, name), start = options.kind_and_name(words), _since(since)
    if kind == "pod":
        moments = _of_pod(common, namespace or common.api.namespace, name, start)
    else:
        node = options.named_node(common, name)
        moments = timeline.of_node(node, options.chosen_pools(common, [node], storage_class), start)
    if output in options.DATA:
        document = {"schemaVersion": 1, "since": timestamps.stamp(start), "entries": [*map(_entry, moments)]}
        return terminal.show_data(document, output)
    several = len({each.pool for each in moments} - {""}) > 1
    lines = terminal.fields(
        (
            timestamps.stamp(each.at),
            f"Pool {each.pool}: {each.message}" if several and each.pool else each.message,
        )
        for each in moments
    )
    nothing = (
        "It has not run on a node yet."
        if kind == "pod"
        else "Nothing is on record. Agents keep a history from 0.2.0."
    )
    return terminal.show(lines or nothing)
