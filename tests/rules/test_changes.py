from dataclasses import replace

import pytest

from agent.rules import changes
from agent.rules.deadlines import Deadlines
from agent.rules.inputs import Override
from agent.rules.state import NodeState
from agent.rules.state import TierCause as Cause
from probes.results import Hypervisor, HypervisorReport
from tests.rules.given import NIC, RULES, evidence, path


def follow(old, on=None, speed=None, request=""):
    hypervisor_report = HypervisorReport("lldp", on and Hypervisor(on))
    given = evidence(
        path(link=replace(NIC, speed=speed)), path("b", link=None), hypervisor_reports=(hypervisor_report,)
    )
    return changes.follow(old, given, Override(reassess=request), RULES, Deadlines(1000))


@pytest.mark.parametrize(
    ("last", "now", "kept", "moved"),
    [(None, "a", "a", False), ("a", None, "a", False), ("a", "a.lan", "a.lan", False), ("a", "b", "b", True)],
)
def test_only_a_different_name_is_a_move(last, now, kept, moved):
    state, causes = follow(NodeState(last_hypervisor=last and Hypervisor(last)), on=now)
    assert (state.last_hypervisor.name, causes) == (kept, [Cause.NODE_MOVED] * moved)
    assert state.identity.hypervisor == (now and Hypervisor(now))


@pytest.mark.parametrize(
    ("last", "now", "changed"), [(None, 100, False), (100, 100, False), (100, None, False), (100, 10, True)]
)
def test_a_link_has_changed_when_it_reports_another_speed(last, now, changed):
    state, causes = follow(NodeState(link_speeds={"eth0": last} if last else {}), speed=now)
    assert (state.link_speeds, causes) == ({"eth0": now or last}, [Cause.LINK_CHANGED] * changed)


@pytest.mark.parametrize(
    ("request_id", "kept", "new"), [("", "1", False), ("1", "1", False), ("2", "2", True)]
)
def test_a_request_to_reassess_is_acted_on_once(request_id, kept, new):
    state, causes = follow(NodeState(reassessed="1"), request=request_id)
    assert (state.reassessed, causes) == (kept, [Cause.REASSESSED] * new)
