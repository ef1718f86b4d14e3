from dataclasses import replace

import pytest

from agent.node.schedule.evidence import EvidenceStore
from agent.node.schedule.tasks import MapResult
from agent.rules.deadlines import NEVER
from agent.rules.inputs import Evidence, OsdPod
from probes.ceph.osdmap import Osd, OsdMap
from probes.results import Banner, Cause, Endpoint, Fault, Hypervisor, HypervisorReport, ProbeError
from tests.node.schedule.given import extent, host, mapped, store
from tests.rules.given import NIC, RULES, burst, check, failure, osd, path, read, silence

REFUSAL = ProbeError(Cause.AUTH_FAILED, "no")
OTHER_PORT, ELSEWHERE = osd()._replace(port=6804), Endpoint("10.9.9.9", 6800)


def at(*endpoints):
    return host("a", *(Osd(number, True, (each,)) for number, each in enumerate(endpoints)))


def after(*checks, reads=()):
    kept = store("a")
    for each in reads:
        kept.note_read("a", each)
    for each in checks:
        kept.note_check("a", each)
    return kept.paths["a"]


def test_a_new_store_knows_nothing():
    kept = EvidenceStore("me", ("lldp",), False, RULES)
    unasked = HypervisorReport("lldp", None, problem="not asked yet")
    assert kept.evidence() == Evidence("me", (unasked,), has_key=False)
    assert (kept.changed, kept.addresses(), kept.running) == (True, frozenset(), frozenset())
    assert (kept.extents, kept.routes) == ({}, {})
    kept.note_hypervisor_report(heard := HypervisorReport("lldp", Hypervisor("pve1")))
    assert kept.evidence().hypervisor_reports == (heard,)


@pytest.mark.parametrize(
    "note",
    [
        lambda kept: kept.note_hypervisor_report(HypervisorReport("lldp", None)),
        lambda kept: kept.note_map(MapResult(OsdMap(None, REFUSAL), {}), 1, 2),
        lambda kept: kept.note_routes({}, 1),
        lambda kept: kept.note_read("a", read()),
    ],
)
def test_news_is_flagged(note):
    kept = store("a")
    kept.changed = False
    note(kept)
    assert kept.changed


def test_a_map_gives_paths():
    kept, up_but_out = store(), Osd(9, True, (ELSEWHERE,))
    kept.note_map(mapped(host(), host("b", extent=None, uncovered=True), up_but_out=(up_but_out,)), 1, 2)
    assert kept.evidence() == Evidence(
        "me", (), (path(), path("b", readable=False, uncovered=True)), mapped_at=1
    )
    assert (kept.extents, kept.running) == ({"a": extent("a")}, {97, 98})
    assert kept.addresses() == {"10.0.0.97", "10.0.0.98", "10.9.9.9"}


def test_the_monitors_silence_is_timed_from_its_own_beginning_and_not_from_the_start():
    kept, silence = store("a"), MapResult(OsdMap(None, ProbeError(Cause.MONITORS_UNREACHABLE, "no")), {})
    for started in (500, 510):
        kept.note_map(silence, started, started + 5)
    assert kept.evidence().monitors_silent_since == 500


def test_a_failure_to_read_the_map_or_the_image_keeps_what_is_known():
    kept = store("a")
    for failed in (MapResult(OsdMap(None, REFUSAL), {}), mapped(host(extent=None), error=REFUSAL)):
        kept.note_map(failed, 1, 2)
        assert kept.evidence() == Evidence(
            "me", (), (path(),), Fault(Cause.AUTH_FAILED, "no", 1), mapped_at=1
        )
    kept.note_map(mapped(host(extent=None)), 3, 4)
    assert (kept.fault, kept.paths["a"].readable) == (None, False)


def test_a_scratch_image_that_cannot_be_written_stops_no_read():
    kept = store()
    kept.note_map(mapped(host(), write_error=REFUSAL, cluster_network=True), 1, 2)
    found = kept.evidence()
    assert (found.fault, found.write_fault, found.cluster_network) == (
        None,
        Fault(Cause.AUTH_FAILED, "no", 1),
        True,
    )


def test_a_pool_without_osds_is_a_fault():
    kept = store("a")
    kept.note_map(mapped(), 1, 2)
    assert kept.fault == Fault(Cause.OSD_DOWN, "the pool has no OSD that it can use; see `ceph osd tree`", 1)
    kept.note_map(mapped(error=REFUSAL), 1, 2)
    assert kept.fault.cause is Cause.AUTH_FAILED


def test_a_path_goes_to_a_running_osd_by_an_address_that_has_a_route():
    kept, v6 = store(), Endpoint("fd00::1", 6800)
    hosts = host("a", Osd(1, False, (ELSEWHERE,)), Osd(2, True, (v6, osd())))
    ours = replace(NIC, local=True)
    kept.note_map(mapped(hosts, routes={osd().address: NIC, ELSEWHERE.address: ours}), 1, 2)
    assert kept.paths["a"] == path(osds=(1, 2), down=(1,), known=frozenset([v6, osd()]), address_is_ours=True)
    kept.note_routes({v6.address: NIC}, 3)
    assert kept.paths["a"].address == v6.address
    kept.note_routes({}, 3)
    assert (kept.paths["a"].link, kept.paths["a"].address_is_ours) == (None, False)


@pytest.mark.parametrize(
    ("now_is", "returned_at", "reads", "checks", "silent_since"),
    [
        (at(osd()), NEVER, 1, 1, 10),
        (at(osd(), ELSEWHERE), NEVER, 1, 1, 10),
        (at(OTHER_PORT), NEVER, 1, 0, None),
        (at(ELSEWHERE), 50, 0, 0, None),
        (host("a", Osd(0, False, (osd(),))), NEVER, 0, 0, None),
        (host("b"), 50, 0, 0, None),
    ],
)
def test_measurements_stay_only_while_their_address_does(now_is, returned_at, reads, checks, silent_since):
    kept = store(at(osd()))
    kept.note_read("a", read())
    kept.note_check("a", silence())
    kept.note_map(mapped(now_is), 49, 50)
    (found,) = kept.paths.values()
    assert (found.host, found.address) == (now_is.name, now_is.osds[0].endpoints[0].address)
    assert (found.returned_at, len(found.reads), len(found.checks), found.silent_since) == (
        returned_at,
        reads,
        checks,
        silent_since,
    )


@pytest.mark.parametrize(
    ("pods", "restarting"),
    [({97: OsdPod(False, "u", "2")}, False), ({97: OsdPod(False, "v", "1")}, True), ({}, True)],
)
def test_a_pod_that_goes_or_is_replaced_is_a_restart(pods, restarting):
    kept, before = store("a", "b"), dict.fromkeys((97, 5), OsdPod(False, "u", "1"))
    assert kept.note_pods(before, pods, 7) is restarting
    assert [each.restarting_at for each in kept.paths.values()] == [7 if restarting else NEVER, NEVER]


def test_results_for_a_host_or_an_address_that_has_gone_are_dropped():
    kept = store("a")
    kept.note_check("a", check(host="b"))
    kept.note_check("b", check(host="b"))
    kept.note_silence("b", 1)
    kept.note_speed_check("b", read())
    kept.note_read("b", read())
    assert kept.paths == {"a": path()}


def test_checks_note_when_each_trouble_began_and_ended():
    assert after(*map(check, range(5))) == path(checks=(check(2), check(3), check(4)))
    assert after(silence(1), silence(2)).silent_since == 1
    assert after(silence(1), check(2)).silent_since is None
    lost = burst(1, full_size=False), burst(2, full_size=False), silence(3)
    assert (after(*lost).full_size_lost_at, after(*lost, check()).full_size_lost_at) == (1, None)
    assert after(check(1, banner=Banner.REFUSED), silence(2)).restarting_at == 1
    assert after(check(0), check(1), check(2, busy=True), check(3), check(4)).calm_since == 3.5
    assert after(check(1, busy=True), check(2, busy=True)).calm_since == NEVER


def test_reads_made_during_loss_are_dropped_when_it_ends():
    lossy, reads = (burst(5, loss=0.5), burst(6, loss=0.5), silence(7)), (read(4), read(5))
    assert (after(*lossy, reads=reads).lossy_since, after(*lossy, reads=reads).reads) == (5, reads)
    healed = after(*lossy, burst(), reads=reads)
    assert (healed.lossy_since, healed.reads) == (None, (read(4),))


def test_the_last_reads_and_failures_are_kept_and_a_moved_object_is_read_no_more():
    assert after(reads=map(failure, range(3))).failed_reads == (failure(1), failure(2))
    assert after(reads=[failure(), *map(read, range(9))]) == path(
        reads=tuple(map(read, range(1, 9))), fio_reads=(read(7), read(8))
    )
    kept = store("a")
    kept.note_silence("a", 1)
    kept.note_silence("a", 2)
    kept.note_slow_glance("a", 5)
    kept.note_read("a", None)
    kept.note_read("a", None)
    assert (kept.extents, kept.paths["a"]) == ({}, path(readable=False, silent_since=1, slow_glance_at=5))
