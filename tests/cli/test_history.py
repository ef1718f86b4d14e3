import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from agent.api import keys
from agent.api.history import History
from agent.api.record import Record
from agent.api.stays import Stay, Stays
from agent.cli.history import timeline, totals, visits
from agent.cli.history.causes import Past
from agent.controller.stays import MAX_SIZE, followed
from agent.node.history import extended
from tests.controller.given import node

START = datetime(2026, 3, 1, tzinfo=UTC)
CUT = {"id": "1", "reason": "Unreachable", "host": "s", "address": "a", "port": 1, "message": ""}


def at(minutes):
    return START + timedelta(minutes=minutes)


class Diary:
    """A node whose heartbeats go on between these writes, unless it is `silent`."""

    def __init__(self, name="w"):
        self.node = node(name)

    def write(self, minutes, tier="local", on="pve1", reads=None, silent=False, **more):
        volume = {"readBitsPerSecond": reads * 1e6} if reads else None
        facts = {"tier": tier, "hypervisor": {"name": on}, "volume": volume, **more}
        saved = Record.model_validate({"schemaVersion": 1, "time": at(minutes), **facts})
        text = extended(self.node, saved, at(minutes), 900 if silent else 1e9).text()
        self.node = replace(
            self.node, record=saved, annotations={**self.node.annotations, keys.HISTORY: text}
        )
        return text

    def told(self, since=-1):
        past = Past([self.node])
        return [
            ((m.at - START) // timedelta(minutes=1), m.message)
            for m in timeline.lines_of(past, [visits.of_node(past, self.node, ())], at(since), at(10**6))
        ]


def test_moves_tiers_faults_figures_and_gaps():
    diary = Diary()
    diary.write(0)
    diary.write(1, reads=900)
    diary.write(60, degraded=CUT, reads=900)
    diary.write(62, reads=880)
    diary.write(120, "remote", "pve3", reads=96)
    diary.write(300, "remote", "pve3", reads=50)
    diary.write(400, "remote", "pve3", silent=True)
    assert diary.told() == [
        (0, "On hypervisor pve1. On the same hypervisor as storage (local). A volume reads at 900 Mbit/s."),
        (60, "Fault: Unreachable. A volume reads at 900 Mbit/s."),
        (62, "Over: Unreachable. A volume reads at 880 Mbit/s."),
        (
            120,
            f"Moved from pve1 to pve3. {timeline.TIERS['remote']}. A volume reads at 96 Mbit/s.",
        ),
        (300, "A volume reads at 50 Mbit/s."),
        (300, "The node stops reporting."),
        (
            400,
            "The node reports again. On hypervisor pve3. Far from storage, behind a slow network (remote).",
        ),
    ]
    assert (
        diary.told(since=130)[0][0] == 130 and "On hypervisor pve3. Far from" in diary.told(since=130)[0][1]
    )


def test_the_tier_that_a_pause_held_does_not_return_when_it_ends():
    diary = Diary()
    diary.write(0, unpaused={"tier": "remote", "hypervisor": {"name": "pve3"}})
    diary.write(60, on="pve3", placing="left")
    diary.write(61, "remote", "pve3")
    assert diary.told()[1:] == [(61, "No longer paused.")]


def test_a_steady_node_writes_the_same_text_for_months():
    diary = Diary()
    assert len({diary.write(day * 1440, reads=900 + day) for day in range(90)}) == 1


def test_a_week_of_flapping_stays_small_and_keeps_what_came_before():
    diary = Diary()
    diary.write(0)
    diary.write(600, "remote", "pve3")
    diary.write(1200)
    sizes = [len(diary.write(1440 + 10 * n, degraded=CUT if n % 2 else None)) for n in range(1008)]
    assert max(sizes) < 10240
    entries = History.of(diary.node.name, diary.node.annotations).pools["default"]
    assert entries[0].at == START and sum(each.merged + 1 for each in entries) == 1010
    assert "remote" in diary.told()[0][1] + diary.told()[1][1]
    past = Past([diary.node])
    summary = totals.summary_of(past, [visits.of_node(past, diary.node, ())], START, at(1440 + 10080))
    assert (summary.far_seconds, summary.near_seconds) == (60 * (600 + 5040), 60 * (840 + 5040))
    assert entries[-1].merged == 0, "the latest changes are exact"


def test_entries_expire_but_for_the_one_that_stood_a_month_ago():
    diary = Diary()
    for day, tier in ((0, "local"), (1, "remote"), (40, "network")):
        diary.write(day * 1440, tier)
    assert [each.tier for each in History.of(diary.node.name, diary.node.annotations).pools["default"]] == [
        "remote",
        "network",
    ]


@pytest.mark.parametrize(
    "text", ["", "[]", "{", '{"schemaVersion":2,"node":"w"}', Diary("copied").write(0, "remote")]
)
def test_a_history_that_is_unreadable_or_anothers_begins_afresh(text):
    diary = Diary()
    diary.node = replace(diary.node, annotations={keys.HISTORY: text})
    diary.write(5)
    assert [minutes for minutes, _ in diary.told()] == [5]


def test_the_stored_formats_open_whole():
    stored = json.loads((Path(__file__).parents[1] / "samples/history-v1.json").read_text())
    for key, model in ((keys.HISTORY, History), (keys.STAYS, Stays)):
        assert json.loads(model.parse(json.dumps(stored[key])).text()) == stored[key]


def stay(uid, since, name="t/db-0", **more):
    return Stay(pod=name, uid=uid, since=at(since), **more)


def test_stays_begin_end_and_are_bounded():
    first = followed((), [stay("1", 0)], {"1"}, at(5))
    assert followed(first, [], {"1"}, at(6)) == first
    assert followed(first, [], set(), at(7)) == (stay("1", 0, until=at(7)),)
    crowd = [stay(str(n), 9, f"busy/job-{n}") for n in range(2, 1200)]
    full = followed(first, crowd, {each.uid for each in crowd}, at(9))
    assert len(Stays(schema_version=1, node="w", stays=full).text()) < MAX_SIZE + 100
    assert full[0] == stay("1", 0, until=at(9)), "one tenant's crowd costs no other its past"


def test_a_pod_that_is_restarted_all_month_loses_detail_and_no_days():
    restarts = [stay(str(n), 30 * n, until=at(30 * n + 29)) for n in range(1400)]
    kept = followed(restarts, [stay("last", 42000)], {"last"}, at(42000))
    assert (kept[0].since, sum(each.restarts + 1 for each in kept)) == (START, 1401) and len(kept) < 1000


@pytest.mark.parametrize(
    ("old", "new"), [({}, {}), ({"name": "t/db-x", "owner": "rs"}, {"name": "t/db-y", "owner": "rs"})]
)
def test_a_pods_history_follows_it_from_the_node_that_it_left(old, new):
    left, here = Diary("left"), Diary("here")
    left.write(0)
    left.write(100, "remote", "pve3")
    left.write(500, "network", "pve2")
    here.write(0, "remote", "pve3")
    here.write(50)
    kept = stay("1", 10, until=at(111), **old), stay("9", 10, "u/other", until=at(111), owner="theirs")
    text = Stays(schema_version=1, node="left", stays=kept).text()
    nodes = [replace(left.node, annotations={**left.node.annotations, keys.STAYS: text}), here.node]
    present = stay("2", 111, **new)
    chosen = visits.of_pod(visits.of_stays(nodes, [(here.node, present)]), *present.pod.split("/"))
    moments = timeline.lines_of(Past(nodes), chosen, at(0), at(1000))
    assert [(each.node, each.entry and each.entry.tier) for each in moments] == [
        ("left", None), ("left", "local"), ("left", "remote"), ("left", None),
        ("here", None), ("here", "local"),
    ]  # fmt: skip
