"""Which OSD hosts run on this node, and which on its hypervisor."""

from collections.abc import Mapping

from agent.rules.deadlines import Deadlines
from agent.rules.identity import differs
from agent.rules.inputs import Evidence, Fleet, Path, Peer, Rules
from agent.rules.state import OsdTopology
from probes.hypervisors.names import same_host
from probes.results import Hypervisor

# A storage node is out of sight while its labels are wiped, or its Node is made anew.
UNCLAIMED_HOLD = 300.0


def locate(
    topology: OsdTopology,
    here: Hypervisor | None,
    evidence: Evidence,
    fleet: Fleet,
    rules: Rules,
    clock: Deadlines,
) -> tuple[OsdTopology, list[str]]:
    """Also returns the hosts that have moved to another hypervisor."""
    own = tuple(path.host for path in evidence.paths if _is_own(path, topology, evidence.node, fleet))
    last, homes, unclaimed, moved = topology.hypervisor_by_osd_host, {}, {}, []
    present = {host: Hypervisor(name) for host, name in rules.hypervisor_by_osd_host.items()}
    on_a_node = set(own)
    for path in evidence.paths:
        host, home = path.host, last.get(path.host)
        claims = [peer for peer in fleet.peers if host in peer.osd_hosts]
        claim = _best(claims, path, home)
        if claim or any(osd in fleet.osd_pods for osd in path.osds):
            on_a_node.add(host)
        if claim and claim.hypervisor:
            if home and differs(home, claim.hypervisor):
                moved.append(host)
            homes[host] = present[host] = claim.hypervisor
        elif home and claim:
            homes[host] = home  # to tell a move, should its agent learn a name again
        elif home and not claims and host not in own:
            since = topology.unclaimed_since.get(host, clock.now)
            if not clock.reached(since + UNCLAIMED_HOLD):
                homes[host], present[host], unclaimed[host] = home, home, since
    cohosted, unsure = _cohosted(
        topology, here, [path.host for path in evidence.paths], own, present, on_a_node, rules
    )
    located = OsdTopology(
        own_hosts=own,
        cohosted_hosts=cohosted,
        cohosted_unsure=unsure,
        hypervisor_by_osd_host=homes,
        unclaimed_since=unclaimed,
        host_count=len(evidence.paths),
    )
    return located, moved


def _is_own(path: Path, topology: OsdTopology, node: str, fleet: Fleet) -> bool:
    if path.address_is_ours:
        return True
    if pods := [fleet.osd_pods[osd] for osd in path.osds if osd in fleet.osd_pods]:
        return any(pod.here for pod in pods)
    # A pod that is being replaced is nowhere for a moment, and an OSD that is down may have lost its address.
    # Its host is ours until it is elsewhere.
    if (fleet.has_rook or not path.up) and path.host in topology.own_hosts:
        return True
    # Rook names a CRUSH host after its node, with dashes for dots. Such an OSD's pod is behind a veth.
    named = path.host == node.replace(".", "-") or same_host(path.host, node)
    return named and path.link is not None and not path.link.leaves_machine


def _best(claims: list[Peer], path: Path, home: Hypervisor | None) -> Peer | None:
    """A dead node's annotation stays as it was, and so may that of a node whose agent is dead."""
    if len(claims) == 1 and claims[0].alive:
        return claims[0]
    addresses = {endpoint.address for endpoint in path.known}

    def outdated(peer: Peer) -> bool:
        return path.up and peer.osd_addresses.get(path.host, path.address) not in addresses

    def doubt(peer: Peer) -> tuple[bool, bool, bool, str]:
        return not peer.alive, outdated(peer), differs(peer.hypervisor, home), peer.name

    return min((peer for peer in claims if peer.alive or not outdated(peer)), key=doubt, default=None)


def _cohosted(
    topology: OsdTopology,
    here: Hypervisor | None,
    hosts: list[str],
    own: tuple[str, ...],
    homes: Mapping[str, Hypervisor],
    on_a_node: set[str],
    rules: Rules,
) -> tuple[tuple[str, ...], bool]:
    if here is None:
        return own, False

    def is_here(host: str) -> bool:
        home = homes.get(host)
        if home is None:
            return host not in on_a_node and same_host(here.name, host)  # Ceph runs on the hypervisor itself
        # Two chassis of one name are two hosts. A restarted lldpd may pick a new chassis id, though, and
        # two agents do not learn of it at the same moment, so this never ends a match that stands.
        twins = here.chassis and home.chassis and here.chassis != home.chassis
        return same_host(here.name, home.name) and (host in topology.cohosted_hosts or not twins)

    found = tuple(host for host in hosts if host in own or is_here(host))
    if not found and any(same_host(here.name, name) for name in rules.storage_hypervisors):
        found = tuple(host for host in hosts if host not in homes)
        return found, len(found) > 1
    return found, False
