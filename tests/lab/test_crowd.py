"""Fifty real agents that start together, and then all see the storage VM move."""

import pytest

from lab.history import History
from lab.provider import Provider

pytestmark = pytest.mark.long

HYPERVISORS = {f"n{number:02}": ("pve1", "pve1", "pve2", "pve2", "pve3")[number % 5] for number in range(49)}


def test_fifty_agents_reach_the_tiers_that_each_would_alone():
    with Provider({"intervals": {"turn": "800ms"}}) as lab:
        lab.start({"storage": "pve1", **HYPERVISORS}, osds=["storage"])
        history = History(lab.kube)
        tiers = {"pve1": "local", "pve2": "network", "pve3": "remote"}
        before = {name: tiers[hypervisor] for name, hypervisor in HYPERVISORS.items()}
        lab.wait_tiers(before, timeout=400)
        marks = {name: len(history.of(name)) for name in HYPERVISORS}

        lab.move("storage", "pve2")
        tiers |= {"pve1": "network", "pve2": "local"}
        after = {name: tiers[hypervisor] for name, hypervisor in HYPERVISORS.items()}
        lab.wait_tiers(after, timeout=400)

        for name in HYPERVISORS:
            views = history.of(name)
            # Until the storage node has named its hypervisor, a node beside it can only know that it is fast.
            early = {"network"} if before[name] == "local" else set()
            assert {view.tier for view in views[: marks[name]]} <= {None, before[name], *early}, name
            assert {view.tier for view in views[marks[name] :]} <= {before[name], after[name]}, name
            assert not any("degraded" in view.taints for view in views), name
        history.close()
