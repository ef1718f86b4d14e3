from agent.policy.decide import decide
from agent.policy.identity import resolve
from agent.policy.inputs import Evidence, Fleet, Override, Path, Peer, Tier
from agent.policy.outputs import Identity, State
from probes.results import Hypervisor, Sighting
from tests.policy.world import RULES


def says(source, name, changed_at=None):
    return Sighting(source, Hypervisor(name) if name else None, changed_at)


def follow(*steps):
    identity = Identity()
    for now, *sightings in steps:
        identity = resolve(identity, sightings, RULES, now)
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
    verdict = decide(State(identity), Evidence("n", both), Fleet(), Override(), RULES, 361)
    assert verdict.state.identity.hypervisor is None
    assert "lldp says pve1, but file says pve2" in verdict.conditions[0].message


def test_a_conflict_ends_when_the_sources_agree_and_not_when_one_blinks():
    conflict = [(now, says("lldp", "pve1"), says("file", "pve2")) for now in (0, 400)]
    assert follow(*conflict, (401, says("lldp", None), says("file", "pve2"))).hypervisor is None
    assert follow(*conflict, (401, says("lldp", "pve1"), says("file", "pve1"))).hypervisor.name == "pve1"


def tier(mine, storage, host="s1"):
    evidence = Evidence("n", (Sighting("lldp", mine),), (Path(host, "10.0.0.1"),))
    fleet = Fleet((Peer("s", Tier.ENABLED, storage, (host,)),) if storage else ())
    return decide(State(), evidence, fleet, Override(), RULES, 0).tier


def test_two_hosts_with_one_name_are_told_apart_by_their_chassis():
    assert tier(Hypervisor("pve", "aa"), Hypervisor("pve", "aa")) == "local"
    assert tier(Hypervisor("pve", "aa"), Hypervisor("pve", "bb")) is None


def test_a_hypervisor_that_is_itself_an_osd_host():
    assert tier(Hypervisor("pve1.example.com"), None, host="pve1") == "local"
    assert tier(Hypervisor("pve2.example.com"), None, host="pve1") is None
