"""Which OSD hosts a node measures, where there are too many to measure all."""

import functools
import zlib

from agent.rules.inputs import Evidence
from agent.rules.state import OsdTopology, SpeedClass, TierState

# A first verdict rests on the first so many of a node's hosts, and it goes on to prove the second number.
DECIDING, MEASURED = 8, 16


@functools.lru_cache(maxsize=4096)
def _lot(node: str, host: str) -> int:
    return zlib.crc32(f"{node} {host}".encode())


def size(tier_state: TierState) -> int:
    """How many hosts a verdict waits for. With a slow one it waits for all, since any may be near."""
    return (
        MEASURED
        if any(each.speed_class is SpeedClass.SLOW for each in tier_state.speeds.values())
        else DECIDING
    )


def ranked(evidence: Evidence, topology: OsdTopology) -> list[str]:
    """The running hosts: this node's co-hosted ones, then its own stable pick."""
    hosts = [path.host for path in evidence.paths if path.up]
    return sorted(hosts, key=lambda host: (host not in topology.cohosted_hosts, _lot(evidence.node, host)))


def deciding(evidence: Evidence, topology: OsdTopology) -> list[str]:
    """The hosts that a first verdict rests on."""
    return ranked(evidence, topology)[:DECIDING]
