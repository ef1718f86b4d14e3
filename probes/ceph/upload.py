"""The speed towards OSDs, measured without writing."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from probes.ceph import client
from probes.ceph.access import Access
from probes.network import counters
from probes.results import Upload

DEADLINE = 30


@dataclass(frozen=True)
class Sent:
    upload: Upload
    size: int
    primary: int  # the OSD that leads the first object now, which may not be the one in the last map
    starved: bool
    load: float


def measure(
    access: Access, objects: Sequence[str], depth: int, seconds: float, nics: tuple[str, ...] = ()
) -> Sent:
    """Send one piece to the primary of each of `objects` in turn, for `seconds` at most."""
    cpus = counters.CpuLoad()
    with counters.Recorder(nics, sending=True) as recorder:
        found, error = client.call(access, "upload", DEADLINE, json.dumps([objects, depth, seconds]))
    if error:
        raise error
    size = found["sent"]
    own = size * 8 / found["seconds"]
    total = counters.with_other_traffic(own, size, recorder.samples)
    return Sent(Upload(own, total), size, found["primary"], cpus.saturated(), recorder.other_traffic(size))
