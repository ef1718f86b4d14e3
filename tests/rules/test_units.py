import pytest

from agent.rules import units


@pytest.mark.parametrize(
    ("show", "cases"),
    [
        (
            units.rate,
            {
                None: "-",
                1.26e6: "1.3 Mbit/s",
                10.4e6: "10 Mbit/s",
                9999e6: "9999 Mbit/s",
                1e10: "10.0 Gbit/s",
            },
        ),
        (units.seconds, {None: "-", 0.000123: "0.12 ms", 0.0104: "10 ms", 1.5: "1500 ms"}),
        (units.percent, {None: "-", 0.12345: "12.3%", 1: "100%"}),
        (
            units.age,
            {-5: "0s", 119: "119s", 120: "2m", 7199: "119m", 7200: "2h", 172799: "47h", 172800: "2d"},
        ),
        (units.size, {2**30 - 1: "1023 MiB", 2**30: "1 GiB", 2**32 - 1: "3.9 GiB", 0: "0 MiB"}),
        (units.listed, {"a": "a", "abc": "a, b, c", "abcde": "a, b, c and 2 more"}),
    ],
)
def test_figures_read_as_people_write_them(show, cases):
    assert {value: show(value) for value in cases} == cases


def test_a_bound_never_reads_as_a_measurement():
    assert units.volume(9e8, None, 1e8, None) == "reads at 900 Mbit/s and writes at no more than 100 Mbit/s"
    measured = "reads at 900 Mbit/s and writes at 60 Mbit/s, with a 4k write taking 2 ms"
    assert units.volume(9e8, 6e7, None, 0.002) == measured
