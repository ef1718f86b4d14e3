"""A node whose CPUs other pods keep full, under the cgroup weights that a kubelet would set."""

import os
from contextlib import contextmanager

import psutil
import pytest
import yaml

from lab.cpus import full_node
from lab.network import SHAPER, SLOW
from lab.provider import CHART, Provider
from tests.lab.helpers import BRISK

pytestmark = [pytest.mark.alone, pytest.mark.long]


@pytest.fixture(scope="module")
def lab():
    with Provider(BRISK) as lab:
        lab.start({"s1": "pve1"}, osds=["s1"])
        yield lab


@contextmanager
def on_the_other_cores(*processes):
    """In a cluster, Ceph and the API server are not on the node that is full."""
    cores = os.sched_getaffinity(0)

    def allow(allowed):
        for process in processes:
            for thread in psutil.Process(process.popen.pid).threads():
                os.sched_setaffinity(thread.id, allowed)

    allow(cores - {max(cores)})
    try:
        yield
    finally:
        allow(cores)


def test_h1_with_the_charts_cpu_request_a_full_node_gets_its_tier_and_follows_a_move(lab, history):
    request = yaml.safe_load((CHART / "values.yaml").read_text())["agent"]["resources"]["requests"]["cpu"]
    lab.hypervisors["pve3"].set_rate(SLOW, SHAPER)
    lab.add_machine("busy", "pve3")
    lab.kube.add_node("busy")
    with on_the_other_cores(lab.ceph.osds[0]), full_node(lab.box, int(request.removesuffix("m"))) as admit:
        admit(lab.start_agent("busy"))
        lab.wait("busy", lambda view: view.tier == "remote" and view.taints, 120)
        lab.move("busy", "pve2")
        lab.wait("busy", lambda view: view.tier == "network", 120)
        lab.wait_heartbeats("busy", 5)
        lab.agents.pop("busy").kill()
    tiers = [view.tier for view in history.of("busy") if view.tier]
    assert tiers == sorted(tiers, reverse=True)
    assert not any("degraded" in view.taints for view in history.of("busy"))
