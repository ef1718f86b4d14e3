from dataclasses import replace

import pytest

from agent.rules import location
from agent.rules.deadlines import Deadlines
from agent.rules.inputs import Fleet, OsdPod
from agent.rules.state import OsdTopology
from probes.results import Hypervisor
from tests.rules.given import NIC, RULES, down, evidence, path, storage_node

PVE1, PVE2 = Hypervisor("pve1"), Hypervisor("pve2")
VETH = replace(NIC, leaves_machine=False)
HERE, ELSEWHERE = OsdPod(True, "u", "1"), OsdPod(False, "u", "1")
A = ord("a")
WAS_ON_PVE1 = OsdTopology(hypervisor_by_osd_host={"a": PVE1})


def locate(*paths, was=None, here=PVE1, node="me", rules=RULES, now=100, **fleet):
    given = evidence(*paths or [path()], node=node)
    return location.locate(was or OsdTopology(), here, given, Fleet(**fleet), rules, Deadlines(now))


@pytest.mark.parametrize(
    ("of", "around", "own"),
    [
        (path(), {}, False),
        (path(address_is_ours=True), {"osd_pods": {A: ELSEWHERE}}, True),
        (path(osds=(1, 2, 3)), {"osd_pods": {1: ELSEWHERE, 2: HERE}}, True),
        (path(), {"osd_pods": {1: HERE}}, False),
        (path(link=VETH), {"node": "a", "osd_pods": {A: ELSEWHERE}}, False),
        (path(), {"has_rook": True, "was": OsdTopology(own_hosts=("a",))}, True),
        (path(), {"has_rook": True}, False),
        (path(), {"was": OsdTopology(own_hosts=("a",))}, False),
        (down(), {"was": OsdTopology(own_hosts=("a",))}, True),
        (path(link=VETH), {"node": "a.example.com"}, True),
        (path("a-example-com", link=VETH), {"node": "a.example.com"}, True),
        (path(link=VETH), {"node": "b"}, False),
        (path(), {"node": "a"}, False),
        (path(link=None), {"node": "a"}, False),
    ],
)
def test_an_address_or_a_pod_makes_a_host_this_nodes_own_and_a_name_only_with_a_route(of, around, own):
    topology, _ = locate(of, here=None, **around)
    assert (topology.own_hosts, topology.cohosted_hosts, topology.cohosted_unsure) == (
        (of.host,) * own,
    ) * 2 + (False,)


def test_hosts_are_cohosted_by_their_agents_word_or_the_configs():
    rules = replace(RULES, hypervisor_by_osd_host={"b": "pve1", "c": "pve1"})
    peers = (storage_node("a"), storage_node("c", "pve2"))
    hosts = path("a"), path("b"), path("c"), path("d"), path("e", address_is_ours=True)
    assert locate(*hosts, rules=rules, peers=peers) == (
        OsdTopology(("e",), ("a", "b", "e"), False, {"a": PVE1, "c": PVE2}, {}, 5),
        [],
    )


@pytest.mark.parametrize(
    ("around", "cohosted"),
    [
        ({}, ("pve1",)),
        ({"here": PVE2}, ()),
        ({"osd_pods": {ord("p"): ELSEWHERE}}, ()),
        ({"osd_pods": {1: ELSEWHERE}}, ("pve1",)),
        ({"peers": (storage_node("pve1", on=None),)}, ()),
    ],
)
def test_a_host_named_like_this_hypervisor_is_it_unless_a_node_runs_it(around, cohosted):
    assert locate(path("pve1"), **around)[0].cohosted_hosts == cohosted


@pytest.mark.parametrize(
    ("mine", "theirs", "was", "cohosted"),
    [
        ("x", "x", (), True),
        ("x", "y", (), False),
        ("x", None, (), True),
        (None, "y", (), True),
        ("x", "y", ("a",), True),
    ],
)
def test_a_chassis_tells_twins_apart_and_never_ends_a_match(mine, theirs, was, cohosted):
    peers = (storage_node(hypervisor=Hypervisor("pve1", theirs)),)
    topology, _ = locate(here=Hypervisor("pve1", mine), was=OsdTopology(cohosted_hosts=was), peers=peers)
    assert bool(topology.cohosted_hosts) is cohosted


@pytest.mark.parametrize(
    ("listed", "peers", "expected"),
    [
        ("pve1", (), (("a", "b"), True)),
        ("pve2", (), ((), False)),
        ("pve1", (storage_node("a", "pve2"),), (("b",), False)),
        ("pve1", (storage_node("a"),), (("a",), False)),
    ],
)
def test_a_listed_hypervisor_runs_one_of_the_hosts_that_nobody_has_placed(listed, peers, expected):
    topology, _ = locate(
        path("a"), path("b"), rules=replace(RULES, storage_hypervisors=(listed,)), peers=peers
    )
    assert (topology.cohosted_hosts, topology.cohosted_unsure) == expected


def test_a_host_has_moved_when_its_agent_names_another_hypervisor():
    assert locate(was=WAS_ON_PVE1, peers=(storage_node(on="pve2"),))[1] == ["a"]
    assert locate(was=WAS_ON_PVE1, peers=(storage_node(on="pve1.example.com"),))[1] == []
    nameless, moved = locate(was=WAS_ON_PVE1, peers=(storage_node(on=None),))
    assert (nameless.cohosted_hosts, nameless.hypervisor_by_osd_host, moved) == ((), {"a": PVE1}, [])
    assert locate(peers=(storage_node(on=None),))[0].hypervisor_by_osd_host == {}


def test_a_host_that_no_node_claims_stays_where_it_was_for_five_minutes():
    held, _ = locate(was=WAS_ON_PVE1, now=100)
    assert held == OsdTopology((), ("a",), False, {"a": PVE1}, {"a": 100}, 1)
    assert locate(was=held, now=399)[0] == held
    assert locate(was=held, now=400)[0] == OsdTopology(host_count=1)
    assert locate(path(address_is_ours=True), was=WAS_ON_PVE1)[0].hypervisor_by_osd_host == {}


OLD_ADDRESS = {"osd_addresses": {"a": "10.9.9.9"}}


@pytest.mark.parametrize(
    ("of", "first", "second", "home"),
    [
        (path(), {"alive": False}, {}, PVE2),
        (path(), {"alive": False}, OLD_ADDRESS, PVE2),
        (path(), OLD_ADDRESS, {}, PVE2),
        (path(), OLD_ADDRESS, {"osd_addresses": {}}, PVE2),
        (down(), OLD_ADDRESS, {}, PVE1),
        (path(), {"name": "z"}, {}, PVE1),
        (path(), {"name": "z", "on": "pve3"}, {}, PVE2),
        (path(), {"alive": False}, None, PVE1),
        (path(), OLD_ADDRESS, None, PVE1),
        (path(), {"alive": False, **OLD_ADDRESS}, None, None),
    ],
)
def test_of_rival_claims_the_live_wins_then_the_current_then_the_standing(of, first, second, home):
    peers = [storage_node(**first)] + [storage_node(on="pve2", name="rival", **second or {})] * (
        second is not None
    )
    for task in (peers, peers[::-1]):
        assert locate(of, was=WAS_ON_PVE1, peers=tuple(task))[0].hypervisor_by_osd_host.get("a") == home
