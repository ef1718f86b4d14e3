"""What the pools of one agent share."""

from agent.node.schedule import orders
from agent.node.schedule.pools import Pools, Start
from agent.rules.inputs import Override
from agent.rules.state import State
from probes.results import Hypervisor, Sighting, Timing, VolumeRun
from tests.node.schedule.given import MIB, PACE, Dice, store
from tests.rules.given import RULES, M, check, read, run


class Agent:
    """Each pool has the hosts whose letters it is given. An order runs until it is told to end."""

    def __init__(self, in_fleet=False, **hosts):
        starts = {pool: Start(store(*letters), State(), RULES) for pool, letters in hosts.items()}
        self.pools, self.running = Pools("me", starts, PACE._replace(latency=1e6), in_fleet, Dice(), 0), {}
        self.overrides = dict.fromkeys(hosts, Override())
        self.step(0)

    def step(self, now, wall_offset=0):
        self.now, self.agendas = now, self.pools.step(self.overrides, now, wall_offset)
        for pool, agenda in self.agendas.items():
            self.running |= dict.fromkeys(agenda.start, pool)
            for order in agenda.cancel:
                del self.running[order]
        return self

    def doing(self, kind):
        return [pool for order, pool in self.running.items() if type(order) is kind]

    def end(self, kind, result, times=1):
        for _ in range(times):
            order = next(order for order in self.running if type(order) is kind)
            self.pools.finish(self.running.pop(order), order, result, self.now)
            self.step(self.now)
        return self

    def prove(self, fio=True):
        for order in [order for order in self.running if type(order) is orders.Look]:
            self.end(orders.Look, check(0, order.host))
        results = {orders.SpeedCheck: read(0), orders.TimeRead: Timing(0, 0.0004), orders.Glance: 9e9}
        results |= {orders.Fio: run(0)} if fio else {}
        while kind := next(filter(self.doing, results), None):
            self.end(kind, results[kind])
        return self

    def size(self):
        while self.doing(orders.VolumeFio):
            self.end(orders.VolumeFio, VolumeRun(0, 5 * MIB, {}, M, upload=M)).prove()
        return self


def test_one_fio_runs_at_a_time_and_a_volume_run_has_the_links_to_itself():
    agent = Agent(fast="a", bulk="b").prove(fio=False)
    assert len(agent.doing(orders.Fio)) == 1
    assert len(agent.prove().doing(orders.VolumeFio)) == 1
    assert not agent.step(1000).doing(orders.Glance)
    assert {verdict.state.pool.volume.read for verdict in agent.size().pools.verdicts().values()} == {M}


def test_a_speed_check_that_news_calls_for_stops_another_pools_volume_run():
    agent = Agent(fast="a", bulk="b").prove()
    (sizing,) = agent.doing(orders.VolumeFio)
    other = agent.pools.loops["bulk" if sizing == "fast" else "fast"].store
    (host,) = other.paths
    other.note_check(host, check(2, host, full_size=False))
    assert (len(agent.step(2).doing(orders.SpeedCheck)), agent.doing(orders.VolumeFio)) == (1, [])


def test_a_host_of_two_pools_is_pinged_by_one_until_that_one_sees_trouble():
    def pinged():
        return sorted(
            (pool, order.host) for order, pool in agent.running.items() if getattr(order, "pings", 0)
        )

    agent = Agent(first="a", second="b", third="ab").prove()
    assert pinged() == [("first", "a"), ("second", "b")]
    agent.end(orders.Watch, orders.Alarm(1, silent=False))
    assert pinged() == [("second", "b"), ("third", "a")]


def test_pools_take_turns_at_routine_checks_and_each_hears_of_a_slow_one():
    agent = Agent(first="a", second="a").prove().size()
    assert [round(agenda.deadline) for agenda in agent.agendas.values()] == [35, 15]
    assert agent.step(15).end(orders.Glance, 90 * M).doing(orders.SpeedCheck) == ["first", "second"]


def test_pools_share_the_budget():
    def routine_at(**hosts):
        agent = Agent(**hosts).prove().size()
        return next(now for now in range(100, 20_000, 100) if agent.step(now).prove().doing(orders.VolumeFio))

    assert (routine_at(only="a"), routine_at(one="a", other="b")) == (2100, 4200)


def test_a_nodes_slot_is_as_long_as_all_its_pools_need():
    agent = Agent(in_fleet=True, one="a", other="b")
    assert agent.end(orders.ListPeers, orders.Roster((), 1)).pools.verdicts() is None
    agent.end(orders.ListPeers, orders.Roster((), 1)).prove(fio=False).end(orders.ListNames, ["a"])
    assert [round(agenda.deadline) for agenda in agent.step(0, wall_offset=1).agendas.values()] == [3, 3]


def test_each_pool_hears_of_the_hypervisor_and_of_links():
    agent = Agent(one="a", other="b")
    agent.pools.note_sighting(Sighting("lldp", Hypervisor("pve1")))
    agent.pools.link_changed(agent.now)
    assert agent.step(1).doing(orders.FindRoutes) == ["one", "other"]
    assert {each.state.node.identity.hypervisor.name for each in agent.pools.verdicts().values()} == {"pve1"}
