from pathlib import Path

import pytest

from probes.ceph.worker import maps

DUMP = (Path(__file__).parent.parent / "samples/osd-dump-one-down.json").read_bytes()


@pytest.mark.parametrize("score", [b"inf", b"-inf", b"nan", b"-nan"])
def test_a_score_that_is_not_finite_is_read_as_unknown(score):
    extra = b'"read_balance":{"score_acting": %s,"score_stable":%s},"note":"inf \\" nan",' % (score, score)
    pool = maps.parse(DUMP.replace(b'"pool_name"', extra + b'"pool_name"'))["pools"][0]
    assert (pool["read_balance"], pool["note"]) == ({"score_acting": None, "score_stable": None}, 'inf " nan')
    assert pool["pool_name"] == maps.parse(DUMP)["pools"][0]["pool_name"]
