import pytest

from agent.cli.shared import terminal

LONG = "a-worker-with-a-rather-long-name.dc1.example.com"
HEADERS = ("NODE", "TIER", "HEALTH", "THROUGHPUT")
ROWS = [["pve1"], ["w1", "local", "ok", "940 Mbit/s"], [LONG, "remote", "LowThroughput", "-"]]


@pytest.mark.parametrize("width", [24, 30, 45, 60, 80, 200])
def test_e5_no_name_is_split_and_nothing_else_overflows(width, monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", str(width))
    terminal.console.cache_clear()
    terminal.show(
        terminal.table(HEADERS, ROWS),
        terminal.fields([("StoragePathDegraded", f"It is {LONG} that is slow.")]),
    )
    terminal.console.cache_clear()
    shown = capsys.readouterr().out
    assert shown.count(LONG) == 2 and all(word in shown for word in ("940 Mbit/s", "LowThroughput", "pve1"))
    assert all(len(line) <= width or line.strip() == LONG for line in shown.splitlines())
