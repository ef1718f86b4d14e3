"""An agent's writes to its own Node, against the API server in memory."""

import pytest

from agent.api import keys
from agent.api.checkpoint import Checkpoint
from agent.kube import node
from agent.kube.errors import ApiError
from agent.node.publisher import Desired, Publisher
from agent.rules.outputs import REMOTE, Condition, Status
from tests.fake.server import FakeApi, FakeKube

HEARTBEAT = 300
PATH = "/api/v1/nodes/worker"
THEIRS = {"key": "theirs", "effect": "NoExecute"}


class Agent:
    def __init__(self, dry_run=False):
        self.kube = FakeKube()
        self.api = FakeApi(self.kube)
        self.kube.add_node("worker", taints=[THEIRS])
        self.publisher = Publisher(self.api, self.node, HEARTBEAT, dry_run, self.kube.clock)

    def node(self):
        return node.Node.of(self.kube.get(PATH))

    def decide(self, tier, guest=""):
        far = tier == "remote"
        condition = (
            Condition(REMOTE, Status.TRUE, "SlowNetwork", "")
            if far
            else Condition(REMOTE, Status.FALSE, "FastNetwork", "")
        )
        evidence = Checkpoint(
            schema_version=1, time=self.kube.clock.now(), tier=tier, node="worker", guest=guest
        )
        taints = {keys.REMOTE: "NoSchedule" if far else None}
        self.publisher.submit(Desired({keys.TIER: tier}, taints, (condition,), evidence))
        self.publisher.step()

    def events(self):
        return [each["reason"] for each in self.kube.all("events")]


@pytest.fixture
def agent():
    return Agent()


def test_a_verdict_is_written_beside_what_others_own_and_each_change_has_one_event(agent):
    agent.decide("remote")
    found = agent.node()
    assert (found.tier, found.taints, found.ready) == ("remote", {keys.REMOTE: "NoSchedule"}, True)
    agent.decide("network")
    assert agent.node().raw_taints == (THEIRS,)
    assert agent.events() == ["SlowNetwork", "Tainted", "FastNetwork", "Untainted"]


def test_an_unchanged_verdict_is_written_only_at_each_heartbeat(agent):
    agent.decide("network")
    first, writes = agent.node().heartbeat, agent.publisher.writes
    for _ in range(2 * HEARTBEAT):
        agent.kube.clock.seconds += 1
        agent.decide("network")
    assert agent.publisher.writes == writes + 2
    assert (agent.node().heartbeat - first).total_seconds() == 2 * HEARTBEAT


def test_a_taint_that_another_writer_adds_meanwhile_is_kept(agent):
    late = {"key": "late", "effect": "NoSchedule"}

    def interfere(request):
        agent.api.after = lambda request: None
        agent.kube.merge(PATH, {"spec": {"taints": [THEIRS, late]}})

    agent.api.after = interfere
    agent.decide("remote")
    assert [each["key"] for each in agent.node().raw_taints] == ["theirs", "late", keys.REMOTE]


def test_labels_that_another_tool_wipes_come_back_without_an_event(agent):
    agent.decide("remote")
    agent.kube.merge(PATH, {"metadata": {"labels": {keys.TIER: None}}})
    agent.publisher.step()
    assert (agent.node().labels[keys.TIER], agent.events()) == ("remote", ["SlowNetwork", "Tainted"])


def test_a_write_that_fails_halfway_is_finished_later_and_announced_once(agent):
    def refuse_status(request):
        if "/status" in request:
            raise ApiError(503, "try again")

    agent.api.before = refuse_status
    agent.decide("remote")
    assert (agent.publisher.errors, agent.events(), agent.node().conditions) == (1, ["Tainted"], {})
    agent.api.before = lambda request: None
    agent.publisher.step()
    assert (agent.events(), agent.node().conditions[REMOTE].reason) == (
        ["Tainted", "SlowNetwork"],
        "SlowNetwork",
    )


def test_a_dry_run_writes_nothing():
    agent = Agent(dry_run=True)
    agent.decide("remote")
    assert agent.api.requests == []


def test_l10_the_vms_id_is_written_at_once_and_outlasts_a_restart():
    agent = Agent()
    for tier, guest, written in (
        ("local", "", ""),
        ("local", "proxmox:7", "proxmox:7"),
        ("remote", "", "proxmox:7"),
    ):
        agent.decide(tier, guest)
        assert (agent.node().tier, agent.node().guest) == (tier, written)
