import math
from dataclasses import replace

from agent.policy.inputs import OsdPod, Override, Sibling, Tier
from agent.policy.state import State
from agent.schedule import orders
from agent.schedule.fleet import Watched
from agent.schedule.pools import Pools, Start
from probes.ceph.osdmap import Osd
from probes.results import Hypervisor, Sighting, VolumeRun
from tests.policy.given import (
    NIC,
    RULES,
    TUNNEL,
    M,
    calibrated,
    ceiling,
    check,
    failure,
    osd,
    read,
    storage_node,
)
from tests.schedule.given import PACE, Dice, host, mapped, store, whys


class Agent:
    """Each order ends at once and well, but for watches, which go on."""

    def __init__(self, in_fleet=True, nodes=("me",), wall_offset=0):
        self.pools = Pools("me", {"only": Start(store(), State(), RULES)}, PACE, in_fleet, Dice(), 0)
        self.loop = self.pools.loops["only"]
        self.nodes, self.wall_offset, self.override, self.watch = list(nodes), wall_offset, Override(), None
        self.idle, self.pending = [], {}

    def step(self, now):
        self.agenda = self.pools.step({"only": self.override}, now, self.wall_offset)["only"]
        return whys(self.agenda)

    def run(self, now, **gives):
        done = []
        while self.step(now):
            for order in self.agenda.start:
                if isinstance(order, orders.Watch):
                    self.watch = order
                if isinstance(order, orders.Watch | orders.Listen | orders.AwaitSibling):
                    self.pending[type(order)] = order
                    continue
                self.idle.append(self.loop.idle())
                done.append(kind := type(order).__name__)
                self.loop.finish(order, {**self.results(now), **gives}[kind], now)
            assert len(done) < 20
        return done

    def results(self, now):
        return {
            "ListPeers": orders.Roster((), len(self.nodes)),
            "ListNames": self.nodes,
            "ReadMap": mapped(host()),
            "Look": check(now),
            "Train": ceiling(5000 * M, now),
            "Tripwire": ("a",),
            "Calibrate": calibrated(False, 0, 0, 0),
            "Ballast": 0.0,
            "Fio": read(now, 1100 * M),
            "VolumeFio": VolumeRun(now, 1 << 30, {}, M, upload=M),
        }


def settled():
    agent = Agent()
    agent.run(0)
    return agent


def test_from_a_start_to_a_tier():
    agent = Agent()
    assert agent.run(0) == ["ListPeers", "ReadMap", "Look", "Train", "ListNames", "Fio"]
    assert (agent.loop.verdict.tier, agent.loop.evidence) == (Tier.NETWORK, agent.loop.store.evidence())
    assert (any(agent.idle), agent.loop.idle()) == (False, True)
    assert agent.run(22.5, Train=ceiling(5000 * M, 22.5, rtt=0.001)) == [
        "Tripwire",
        "Train",
        "Calibrate",
        "Ballast",
    ]
    assert (agent.agenda.deadline, agent.run(30), any(agent.idle[-1:])) == (30, ["VolumeFio"], False)
    assert Agent(in_fleet=False).run(0) == ["ReadMap", "Look", "Train", "Fio", "VolumeFio"]


def test_fio_waits_for_its_turn_by_the_time_of_day():
    agent = Agent(nodes=("a", "b", "me"), wall_offset=1)
    assert ("Fio" in agent.run(0), round(agent.agenda.deadline, 2)) == (False, 3)


def test_policy_is_asked_again_only_on_news_or_at_its_deadline():
    agent = settled()
    loop, verdict = agent.loop, agent.loop.verdict
    agent.step(1)
    assert loop.verdict is verdict
    agent.override = Override(Tier.REMOTE)
    assert (agent.step(2), loop.verdict.tier) == (["a verdict hangs on other nodes"], Tier.REMOTE)
    for name in ("pve1", "pve2"):
        loop.store.note_sighting(Sighting("lldp", Hypervisor(name)))
        agent.step(70)
    assert (loop.verdict.next_deadline, loop.verdict.state.pool.placement.tier) == (370, Tier.NETWORK)
    agent.step(369.9)
    assert agent.agenda.deadline == 370
    agent.step(370)
    assert (loop.verdict.next_deadline, loop.verdict.state.pool.placement.tier) == (math.inf, None)


def test_news_of_the_cluster_prompts_the_map():
    agent = settled()
    agent.loop.view.see(Watched(osd_pods={97: OsdPod(False, "u", "1")}))
    assert agent.step(1) == []
    agent.loop.view.see(Watched(osd_pods={}))
    assert (agent.step(2), agent.loop.evidence.paths[0].restarting_at) == (["an OSD's pod was replaced"], 2)
    assert not agent.loop.idle()
    agent = settled()
    agent.override = Override(reassess="1")
    assert "a reassessment was asked for" in agent.step(1)
    agent = settled()
    agent.loop.view.see(Watched([storage_node("b")]))
    assert (agent.step(1), agent.agenda.deadline) == ([], 2.5)


def test_a_nodes_own_complaint_is_not_anothers():
    agent = settled()
    agent.loop.view.see(Watched(complaints={"me": []}))
    agent.step(1)
    assert agent.loop.verdict.state.pool.health.others_degraded == 0


def test_each_scheduler_is_told_the_time_and_the_fleet():
    agent = Agent()
    agent.step(0)
    agent.loop.finish(agent.agenda.start[0], None, 5)
    assert (agent.step(5), agent.agenda.deadline) == ([], 5.45)
    agent = Agent(in_fleet=False)
    benched = mapped(host(), benched=(Osd(5, True, (osd("b"),)),))
    agent.run(0, ReadMap=benched, Train=ceiling(9e9, 0, disturbed=True))
    assert agent.agenda.deadline == 0.3
    agent.loop.store.note_map(mapped(host(), host("c", Osd(3, True, (osd("c"),)))), 1, 1)
    agent.loop.finish(orders.FindRoutes("why", frozenset()), {}, 2)
    assert agent.loop.store.paths["c"].returned_at == 1


def test_a_loop_is_not_idle_while_a_change_is_being_confirmed_or_fio_runs():
    agent = settled()
    agent.loop.finish(agent.watch, orders.Alarm(1, False), 1)
    assert not agent.loop.idle()
    agent = settled()
    assert ("routine" in agent.step(1e5), agent.loop.fio.wanted, agent.loop.fio.running is None) == (
        True,
        False,
        False,
    )
    agent.loop.maps.finish(mapped(host()), 1e5)
    assert not agent.loop.idle()


def test_a_probes_doubt_prompts_the_map_once():
    agent = settled()
    agent.loop.finish(agent.watch, orders.Alarm(1, True), 1)
    assert [agent.run(now) for now in (1, 2)] == [["Look", "ReadMap"], []]
    agent = Agent(in_fleet=False)
    agent.run(0, Fio=failure(0))
    assert "fio failed, and its errors all look alike" in agent.step(0.5)


def test_new_routes_replace_only_those_that_were_looked_up():
    agent, ours = settled(), replace(NIC, local=True)
    agent.loop.maps.link_changed()
    agent.step(1)
    agent.loop.store.note_map(mapped(host(), host("b")), 1, 1)
    agent.loop.finish(agent.agenda.start[0], {}, 2)
    assert agent.loop.store.routes == {osd("b").address: NIC}
    agent.loop.maps.link_changed()
    agent.run(3, FindRoutes={osd().address: ours, osd("b").address: TUNNEL}, Look=check(3))
    assert agent.loop.verdict.tier is Tier.ENABLED


def test_a_pause_holds_the_verdict_and_measures_for_the_one_that_it_hides():
    agent = Agent()
    agent.pools.note_sighting(Sighting("lldp", Hypervisor("pve2")))
    agent.run(0)
    agent.override = Override(paused=True)
    agent.run(5)
    agent.pools.note_sighting(Sighting("lldp", Hypervisor("pve3"), 10))
    assert "Fio" in agent.run(10, Train=ceiling(at=10), Fio=read(10, 90 * M))
    agent.run(11)
    assert agent.loop.unpaused.state.pool.placement.proofs["a"].valid_from == 10
    assert (agent.loop.verdict.tier, agent.loop.unpaused.tier) == (Tier.NETWORK, Tier.REMOTE)
    beside = storage_node(on="pve1", unpaused_hypervisor=Hypervisor("pve3"))
    agent.loop.view.see(Watched([beside]))
    agent.run(12)
    assert (agent.loop.verdict.tier, agent.loop.unpaused.tier) == (Tier.NETWORK, Tier.LOCAL)
    agent.override = Override()
    agent.step(13)
    assert agent.loop.unpaused is None


def test_the_means_follow_the_path_and_a_move_has_it_calibrated_again():
    agent = Agent()
    assert agent.loop.means() == ()
    agent.pools.note_sighting(Sighting("lldp", Hypervisor("pve2")))
    agent.run(0, Look=check(0, loss=None))
    agent.run(6, Calibrate=calibrated(False, 0, 0, 0.02))
    assert agent.loop.means() == ("deep-ballast", "tcp", "tenants")
    agent.pools.note_sighting(Sighting("lldp", Hypervisor("pve3"), 10))
    agent.run(10)
    assert agent.loop.means() == ("ballast", "tenants")


def test_a_long_wait_behind_ballast_and_a_tenants_slow_writes_each_lead_to_the_condition():
    by_ballast, by_tenant = settled(), settled()
    for agent in (by_ballast, by_tenant):
        agent.run(22.5, Tripwire=())
        agent.run(30, Tripwire=())
    by_tenant.loop.finish(by_tenant.pending[orders.Listen], "a", 39)
    for agent, delay in ((by_ballast, 0.02), (by_tenant, 0.0)):
        for now in (40, 40.5):
            agent.run(now, Tripwire=(), Ballast=delay, Train=ceiling(at=now), Fio=read(now, 90 * M))
        assert agent.loop.verdict.conditions[1].reason == "LowThroughput"


def moved_in_a_crowd(*siblings, **gives):
    """Storage goes from pve1 to pve3 at 100 s, and this node is on pve2 with those siblings."""
    agent = Agent(nodes=("me", *(f"n{number}" for number in range(19))))
    agent.pools.note_sighting(Sighting("lldp", Hypervisor("pve2")))
    agent.loop.view.see(Watched([storage_node()]))
    agent.run(0)
    agent.loop.view.see(Watched([storage_node(on="pve3")]))
    quiet = {"ListSiblings": list(siblings), "ListNames": ["pve1", "pve2", "pve3"], "Tripwire": (), **gives}
    return agent, [agent.run(now, **quiet) for now in (100, 101, 102, 104)]


def test_in_a_crowd_a_siblings_proof_settles_the_tier_with_no_read():
    leader = Sibling("a", True, False, Hypervisor("pve2"), (RULES.min_throughput, RULES.max_latency))
    agent, done = moved_in_a_crowd(leader)
    assert ("Train" in done[0], "Train" in done[1], "Fio" in str(done)) == (False, True, False)
    proven = leader._replace(settled=True, homes={"a": Hypervisor("pve3")}, grades={"a": "slow"})
    agent.loop.store.note_ceiling("a", ceiling(900 * M, 104))
    agent.loop.finish(agent.pending[orders.AwaitSibling], proven, 105)
    agent.step(105)
    assert agent.loop.verdict.tier is Tier.REMOTE


def test_the_first_node_of_a_hypervisor_reads_in_that_hypervisors_turn():
    agent, done = moved_in_a_crowd()
    assert ["Fio" in each for each in done] == [False, False, False, True]
    assert agent.loop.verdict.state.pool.placement.phase == "settled"
