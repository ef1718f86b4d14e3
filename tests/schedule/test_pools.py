"""What the pools of one agent share."""

from agent.policy.inputs import Override
from agent.policy.means import BallastUse
from agent.policy.state import State
from agent.schedule import orders
from agent.schedule.pools import Pools, Start
from probes.results import Hypervisor, Sighting, VolumeRun
from tests.policy.given import RULES, M, ceiling, check, read
from tests.schedule.given import MIB, PACE, Dice, store

BY_PINGS = PACE._replace(ballast=BallastUse.NEVER)


class Agent:
    """Each pool has the hosts whose letters it is given. An order runs until it is told to end."""

    def __init__(self, in_fleet=False, **hosts):
        starts = {pool: Start(store(*letters), State(), RULES) for pool, letters in hosts.items()}
        self.pools, self.running = Pools("me", starts, BY_PINGS, in_fleet, Dice(), 0), {}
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

    def prove(self):
        for order in [order for order in self.running if type(order) is orders.Look]:
            self.end(orders.Look, check(0, order.host))
        for kind, result in ((orders.Train, ceiling(9000 * M, 0)), (orders.Fio, read(0, 1100 * M))):
            while self.doing(kind):
                self.end(kind, result)
        return self

    def size(self):
        while self.doing(orders.VolumeFio):
            self.end(orders.VolumeFio, VolumeRun(0, 5 * MIB, {}, M, upload=M)).prove()
        return self


def test_one_fio_runs_at_a_time_and_a_volume_run_has_the_links_to_itself():
    agent = Agent(fast="a", bulk="b")
    assert agent.doing(orders.Fio) == ["fast"]
    assert agent.end(orders.Fio, read(0, 1100 * M)).doing(orders.Fio) == ["bulk"]
    assert len(agent.prove().doing(orders.VolumeFio)) == 1
    assert not agent.step(1000).doing(orders.Tripwire)
    assert {verdict.state.pool.volume.read for verdict in agent.size().pools.verdicts().values()} == {M}


def test_an_urgent_read_stops_a_volume_run_and_another_waits_for_it():
    agent = Agent(fast="a", bulk="b").prove()
    (sizing,) = agent.doing(orders.VolumeFio)
    other = agent.pools.loops["bulk" if sizing == "fast" else "fast"].store
    (host,) = other.paths
    other.note_read(host, read(1, 500 * M))
    assert (agent.step(1).doing(orders.Fio), agent.doing(orders.VolumeFio)) == ([], [sizing])
    other.note_check(host, check(2, host, full_size=False))
    assert (len(agent.step(2).doing(orders.Fio)), agent.doing(orders.VolumeFio)) == (1, [])


def test_a_host_of_two_pools_is_pinged_by_one_until_that_one_sees_trouble():
    def pinged():
        return sorted(
            (pool, order.host) for order, pool in agent.running.items() if getattr(order, "pings", 0)
        )

    agent = Agent(first="a", second="b", third="ab").prove()
    assert pinged() == [("first", "a"), ("second", "b")]
    agent.end(orders.Watch, orders.Alarm(1, silent=False))
    assert pinged() == [("second", "b"), ("third", "a")]


def test_pools_take_turns_at_large_pings_and_each_hears_of_a_tripped_wire():
    agent = Agent(first="a", second="a").prove().size()
    assert [round(agenda.deadline, 2) for agenda in agent.agendas.values()] == [13.65, 5.85]
    assert agent.step(6).end(orders.Tripwire, ("a",)).doing(orders.Train) == ["first", "second"]


def test_pools_share_the_budget():
    def routine_at(**hosts):
        agent = Agent(**hosts).prove().size()
        return next(now for now in range(100, 20_000, 100) if agent.step(now).doing(orders.VolumeFio))

    assert (routine_at(only="a"), routine_at(one="a", other="b")) == (5500, 10900)


def test_a_nodes_slot_is_as_long_as_all_its_pools_need():
    agent = Agent(in_fleet=True, one="a", other="b")
    assert agent.end(orders.ListPeers, orders.Roster((), 1)).pools.verdicts() is None
    agent.end(orders.ListPeers, orders.Roster((), 1)).end(orders.ListNames, ["a"])
    assert [round(agenda.deadline) for agenda in agent.step(0, wall_offset=1).agendas.values()] == [3, 3]


def test_each_pool_hears_of_the_hypervisor_and_of_links():
    agent = Agent(one="a", other="b")
    agent.pools.note_sighting(Sighting("lldp", Hypervisor("pve1")))
    agent.pools.link_changed(agent.now)
    assert agent.step(1).doing(orders.FindRoutes) == ["one", "other"]
    assert {each.state.node.identity.hypervisor.name for each in agent.pools.verdicts().values()} == {"pve1"}
