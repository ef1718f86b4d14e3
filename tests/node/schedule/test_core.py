"""What the pools of one agent share."""

from agent.node.schedule import tasks
from agent.node.schedule.core import AgentCore, PoolStart
from agent.rules.inputs import Override
from agent.rules.state import State
from probes.results import Hypervisor, HypervisorReport, Timing, VolumeRun
from tests.node.schedule.given import MIB, PACE, Dice, store
from tests.rules.given import RULES, M, check, read, run


class Agent:
    """Each pool has the hosts whose letters it is given. An order runs until it is told to end."""

    def __init__(self, in_fleet=False, **hosts):
        starts = {pool: PoolStart(store(*letters), State(), RULES) for pool, letters in hosts.items()}
        self.pools, self.running = (
            AgentCore("me", starts, PACE._replace(latency=1e6), in_fleet, Dice(), 0),
            {},
        )
        self.overrides = dict.fromkeys(hosts, Override())
        self.step(0)

    def step(self, now, wall_offset=0):
        self.now, self.batches = now, self.pools.step(self.overrides, now, wall_offset)
        for pool, batch in self.batches.items():
            self.running |= dict.fromkeys(batch.start, pool)
            for task in batch.cancel:
                del self.running[task]
        return self

    def doing(self, kind):
        return [pool for task, pool in self.running.items() if type(task) is kind]

    def end(self, kind, result, times=1):
        for _ in range(times):
            task = next(task for task in self.running if type(task) is kind)
            self.pools.finish(self.running.pop(task), task, result, self.now)
            self.step(self.now)
        return self

    def prove(self, fio=True):
        for task in [task for task in self.running if type(task) is tasks.ReachabilityProbe]:
            self.end(tasks.ReachabilityProbe, check(0, task.host))
        results = {
            tasks.FullSpeedCheck: read(0),
            tasks.TimeRead: Timing(0, 0.0004),
            tasks.RoutineSpeedCheck: 9e9,
        }
        results |= {tasks.HostFio: run(0)} if fio else {}
        while kind := next(filter(self.doing, results), None):
            self.end(kind, results[kind])
        return self

    def size(self):
        while self.doing(tasks.VolumeFio):
            self.end(tasks.VolumeFio, VolumeRun(0, 5 * MIB, {}, M, upload=M)).prove()
        return self


def test_one_fio_runs_at_a_time_and_a_volume_run_has_the_links_to_itself():
    agent = Agent(fast="a", bulk="b").prove(fio=False)
    assert len(agent.doing(tasks.HostFio)) == 1
    assert len(agent.prove().doing(tasks.VolumeFio)) == 1
    assert not agent.step(1000).doing(tasks.RoutineSpeedCheck)
    assert {verdict.state.pool.volume.read for verdict in agent.size().pools.verdicts().values()} == {M}


def test_a_speed_check_that_news_calls_for_stops_another_pools_volume_run():
    agent = Agent(fast="a", bulk="b").prove()
    (sizing,) = agent.doing(tasks.VolumeFio)
    other = agent.pools.pool_monitors["bulk" if sizing == "fast" else "fast"].store
    (host,) = other.paths
    other.note_check(host, check(2, host, full_size=False))
    assert (len(agent.step(2).doing(tasks.FullSpeedCheck)), agent.doing(tasks.VolumeFio)) == (1, [])


def test_a_host_of_two_pools_is_pinged_by_one_until_that_one_sees_trouble():
    def pinged():
        return sorted((pool, task.host) for task, pool in agent.running.items() if getattr(task, "pings", 0))

    agent = Agent(first="a", second="b", third="ab").prove()
    assert pinged() == [("first", "a"), ("second", "b")]
    agent.end(tasks.ContinuousPing, tasks.PingAlarm(1, silent=False))
    assert pinged() == [("second", "b"), ("third", "a")]


def test_pools_take_turns_at_routine_checks_and_each_hears_of_a_slow_one():
    agent = Agent(first="a", second="a").prove().size()
    assert [round(batch.deadline) for batch in agent.batches.values()] == [35, 15]
    assert agent.step(15).end(tasks.RoutineSpeedCheck, 90 * M).doing(tasks.FullSpeedCheck) == [
        "first",
        "second",
    ]


def test_pools_share_the_budget():
    def routine_at(**hosts):
        agent = Agent(**hosts).prove().size()
        return next(now for now in range(100, 20_000, 100) if agent.step(now).prove().doing(tasks.VolumeFio))

    assert (routine_at(only="a"), routine_at(one="a", other="b")) == (2100, 4200)


def test_a_nodes_slot_is_as_long_as_all_its_pools_need():
    agent = Agent(in_fleet=True, one="a", other="b")
    assert agent.end(tasks.ListPeers, tasks.PeerSample((), 1)).pools.verdicts() is None
    agent.end(tasks.ListPeers, tasks.PeerSample((), 1)).prove(fio=False).end(tasks.ListNames, ["a"])
    assert [round(batch.deadline) for batch in agent.step(0, wall_offset=1).batches.values()] == [3, 3]


def test_each_pool_hears_of_the_hypervisor_and_of_links():
    agent = Agent(one="a", other="b")
    agent.pools.note_hypervisor_report(HypervisorReport("lldp", Hypervisor("pve1")))
    agent.pools.link_changed(agent.now)
    assert agent.step(1).doing(tasks.FindRoutes) == ["one", "other"]
    assert {each.state.node.identity.hypervisor.name for each in agent.pools.verdicts().values()} == {"pve1"}
