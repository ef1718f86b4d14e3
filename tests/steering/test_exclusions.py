from agent.diagnose import bids
from agent.kube.installation import Inventory
from lab.tenants import CLASS_LABEL, requiring
from tests.steering.given import cluster, mounting, node, pod

NODES = node("a"), node("far.1", "remote"), node("cut", degraded="Unreachable"), node("new", None)


def excluded(standings):
    return {each["node_filter"]: each["classes"] for each in bids.exclusions(standings)}


def test_d4_a_degraded_fenced_node_is_excluded_as_a_remote_one_is():
    standings = bids.standings(cluster(*NODES), ["beta3"])
    assert excluded(standings) == {"^cut$": ["beta3"], r"^far\.1$": ["beta3"]}
    live = Inventory("config", ("beta3",), (("far|^a|new", ("beta3",)),))
    assert list(bids.drift(standings, live)) == [
        "a is local, but Akash does not bid its beta3 storage",
        "cut is degraded, but Akash bids its beta3 storage",
    ]


def test_d2_a_class_is_never_excluded_from_a_node_whose_pods_require_its_label():
    by_affinity = pod(
        "one", "cut", affinity=requiring({"key": f"{CLASS_LABEL}beta3", "operator": "Gt", "values": ["0"]})
    )
    by_claim = pod("two", "far.1", labels={"akash.network": "true"}, volumes=mounting("c"))
    standings = bids.standings(
        cluster(*NODES, by_affinity, by_claim, claims={"c": "beta1"}), ["beta1", "beta3"]
    )
    assert excluded(standings) == {"^cut$": ["beta1"], r"^far\.1$": ["beta3"]}
    assert [line.rpartition(" ")[2] for line in bids.spared(standings)] == ["t/one", "t/two"]
    live = Inventory("config", (), (("cut", ("beta1", "beta3")), ("far", ("beta3",))))
    assert list(bids.drift(standings, live)) == [
        "cut is degraded and runs storage pods, but Akash does not bid its beta3 storage"
    ]
