import pytest

from lab.history import History


@pytest.fixture
def history(lab):
    recorded = History(lab.kube)
    yield recorded
    recorded.close()
