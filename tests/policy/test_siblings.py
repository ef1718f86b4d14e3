import math
from dataclasses import replace

import pytest

from agent.policy.inputs import Fleet, Override, Sibling, Tier
from agent.policy.outputs import SharedRead
from agent.policy.state import Grade, PlacementPhase, Proof
from probes.results import Hypervisor
from tests.policy.given import (
    LATE,
    RULES,
    M,
    burst,
    ceiling,
    check,
    down,
    far,
    good,
    path,
    read,
    slow_reads,
    storage_node,
)
from tests.policy.test_decide import Node

HERE, OLD, NEW = Hypervisor("pve2"), {"a": Hypervisor("pve1")}, {"a": Hypervisor("pve3")}
LENDER = Sibling("w", True, True, HERE, (RULES.min_throughput, RULES.max_latency), NEW, {"a": "fast"})
PINGED = path(checks=(check(51),), ceiling=ceiling(5000 * M, 51))


def after_the_move(*siblings, of=PINGED, on="pve2", was=None):
    fleet = Fleet((storage_node(on="pve3"),), siblings=siblings)
    return Node(was or good(), on=on).tell(fleet=fleet, now=50).tell(of, now=52)


def test_a_siblings_proof_settles_the_tier_until_this_node_has_its_own():
    node = after_the_move(LENDER)
    assert (node.pool.placement.phase, node.pool.placement.proofs) == (
        PlacementPhase.SETTLED,
        {"a": Proof(Grade.BORROWED, valid_from=50)},
    )
    assert (node.verdict.plan.peer_request.shared_read, list(node.verdict.plan.reads)) == (None, ["a"])
    assert (
        node.tell(PINGED._replace(reads=(read(60),)), now=61).pool.placement.proofs["a"].grade is Grade.FAST
    )


def test_a_borrower_that_is_slow_itself_is_remote_but_not_by_large_pings_alone():
    node, capped = after_the_move(LENDER), PINGED._replace(ceiling=ceiling(at=60))
    assert node.tell(capped, now=61).verdict.tier is Tier.NETWORK
    assert node.tell(capped._replace(reads=slow_reads(1, 62, 90 * M)), now=63).verdict.tier is Tier.REMOTE


@pytest.mark.parametrize(
    "unfit",
    [
        {"able": False},
        {"hypervisor": Hypervisor("pve4")},
        {"hypervisor": None},
        {"thresholds": (RULES.min_throughput / 2, RULES.max_latency)},
        {"homes": OLD},
        {"homes": {}},
        {"grades": {"a": "borrowed", "b": "fast"}},
    ],
)
def test_no_proof_is_borrowed_from_another_place_or_time_or_threshold(unfit):
    assert after_the_move(LENDER._replace(**unfit)).pool.placement.phase is PlacementPhase.MOVED


@pytest.mark.parametrize(
    "own",
    [
        PINGED._replace(ceiling=ceiling(5000 * M, 49)),
        PINGED._replace(checks=(check(51, rtt=LATE),)),
        PINGED._replace(checks=(burst(51, loss=0.5),)),
        PINGED._replace(reads=slow_reads(1, 51)),
        down(),
    ],
)
def test_nor_before_this_nodes_own_pings_or_against_what_it_has_seen(own):
    assert after_the_move(LENDER, of=own).pool.placement.proofs["a"].grade is None


@pytest.mark.parametrize(
    ("own", "was", "grade"),
    [(999 * M, good(), Grade.SLOW), (1000 * M, good(), None), (math.inf, far(), Grade.SLOW)],
)
def test_a_slow_proof_is_borrowed_only_with_a_hint_of_ones_own_or_if_it_adds_no_taint(own, was, grade):
    slow, pinged = LENDER._replace(grades={"a": "slow"}), PINGED._replace(ceiling=ceiling(own, 51))
    node = after_the_move(slow, of=pinged, was=was)
    assert node.pool.placement.proofs["a"] == Proof(grade, valid_from=50, **{"slow_at": 50} if grade else {})
    assert node.tell(pinged._replace(reads=(read(60),)), now=61).shows == "network PathHealthy"


def test_a_fast_proof_outweighs_a_slow_one():
    slow = LENDER._replace(name="x", grades={"a": "slow"})
    assert after_the_move(slow, LENDER, was=far()).verdict.tier is Tier.NETWORK


def test_none_is_borrowed_when_this_node_has_moved_or_is_to_be_reassessed():
    there = Fleet((storage_node(),), siblings=(LENDER._replace(homes=OLD),))
    moved = Node(good(), on="pve4", fleet=there).tell(on="pve2", now=50).tell(PINGED, now=52)
    asked = Node(good(), fleet=there).tell(override=Override(reassess="1"), now=50).tell(PINGED, now=52)
    for node in (moved, asked):
        assert (node.pool.placement.proofs["a"].current, node.verdict.plan.peer_request.shared_read) == (
            None,
            None,
        )


def test_a_proof_of_its_own_is_not_replaced():
    fleet = Fleet((storage_node(), storage_node("b")))
    lender = LENDER._replace(homes={**OLD, "b": NEW["a"]})
    node = Node(good(), good("b"), fleet=fleet)
    moved = replace(fleet, peers=(storage_node(), storage_node("b", "pve3")), siblings=(lender,))
    assert node.tell(PINGED, path("b"), fleet=moved, now=50).pool.placement.proofs["a"].grade is Grade.FAST
    assert node.verdict.plan.peer_request.shared_read.measuring == ()


def test_the_shared_read_names_the_siblings_that_may_yet_lend():
    empty = LENDER._replace(grades={})
    siblings = (
        empty._replace(name="unaware", homes=OLD),
        empty._replace(name="measuring", settled=False),
        empty._replace(name="slow"),
        empty._replace(name="dead", able=False, homes=OLD),
    )
    assert after_the_move(*siblings).verdict.plan.peer_request.shared_read == SharedRead(
        50, "pve2", False, ("unaware", "measuring")
    )
    assert after_the_move(on=None).verdict.plan.peer_request.shared_read == SharedRead(50, "", False)
    assert after_the_move(on="pve1").verdict.plan.peer_request.shared_read == SharedRead(50, "pve1", True)
