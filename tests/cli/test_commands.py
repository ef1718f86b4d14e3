import subprocess
import sys

import pytest

from agent.cli.main import COMMANDS
from lab.sandbox import ENV


def command(*args, **env):
    return subprocess.run(
        ["storage-proximity", *map(str, args)], capture_output=True, text=True, env=ENV | env
    )


@pytest.mark.parametrize("name", ["", *COMMANDS, "config check"])
def test_help_has_an_example_and_fits_80_columns(name):
    done = command(*name.split(), "--help")
    assert done.returncode == 0 and "Example:" in done.stdout
    assert max(map(len, done.stdout.splitlines())) <= 80


@pytest.mark.parametrize("args", [["probe"], ["run", "--node-name=n"], ["prepare"], ["config", "check"]])
def test_a_bad_config_is_one_line_and_exit_2(tmp_path, args):
    (config := tmp_path / "c.yaml").write_text("thresholds:\n  maxLatency: 2\n")
    done = command(*args, "--config", config)
    assert (done.returncode, done.stdout) == (2, "")
    cure = "write it like 500us, 2ms, 30s or 1h30m"
    assert done.stderr == f"error: {config}:2: thresholds.maxLatency: 2 has no unit; {cure}\n"


def test_a_malformed_kubeconfig_is_not_quoted(tmp_path):
    (kubeconfig := tmp_path / "k").write_text("users: [{token: hunter2\n")
    done = command("status", KUBECONFIG=str(kubeconfig))
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1
    assert "KUBECONFIG" in done.stderr and "hunter2" not in done.stderr


def test_a_crash_shows_no_secret():
    key = "AQAAAAAAAAAAABAAAAAAAAAAAAAAAAAAAAAAAA=="
    script = f"import agent.cli.main as m; m.cli = lambda **_: int({key!r}); m.main()"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "ValueError" in done.stderr and key not in done.stderr


def test_the_agent_loads_nothing_that_it_does_not_need():
    script = (
        "import sys, agent.cli.main, agent.cli.run, agent.daemon.service\n"
        "from agent.config.schema import Identity\n"
        "agent.daemon.identity.build('lldp', Identity())\n"
        "print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "probes.identity.lldp" in loaded
    unneeded = {
        "rich",
        "pyVmomi",
        "probes.identity.proxmox",
        "probes.identity.vsphere",
    }
    assert not loaded & unneeded
