from agent.node.schedule.timings import TimingScheduler
from agent.rules.outputs import Plan
from probes.results import Timing
from tests.node.schedule.given import PACE, stepped, store
from tests.rules.given import failure, silence


class Timings:
    def __init__(self):
        self.store, self.now = store(*"ab"), 0
        self.scheduler = TimingScheduler(self.store, PACE)

    def run(self, count, gives=0.0004, **plan):
        """What is timed next, and when. Each ends at once."""
        done, given = [], Plan(timed=("a", "b"), **plan)
        while len(done) < count:
            batch = stepped(lambda batch: self.scheduler.step(given, True, batch), self.now)
            for task in batch.start:
                self.scheduler.finish(task, Timing(self.now, gives) if gives else failure(), self.now)
                done.append(f"{type(task).__name__[4]}{task.host}@{self.now:g}")
            self.now = self.now if batch.start else batch.deadline
        return " ".join(done)


def test_hosts_are_timed_in_turn_and_a_write_follows_each_read_if_allowed():
    assert Timings().run(3) == "Ra@0 Rb@5 Ra@10"
    assert Timings().run(4, times_writes=True) == "Ra@0 Wa@0 Rb@5 Wa@5"


def test_a_host_whose_latency_has_changed_is_timed_each_second_and_the_others_keep_their_turn():
    assert Timings().run(6, retimed=("b",)) == "Ra@0 Rb@1 Rb@2 Rb@3 Rb@4 Ra@5"


def test_failures_get_further_apart_since_each_means_connecting_anew():
    assert Timings().run(6, gives=None) == "Ra@0 Rb@5 Ra@20 Rb@55 Ra@115 Rb@175"


def test_only_a_timing_that_may_matter_is_news_and_a_bad_path_voids_them():
    timings = Timings()
    timings.run(16)
    timings.store.changed = False
    timings.run(2)
    assert not timings.store.changed
    timings.run(1, gives=0.045)
    assert timings.store.changed
    timings.store.note_check("a", silence())
    timings.run(2)
    assert [len(path.timings) for path in timings.store.paths.values()] == [0, 8]
