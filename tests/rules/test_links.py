import pytest

from agent.rules import links
from agent.rules.deadlines import Deadlines
from agent.rules.inputs import Fleet
from agent.rules.state import Health, HealthPhase, HostSpeed, OsdTopology, PoolState, SpeedClass, TierState
from tests.rules.given import LATE, RULES, degradation, far, good, readings, storage_node, twice

BESIDE, OWN = OsdTopology(cohosted_hosts=("a",)), OsdTopology(("a",), ("a",))
FAST, SLOW = HostSpeed(SpeedClass.FAST), HostSpeed(SpeedClass.SLOW, slow_at=21)


@pytest.mark.parametrize(
    ("before", "measured", "after"),
    [
        (HostSpeed(), good("b"), FAST),
        (HostSpeed(), far("b"), SLOW),
        (FAST, far("b"), SLOW),
        (FAST, good("b", reads=()), FAST),
        (FAST._replace(stale=True), good("b", reads=()), FAST._replace(stale=True)),
        (FAST, good("b", checks=twice(rtt=LATE, jitter=1)), FAST._replace(stale=True, clouded_since=30)),
        (SLOW, far("b"), SLOW),
        (FAST._replace(stale=True), far("b", reads=()), FAST._replace(stale=True)),
    ],
)
def test_a_link_is_proven_like_a_path_and_a_fast_proof_gives_way(before, measured, after):
    paths = far("a"), measured
    found = links.weigh({"a": HostSpeed(), "b": before}, BESIDE, readings(*paths), RULES, Deadlines(30))
    assert found == {"a": HostSpeed(), "b": after}


@pytest.mark.parametrize(
    ("topology", "peers", "faults", "speaks"),
    [
        (OWN, (storage_node("a"),), (), True),
        (OWN, (), (degradation(HealthPhase.SUSPECTED),), False),
        (BESIDE, (storage_node("a"),), (), False),
        (BESIDE, (storage_node("a", alive=False), storage_node("b")), (), True),
        (OsdTopology(), (), (), False),
    ],
)
def test_a_slow_link_is_told_by_the_node_that_is_nearest_to_its_end(topology, peers, faults, speaks):
    pool = PoolState(topology, TierState(speeds={"a": SLOW, "b": SLOW, "c": FAST}), Health(faults))
    assert links.slow(pool, Fleet(peers)) == ("b",) * speaks


def test_a_slow_link_starts_from_the_nodes_own_osd_host_before_a_neighbours():
    assert links.near_end(("b",), ("a", "b")) == "b"
    assert links.near_end((), ("a", "b")) == "a"
    assert links.near_end((), ()) == ""
