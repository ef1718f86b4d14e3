import json
from pathlib import Path

import pytest

from probes.ceph import fio
from probes.child import Finished
from probes.network.counters import with_other_traffic
from probes.network.reach import scattered_loss
from probes.results import Cause, ProbeError

SAMPLES = Path(__file__).parent.parent / "samples"


def good_report():
    """Real reports of single jobs, put together under the names that we give our jobs."""
    latency, bandwidth = (
        json.loads((SAMPLES / f"fio-good-{kind}.stdout").read_text()) for kind in ("lat", "bw")
    )
    jobs = [latency["jobs"][0] | {"jobname": "latency"}, bandwidth["jobs"][0] | {"jobname": "throughput"}]
    return json.dumps({"jobs": jobs}, indent=2), jobs


@pytest.mark.parametrize(
    "before", ["", "note: both iodepth >= 1 and {synchronous} I/O engine are selected\n"]
)
def test_figures_are_found_whatever_text_precedes_the_json(before):
    text, (latency, bandwidth) = good_report()
    figures = fio.parse(Finished(0, before + text, ""))
    assert figures.rate == bandwidth["read"]["bw_bytes"] * 8
    assert figures.latency == latency["read"]["clat_ns"]["percentile"]["50.000000"] / 1e9


@pytest.mark.parametrize("stderr", sorted(SAMPLES.glob("fio-*.stderr")), ids=lambda path: path.stem)
@pytest.mark.parametrize("status", [0, 1])
def test_a_failed_run_gives_no_figures_however_plausible(stderr, status):
    with pytest.raises(ProbeError) as caught:
        fio.parse(Finished(status, stderr.with_suffix(".stdout").read_text(), stderr.read_text()))
    assert caught.value.cause is Cause.READ_FAILED
    assert stderr.read_text().splitlines()[0] in str(caught.value)


def test_fios_errors_stay_text():
    with pytest.raises(ProbeError, match=r"\\x1b\[2Jgone") as caught:
        fio.parse(Finished(1, "", "\x1b[2Jgone\nsecond line"))
    assert str(caught.value).isprintable()


def recording(rates):
    """Counter samples 20 ms apart, from payload rates in bit/s."""
    total, samples = 0, [(0.0, 0)]
    for number, rate in enumerate(rates, 1):
        total += rate / 8 * 0.02 / 0.95
        samples.append((number * 0.02, total))
    return samples


def test_other_traffic_is_added_but_capacity_is_not_counted_twice():
    # A full 1G link, of which fio won half for 0.2 s.
    assert with_other_traffic(470e6, 11_750_000, recording([940e6] * 50)) == pytest.approx(940e6)


def test_a_counter_that_jumps_does_not_inflate_the_figure():
    assert with_other_traffic(940e6, 11_750_000, recording([0] * 49 + [5 * 940e6])) == pytest.approx(940e6)


def test_one_gap_is_a_blip_and_many_are_loss():
    assert scattered_loss([1] * 10 + [None] * 60 + [1] * 10) == 0
    assert scattered_loss([1, 1, 1, 1, None] * 20) == pytest.approx(19 / 99)
