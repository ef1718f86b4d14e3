import pytest

from agent.rules import storage
from agent.rules.deadlines import Deadlines
from agent.rules.inputs import Fleet
from agent.rules.state import Health, HealthPhase, OsdTopology, StorageHealth
from probes.results import Banner, Cause, Fault
from tests.rules.given import (
    burst,
    check,
    degradation,
    down,
    evidence,
    failure,
    good,
    path,
    read,
    readings,
    silence,
    slow_reads,
    storage_node,
    timings,
    twice,
)

LOST_MONITORS, NO_KEY = failure(cause=Cause.MONITORS_UNREACHABLE), failure(cause=Cause.AUTH_FAILED)
THE_OSD = "the OSD at 10.0.0.97:6800 on a"
REFUSED, MUTE = {"banner": Banner.REFUSED}, {"banner": Banner.SILENT}


def assess(*paths, old=None, health=None, own=(), **changes):
    given = evidence(*paths, **changes)
    return storage.assess(
        old or StorageHealth(),
        OsdTopology(own),
        health or Health(),
        readings(*paths, is_own=bool(own)),
        given,
        Deadlines(30),
    )


@pytest.mark.parametrize(
    ("of", "cause", "message"),
    [
        (down(), Cause.OSD_DOWN, "Ceph reports osd.97 on a down; see `ceph osd tree`"),
        (
            path(checks=(silence(),), restarting_at=9),
            Cause.OSD_DOWN,
            f"{THE_OSD} has stopped, and Ceph has no new address for it yet; wait for it",
        ),
        (
            path(checks=(burst(**REFUSED),)),
            Cause.OSD_DOWN,
            f"{THE_OSD} refuses connections though its host answers; restart it",
        ),
        (
            path(checks=(check(), check(**REFUSED))),
            Cause.OSD_DOWN,
            f"{THE_OSD} refuses connections though its host answers; restart it",
        ),
        (
            path(checks=(check(), *twice(**MUTE))),
            Cause.OSD_FROZEN,
            f"{THE_OSD} accepts connections and says nothing; restart it",
        ),
        (path(failed_checks=(failure(1), failure(2))), Cause.READ_FAILED, "ReadFailed at 2"),
        (path(failed_reads=(failure(1), failure(2))), Cause.READ_FAILED, "ReadFailed at 2"),
        (path(failed_reads=(NO_KEY,)), Cause.AUTH_FAILED, "AuthFailed at 20"),
        (
            good(uncovered=True),
            Cause.IMAGE_COVERAGE,
            "the probe image has no object on a; run `storage-proximity prepare` again",
        ),
    ],
)
def test_each_fault_has_its_cause_and_cure(of, cause, message):
    assert assess(of, old=StorageHealth(probes_known=True)) == StorageHealth(Fault(cause, message, 30))


@pytest.mark.parametrize(
    "of",
    [
        path(checks=(silence(),)),
        path(checks=(check(**REFUSED),)),
        path(checks=(burst(**REFUSED), burst(**REFUSED), check())),
        path(checks=(check(), burst(**MUTE))),
        path(checks=twice(loss=0.5, **MUTE)),
        path(failed_reads=(failure(),)),
    ],
)
def test_a_blip_or_a_bad_path_is_not_storages_fault(of):
    assert assess(of) == StorageHealth()


def test_the_fault_that_explains_the_others_comes_first():
    assert assess(down(), fault=NO_KEY).fault.cause is Cause.AUTH_FAILED
    assert assess(down(), fault=LOST_MONITORS).fault.cause is Cause.OSD_DOWN


def test_an_image_that_cannot_be_written_is_a_fault_though_reads_work():
    assert assess(good(), write_fault=NO_KEY).fault.cause is Cause.AUTH_FAILED


def test_a_timeout_is_storages_only_if_the_path_was_not_in_doubt():
    cut = Health((degradation(HealthPhase.SUSPECTED),))
    assert assess(path(), fault=LOST_MONITORS, health=Health(doubted_at=19)).fault
    assert not assess(path(), fault=LOST_MONITORS, health=Health(doubted_at=20)).fault
    assert assess(path(failed_reads=(NO_KEY,)), health=Health(doubted_at=20)).fault
    assert assess(fault=LOST_MONITORS).fault
    assert assess(path(), fault=LOST_MONITORS, health=cut).fault
    assert not assess(fault=LOST_MONITORS, health=cut).fault


@pytest.mark.parametrize(
    ("cause", "reads", "over"),
    [
        (Cause.OSD_DOWN, (), False),
        (Cause.OSD_DOWN, (read(19),), False),
        (Cause.OSD_DOWN, (read(1), read(2), read(20)), True),
        (Cause.OSD_DOWN, slow_reads(1), True),
        (Cause.OSD_SLOW, slow_reads(1), False),
        (Cause.OSD_SLOW, (read(),), True),
    ],
)
def test_a_fault_ends_with_a_later_read_that_works(cause, reads, over):
    old = StorageHealth(failure(19, cause))
    assert assess(good(reads=reads, fio_reads=reads), old=old) == (
        StorageHealth(probes_known=True) if over else old
    )


def test_probes_are_known_to_work_after_a_read_and_never_without_a_key():
    assert assess(good()).probes_known
    assert assess(path(), old=StorageHealth(probes_known=True)).probes_known
    assert assess(path(), old=StorageHealth(failure()), has_key=False) == StorageHealth()


@pytest.mark.parametrize(
    ("was", "paths", "slow"),
    [
        ((), [good(reads=slow_reads())], True),
        ((), [path()], False),
        (("a",), [path()], True),
        (("a",), [down()], True),
        (("a",), [], True),
        (("a",), [good()], False),
    ],
)
def test_a_node_reports_its_own_osds_slow_until_they_are_fast(was, paths, slow):
    assert assess(*paths, old=StorageHealth(slow_own_hosts=was), own=("a",)).slow_own_hosts == ("a",) * slow


@pytest.mark.parametrize(
    ("old", "told"),
    [
        (StorageHealth(stalling_hosts=("a",)), "OSD host a takes 45 ms for a cached 4k read"),
        (StorageHealth(slow_own_hosts=("a",)), "OSD host a is slow even for its own node's agent"),
    ],
)
def test_a_slow_osd_is_named_with_what_shows_it(old, told):
    fault = assess(good(reads=slow_reads(), timings=timings(0.001, 0.045)), old=old, own=("a",)).fault
    assert (fault.cause, fault.message) == (Cause.OSD_SLOW, f"{told}; see `ceph osd perf`")


def test_slow_writes_name_no_host_since_each_waits_for_several():
    fault = assess(good(), old=StorageHealth(stalling_writes=True), write_timings=timings(0.3)).fault
    assert (fault.cause, fault.message) == (Cause.OSD_SLOW, "A 4k write takes 300 ms; see `ceph osd perf`")


def test_live_agents_are_heard_and_the_end_of_each_slowness_is_noted():
    old = StorageHealth(self_reported_slow=("a", "b"), slow_until={"z": 1})
    peers = (
        storage_node("a", self_reported_slow=("a",), alive=False),
        storage_node("b", self_reported_slow=("b",)),
    )
    heard = storage.hear_own_agents(old, Fleet(peers), 30)
    assert heard == StorageHealth(self_reported_slow=("b",), slow_until={"z": 1, "a": 30})
    assert assess(path(), old=heard) == heard
