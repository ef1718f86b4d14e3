import fcntl

import pytest

from lab.cpus import kept_awake
from lab.history import History


@pytest.fixture
def history(lab):
    recorded = History(lab.kube)
    yield recorded
    recorded.close()


@pytest.fixture(scope="module", autouse=True)
def _share_of_the_machine(request, tmp_path_factory):
    """A file that is marked `alone` waits until the other worker has no lab."""
    with (tmp_path_factory.getbasetemp().parent / "labs.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX if request.node.get_closest_marker("alone") else fcntl.LOCK_SH)
        with kept_awake():
            yield
