"""Input past a stated limit is refused, by a process whose memory and CPU time are capped."""

import http.client
import json
import resource
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress

import psutil
import pytest

from agent import http_server
from agent.cli.shared import attention
from agent.cli.shared.situation import Situation
from agent.config.load import parse
from tests.controller.given import cluster, node

SERVER = """
import sys, threading
from agent import http_server
from agent.cli.shared.process import log_to_stderr
log_to_stderr("text")
http_server.CONNECTION_SECONDS = float(sys.argv[1])
def answer(path, body):
    return http_server.Reply(200, b"%d" % (1 / 0 if path == "/broken" else len(body or b"")))
server = http_server.HttpServer("127.0.0.1", 0, answer)
server.start()
print(server.port, flush=True)
threading.Event().wait()
"""


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (256 << 20,) * 2)
    resource.setrlimit(resource.RLIMIT_STACK, (1 << 20,) * 2)  # each thread's counts as data, used or not
    resource.setrlimit(resource.RLIMIT_CPU, (20,) * 2)
    resource.setrlimit(resource.RLIMIT_NOFILE, (128,) * 2)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"thresholds: {{minThroughput: {'1' * 60_000}x1}}", "over 4096 characters"),
        (f"thresholds: {{minThroughput: {'1' * 4000}x1}}", "100 characters or more"),
        (f"ceph: {{monitors: [&a {'x' * 900_000}{', *a' * 4900}]}}", "over 4096 characters"),
        ('ceph:\n  pool: "\\UFFFFFFFF"', "c.yaml:2: a backslash escape names no character"),
        ("a: " + "[" * 100_000, "far more nested"),
    ],
    ids=["digits", "fewer digits", "aliases", "escape", "nesting"],
)
def test_f3_config(tmp_path, text, words):
    (file := tmp_path / "c.yaml").write_text(text)
    command = [
        sys.executable,
        "-c",
        "from agent.cli.main import main; main()",
        "config",
        "check",
        "--config",
        file,
    ]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=capped)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1) and words in done.stderr


@pytest.mark.parametrize(("text", "seconds"), [("0.000001us", 0.001), ("0.667ms", 0.001), ("2ms", 0.002)])
def test_f3_an_interval_that_the_first_release_took_opens_and_is_at_least_a_millisecond(text, seconds):
    assert parse(f"intervals: {{ping: {text}}}", "c.yaml").intervals.ping == seconds


def pinned(**fields):
    hold = {"schemaVersion": 1, "reason": "r", "until": "2999-01-01T00:00:00Z", **fields}
    return node("w", notes={"storage.node/pin": json.dumps(hold)})


def test_f2_a_pin_to_the_end_of_time_holds():
    assert pinned(tier="remote", until="9999-12-31T23:59:59-05:00").override().pin == "remote"


@pytest.mark.parametrize("fields", [{"tier": "enabled"}, {}, {"tier": "remote", "reason": "x" * 140_000}])
def test_f2_a_pin_that_cannot_be_is_ignored_and_named(fields):
    odd = pinned(**fields)
    (concern,) = attention.concerns(Situation(cluster(odd)))
    assert (odd.override().pin, odd.override().note) == (None, "")
    assert concern.cure == "kubectl annotate node w storage.node/pin-"


@pytest.fixture
def server(request, tmp_path):
    command = [sys.executable, "-c", SERVER, str(getattr(request, "param", 600))]
    with (
        open(tmp_path / "log", "w") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, preexec_fn=capped) as process,
    ):
        yield psutil.Process(process.pid), ("127.0.0.1", int(process.stdout.readline()))
        process.kill()


def ask(address, body=None, path="/healthz", headers=None):
    connection = http.client.HTTPConnection(*address, timeout=60)
    connection.request("POST" if body else "GET", path, body, headers or {})
    with connection.getresponse() as response:
        return response.status, response.read()


def is_hung_up(connection):
    with suppress(ConnectionError):
        return connection.recv(100) == b""
    return True


def test_f1_large_heads_are_refused_and_not_logged(server, tmp_path):
    for _ in range(40):
        with socket.create_connection(server[1], 60) as connection, suppress(ConnectionError):
            connection.sendall(b"GET / HTTP/1.1\r\n" + (b"a: " + b"x" * 60_000 + b"\r\n") * 99 + b"\r\n")
            assert connection.recv(12)[9:] in (b"", b"400")
    assert ask(server[1], headers={f"h{number}": "x" * 6000 for number in range(3)})[0] == 431
    assert ask(server[1], bytes(http_server.MAX_BODY_BYTES)) == (200, b"65536")
    assert ask(server[1], bytes(http_server.MAX_BODY_BYTES + 1))[0] == 413
    assert (tmp_path / "log").read_text() == ""


def test_i3_a_handler_that_raises_gives_status_500_and_a_log_line(server, tmp_path):
    assert ask(server[1], path="/broken")[0] == 500
    (line,) = (tmp_path / "log").read_text().splitlines()
    assert line.endswith("error GET /broken failed: ZeroDivisionError: division by zero")
    assert ask(server[1])[0] == 200


def test_f1_a_probe_that_began_before_a_flood_of_slow_clients_is_answered(server):
    process, address = server
    with ExitStack() as stack:
        probe = stack.enter_context(socket.create_connection(address, 60))
        for _ in range(800):
            stack.enter_context(socket.create_connection(address, 60, ("127.0.0.2", 0))).sendall(b"GET /")
        assert ask(address)[0] == 200
        assert process.num_fds() < http_server.MAX_CONNECTIONS + 10
        probe.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        assert probe.recv(100).startswith(b"HTTP/1.0 200")


@pytest.mark.parametrize("server", [0.3], indirect=True)
def test_f1_a_request_that_never_ends_is_ended(server):
    with socket.create_connection(server[1], 60) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\n")
        assert is_hung_up(connection)
