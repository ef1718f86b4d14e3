from agent.rules.deadlines import Deadlines
from agent.rules.decide import decide
from agent.rules.identity import differs, resolve
from agent.rules.inputs import Evidence, Fleet, Override, Path, Peer
from agent.rules.nearness import Tier
from agent.rules.state import HypervisorIdentity, NodeState, State
from probes.results import Hypervisor, HypervisorReport
from tests.rules.given import RULES


def says(source, name, changed_at=None):
    return HypervisorReport(source, Hypervisor(name) if name else None, changed_at)


def follow(*steps):
    identity = HypervisorIdentity()
    for now, *hypervisor_reports in steps:
        identity = resolve(identity, hypervisor_reports, RULES, Deadlines(now))
    return identity


def test_rank_decides_the_source_and_the_fullest_spelling_the_name():
    identity = follow((0, says("proxmox", "pve1"), says("lldp", "pve1.example.com")))
    assert (identity.source, identity.hypervisor.name) == ("proxmox", "pve1.example.com")


def test_a_stale_source_yields_to_a_fresh_one_and_stays_beaten():
    moved = (10, says("node-label", "pve1"), says("lldp", "pve2", changed_at=10))
    assert follow(moved).hypervisor.name == "pve2"
    assert follow(moved, (20, says("node-label", "pve1"), says("lldp", None))).hypervisor.name == "pve2"


def test_a_conflict_that_lasts_means_unknown_and_the_message_has_both_answers():
    both = (says("lldp", "pve1"), says("file", "pve2"))
    assert follow((0, *both), (359, *both)).hypervisor.name == "pve1"
    identity = follow((0, *both), (360, *both))
    verdict = decide(State(NodeState(identity)), Evidence("n", both), Fleet(), Override(), RULES, 361)
    assert verdict.state.node.identity.hypervisor is None
    assert "lldp says pve1, but file says pve2" in verdict.conditions[0].message


def test_a_conflict_ends_when_the_sources_agree_and_not_when_one_blinks():
    conflict = [(now, says("lldp", "pve1"), says("file", "pve2")) for now in (0, 400)]
    assert follow(*conflict, (401, says("lldp", None), says("file", "pve2"))).hypervisor is None
    assert follow(*conflict, (401, says("lldp", "pve1"), says("file", "pve1"))).hypervisor.name == "pve1"


def tier(mine, storage, host="s1"):
    evidence = Evidence("n", (HypervisorReport("lldp", mine),), (Path(host, "10.0.0.1"),))
    fleet = Fleet((Peer("s", Tier.ENABLED, storage, (host,)),) if storage else ())
    return decide(State(), evidence, fleet, Override(), RULES, 0).tier


def test_two_hosts_with_one_name_are_told_apart_by_their_chassis():
    assert tier(Hypervisor("pve", "aa"), Hypervisor("pve", "aa")) == "local"
    assert tier(Hypervisor("pve", "aa"), Hypervisor("pve", "bb")) is None


def test_a_hypervisor_that_is_itself_an_osd_host():
    assert tier(Hypervisor("pve1.example.com"), None, host="pve1") == "local"
    assert tier(Hypervisor("pve2.example.com"), None, host="pve1") is None


def test_a_name_is_held_for_a_while_after_its_source_falls_silent():
    heard = (10, HypervisorReport("lldp", Hypervisor("pve1.lan", "aa")))
    assert follow(heard, (309, says("lldp", None))) == HypervisorIdentity(
        Hypervisor("pve1.lan", "aa"), "lldp", 10
    )
    assert follow(heard, (310, says("lldp", None))) == HypervisorIdentity()
    assert follow(heard, (20, says("file", "pve1"))) == HypervisorIdentity(
        Hypervisor("pve1.lan", "aa"), "file", 20
    )
    assert follow(heard, (20, says("file", "pve2"))) == HypervisorIdentity(Hypervisor("pve2"), "file", 20)


def test_a_source_that_hears_two_hypervisors_is_given_five_seconds():
    torn = HypervisorReport("lldp", None, problem="two speak", ambiguous=True)
    steps = [(0, says("lldp", "pve1")), (10, torn)]
    assert follow(*steps, (14, torn)) == HypervisorIdentity(Hypervisor("pve1"), "lldp", 0, 10)
    assert follow(*steps, (15, torn)) == HypervisorIdentity(None, "", 15, 10, "on lldp, two speak")
    assert follow((10, torn), (15, torn, says("file", "x"))).conflict == "file says x, but on lldp, two speak"


def test_a_source_that_agrees_does_not_outrank_by_being_fresh_and_the_longest_spelling_stays():
    identity = follow((0, says("file", "PVE1.lan"), says("lldp", "pve1", changed_at=0)))
    assert (identity.source, identity.hypervisor.name) == ("file", "PVE1.lan")


def test_no_name_differs_from_any_name():
    named = Hypervisor("pve1")
    assert [differs(None, None), differs(named, None), differs(None, named)] == [False, True, True]


def test_without_news_the_standing_answer_wins_a_disagreement():
    identity = follow((0, says("file", "pve2")), (1, says("lldp", "pve1"), says("file", "pve2")))
    assert identity == HypervisorIdentity(Hypervisor("pve2"), "file", 1, 1, overruled=(("lldp", "pve1"),))


def test_one_side_of_a_conflict_wins_once_the_other_has_been_silent_for_the_wait():
    conflict = [(now, says("lldp", "pve1"), says("file", "pve2")) for now in (0, 400)]
    assert follow(*conflict, (434, says("file", "pve2"))).hypervisor is None
    assert follow(*conflict, (435, says("file", "pve2"))) == HypervisorIdentity(
        Hypervisor("pve2"), "file", 435
    )
    assert follow(*conflict, (435,)) == HypervisorIdentity()
