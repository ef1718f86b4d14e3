"""One hypervisor: its VMs, its storage, its links, and what its loss would mean."""

from collections.abc import Collection, Sequence

from agent.api.output.explain import HypervisorDocument, PoolOfHypervisor
from agent.api.output.map import LinkOutput
from agent.api.output.status import NodeSummary
from agent.cli.shared import attention, cures, options, places, summary, terminal
from agent.cli.shared.situation import Situation
from agent.rules import units


def document_of(found: Situation, pools: Sequence[str], vms: Collection[str]) -> HypervisorDocument:
    place_of = places.of_nodes(found.cluster.nodes)
    name = place_of[min(vms)]

    def of_pool(pool: str) -> PoolOfHypervisor:
        nodes = found.cluster.views[pool]
        return PoolOfHypervisor(
            pool=pool,
            osd_hosts=sorted(h for h, place in places.of_osd_hosts(nodes, place_of).items() if place == name),
            nodes=[summary.of_node(node, found) for node in nodes if node.name in vms],
            links=[each for each in places.links(nodes, place_of) if name in each.between],
        )

    causes = (each.causes for each in found.daemons.exposures() if each.hypervisor == name)
    return HypervisorDocument(
        hypervisor=name,
        attention=attention.concerns(found, vms),
        loss_stops_io=next(causes, None),
        pools=[of_pool(pool) for pool in pools],
    )


def _of_vm(node: NodeSummary) -> str:
    tier = summary.actual_tier(node) or "without a tier"
    health = "" if summary.health_word(node) == "ok" else f", and shows {summary.health_word(node)}"
    reads = node.volume.read_bits_per_second
    return f"{node.name} is {tier}{health}." + (f" A volume reads at {units.rate(reads)}." if reads else "")


def _of_link(link: LinkOutput, here: str) -> str:
    (there,) = set(link.between) - {here}
    speed = "storage speed" if link.fast else "too slow for storage"
    figures = f"{units.rate(link.bits_per_second)} and {units.seconds(link.rtt_seconds)}"
    return f"To {there}: {figures}, which is {speed}."


def show(document: HypervisorDocument, output: str) -> None:
    if output in options.DATA:
        terminal.show_data(document, output)
        return
    name, sections = document.hypervisor, {"Hypervisor": [document.hypervisor]}
    for each in document.pools:
        which = f", {each.pool}" if len(document.pools) > 1 else ""
        sections[f"OSD hosts{which}"] = [units.listed(each.osd_hosts, 20) or "none"]
        sections[f"VMs{which}"] = [_of_vm(node) for node in each.nodes]
        sections[f"Links{which}"] = [_of_link(link, name) for link in each.links] or ["None is measured."]
    if document.loss_stops_io:
        sections["If it fails"] = [f"I/O would stop: {document.loss_stops_io}."]
    sections["To empty it"] = [cures.run("plan", "evacuate", name)]
    terminal.show(summary.leading(document.attention), terminal.sections(sections))
