"""Seeded random histories, against what must hold at every step and what must hold in the end."""

from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from agent.kube import memory
from agent.kube.node import Node
from agent.policy.inputs import Effect, Evidence, Override
from probes.results import Banner, Cause, Fault
from tests.policy.world import RULES, World

PLACEMENT = {"s1": "a", "s2": "b", "w1": "a", "w2": "b", "w3": "c", "w4": "slow"}
QUICK = replace(RULES, recovery_delay=5)
nodes, hosts = st.sampled_from(list(PLACEMENT)), st.sampled_from(["s1", "s2"])
damage = st.sampled_from(
    [
        {"banner": Banner.NO_ANSWER},
        {"loss": 0.2},
        {"rtt": 0.01},
        {"rate": 2e8},
        {"rate": 2e8, "link_is_slow": False},
    ]
)
sickness = st.sampled_from(
    [
        {"banner": Banner.SILENT},
        {"banner": Banner.REFUSED},
        {"rate": 2e8, "latency": 0.06, "link_is_slow": False},
    ]
)

storage_events = st.one_of(
    st.tuples(st.just("sicken"), hosts, sickness),
    st.tuples(st.just("mark_down"), hosts),
    st.tuples(
        st.just("refuse"), st.sampled_from([Cause.AUTH_FAILED, Cause.POOL_FULL, Cause.MONITORS_UNREACHABLE])
    ),
    st.tuples(st.just("restart"), nodes),
    st.tuples(st.just("heal")),
)
any_events = st.one_of(
    storage_events,
    st.tuples(st.just("harm"), nodes, hosts, damage),
    st.tuples(st.just("migrate"), nodes, st.sampled_from(["a", "b", "c", "slow"])),
    st.tuples(st.just("cordon"), nodes),
)


def histories(events):
    return st.lists(st.tuples(events, st.integers(1, 12)), max_size=8)


class Scene(World):
    def __init__(self):
        super().__init__(QUICK, **PLACEMENT)
        self.run(8)
        for agent in self.agents.values():
            agent.history[:-1] = []

    def sicken(self, host, signs):
        for agent in self.agents.values():
            vars(agent.truth(host)).update(signs)

    def mark_down(self, host):
        self.down.add(host)

    def refuse(self, cause):
        for agent in self.agents.values():
            agent.fault = Fault(cause, "no; fix it", self.now)

    def harm(self, node, host, signs):
        vars(self[node].truth(host)).update(signs)

    def migrate(self, node, hypervisor):
        self[node].hypervisor = hypervisor

    def cordon(self, node):
        self[node].schedulable = False

    def heal(self):
        self.down.clear()
        for agent in self.agents.values():
            agent.truths, agent.fault, agent.schedulable = {}, None, True

    def restart(self, node):
        """Through the real annotation, and with every measurement forgotten."""
        agent = self[node]
        text = memory.remember(agent.verdict, Evidence(node), Override(), self.rules).text()
        raw = {
            "metadata": {"name": node, "resourceVersion": "1", "annotations": {"storage.node/evidence": text}}
        }
        agent.state, agent.paths, agent.seen = memory.recall(Node.of(raw), self.now), {}, {}

    def play(self, history):
        for (event, *arguments), seconds in history:
            getattr(self, event)(*arguments)
            self.run(seconds)
        return self

    def step(self, agent):
        before, had = agent.state, agent.history[-1][1] if agent.history else {}
        super().step(agent)
        state, taints, fleet = agent.state, agent.taints, agent.fleet
        assert ("remote" in taints) == (agent.tier == "remote")
        assert (agent.tier == "enabled") == (agent.name in self.hosts)
        if agent.tier == "local":
            assert state.near or state.placing
        if agent.tier == "remote":
            assert agent.reasons[1] not in ("LowThroughput", "HighLatency")
        if before.tier == "network" and agent.tier == "remote":
            assert before.placing or state.moved_at > before.moved_at
        if Effect.HARD in taints.values():
            assert agent.tier != "enabled" and any(peer.eligible for peer in fleet.peers)
        if "degraded" in taints and "degraded" not in had:
            assert any(state.trouble.id in peer.vouches and not peer.degraded for peer in fleet.peers)
            assert fleet.others_degraded + 1 <= len(self.agents) / 2


@settings(max_examples=60)
@given(histories(storage_events))
def test_storage_faults_and_restarts_change_no_tier_and_no_taint(history):
    assert Scene().play(history).run(10).steady()


@settings(max_examples=100)
@given(histories(any_events))
def test_the_safety_rules_hold_at_every_step_and_a_healed_cluster_converges(history):
    scene = Scene().play(history)
    scene.heal()
    scene.run(25)
    fresh = World(QUICK, **{name: agent.hypervisor for name, agent in scene.agents.items()}).run(10)
    for name, agent in scene.agents.items():
        assert agent.history[-1] == fresh[name].history[-1], name
