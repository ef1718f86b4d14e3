from types import SimpleNamespace

import pytest

from agent.node.schedule.identity import IdentityScheduler
from probes.results import Hypervisor, HypervisorReport
from tests.node.schedule.given import Dice

SILENCE = HypervisorReport("x", None, problem="why")


def asking(remote=False):
    return IdentityScheduler("x", SimpleNamespace(period=10, max_period=100, remote=remote), Dice())


def says(name):
    return HypervisorReport("x", Hypervisor(name))


def test_a_source_that_fails_is_asked_less_and_less_often():
    scheduler, gaps = asking(), []
    assert scheduler.due() < 0
    for answer in (says("a"), *[SILENCE] * 5, says("a")):
        assert scheduler.finish(answer, 0, 1) == answer
        gaps.append(scheduler.due() - 1)
    assert gaps == pytest.approx([9, 9, 18, 36, 72, 90, 9])


def test_a_sighting_says_when_the_answer_last_changed():
    scheduler = asking()
    answers = says("a"), says("a.lan"), SILENCE, says("b"), says("b")
    assert [scheduler.finish(each, 0, now).changed_at for now, each in enumerate(answers)] == [
        None,
        None,
        None,
        3,
        3,
    ]


def test_a_link_event_brings_four_more_looks():
    scheduler, times = asking(), []
    scheduler.finish(SILENCE, 0, 0)
    scheduler.prompt(1)
    scheduler.prompt(2)
    for _ in range(5):
        times.append(now := scheduler.due())
        scheduler.finish(says("a"), now, now)
    assert times == pytest.approx([2.1, 2.5, 3.5, 8, 17])


@pytest.mark.parametrize(
    ("answer", "at", "heeded"), [(says("a"), 120, False), (says("a"), 121, True), (SILENCE, 121, False)]
)
def test_a_remote_source_is_spared_a_flapping_link(answer, at, heeded):
    scheduler = asking(remote=True)
    scheduler.prompt(100)
    assert scheduler.due() < 0
    scheduler.finish(answer, 119, 119)
    scheduler.prompt(at)
    assert scheduler.due() == (at + 0.1 if heeded else 128)
