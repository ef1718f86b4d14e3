import pytest

from agent.controller.reserve import choose
from tests.controller.given import HOST, claim, cluster, mounting, node, other, pod, settings

NODES = (*(node(name) for name in "abc"), node("s", "enabled"), node("far", "remote"))
RESERVED = [("storage.node/reserved", "NoSchedule")]


def reserved(*objects, lingering=(), nodes=NODES, **keys):
    return "".join(sorted(choose(cluster(*nodes, *objects), settings(**keys), lingering)))


@pytest.mark.parametrize(
    ("size", "names"), [("0", ""), ("1", "a"), ("50%", "ab"), ("100%", "abcs"), ("9", "abcs")]
)
def test_a_fixed_size_takes_no_notice_of_demand(size, names):
    assert reserved(pod("p", "c", cpu="15"), reserve=size) == names


@pytest.mark.parametrize(
    ("pods", "names"),
    [
        ([], ""),  # D6
        ([other("web", "a", cpu="15")], ""),
        ([pod("p", "c", cpu="12")], "c"),
        ([pod("p", "c", cpu="13")], "ac"),
        ([pod("p", cpu="4")], "a"),
        ([pod("p", "far", cpu="4")], "a"),
        ([pod("p", cpu="4", volumes=mounting("unmade")), claim("unmade")], "a"),
        ([pod("p", cpu="4", volumes=mounting("missing"))], ""),
        ([pod("p", cpu="4"), other("web", "a", cpu="14")], "b"),
        ([pod("p", cpu="4", nodeSelector={HOST: "c"})], "c"),
        ([pod("p", cpu="17")], ""),
        ([pod(f"p{n}", cpu="10") for n in range(9)], "abc"),
    ],
)
def test_it_holds_the_storage_pods_that_run_or_wait_and_a_quarter_more_and_never_every_near_node(pods, names):
    assert reserved(*pods, reserveMax="100%") == names


def test_it_keeps_between_the_minimum_and_the_maximum():
    assert reserved(reserve="1", reserveMax="2") == "a"
    assert reserved(*(pod(f"p{n}", cpu="10") for n in range(9)), reserve="1", reserveMax="2") == "ab"


def test_a_reserved_node_stays_while_it_lingers_unless_it_is_far_or_past_the_maximum():
    nodes = (
        node("a"),
        node("b", taints=RESERVED),
        node("c", taints=RESERVED),
        node("far", "remote", taints=RESERVED),
    )
    assert reserved(pod("p", "a"), nodes=nodes, reserveMax="2") == "b"
    assert reserved(nodes=nodes, reserveMax="2", lingering={"b", "c", "far"}) == "bc"
    assert reserved(nodes=nodes, reserveMax="1", lingering={"b", "c"}) == "b"


def test_the_taint_is_soft_on_a_storage_node_and_where_asked():
    found = cluster(*NODES)
    assert [choose(found, settings(reserve="4"))[name] for name in "as"] == ["NoSchedule", "PreferNoSchedule"]
    assert choose(found, settings(reserve="1", reserveSoft=True)) == {"a": "PreferNoSchedule"}


def test_other_pods_are_left_a_node():
    nodes = [node("s", "enabled"), node("a"), node("far", "remote")]
    assert [reserved(nodes=some, reserve="100%") for some in (nodes, nodes[:2])] == ["as", "a"]
