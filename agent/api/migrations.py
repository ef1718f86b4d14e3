"""How what an earlier release stored is read today. Every such step is in this file.

Each function takes a stored value of any release, and returns what it means now. tests/api/ holds a sample
from each release.
"""

from agent.api.record import Degraded, Record, StoredProof
from agent.api.rescues import Rescue
from agent.rules.nearness import Tier
from agent.rules.state import HealthPhase, SpeedClass

RETIRED_PROBES_KEYS = ("ballast",)


def probes_config(stored: object) -> object:
    """The config's `probes` section. In 0.2.0 its `ballast` chose among speed checks that are gone."""
    if not isinstance(stored, dict):
        return stored
    return {key: value for key, value in stored.items() if key not in RETIRED_PROBES_KEYS}


def rescue(stored: Rescue) -> Rescue:
    """0.2.0 named a rescued pod's controller, and not its workload."""
    if stored.workload:
        return stored
    return stored.model_copy(update={"workload": f"{stored.owner.kind}/{stored.owner.name}"})


def health_phase(stored: Degraded) -> HealthPhase:
    """0.1.0 stored no phase, only whether the fault had earned its taint. A later release may add phases."""
    if stored.phase in list(HealthPhase):
        return HealthPhase(stored.phase)
    return HealthPhase.CONFIRMED if stored.confirmed else HealthPhase.SUSPECTED


def proofs(stored: Record) -> dict[str, StoredProof]:
    """What a node has shown of its path to each OSD host."""
    if not stored.node:  # Only 0.1.0 left out the node's name.
        return _proofs_from_figures(stored)
    # 0.2.0 could borrow a neighbour's result. That stands until the node has measured for itself.
    return {
        host: StoredProof(grade=SpeedClass.FAST, stale=True) if proof.grade == "borrowed" else proof
        for host, proof in stored.proofs.items()
    }


def _proofs_from_figures(stored: Record) -> dict[str, StoredProof]:
    """0.1.0 kept no proofs, but its figures show which hosts its tier rested on."""
    if stored.limits is None or stored.placing:
        return {}
    if stored.tier is Tier.NETWORK:
        # 0.1.0 measured no upload, so a healthy path must be proven again. A degraded path stays degraded.
        fast = StoredProof(grade=SpeedClass.FAST, stale=not stored.degraded)
        return {path.host: fast for path in stored.paths if path.throughput_bits_per_second}
    if stored.tier is Tier.REMOTE:
        if slow_hosts := [path.host for path in stored.paths if stored.limits.is_fast(path) is False]:
            return dict.fromkeys(slow_hosts, StoredProof(grade=SpeedClass.SLOW))
        # No figure says which host was slow, so any of them may be.
        return {path.host: StoredProof(grade=SpeedClass.SLOW, stale=True) for path in stored.paths}
    return {}
