import pytest

from agent.cli.doctor import checkup
from agent.config.schema import Config
from agent.kube.errors import ApiError
from tests.fake.server import FakeApi, FakeKube


@pytest.mark.parametrize(
    ("status", "level", "words"),
    [
        (403, "warning", "The namespace check needs a cluster administrator's context"),
        (500, "error", "The namespace check could not run: the server said 500"),
        (0, "error", "The namespace check could not run"),
    ],
)
def test_i4_only_a_refusal_is_put_down_to_permissions(monkeypatch, status, level, words):
    def failing(doctor):
        raise ApiError(status, f"the server said {status}")

    monkeypatch.setattr(checkup, "CHECKS", [("namespace", failing)])
    ((_, finding),) = checkup.examine(FakeApi(FakeKube()), Config(), "rook-ceph", [])
    assert finding.level == level and finding.message.startswith(words)
