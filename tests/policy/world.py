"""A model of a small provider: agents' policy, and probes that answer its plans from a made-up truth."""

import math
from dataclasses import dataclass, field, replace

from agent.config.schema import Config
from agent.policy.decide import decide
from agent.policy.inputs import Effect, Evidence, Fleet, Incident, Override, Path, Peer
from agent.policy.outputs import State
from probes.results import Banner, Bound, Check, Endpoint, Hypervisor, Link, Read, Sighting

RULES = replace(Config().rules(), effect=Effect.HARD)
FAST, SLOW = 9e9, 0.94e9


@dataclass
class Truth:
    """What one node would measure on its way to one host, where that differs from its links."""

    rate: float | None = None
    rtt: float = 0.0002
    loss: float = 0.0
    banner: Banner = Banner.ANSWERED
    full_size: bool = True
    busy: bool = False
    starved: bool = False
    latency: float = 0.0004
    other_traffic: float = 0.0
    link_is_slow: bool = True  # whether large pings see `rate` too


@dataclass
class Agent:
    name: str
    hypervisor: str | None
    heard: bool = True
    running: bool = True
    schedulable: bool = True
    link_speed: int | None = None
    fault: object = None
    has_key: bool = True
    override: Override = field(default_factory=Override)
    state: State = field(default_factory=State)
    verdict: object = None
    truths: dict = field(default_factory=dict)
    paths: dict = field(default_factory=dict)
    seen: dict = field(default_factory=dict)
    history: list = field(default_factory=list)

    @property
    def tier(self):
        return self.verdict.tier

    @property
    def taints(self):
        both = {"remote": self.verdict.remote_taint, "degraded": self.verdict.degraded_taint}
        return {key: effect for key, effect in both.items() if effect is not Effect.NONE}

    @property
    def reasons(self):
        return tuple(condition.reason for condition in self.verdict.conditions)

    def truth(self, host="s1"):
        return self.truths.setdefault(host, Truth())

    def peer(self):
        state = self.state
        return Peer(
            self.name, self.tier, state.identity.hypervisor, state.own, state.slow_own, state.vouches,
            self.verdict.degraded, schedulable=self.schedulable,
        )  # fmt: skip


class World:
    """Hypervisors named slow* are behind a 1G link. Nodes named s* run OSDs."""

    def __init__(self, rules=RULES, **placement):
        placement = placement or {"s1": "a", "near": "a", "fast": "b", "far": "slow"}
        self.rules, self.now = rules, 1000.0
        self.agents = {name: Agent(name, hypervisor) for name, hypervisor in placement.items()}
        self.hosts = [name for name in placement if name.startswith("s")]
        self.down = set()

    def __getitem__(self, name):
        return self.agents[name]

    def run(self, seconds):
        for _ in range(seconds):
            for agent in self.agents.values():
                if agent.running:
                    self.step(agent)
            self.now += 1
        return self

    def step(self, agent):
        self.now += 0.001
        for host in self.hosts:
            agent.paths[host] = self._probe(agent, host)
        here = Hypervisor(agent.hypervisor) if agent.hypervisor and agent.heard else None
        evidence = Evidence(
            agent.name, (Sighting("lldp", here),), tuple(agent.paths.values()), agent.fault, agent.has_key
        )
        self.now += 0.001
        agent.fleet = self._fleet(agent)
        agent.verdict = decide(agent.state, evidence, agent.fleet, agent.override, self.rules, self.now)
        agent.state = agent.verdict.state
        agent.history.append((agent.tier, agent.taints, agent.reasons))

    def _fleet(self, agent):
        others = [other for other in self.agents.values() if other is not agent and other.verdict]
        troubles = [other.state.trouble for other in others if other.verdict.degraded]
        incidents = tuple(
            Incident(t.id, t.symptom, t.host, t.endpoint, agent.seen.setdefault(t.id, self.now))
            for t in troubles
            if not t.confirmed
        )
        return Fleet(tuple(other.peer() for other in others), incidents, len(troubles), len(self.agents))

    def rate(self, agent, host):
        ends = {agent.hypervisor or agent.name, self.agents[host].hypervisor or host}
        return agent.truth(host).rate or (
            SLOW if len(ends) > 1 and any(e.startswith("slow") for e in ends) else FAST
        )

    def _probe(self, agent, host):
        now, truth, rate = self.now, agent.truth(host), self.rate(agent, host)
        link = Link("eth0", 1500, agent.link_speed, local=False)
        if host in self.down:
            return Path(host, host, own=host == agent.name, up=False, down=(0,), link=link)
        old = agent.paths.get(host)
        path = (
            replace(old, link=link) if old and old.up else Path(host, host, own=host == agent.name, link=link)
        )
        cut = truth.banner is Banner.NO_ANSWER
        check = Check(
            now, now, Endpoint(host, 6800), truth.banner, None if cut else truth.rtt,
            None if cut else truth.loss, None if cut else truth.full_size, truth.busy, thorough=True,
        )  # fmt: skip
        lost_at = None if truth.full_size else path.full_size_lost_at or now
        path = replace(path, checks=(*path.checks, check)[-3:], full_size_lost_at=lost_at)
        if agent.verdict is None:
            return path
        plan = agent.verdict.plan
        bound = rate if truth.link_is_slow and not (truth.busy or cut or path.own) else math.inf
        limit = self.rules.min_throughput * 0.8
        tripped = host in plan.judged and (bound < limit) != (
            path.bound is not None and path.bound.rate < limit
        )
        if host in plan.trains or tripped:
            path = replace(path, bound=Bound(now, bound))
        wanted = host in plan.reads and plan.reads[host].after <= now
        routine = int(now) % 120 == 0 and agent.has_key and not agent.fault
        if (wanted or routine) and truth.banner is Banner.ANSWERED and truth.full_size:
            read = Read(now + 0.0005, rate, rate + truth.other_traffic, truth.latency, truth.starved)
            path = replace(path, reads=(*path.reads, read)[-4:], failed_reads=())
        return path

    def settle(self):
        self.run(60)
        for agent in self.agents.values():
            agent.history[:-1] = []
        return self

    def steady(self, *names):
        """Whether these nodes' tiers and taints have not changed since `settle`."""
        agents = [self[name] for name in names or self.agents]
        return all(entry[:2] == agent.history[0][:2] for agent in agents for entry in agent.history)
