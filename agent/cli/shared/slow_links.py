"""Slow links between OSD hosts. Every volume spans them, so no placement of a pod avoids their cost."""

from collections.abc import Iterator, Sequence

from agent.api.output.status import Concern
from agent.api.record import Record
from agent.cli.shared.cures import run
from agent.kube.node import Node
from agent.rules import units
from agent.rules.links import near_end


def _slow_links(reports: Sequence[tuple[str, Record]]) -> list[tuple[float, str, str]]:
    """Each link's speed, its description and a node that measures it, the slowest first."""
    found: dict[frozenset[str], tuple[float, str, str]] = {}
    for name, saved in reports:
        for path in saved.paths:
            if path.host in saved.slow_links and (rate := path.speed):
                ends = frozenset((near_end(saved.osd_hosts, saved.local_osd_hosts), path.host))
                told = f"{' and '.join(sorted(ends))} ({units.rate(rate)}, {units.seconds(path.rtt_seconds)})"
                found[ends] = min(found.get(ends, (rate, told, name)), (rate, told, name))
    return sorted(found.values())


def concerns(which: str, nodes: Sequence[Node]) -> Iterator[Concern]:
    """`nodes` are as they stand to one pool, and `which` names that pool if there are several."""
    reports = [(node.name, node.record) for node in nodes if node.record and not node.silent]
    links = _slow_links(reports)
    if not links:
        return
    records = [saved for _, saved in reports]
    volumes = [saved.volume for saved in records if saved.volume and saved.volume.read_bits_per_second]
    writes = max(
        (v.write_bits_per_second or v.write_at_most_bits_per_second or 0 for v in volumes), default=None
    )
    replicated = any(each.replicas != 1 for each in volumes) or not volumes
    crossing = "Replication" if replicated and not any(r.cluster_network for r in records) else "Every volume"
    cost = (
        f"no tenant writes at more than {units.rate(writes)}" if writes else "every tenant's writes are slow"
    )
    reads = [each.read_bits_per_second or 0 for each in volumes]
    reading = f" A volume reads at {units.rates(min(reads), max(reads))}." if reads else ""
    where = units.listed([told for _, told, _ in links], separator="; ")
    message = (
        f"{which}{crossing} crosses a slow link, between OSD hosts {where}, so {cost}, on any node.{reading} "
        "No placement of pods can help: speed the link up. Do not move the storage VMs together, since "
        "losing their hypervisor would then stop I/O."
    )
    yield Concern("warning", "links", message, run("explain", links[0][2]))
