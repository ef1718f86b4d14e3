from collections import Counter

import pytest

from probes.ceph import volume
from probes.results import ProbeError

OBJECTS = {"a": [0, 3], "b": [1], "idle": [2]}


def test_every_stretch_of_a_run_gives_each_host_its_share_of_the_tenants_groups():
    blocks = volume.offsets(OBJECTS, {"a": 1, "b": 3, "uncovered": 5}, 256)
    for first in range(0, 256, 64):
        assert Counter(offset >> 20 for offset in blocks[first : first + 64]) == {0: 8, 3: 8, 1: 48}
    assert {offset % (1 << 20) // volume.BLOCK for offset in blocks} == {0, 1, 2, 3}


def test_without_a_host_in_common_there_is_no_figure():
    with pytest.raises(ProbeError, match="no host leads both"):
        volume.offsets(OBJECTS, {"other": 1}, 8)
