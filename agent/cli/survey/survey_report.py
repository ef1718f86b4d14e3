"""What `survey` prints."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

from agent.cli.doctor.context import DoctorContext
from agent.cli.shared import options, terminal
from agent.cli.survey import blueprint, findings
from agent.cli.survey.blueprint import Blueprint
from agent.cli.survey.findings import Probed, SurveyedNode
from agent.config import quantities
from agent.config.schema import Config
from agent.rook import rook_cluster
from agent.rules import units
from agent.rules.inputs import MAIN_POOL
from agent.rules.nearness import Tier

MAX_PATHS = 3  # for each node, without -o wide


def _seat(seat: SurveyedNode, least: float, longest: float) -> dict[str, Any]:
    return {
        "name": seat.node,
        "hypervisor": seat.hypervisor or None,
        "tier": seat.tier(least, longest),
        "problem": seat.found.problem or None,
        "paths": [
            path.model_dump(mode="json", by_alias=True, exclude={"read_at"}) for path in seat.found.paths
        ],
        "volume": seat.found.volume.model_dump(
            mode="json", by_alias=True, exclude={"measured_at", "problem", "replicas"}
        ),
    }


def _notes(pools: Mapping[str, list[SurveyedNode]], config: Config) -> Iterator[str]:
    default = Config().thresholds
    for pool, seats in pools.items():
        workers = [
            seat.tier(default.min_throughput, default.max_latency)
            for seat in seats
            if seat.site is not Tier.ENABLED
        ]
        if workers and all(tier is Tier.REMOTE for tier in workers):
            which = f" from pool {pool}" if len(pools) > 1 else ""
            least = units.rate(default.min_throughput)
            yield f"The default threshold, {least}, would make every worker remote{which}."
    if nameless := [seat.node for seat in pools.get(MAIN_POOL, ()) if not seat.hypervisor]:
        yield (
            f"The hypervisor of {units.listed(nameless)} is unknown, which is right only for bare metal. "
            "See docs/platforms.md. At lldpd's default period, add --wait 35."
        )
    if pools and not config.probes.writes:
        yield "Writes are an upper bound. To measure them, set config.probes.writes in -f."


def report(
    doctor: DoctorContext, plan: Blueprint, found: Mapping[str, Probed | str], image: str | None, output: str
) -> None:
    config, labels = plan.config, {node.name: node.labels for node in doctor.nodes}
    key = config.identity.node_label if "node-label" in config.identity.sources else None
    probed = {
        name: each.model_copy(update={"hypervisor": each.hypervisor or labels[name].get(key or "")})
        for name, each in found.items()
        if isinstance(each, Probed)
    }
    pools = findings.seats(probed, rook_cluster.osd_nodes(doctor.api, doctor.namespace))
    least, why = findings.suggest(
        [seat for seats in pools.values() for seat in seats], config.thresholds.min_throughput
    )
    threshold = quantities.SHOW[quantities.rate](least)
    settings: dict[tuple[str, ...], str] = {("config", "thresholds", "minThroughput"): threshold}
    if image:
        settings |= {
            ("image", key): part
            for key, part in zip(("repository", "tag"), blueprint.split(image), strict=True)
            if part
        }
    document = {
        "schemaVersion": 1,
        "pools": [
            {"name": pool, "nodes": [_seat(seat, least, config.thresholds.max_latency) for seat in seats]}
            for pool, seats in pools.items()
        ],
        "unmeasured": [
            {"name": name, "reason": each} for name, each in found.items() if isinstance(each, str)
        ],
        "minThroughput": threshold if pools else None,
        "reason": why if pools else None,
        "notes": [*_notes(pools, config)],
        "install": doctor.apply(settings) if pools else None,
    }
    if output in options.DATA:
        terminal.show_data(document, output)
    else:
        _show(document, output == "wide")


def _tables(nodes: list[dict[str, Any]], wide: bool) -> Iterator[terminal.Block]:
    paths: list[list[terminal.Cell]] = []
    volumes: list[list[terminal.Cell]] = []
    nodes = sorted(nodes, key=lambda node: (not node["hypervisor"], node["hypervisor"] or "", node["name"]))
    for name, group in groupby(nodes, key=lambda node: node["hypervisor"]):
        for rows in (paths, volumes):
            rows.append([terminal.text(name or "(unknown)", "bold")])
        for node in group:
            title, volume = terminal.indented(node["name"]), node["volume"]
            slowest = sorted(node["paths"], key=lambda path: path["throughputBitsPerSecond"] or 0)
            for number, path in enumerate(slowest[: None if wide else MAX_PATHS]):
                rates = (units.rate(path[f"{kind}BitsPerSecond"]) for kind in ("throughput", "upload"))
                paths.append(
                    ["" if number else title, path["host"], units.seconds(path["rttSeconds"]), *rates]
                )
            writes = units.writes(volume["writeBitsPerSecond"], volume["writeAtMostBitsPerSecond"])
            latency = units.seconds(volume["writeLatencySeconds"])
            volumes.append(
                [title, node["tier"] or "?", units.rate(volume["readBitsPerSecond"]), writes, latency]
            )
    yield terminal.table(("HYPERVISOR/NODE", "OSD HOST", "RTT", "THROUGHPUT", "UPLOAD"), paths)
    yield terminal.table(("HYPERVISOR/NODE", "WOULD BE", "VOLUME READS", "WRITES", "4K WRITE"), volumes)


def _show(document: dict[str, Any], wide: bool) -> None:
    parts: list[terminal.Block | str] = []
    notes = [f"{each['name']} was not measured: {each['reason']}" for each in document["unmeasured"]]
    for pool in document["pools"]:
        if len(document["pools"]) > 1:
            parts.append(f"Pool {pool['name']}:")
        parts += _tables(pool["nodes"], wide)
        notes += [f"{node['name']}: {node['problem']}" for node in pool["nodes"] if node["problem"]]
    parts.append(terminal.fields(("*", note) for note in notes + document["notes"]))
    if document["install"]:
        parts.append(
            f"Those tiers follow from a minThroughput of {document['minThroughput']}, {document['reason']}."
        )
        parts.append(terminal.command(document["install"]))
    terminal.show(*parts)
