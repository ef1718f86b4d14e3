import math
from dataclasses import replace

from agent.node.schedule import tasks
from agent.node.schedule.core import AgentCore, PoolStart
from agent.node.schedule.fleet import WatchedPeers
from agent.rules.inputs import OsdPod, Override
from agent.rules.nearness import Tier
from agent.rules.state import State
from probes.ceph.osdmap import Osd
from probes.results import Hypervisor, HypervisorReport, Timing, VolumeRun
from tests.node.schedule.given import PACE, Dice, host, mapped, store, whys
from tests.rules.given import NIC, RULES, M, check, failure, osd, read, run, storage_node

SELDOM_TIMED = PACE._replace(latency=1e6, speed=4000)


class Agent:
    """Each order ends at once and well, but for watches, which go on."""

    def __init__(self, in_fleet=True, nodes=("me",), wall_offset=0):
        self.pools = AgentCore(
            "me", {"only": PoolStart(store(), State(), RULES)}, SELDOM_TIMED, in_fleet, Dice(), 0
        )
        self.pool_monitor = self.pools.pool_monitors["only"]
        self.nodes, self.wall_offset, self.override, self.watch = list(nodes), wall_offset, Override(), None
        self.idle = []

    def step(self, now):
        self.batch = self.pools.step({"only": self.override}, now, self.wall_offset)["only"]
        return whys(self.batch)

    def run(self, now, **gives):
        done = []
        while self.step(now):
            for task in self.batch.start:
                if isinstance(task, tasks.ContinuousPing):
                    self.watch = task
                    continue
                self.idle.append(self.pool_monitor.idle())
                done.append(kind := type(task).__name__)
                self.pool_monitor.finish(task, {**self.results(now), **gives}[kind], now)
            assert len(done) < 20
        return done

    def results(self, now):
        return {
            "ListPeers": tasks.PeerSample((), len(self.nodes)),
            "ListNames": self.nodes,
            "ReadMap": mapped(host()),
            "ReachabilityProbe": check(now),
            "FullSpeedCheck": read(now, 1100 * M),
            "RoutineSpeedCheck": 9e9,
            "TimeRead": Timing(now, 0.0004),
            "HostFio": run(now, 1100 * M),
            "VolumeFio": VolumeRun(now, 1 << 30, {}, M, upload=M),
        }


def settled():
    agent = Agent()
    agent.run(0)
    return agent


def test_from_a_start_to_a_tier():
    agent = Agent()
    assert agent.run(0) == [
        "ListPeers",
        "ReadMap",
        "ReachabilityProbe",
        "FullSpeedCheck",
        "TimeRead",
        "ListNames",
        "HostFio",
    ]
    assert (agent.pool_monitor.verdict.tier, agent.pool_monitor.evidence) == (
        Tier.NETWORK,
        agent.pool_monitor.store.evidence(),
    )
    assert (any(agent.idle), agent.pool_monitor.idle()) == (False, True)
    assert Agent(in_fleet=False).run(0) == [
        "ReadMap",
        "ReachabilityProbe",
        "FullSpeedCheck",
        "TimeRead",
        "HostFio",
        "VolumeFio",
    ]


def test_fio_waits_for_its_turn_by_the_time_of_day():
    agent = Agent(nodes=("a", "b", "me"), wall_offset=1)
    agent.run(0)
    assert ("HostFio" in agent.run(0.15), round(agent.batch.deadline, 2)) == (False, 3)


def test_policy_is_asked_again_only_on_news_or_at_its_deadline():
    agent = settled()
    pool_monitor, verdict = agent.pool_monitor, agent.pool_monitor.verdict
    agent.step(1)
    assert pool_monitor.verdict is verdict
    agent.override = Override(Tier.REMOTE)
    assert (agent.step(2), pool_monitor.verdict.tier) == (["a verdict hangs on other nodes"], Tier.REMOTE)
    for name in ("pve1", "pve2"):
        pool_monitor.store.note_hypervisor_report(HypervisorReport("lldp", Hypervisor(name)))
        agent.step(70)
    assert (pool_monitor.verdict.next_deadline, pool_monitor.verdict.state.pool.tier_state.tier) == (
        370,
        Tier.NETWORK,
    )
    agent.step(369.9)
    assert agent.batch.deadline == 370
    agent.step(370)
    assert (pool_monitor.verdict.next_deadline, pool_monitor.verdict.state.pool.tier_state.tier) == (
        math.inf,
        None,
    )


def test_news_of_the_cluster_prompts_the_map():
    agent = settled()
    agent.pool_monitor.view.see(WatchedPeers(osd_pods={97: OsdPod(False, "u", "1")}))
    assert agent.step(1) == []
    agent.pool_monitor.view.see(WatchedPeers(osd_pods={}))
    assert (agent.step(2), agent.pool_monitor.evidence.paths[0].restarting_at) == (
        ["an OSD's pod was replaced"],
        2,
    )
    assert not agent.pool_monitor.idle()
    agent = settled()
    agent.override = Override(reassess="1")
    assert "a reassessment was asked for" in agent.step(1)
    agent = settled()
    agent.pool_monitor.view.see(WatchedPeers([storage_node("b")]))
    assert (agent.step(1), agent.batch.deadline) == ([], 2.5)


def test_a_nodes_own_complaint_is_not_anothers():
    agent = settled()
    agent.pool_monitor.view.see(WatchedPeers(complaints={"me": []}))
    agent.step(1)
    assert agent.pool_monitor.verdict.state.pool.health.others_degraded == 0


def test_each_scheduler_is_told_the_time_and_the_fleet():
    agent = Agent()
    agent.step(0)
    agent.pool_monitor.finish(agent.batch.start[0], None, 5)
    assert (agent.step(5), agent.batch.deadline) == ([], 5.45)
    agent = Agent(in_fleet=False)
    up_but_out = mapped(host(), up_but_out=(Osd(5, True, (osd("b"),)),))
    agent.run(0, ReadMap=up_but_out)
    agent.pool_monitor.store.note_map(mapped(host(), host("c", Osd(3, True, (osd("c"),)))), 1, 1)
    agent.pool_monitor.finish(tasks.FindRoutes("why", frozenset()), {}, 2)
    assert agent.pool_monitor.store.paths["c"].returned_at == 1


def test_a_loop_is_not_idle_while_a_change_is_being_confirmed_or_a_transfer_runs():
    agent = settled()
    agent.pool_monitor.finish(agent.watch, tasks.PingAlarm(1, False), 1)
    assert not agent.pool_monitor.idle()
    agent = settled()
    assert (
        "routine" in agent.step(1e5)
        and agent.pool_monitor.speed.running
        and not agent.pool_monitor.speed.wanted
    )
    agent.pool_monitor.maps.finish(mapped(host()), 1e5)
    assert not agent.pool_monitor.idle()


def test_a_probes_doubt_prompts_the_map_once():
    agent = settled()
    agent.pool_monitor.finish(agent.watch, tasks.PingAlarm(1, True), 1)
    assert [agent.run(now) for now in (1, 2)] == [["ReachabilityProbe", "ReadMap"], []]
    agent = Agent(in_fleet=False)
    agent.run(0, HostFio=failure(0))
    assert "fio failed, and its errors all look alike" in agent.step(0.5)


def test_new_routes_replace_only_those_that_were_looked_up():
    agent, ours = settled(), replace(NIC, local=True)
    agent.pool_monitor.maps.link_changed()
    agent.step(1)
    agent.pool_monitor.store.note_map(mapped(host(), host("b")), 1, 1)
    agent.pool_monitor.finish(agent.batch.start[0], {}, 2)
    assert agent.pool_monitor.store.routes == {osd("b").address: NIC}
    agent.pool_monitor.maps.link_changed()
    agent.run(3, FindRoutes={osd().address: ours, osd("b").address: NIC}, ReachabilityProbe=check(3))
    assert agent.pool_monitor.verdict.tier is Tier.ENABLED


def test_a_pause_holds_the_verdict_and_measures_for_the_one_that_it_hides():
    agent = Agent()
    agent.pools.note_hypervisor_report(HypervisorReport("lldp", Hypervisor("pve2")))
    agent.run(0)
    agent.override = Override(paused=True)
    agent.run(5)
    agent.pools.note_hypervisor_report(HypervisorReport("lldp", Hypervisor("pve3"), 10))
    for now in (10, 11):
        assert "FullSpeedCheck" in agent.run(now, FullSpeedCheck=read(now, 90 * M), HostFio=run(now, 90 * M))
    assert agent.pool_monitor.unpaused.state.pool.tier_state.speeds["a"].valid_from == 10
    assert (agent.pool_monitor.verdict.tier, agent.pool_monitor.unpaused.tier) == (Tier.NETWORK, Tier.REMOTE)
    beside = storage_node(on="pve1", unpaused_hypervisor=Hypervisor("pve3"))
    agent.pool_monitor.view.see(WatchedPeers([beside]))
    agent.run(12)
    assert (agent.pool_monitor.verdict.tier, agent.pool_monitor.unpaused.tier) == (Tier.NETWORK, Tier.LOCAL)
    agent.override = Override()
    agent.step(13)
    assert agent.pool_monitor.unpaused is None


def test_a_slow_routine_check_leads_to_two_full_ones_and_the_condition():
    agent = settled()
    slow = {"RoutineSpeedCheck": 90 * M, "ReadMap": mapped(host())}
    assert agent.run(750, **slow, FullSpeedCheck=read(750, 90 * M))[:1] == ["RoutineSpeedCheck"]
    assert agent.pool_monitor.verdict.conditions[1].reason == "PathHealthy"
    agent.run(752, **slow, FullSpeedCheck=read(752, 90 * M), HostFio=run(752, 90 * M))
    assert agent.pool_monitor.verdict.conditions[1].reason == "LowThroughput"
