"""No workload is left with fewer Ready pods than it had, whatever the scene and whatever befalls `steer`."""

from collections import Counter

import pytest

from agent.controller.rescue import movable, rescue_holds, route, stages
from agent.kube import pod_requests
from lab.sandbox import LabError
from tests.controller import drawn
from tests.fake.bed import FakeBed, UnluckyBed

SCENES, BATCH = 500, 50


@pytest.mark.parametrize("first", range(0, SCENES, BATCH))
def test_no_workload_is_left_with_fewer_ready_pods(first):
    seen = Counter()
    for seed in range(first, first + BATCH):
        try:
            seen += drawn.play(UnluckyBed(seed), seed)
        except (AssertionError, LabError) as error:
            raise AssertionError(f"in the scene of seed {seed}: {error}") from error
    # Doing nothing would harm nobody either.
    assert seen["Rescued"] >= BATCH / 4 and seen["RescueFailed"] and seen["NotRescued"]


BREAKS = {
    "no look at claims": [(movable, "_check_claim", lambda *_: None)],
    "no dry run": [(pod_requests, "admitted", lambda _, manifest: manifest)],
    "no look at ConfigMaps and Secrets": [(pod_requests, "exists", lambda *_: True)],
    "no node closed": [(route, "to_close", lambda *_: ())],
    "no old room kept": [
        (rescue_holds, "keep_old_room", lambda *_: None),
        (stages, "unheld", lambda *_: None),
    ],
    "no way back": [(route, "fallback", lambda *_: None)],
}


@pytest.mark.parametrize("name", BREAKS)
def test_the_scenes_show_a_rescuer_that_is_broken(monkeypatch, name):
    for module, function, broken in BREAKS[name]:
        monkeypatch.setattr(module, function, broken)
    monkeypatch.setattr(drawn, "FAULTS", [drawn.target_is_cordoned, drawn.target_is_tainted])
    with pytest.raises((AssertionError, LabError)):
        for seed in range(200):
            drawn.play(FakeBed(seed), seed)
