"""A whole fleet on a virtual clock: the real loop, checkpoint and peer code, and an API server with lag."""

import heapq
import math
from dataclasses import replace
from itertools import count
from random import Random

from agent.api import keys
from agent.api.overrides import Reassess
from agent.config.schema import Config
from agent.node import checkpoint
from agent.node.publisher import Desired
from agent.node.recall import recall
from agent.node.schedule import tasks
from agent.node.schedule.core import AgentCore, PoolStart
from agent.node.schedule.evidence import EvidenceStore
from agent.rules.inputs import Effect, OsdPod, Override
from probes.results import Hypervisor, HypervisorReport
from tests.sim.nodes import NodeStore
from tests.sim.probes import Probes

RULES, PACE = replace(Config().rules(), effect=Effect.HARD), Config().probe_intervals()
MARKED_DOWN_AFTER, NOT_READY_AFTER = 25.0, 40.0
MAX_STEPS_AT_ONCE = 200
DOZES_AFTER, DOZING = 45.0, object()


class Agent:
    def __init__(self, fleet, name):
        self.name, self.running = name, {}  # for each order under way: its start, its token and its pool
        self.woken_at, self.published, self.writing = math.inf, None, False
        rules = replace(fleet.rules, min_throughput=fleet.world.threshold)
        node, pools = fleet.nodes[name], fleet.world.pools
        starts = {
            pool: PoolStart(
                EvidenceStore(name, ("lldp",), True, rules),
                recall(node.for_pool(pool), fleet.now),
                rules,
            )
            for pool in pools
        }
        self.pools = AgentCore(name, starts, fleet.intervals, True, fleet.random, fleet.now)
        self.hears_all = set()
        self.see(fleet.seen_by(self), fleet.override(name))
        self.seen = None

    def see(self, watched, override):
        self.seen, self.overrides = (watched, override), dict.fromkeys(watched, override)
        for pool, pool_monitor in self.pools.pool_monitors.items():
            pool_monitor.view.see(watched[pool])


class Fleet:
    def __init__(self, world, seed=0, rules=RULES, intervals=PACE, on_write=lambda node: None):
        self.world, self.rules, self.intervals, self.on_write = world, rules, intervals, on_write
        self.random = Random(seed)
        self.probes = Probes(world, self.random)
        self.now, self._queue, self._tokens = 1000.0, [], count()
        self._changed_at = self.now
        self.agents, self.holds, self.orders = {}, {}, None
        self._pools = world.pools
        self._api = NodeStore(world.nodes, world.pools)
        self.raw, self.nodes = self._api.raw, self._api.nodes
        self.watched = self._watch()
        for name in world.nodes:
            self.after(self.random.uniform(0, 3), self.start, name)

    def after(self, delay, action, *arguments):
        token = next(self._tokens)
        heapq.heappush(self._queue, (self.now + delay, token, action, arguments))
        return token

    def run(self, seconds):
        end, at_once = self.now + seconds, 0
        while self._queue and self._queue[0][0] <= end:
            at, _, action, arguments = heapq.heappop(self._queue)
            at_once = at_once + 1 if at - self.now < 1e-4 else 0
            assert at_once < MAX_STEPS_AT_ONCE * len(self.raw), "an agent is spinning"
            self.now = at
            action(*arguments)
        self.now = end
        return self

    # What can happen to the agents and the world.

    def start(self, name):
        self.agents.pop(name, None)
        if self.world.has("dead", name) or self.world.has("killed", name):
            return
        if self.world.has("api"):
            self.after(3, lambda: name in self.agents or self.start(name))
            return
        agent = self.agents[name] = Agent(self, name)
        self.after(self.random.uniform(0, 2), self._sight, agent)
        self._step(agent)

    def move(self, name, hypervisor):
        self.world.machines[name].hypervisor = hypervisor
        if agent := self.agents.get(name):
            agent.pools.link_changed(self.now)
            self.after(self.random.uniform(0.1, 2), self._sight, agent)
        self.changed()

    def set(self, fault, target, on=True):
        world = self.world
        world.set(fault, target, on)
        on = world.has(fault, target)
        if fault in ("dead", "killed") and target in self.raw:
            if on:
                self.agents.pop(target, None)
            elif target not in self.agents:
                self.start(target)
        if fault in ("dead", "cut", "vanished"):
            self.after(MARKED_DOWN_AFTER * on, self._notice_in_ceph, target)
        if fault == "dead" and target in self.raw:
            self.after(NOT_READY_AFTER * on, self._notice_in_kubernetes, target)
        if fault == "vanished" and not on:
            world.machines[target].address += 1
        if fault in ("paused", "pinned"):
            if not world.has("pinned", target):
                world.pins.pop(target, None)
            self.hold(target, paused=world.has("paused", target), pin=world.pins.get(target))
        if fault == "nameless" and (agent := self.agents.get(target)):
            self.after(1, self._sight, agent)
        self.changed()

    def changed(self):
        """The world is not as it was."""
        self._changed_at = self.now
        self._broadcast()
        for agent in self.agents.values():
            for task, (started, token, pool) in list(agent.running.items()):
                if isinstance(task, tasks.ContinuousPing):
                    self._arm(agent, pool, task, started)
                elif token is DOZING:
                    self._time(agent, pool, task, self.random.uniform(0, self.intervals.latency))

    def reassess(self, *names):
        text = Reassess(schema_version=1, id=str(next(self._tokens))).text()
        for name in names or self.raw:
            self.raw[name]["metadata"]["annotations"][keys.REASSESS] = text
            self.store(name)

    def hold(self, name, **fields):
        """Pin or pause. Holds expire by the real clock, so they are given to the agent directly."""
        self.holds[name] = Override(**fields)
        self._broadcast()

    def override(self, name):
        return replace(self.holds.get(name, Override()), reassess=self.nodes[name].override().reassess)

    def _notice_in_ceph(self, host):
        silent = any(self.world.has(fault, host) for fault in ("dead", "cut", "vanished"))
        (self.probes.marked_down.add if silent else self.probes.marked_down.discard)(host)

    def _notice_in_kubernetes(self, name):
        self.raw[name]["status"]["conditions"][0]["status"] = (
            "Unknown" if self.world.has("dead", name) else "True"
        )
        self.store(name)

    def _sight(self, agent):
        machine = self.world.machines[agent.name]
        named = machine.named and not self.world.has("nameless", agent.name)
        agent.pools.note_hypervisor_report(
            HypervisorReport("lldp", Hypervisor(machine.hypervisor) if named else None)
        )
        self._step(agent)

    # The API server's lag.

    def store(self, name):
        self.on_write(self._api.parse(name))
        self._broadcast()

    def _watch(self):
        world, pods = self.world, None
        if world.rook:
            # Made for each agent in `seen_by`, since only its own is "here".
            pods = (
                {
                    host: f"{self.probes.address(host)}{'-' * world.has('vanished', host)}"
                    for host in world.hosts
                },
                {host: str(world.has("down", host)) for host in world.hosts},
            )
        self._pods = pods
        return {pool: self._api.watch(pool) for pool in self._pools}

    def _broadcast(self):
        self.watched = self._watch()
        if not self.world.has("api"):
            self.after(self.random.uniform(0.02, 0.2), self._deliver)

    def seen_by(self, agent):
        name, seen = agent.name, self.watched
        for pool, watched in self.watched.items():
            if len(watched.complaints) > self.intervals.crowd and pool not in agent.hears_all:
                seen = seen | {pool: watched._replace(complaints={}, overflowed=True)}
        if self._pods is None:
            return seen
        uids, versions = self._pods
        pods = {
            self.probes.osd(host): OsdPod(host == name, uid, uid + versions[host])
            for host, uid in uids.items()
        }
        return {pool: watched._replace(osd_pods=pods) for pool, watched in seen.items()}

    def _deliver(self):
        for agent in list(self.agents.values()) if not self.world.has("api") else ():
            seen = self.seen_by(agent), self.override(agent.name)
            if seen != agent.seen:
                agent.see(*seen)
                self._step(agent)

    def _write(self, agent):
        agent.writing = False
        if self.agents.get(agent.name) is not agent:
            return
        if self.world.has("api"):
            agent.writing = True
            self.after(self.random.uniform(1, 4), self._write, agent)
            return
        classes = {pool: (f"{pool}-class",) for pool in self._pools}
        saved = checkpoint.remember(agent.pools.pool_monitors, agent.overrides, classes, self.now)
        desired = Desired.of(agent.pools.verdicts(), saved)
        if desired.differs(self.nodes[agent.name]):
            self._api.patch(agent.name, desired)
            self.store(agent.name)

    # The daemon.

    def _step(self, agent):
        if self.agents.get(agent.name) is not agent:
            return
        batches = agent.pools.step(agent.overrides, self.now, 0.0)
        for pool, batch in batches.items():
            for task in batch.start:
                self._begin(agent, pool, task)
            for task in batch.cancel:
                del agent.running[task]
                if isinstance(task, tasks.VolumeFio):
                    self.probes.stop_volume(agent.name)
        hears_all = {
            pool for pool, pool_monitor in agent.pools.pool_monitors.items() if pool_monitor.view.hears_all
        }
        if hears_all != agent.hears_all:
            agent.hears_all = hears_all
            self._broadcast()
        deadline = min(batch.deadline for batch in batches.values())
        if deadline < agent.woken_at or agent.woken_at <= self.now:
            agent.woken_at = deadline
            if deadline < math.inf:
                self.after(deadline - self.now + 1e-6, self._wake, agent, deadline)
        verdicts = agent.pools.verdicts()
        hidden = [
            pool_monitor.unpaused
            for pool_monitor in agent.pools.pool_monitors.values()
            if pool_monitor.unpaused
        ]
        if verdicts and agent.published != (gist := list(map(_gist, (*verdicts.values(), *hidden)))):
            agent.published = gist
            if not agent.writing:
                agent.writing = True
                self.after(self.random.uniform(0.03, 0.25), self._write, agent)

    def _wake(self, agent, deadline):
        if agent.woken_at == deadline:
            self._step(agent)

    def _begin(self, agent, pool, task):
        probes, name, now, down = self.probes, agent.name, self.now, self.world.has("api")
        if self.orders is not None:
            self.orders.append((now, name, task))
        match task:
            case tasks.ContinuousPing():
                return self._arm(agent, pool, task, now)
            case tasks.ReachabilityProbe():
                silent = probes.is_silent(name, task)
                took = 1.4 if task.thorough else 0.4 if silent else 0.005
                return self._expect(
                    agent,
                    pool,
                    task,
                    now,
                    took,
                    lambda: probes.look(name, task, now + 0.001, task.thorough, silent),
                )
            case tasks.TimeRead() | tasks.TimeWrite():
                if self._is_dozing(agent):
                    agent.running[task] = now, DOZING, pool
                    return None
                return self._time(agent, pool, task, 0)
            case tasks.RoutineSpeedCheck():
                took, result = probes.glance(name, task, now)
            case tasks.FullSpeedCheck():
                took, result = probes.check_speed(name, task, now)
            case tasks.HostFio():
                took, result = probes.read(name, task, now)
            case tasks.VolumeFio():
                took, result = probes.volume(name, pool, task, now)
            case tasks.ReadMap():
                took, result = probes.read_map(name, pool)
            case tasks.FindRoutes():
                took, result = 0.01, probes.routes(name, task.addresses)
            case _:
                took, result = (5, None) if down else (0.05, self._listed(pool, task))
        return self._expect(agent, pool, task, now, took, lambda: result)

    def _listed(self, pool, task):
        return (
            self._api.peer_sample(pool, task.count) if isinstance(task, tasks.ListPeers) else list(self.nodes)
        )

    def _is_dozing(self, agent):
        """Routine pings and timings are most of the work, and are skipped while they can only find all well.

        They go on, at a random point of their interval, as soon as anything changes.
        """
        world, verdicts = self.world, agent.pools.verdicts()
        if self.now < self._changed_at + DOZES_AFTER or not verdicts:
            return False
        untroubled = not any(world.is_troubled(agent.name, host) for host in world.pool)
        return untroubled and all(
            not (each.degraded or each.waiting_for or each.plan.retimed or each.state.pool.storage.fault)
            for each in verdicts.values()
        )

    def _time(self, agent, pool, task, delay):
        took, result = self.probes.time(agent.name, task, self.now + delay)
        self._expect(agent, pool, task, self.now, delay + took, lambda: result)

    def _arm(self, agent, pool, task, started):
        if self._is_dozing(agent):
            agent.running[task] = started, DOZING, pool
            return
        if agent.running.get(task, (0, None))[1] is DOZING:
            started = self.now - self.random.uniform(0, task.seconds)
        end = started + task.seconds
        at, alarm = self.probes.alarm(agent.name, task, started, self.now) if task.pings else (end, None)
        if at < end:
            self._expect(agent, pool, task, started, at - self.now, lambda: alarm)
        else:
            self._expect(
                agent,
                pool,
                task,
                started,
                end - self.now + 0.005,
                lambda: self.probes.look(agent.name, task, end, False),
            )

    def _expect(self, agent, pool, task, started, delay, result):
        token = object()
        agent.running[task] = started, token, pool
        self.after(max(delay, 0), self._finish, agent, task, token, result)

    def _finish(self, agent, task, token, result):
        if self.agents.get(agent.name) is agent and agent.running.get(task, (0, None))[1] is token:
            agent.pools.finish(agent.running.pop(task)[2], task, result(), self.now)
            self._step(agent)


def _gist(verdict):
    """Enough to tell when the annotation may have changed, at a fraction of the cost of writing it."""
    node, pool = verdict.state.node, verdict.state.pool
    return (
        (
            node.identity.hypervisor,
            node.reassessed,
            node.link_speeds,
            node.link_events,
            pool.topology,
            pool.tier_state.phase,
        ),
        [host_speed[:2] for host_speed in pool.tier_state.speeds.values()],
        [(each.id, each.phase, each.tainted, each.others_traffic) for each in verdict.degradations],
        [condition[:3] for condition in verdict.conditions],
        (
            (pool.storage.slow_own_hosts, pool.storage.stalling_hosts, pool.storage.stalling_writes),
            pool.witnessed_incidents,
            pool.measured,
            pool.volume.measured_at,
            pool.slow_links,
            pool.tier_state.tier,
            verdict.tier,
        ),
        (verdict.remote_taint, verdict.degraded_taint, verdict.taint_withheld_reason, verdict.waiting_for),
    )
