import subprocess
import sys

import pytest
import yaml

from agent.cli.main import COMMANDS
from agent.cli.plan.command import command as plan
from lab.sandbox import ENV


def command(*args, **env):
    return subprocess.run(
        ["storage-proximity", *map(str, args)], capture_output=True, text=True, env=ENV | env
    )


@pytest.mark.parametrize("name", ["", *COMMANDS, "config check", *(f"plan {each}" for each in plan.commands)])
def test_help_has_an_example_and_fits_80_columns(name):
    done = command(*name.split(), "--help")
    assert done.returncode == 0 and "Example:" in done.stdout
    assert "..." not in done.stdout.partition("Commands:")[2]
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
        "import sys, agent.cli.main, agent.cli.run, agent.node.service\n"
        "from agent.config.identity import IdentityConfig\n"
        "IdentityConfig().build('lldp')\n"
        "print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "probes.hypervisors.lldp" in loaded
    unneeded = {
        "rich",
        "pyVmomi",
        "probes.hypervisors.proxmox",
        "probes.hypervisors.vsphere",
    }
    assert not loaded & unneeded


def price_script(tmp_path, own, *flags):
    (given := tmp_path / "own").write_bytes(own)
    return command("price-script", given, *flags)


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_a_price_script_is_wrapped_once_however_it_was_saved(tmp_path, start, newline):
    own = b"#!/bin/sh\necho '@STEER@ \"$(cat)'\n"
    wrapped = price_script(tmp_path, start + own.replace(b"\n", newline)).stdout
    assert wrapped == price_script(tmp_path, own).stdout == price_script(tmp_path, wrapped.encode()).stdout
    assert "steer=http://storage-proximity-steer.rook-ceph.svc\n" in wrapped


@pytest.mark.parametrize(
    ("own", "flags", "words"),
    [
        (b"IyEvYmluL2Jhc2g=", [], "not as base64"),
        (b"#!" + b"x" * 2**20, [], "too much"),
        (b"#!/bin/sh", ["--steer=steer; reboot"], "write it like http://"),
    ],
    ids=["base64", "large", "url"],
)
def test_what_cannot_be_wrapped_is_refused(tmp_path, own, flags, words):
    done = price_script(tmp_path, own, *flags)
    assert (done.returncode, done.stdout) == (2, "") and words in done.stderr


def test_e4_defaults_are_not_passed_off_as_a_clusters_config():
    done = command("config", "check")
    assert "these are the defaults" in done.stderr and yaml.safe_load(done.stdout)["recoveryDelay"] == "30s"


@pytest.mark.parametrize(
    "words", ["--config {} config check", "config --config={} check", "config check --config {}"]
)
def test_e5_a_global_flag_may_stand_anywhere(tmp_path, words):
    (config := tmp_path / "c.yaml").write_text("recoveryDelay: 7s")
    assert "recoveryDelay: 7s" in command(*words.format(config).split()).stdout


@pytest.mark.parametrize(
    ("words", "cure"),
    [
        ("stauts", "did you mean status?"),
        ("plan evacute x", "evacuate"),
        ("history w --since tomorrow", "write it like 24h"),
        ("explain deployment/x", "or pod/NAME"),
    ],
)
def test_a_mistake_gets_a_suggestion(words, cure):
    done = command(*words.split())
    assert done.returncode == 2 and cure in done.stderr
