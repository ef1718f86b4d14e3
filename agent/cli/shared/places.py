"""Where the nodes and the OSD hosts are, and what the links between those places carry. Pure.

A place is a hypervisor, or a machine whose hypervisor is not known.
"""

from collections.abc import Mapping, Sequence

from agent.api.output.map import LinkOutput
from agent.kube.node import Node, hypervisors


def of_nodes(nodes: Sequence[Node]) -> dict[str, str]:
    return {node.name: node.name for node in nodes} | hypervisors(nodes)


def of_osd_hosts(nodes: Sequence[Node], place_of: Mapping[str, str]) -> dict[str, str]:
    """An OSD host with no agent is where the nodes beside it are, or else a place of its own."""
    records = {node.name: node.record for node in nodes if node.record}
    places = {path.host: path.host for saved in records.values() for path in saved.paths}
    # During a pause, a node that has moved still lists the OSD hosts that used to be beside it.
    settled = {name: saved for name, saved in records.items() if saved.actual_tier is saved.tier}
    places |= {host: place_of[name] for name, saved in settled.items() for host in saved.local_osd_hosts}
    return places | {host: place_of[name] for name, saved in records.items() for host in saved.osd_hosts}


def links(nodes: Sequence[Node], place_of: Mapping[str, str]) -> list[LinkOutput]:
    """A link carries at least what the fastest node across it gets, so that is its figure."""
    homes, found = of_osd_hosts(nodes, place_of), dict[tuple[str, str], LinkOutput]()
    for node in nodes:
        saved = node.record
        if saved is None or saved.limits is None or node.silent:
            continue
        for path in saved.paths:
            one, other = sorted((place_of[node.name], homes[path.host]))
            best = found.get((one, other))
            if one != other and path.speed and (best is None or path.speed > best.bits_per_second):
                is_fast = saved.limits.is_fast(path) is not False
                found[one, other] = LinkOutput((one, other), path.speed, path.rtt_seconds, is_fast)
    return [found[ends] for ends in sorted(found)]
