"""Builders for policy's inputs. Whatever a test does not name is healthy."""

from dataclasses import replace

from agent.rules import speed
from agent.rules.deadlines import NEVER
from agent.rules.inputs import Effect, Evidence, Incident, Path, Peer, Rules, Symptom
from agent.rules.nearness import Tier
from agent.rules.state import Degradation
from probes.results import (
    Banner,
    Cause,
    Check,
    Endpoint,
    Fault,
    Hypervisor,
    Link,
    Read,
    Timing,
    Transfer,
)

M = 1e6
RULES = Rules(
    min_throughput=1000 * M,
    max_latency=0.002,
    max_loss=0.02,
    recovery_delay=60,
    effect=Effect.HARD,
    max_degraded=0.5,
    slow_for=600,
    identity_hold=300,
    identity_conflict=360,
    identity_wait=35,
)
NIC = Link("eth0", 1500, None, local=False, nics=("eth0",))
QUICK, LATE = 0.0002, 0.005


def osd(host="a"):
    return Endpoint(f"10.0.0.{ord(host[0])}", 6800)


def check(at=10, host="a", **changes):
    return replace(Check(at, at + 0.5, osd(host), Banner.ANSWERED, QUICK, 0.0, True, False, False), **changes)


def burst(at=10, **changes):
    return check(at, thorough=True, **changes)


def silence(at=10, **changes):
    return burst(at, **{"banner": Banner.NO_ANSWER, "rtt": None, "loss": None, "full_size": None, **changes})


def twice(at=10, **changes):
    return burst(at, **changes), burst(at + 1, **changes)


def read(at=20, own=2000 * M, total=None, most=None, upload=None, **changes):
    """`own` is the download, and the upload too unless that is given."""
    download = Transfer(own, total or own, most or own)
    return replace(Read(at, download, upload or download, 0.0005), **changes)


def run(at=20, own=2000 * M, **changes):
    """Of fio."""
    return read(at, own, by_fio=True, **changes)


def timings(*seconds, **changes):
    return tuple(Timing(number, each, **changes) for number, each in enumerate(seconds))


def slow_reads(count=2, at=20, own=500 * M, **changes):
    return tuple(read(at + number, own, **changes) for number in range(count))


def failure(at=20, cause=Cause.READ_FAILED):
    return Fault(cause, f"{cause} at {at}", at)


def path(host="a", **changes):
    """Nothing is measured yet."""
    at = osd(host)
    return Path(host, at.address, (ord(host[0]),), endpoints=(at,), known=frozenset([at]), link=NIC)._replace(
        **changes
    )


def good(host="a", **changes):
    measured = {"checks": (check(host=host),), "reads": (read(),), "fio_reads": (run(),)}
    return path(host, **{**measured, **changes})


def far(host="a", **changes):
    return good(host, **{"reads": slow_reads(own=90 * M), "fio_reads": (run(own=90 * M),), **changes})


def down(host="a", **changes):
    return path(host, down=(ord(host[0]),), endpoints=(), known=frozenset(), **changes)


def reading(of, valid_from=NEVER, trusted=False, is_own=False, osd_slow=False):
    return speed.read(of, speed.SpeedCriteria(valid_from, trusted, trusted, is_own, osd_slow), RULES)


def readings(*paths, **standing):
    return {each.host: reading(each, **standing) for each in paths if each.up}


def evidence(*paths, **changes):
    return replace(Evidence("me", paths=paths, mapped_at=1e9), **changes)


def peer(name, tier=Tier.NETWORK, **changes):
    return Peer(name, tier, **changes)


def storage_node(host="a", on="pve1", **changes):
    facts = {
        "name": f"node-{host}",
        "tier": Tier.ENABLED,
        "hypervisor": on and Hypervisor(on),
        "osd_hosts": (host,),
        "osd_addresses": {host: osd(host).address},
        "cohosted_hosts": (host,),
    }
    return Peer(**{**facts, **changes})


def degradation(phase, symptom=Symptom.UNREACHABLE, host="a", **changes):
    return Degradation(host, symptom, phase, "i1", osd(host), "bad", 10, 10, 10)._replace(**changes)


def incident(symptom=Symptom.UNREACHABLE, host="a", **changes):
    return replace(Incident("i1", symptom, host, osd(host), 5), **changes)
