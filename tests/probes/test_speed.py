"""What a transfer's timing shows of a link, and which NIC carried it."""

from types import SimpleNamespace

import pytest

from probes.ceph import speed
from probes.ceph.session import Answers
from probes.network import counters

M, KIB = 1e6, 1024


def answers(rate, bucket=0, pause=(0, 0), ours=True, size=speed.LONG):
    """Behind a token bucket. Answers that come during the pause are handed over when it ends."""
    sent = range(speed.PIECE, size + 1, speed.PIECE)
    times = [0.0003 + max((each - bucket) * 8 / rate, each * 8 / 20e9) for each in sent]
    start, length = pause
    held = [start + length if start < at < start + length else at for at in times]
    return Answers(speed.PIECE, held, length * ours)


@pytest.mark.parametrize("bucket", [0, 128 * KIB, 1024 * KIB])
@pytest.mark.parametrize("rate", [100 * M, 1000 * M, 2500 * M])
def test_with_a_free_cpu_both_bounds_are_the_links_speed_behind_any_bucket(rate, bucket):
    assert speed.bounds(answers(rate, bucket)) == pytest.approx((rate, rate), rel=0.05)


@pytest.mark.parametrize("bucket", [0, 128 * KIB, 1024 * KIB])
@pytest.mark.parametrize("rate", [100 * M, 1000 * M, 2500 * M])
def test_the_links_speed_is_within_the_bounds_however_long_we_wait_for_a_cpu(rate, bucket):
    whole = answers(rate, bucket).elapsed
    for start in range(10):
        for length in (0.1, 0.5, 1, 50):
            least, most = speed.bounds(answers(rate, bucket, (whole * start / 10, whole * length)))
            assert least <= rate * 1.01 and most >= rate * 0.95


def test_h1_a_slow_link_is_still_proven_slow_with_a_fifth_of_the_time_spent_waiting():
    assert speed.bounds(answers(100 * M, 128 * KIB, (0.05, 0.035))).most < 160 * M


def test_one_pause_that_is_not_ours_makes_a_link_neither_slow_nor_fast():
    assert speed.bounds(answers(2500 * M, pause=(0.005, 0.05), ours=False)).most > 2400 * M
    assert speed.bounds(answers(100 * M, pause=(0.09, 0.2), ours=False)).least < 100 * M


@pytest.mark.parametrize(
    ("rate", "waits", "transfers", "upload"),
    [(1000 * M, [0, 0], 2, True), (100 * M, [0], 1, False), (1000 * M, [0.2, 0.2, 0, 0.2, 0], 5, True)],
)
def test_a_check_repeats_only_a_direction_that_a_wait_for_a_cpu_left_unclear(rate, waits, transfers, upload):
    def transfer(kind, objects, piece):
        return answers(rate, pause=(0.001, waits.pop(0))) if len(objects) > 1 else Answers(piece, [0.0004], 0)

    found = speed.check(SimpleNamespace(transfer=transfer), "a", (), speed.Bounds(255 * M, 300 * M), list)
    assert (found.size, bool(found.upload)) == (transfers * speed.LONG, upload)
    assert found.slower.own == pytest.approx(rate, rel=0.05)


def test_a_short_check_sees_a_tenth_through_a_shapers_bucket_but_not_through_proxmoxs():
    def seeming(bucket, size=speed.SHORT):
        return speed.seeming_rate(answers(100 * M, bucket, size=size), 0.0002)

    assert seeming(128 * KIB) < 105 * M < 1000 * M < seeming(1024 * KIB)
    assert seeming(1024 * KIB, speed.LONG) == pytest.approx(100 * M)


@pytest.mark.parametrize(
    ("moved", "carriers", "others"),
    [
        ({"eth0": (12e6, 3e6), "eth1": (50e6, 1e3)}, ("eth0",), 9.4e6),
        ({"eth0": (2.1e6, 2.1e6), "eth1": (1e3, 50e6)}, ("eth0",), 0),
        # A bond may take in by one port and send by another.
        ({"eth0": (12e6, 0), "eth1": (0, 3e6)}, (), 9.4e6),
    ],
)
def test_h12_load_is_read_on_the_nic_that_carries_the_check(monkeypatch, moved, carriers, others):
    now = dict.fromkeys(moved, (0, 0))
    monkeypatch.setattr(counters, "_bytes", lambda nics: now[nics[0]])
    monkeypatch.setattr(counters, "time", SimpleNamespace(monotonic=iter([0, 1]).__next__))
    traffic = counters.Traffic(tuple(moved))
    now.update(moved)
    found = traffic.besides(2_000_000, 2_000_000)
    assert (found.nics, found.received) == (carriers, pytest.approx(others * 8))
