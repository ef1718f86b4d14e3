import json
import os
import re
import signal
import sys
import textwrap
from contextlib import ExitStack, contextmanager

from lab.install import REPO
from lab.sandbox import wait_for

# The same rules on a faster clock. The ping interval stays, since the blip rule is about real seconds.
BRISK = {
    "recoveryDelay": "1s",
    "probes": {"budget": "6GiB/h"},
    "intervals": {
        "check": "2s",
        "speed": "8s",
        "latency": "1s",
        "map": "8s",
        "heartbeat": "2s",
        "turn": "400ms",
    },
}


def probe(lab, name, *flags, settings=None, program="storage-proximity", **options):
    config = lab.config(f"probe-{name}", settings)
    return lab.machines[name].attempt(program, "probe", "--config", config, *flags, **options)


def probe_json(lab, name, *flags, **options):
    done = probe(lab, name, "-o", "json", *flags, **options)
    assert "Traceback" not in done.stderr, done.stderr
    document = json.loads(done.stdout)
    document["reasons"] = {condition["type"]: condition["reason"] for condition in document["conditions"]}
    return done.returncode, document


def proximity(lab, *args, env=None):
    """Run a command as `kubectl proximity`."""
    return lab.kube.core.attempt("kubectl", "proximity", *args, env=lab.kube.env | (env or {}))


def answer(lab, *args):
    """A command's JSON."""
    done = proximity(lab, *args, "-o", "json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def guide(page, heading):
    """The scripts under a heading of the manual."""
    path = REPO / ("README.md" if page == "README" else f"docs/{page}.md")
    section = path.read_text().partition(f"# {heading}\n")[2].partition("\n#")[0]
    return [textwrap.dedent(each) for each in re.findall(r"```sh\n(.*?)```", section, re.S)]


def doctor(lab, *flags):
    done = proximity(lab, "doctor", "-o", "json", *flags)
    assert done.stdout, done.stderr
    findings = json.loads(done.stdout)["findings"]
    assert done.returncode == bool(problems(findings))
    assert all(bool(finding["cure"]) == (finding["level"] != "ok") for finding in findings)
    return findings


def problems(findings):
    return [finding for finding in findings if finding["level"] == "error"]


def paste(lab, script, on=None, **variables):
    """Run a cure or a guide's steps as an administrator would, in the project's directory."""
    env = lab.ceph.env | lab.kube.env | variables
    env["PATH"] = f"{lab.ceph.bin}:{env['PATH']}"
    return (on or lab.kube.core).run("env", "-C", REPO, "sh", "-ec", script, env=env)


def placement(view):
    return view.tier, view.taints


def outward(view):
    """All that a restart must leave alone."""
    conditions = {
        kind: (c["status"], c["reason"], c["lastTransitionTime"]) for kind, c in view.conditions.items()
    }
    return view.labels, view.taints, conditions


def assert_steady(history, names, what=placement):
    for name in names:
        first, *rest = history.of(name)
        for view in rest:
            assert what(view) == what(first), f"{first!r} became {view!r}"


def assert_untroubled(history, names):
    assert_steady(history, names, lambda view: (*placement(view), view.path))


@contextmanager
def frozen(*processes):
    for process in processes:
        process.handle.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for process in processes:
            process.handle.send_signal(signal.SIGCONT)


@contextmanager
def dropping(machine, match=""):
    machine.drop(match)
    try:
        yield
    finally:
        machine.heal()


@contextmanager
def flooding(sender, receiver):
    """Tenants' traffic, as much as the links carry. Yields a count of the seconds that it has run."""
    with ExitStack() as stack:
        server = receiver.spawn("iperf-server", "iperf3", "--server", "--one-off", "--forceflush")
        stack.callback(server.kill)
        wait_for("iperf3", lambda: "listening" in server.output())
        client = ["iperf3", "--client", receiver.address, "--parallel=8", "--time=600"]
        stack.callback(sender.spawn("iperf-client", *client).kill)
        wait_for("the link to fill", lambda: "[SUM]" in server.output())
        yield lambda: server.output().count("[SUM]")


@contextmanager
def burning_cpus(lab):
    with ExitStack() as stack:
        for number in range(2 * os.cpu_count()):
            stack.callback(lab.box.spawn(f"burn{number}", sys.executable, "-c", "while True: pass").kill)
        yield


def more_reads(lab, name, count):
    """Wait for that many more speed checks or runs of fio, and for the agent to have its say about them."""

    def made():
        return lab.metric(name, "speed_checks_total") + lab.metric(name, "fio_runs_total")

    (before,) = wait_for("the agent's metrics", lambda: [made()])
    wait_for("a measurement", lambda: made() >= before + count, 120, every=0.5)
    return lab.wait_heartbeats(name, 1)
