"""Builders for the schedulers' inputs."""

from random import Random

from agent.config.intervals import ProbeIntervals
from agent.node.schedule.batch import TaskBatch
from agent.node.schedule.evidence import EvidenceStore
from agent.node.schedule.tasks import MapResult
from probes.ceph.osdmap import Extent, Osd, OsdHost, OsdMap
from tests.rules.given import NIC, RULES, osd

MIB = 1 << 20
PACE = ProbeIntervals(ping=1, check=20, speed=80, latency=5, map=900, turn=2, budget=250 * MIB)


class Dice(Random):
    """Always halfway, or the first."""

    def random(self):
        return 0.5

    def randrange(self, stop):
        assert stop > 0
        return 0

    def choice(self, among):
        return among[0]


def extent(name):
    return Extent(0, 4 * MIB, f"object-{name}")


def host(name="a", *osds, **changes):
    return OsdHost(name, osds or (Osd(ord(name), True, (osd(name),)),), **{"extent": extent(name), **changes})


def mapped(*hosts, error=None, routes=None, **changes):
    everywhere = {at.address: NIC for each in hosts for daemon in each.osds for at in daemon.endpoints}
    running = frozenset(daemon.id for each in hosts for daemon in each.osds if daemon.up)
    return MapResult(
        OsdMap(hosts, error, running=running, **changes), everywhere if routes is None else routes
    )


def store(*hosts):
    """Each host is an OsdHost or a letter."""
    made = EvidenceStore("me", (), True, RULES)
    if hosts:
        made.note_map(mapped(*(host(each) if isinstance(each, str) else each for each in hosts)), 0, 0)
    return made


def stepped(step, now):
    batch = TaskBatch(now)
    step(batch)
    return batch


def whys(batch):
    return [task.why for task in batch.start]
