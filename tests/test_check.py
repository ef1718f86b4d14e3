"""`make check` must pass on a machine without the lab's programs."""

import re

from lab.install import REPO

RUNS_HELM = re.compile(r"""["']helm["']|\b(?:helm|render|rendered|chart_config)\(""")


def test_i1_make_check_leaves_out_every_test_that_runs_helm():
    listed = re.search(r"^NEEDS_TOOLS := (.*?)\n\n", (REPO / "Makefile").read_text(), re.S | re.M)[1]
    left_out = tuple(listed.replace("\\", " ").split())
    files = [path for path in (REPO / "tests").rglob("test_*.py") if path.name != "test_check.py"]
    with_helm = [str(path.relative_to(REPO)) for path in files if RUNS_HELM.search(path.read_text())]
    assert "tests/chart/test_chart.py" in with_helm
    assert [name for name in with_helm if not name.startswith(left_out)] == []
