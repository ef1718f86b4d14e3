import math
from dataclasses import replace

from agent.node.schedule import orders
from agent.node.schedule.fleet import Watched
from agent.node.schedule.pools import Pools, Start
from agent.rules.inputs import OsdPod, Override, Tier
from agent.rules.state import State
from probes.ceph.osdmap import Osd
from probes.results import Hypervisor, Sighting, Timing, VolumeRun
from tests.node.schedule.given import PACE, Dice, host, mapped, store, whys
from tests.rules.given import NIC, RULES, M, check, failure, osd, read, run, storage_node

SELDOM_TIMED = PACE._replace(latency=1e6, speed=4000)


class Agent:
    """Each order ends at once and well, but for watches, which go on."""

    def __init__(self, in_fleet=True, nodes=("me",), wall_offset=0):
        self.pools = Pools("me", {"only": Start(store(), State(), RULES)}, SELDOM_TIMED, in_fleet, Dice(), 0)
        self.loop = self.pools.loops["only"]
        self.nodes, self.wall_offset, self.override, self.watch = list(nodes), wall_offset, Override(), None
        self.idle = []

    def step(self, now):
        self.agenda = self.pools.step({"only": self.override}, now, self.wall_offset)["only"]
        return whys(self.agenda)

    def run(self, now, **gives):
        done = []
        while self.step(now):
            for order in self.agenda.start:
                if isinstance(order, orders.Watch):
                    self.watch = order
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
            "SpeedCheck": read(now, 1100 * M),
            "Glance": 9e9,
            "TimeRead": Timing(now, 0.0004),
            "Fio": run(now, 1100 * M),
            "VolumeFio": VolumeRun(now, 1 << 30, {}, M, upload=M),
        }


def settled():
    agent = Agent()
    agent.run(0)
    return agent


def test_from_a_start_to_a_tier():
    agent = Agent()
    assert agent.run(0) == ["ListPeers", "ReadMap", "Look", "SpeedCheck", "TimeRead", "ListNames", "Fio"]
    assert (agent.loop.verdict.tier, agent.loop.evidence) == (Tier.NETWORK, agent.loop.store.evidence())
    assert (any(agent.idle), agent.loop.idle()) == (False, True)
    assert Agent(in_fleet=False).run(0) == ["ReadMap", "Look", "SpeedCheck", "TimeRead", "Fio", "VolumeFio"]


def test_fio_waits_for_its_turn_by_the_time_of_day():
    agent = Agent(nodes=("a", "b", "me"), wall_offset=1)
    agent.run(0)
    assert ("Fio" in agent.run(0.15), round(agent.agenda.deadline, 2)) == (False, 3)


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
    agent.run(0, ReadMap=benched)
    agent.loop.store.note_map(mapped(host(), host("c", Osd(3, True, (osd("c"),)))), 1, 1)
    agent.loop.finish(orders.FindRoutes("why", frozenset()), {}, 2)
    assert agent.loop.store.paths["c"].returned_at == 1


def test_a_loop_is_not_idle_while_a_change_is_being_confirmed_or_a_transfer_runs():
    agent = settled()
    agent.loop.finish(agent.watch, orders.Alarm(1, False), 1)
    assert not agent.loop.idle()
    agent = settled()
    assert "routine" in agent.step(1e5) and agent.loop.speed.running and not agent.loop.speed.wanted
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
    agent.run(3, FindRoutes={osd().address: ours, osd("b").address: NIC}, Look=check(3))
    assert agent.loop.verdict.tier is Tier.ENABLED


def test_a_pause_holds_the_verdict_and_measures_for_the_one_that_it_hides():
    agent = Agent()
    agent.pools.note_sighting(Sighting("lldp", Hypervisor("pve2")))
    agent.run(0)
    agent.override = Override(paused=True)
    agent.run(5)
    agent.pools.note_sighting(Sighting("lldp", Hypervisor("pve3"), 10))
    for now in (10, 11):
        assert "SpeedCheck" in agent.run(now, SpeedCheck=read(now, 90 * M), Fio=run(now, 90 * M))
    assert agent.loop.unpaused.state.pool.placement.proofs["a"].valid_from == 10
    assert (agent.loop.verdict.tier, agent.loop.unpaused.tier) == (Tier.NETWORK, Tier.REMOTE)
    beside = storage_node(on="pve1", unpaused_hypervisor=Hypervisor("pve3"))
    agent.loop.view.see(Watched([beside]))
    agent.run(12)
    assert (agent.loop.verdict.tier, agent.loop.unpaused.tier) == (Tier.NETWORK, Tier.LOCAL)
    agent.override = Override()
    agent.step(13)
    assert agent.loop.unpaused is None


def test_a_slow_routine_check_leads_to_two_full_ones_and_the_condition():
    agent = settled()
    slow = {"Glance": 90 * M, "ReadMap": mapped(host())}
    assert agent.run(750, **slow, SpeedCheck=read(750, 90 * M))[:1] == ["Glance"]
    assert agent.loop.verdict.conditions[1].reason == "PathHealthy"
    agent.run(752, **slow, SpeedCheck=read(752, 90 * M), Fio=run(752, 90 * M))
    assert agent.loop.verdict.conditions[1].reason == "LowThroughput"
