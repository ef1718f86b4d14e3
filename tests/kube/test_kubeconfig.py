"""Each kubeconfig is given to the real kubectl and to us, and a server on loopback says who called."""

import base64
import json
import select
import socket
import socketserver
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from agent.kube.api import Api
from agent.kube.errors import ApiError
from lab.kube import make_certificate
from lab.sandbox import ENV, run

TOKEN = "hunter2-token"
EXEC = "client.authentication.k8s.io/v1"


class Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        certificate = self.connection.getpeercert()
        names = [name for name in self.headers if name.lower().startswith(("authorization", "impersonate"))]
        seen = {name.lower(): sorted(self.headers.get_all(name)) for name in names}
        body = json.dumps({"path": self.path.partition("?")[0], "certificate": bool(certificate), **seen})
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *args):
        pass


class Proxy(socketserver.StreamRequestHandler):
    """Takes HTTP's CONNECT and SOCKS 5, and passes every connection to the echo server."""

    def handle(self):
        if (first := self.rfile.read(1)) == b"\5":
            self.rfile.read(self.rfile.read(1)[0])
            self.wfile.write(b"\5\0")
            self.rfile.read(self.rfile.read(5)[4] + 2)
            self.wfile.write(b"\5\0\0\1" + bytes(6))
        else:
            while first not in (b"\r\n", b""):
                first = self.rfile.readline()
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with socket.create_connection(self.server.target) as far:
            other = {far: self.connection, self.connection: far}
            while (ready := select.select(list(other), [], [], 5)[0]) and (data := ready[0].recv(65536)):
                other[ready[0]].sendall(data)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """An old cluster's CA, which has none of the key identifiers that Python 3.13 insists on."""
    here = tmp_path_factory.mktemp("site")
    (here / "ca.cnf").write_text(
        "[req]\ndistinguished_name=n\nx509_extensions=x\n[n]\n[x]\nbasicConstraints=CA:TRUE\n"
        "subjectKeyIdentifier=none\nauthorityKeyIdentifier=none\n"
    )
    (here / "leaf.cnf").write_text(
        "subjectAltName=IP:127.0.0.1,DNS:api.test\nsubjectKeyIdentifier=none\nauthorityKeyIdentifier=none\n"
    )
    script = """cd "$0"
    openssl req -x509 -config ca.cnf -newkey rsa:2048 -nodes -subj /CN=old-ca -keyout ca.key -out ca.crt
    openssl req -newkey rsa:2048 -nodes -subj /CN=api -keyout api.key -out api.csr
    openssl x509 -req -in api.csr -CA ca.crt -CAkey ca.key -extfile leaf.cnf -out api.crt"""
    run("sh", "-ec", script, here)
    make_certificate(here / "me.crt", here / "me.key", "DNS:me")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(here / "api.crt", here / "api.key")
    tls.load_verify_locations(here / "me.crt")
    tls.verify_mode = ssl.CERT_OPTIONAL
    server = ThreadingHTTPServer(("127.0.0.1", 0), Echo)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    proxy = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Proxy)
    proxy.target, proxy.daemon_threads = server.server_address, True
    for each in (server, proxy):
        threading.Thread(target=each.serve_forever, args=(0.05,), daemon=True).start()
    (here / "token").write_text(f" {TOKEN}\r\n")
    pair = {
        "clientCertificateData": (here / "me.crt").read_text(),
        "clientKeyData": (here / "me.key").read_text(),
    }
    for name, status in (("by-token", {"token": TOKEN}), ("by-certificate", pair)):
        (here / f"{name}.json").write_text(
            json.dumps({"apiVersion": EXEC, "kind": "ExecCredential", "status": status})
        )
    (here / "login").write_text('#!/bin/sh\ncat "$(dirname "$0")/$1$SUFFIX"\n')
    (here / "login").chmod(0o755)
    yield here, f"127.0.0.1:{server.server_port}", f"127.0.0.1:{proxy.server_address[1]}"
    for each in (server, proxy):
        each.shutdown()
        each.server_close()


def document(site, cluster=None, user=None, name="a"):
    here, address, proxy = site
    text = json.dumps(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "clusters": [
                {
                    "name": name,
                    "cluster": {"server": "https://API", "certificate-authority": "ca.crt"} | (cluster or {}),
                }
            ],
            "users": [{"name": name, "user": user or {"token": TOKEN}}],
        }
    )
    for file in ("ca.crt", "me.crt", "me.key"):
        text = text.replace(
            f"@{file}", json.dumps(base64.encodebytes((here / file).read_bytes()).decode())[1:-1]
        )
    return json.loads(text.replace("API", address).replace("PROXY", proxy))


def assert_same_as_kubectl(site, monkeypatch, *contents, **env):
    paths = [site[0] / f"config{number}" for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        text = yaml.safe_dump(content) if isinstance(content, dict) else content
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    env["KUBECONFIG"] = ":".join(map(str, [*paths, site[0] / "absent"]))
    theirs = json.loads(run("kubectl", "get", "--raw=/who", env=ENV | env))
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    assert theirs["certificate"] or "authorization" in theirs
    assert Api().get("/who") == theirs


def plugin(*args, **rest):
    settings = {"apiVersion": EXEC, "command": "./login", "args": args, "interactiveMode": "Never"}
    return {"exec": settings | rest}


def jwt(lifetime):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": int(time.time()) + lifetime}).encode())
    return f"e30.{claims.decode().rstrip('=')}.c2ln"


@pytest.mark.parametrize(
    "user",
    [
        {"tokenFile": "token"},
        {"tokenFile": "token", "token": "older"},
        {"tokenFile": "absent", "token": TOKEN},
        {"username": "ann", "password": "pass:wörd"},
        {"client-certificate": "me.crt", "client-key": "me.key", "token": "", "exec": None},
        {"client-certificate-data": "@me.crt", "client-key-data": "@me.key", "token": TOKEN},
        {
            "token": TOKEN,
            "as": "bob",
            "as-uid": "7",
            "as-groups": ["dev", "ops"],
            "as-user-extra": {"a/b": ["c"]},
        },
        plugin("by-token.json"),
        plugin("by-certificate", env=[{"name": "SUFFIX", "value": ".json"}], provideClusterInfo=True),
        plugin("absent") | {"token": TOKEN},
        {
            "auth-provider": {
                "name": "oidc",
                "config": {"client-id": "x", "idp-issuer-url": "https://API", "id-token": jwt(9999)},
            }
        },
    ],
    ids=lambda user: "+".join(user),
)
def test_every_way_to_prove_a_user(site, monkeypatch, user):
    assert_same_as_kubectl(site, monkeypatch, document(site, user=user))


@pytest.mark.parametrize(
    "cluster",
    [
        {"certificate-authority": "", "certificate-authority-data": "@ca.crt"},
        {"certificate-authority": "api.crt"},
        {"certificate-authority": None, "insecure-skip-tls-verify": True},
        {"server": "https://API/"},
        {"tls-server-name": "api.test"},
        {"server": "https://api.test", "proxy-url": "http://me:secret@PROXY"},
        {"server": "https://api.test", "proxy-url": "socks5://PROXY"},
    ],
    ids=str,
)
def test_every_way_to_reach_a_cluster(site, monkeypatch, cluster):
    assert_same_as_kubectl(site, monkeypatch, document(site, cluster))


def test_proxies_in_the_environment(site, monkeypatch):
    named = document(site, {"server": "https://api.test"})
    assert_same_as_kubectl(site, monkeypatch, named, HTTPS_PROXY=site[2], NO_PROXY="10.0.0.0/8,.example")
    assert_same_as_kubectl(site, monkeypatch, document(site), HTTPS_PROXY="http://127.0.0.1:1")


def test_a_server_behind_a_path_keeps_it(site):
    (path := site[0] / "prefixed").write_text(json.dumps(document(site, {"server": "https://API/k8s/c-1/"})))
    assert Api(str(path)).get("/who")["path"] == "/k8s/c-1/who"


@pytest.mark.parametrize(
    "save",
    [
        lambda d: json.dumps(d, indent="\t"),
        lambda d: "\ufeff" + yaml.safe_dump(d).replace("\n", "\r\n"),
        lambda d: yaml.safe_dump(d).encode("utf-16"),
        lambda d: "---\n" + yaml.safe_dump(d).replace("token: ", "token:\t") + "preferences:\n---\n",
        lambda d: yaml.safe_dump(d).replace(": a\n", ": 2026-01-02\n"),
    ],
)
def test_files_as_people_save_them(site, monkeypatch, save):
    assert_same_as_kubectl(site, monkeypatch, save(document(site)))


def test_the_first_file_to_say_a_thing_wins(site, monkeypatch):
    first, second = document(site), document(site, user={"token": "second"}, name="b")
    assert_same_as_kubectl(site, monkeypatch, "", first, second)
    assert_same_as_kubectl(site, monkeypatch, first | {"current-context": ""}, second)
    assert_same_as_kubectl(site, monkeypatch, {"current-context": "b", "users": None}, first, second)
    assert_same_as_kubectl(site, monkeypatch, first, document(site, user={"token": "same name"}))
    assert_same_as_kubectl(site, monkeypatch, first, KUBERNETES_SERVICE_HOST="127.0.0.1")


@pytest.mark.parametrize(
    ("cluster", "user", "words"),
    [
        ({}, {"token": f"{TOKEN}\nmore"}, "holds a line break or control character"),
        ({}, {"token": [TOKEN]}, "user a has a missing or malformed token"),
        ({}, {"client-certificate": "me.crt", "client-key": "token"}, "not a PEM pair"),
        ({}, plugin("absent"), "login failed with exit code 1; log in again"),
        ({}, plugin("token"), "printed no ExecCredential"),
        (
            {},
            plugin(command="absent-login", installHint="apt install it"),
            "absent-login (No such file or directory); apt install it",
        ),
        ({"certificate-authority": "me.crt"}, None, "is not trusted"),
        ({"server": f"https://me:{TOKEN}@127.0.0.1:1"}, None, "at https://127.0.0.1:1 did not answer"),
        ({"proxy-url": f"http://me:{TOKEN}@127.0.0.1:1"}, None, "did not answer"),
        ({"proxy-url": f"http://me:{TOKEN}@:x"}, None, "is not a URL"),
    ],
)
def test_a_failure_has_its_own_cure_and_shows_no_credential(site, cluster, user, words):
    (path := site[0] / "broken").write_text(json.dumps(document(site, cluster, user)))
    done = subprocess.run(
        ["storage-proximity", "status", "--kubeconfig", path], capture_output=True, text=True, env=ENV
    )
    assert done.returncode == 1 and words in done.stderr.splitlines()[-1]
    assert TOKEN not in done.stdout + done.stderr and "Traceback" not in done.stderr


def test_a_plugins_token_is_asked_for_again_when_it_has_expired(site):
    (path := site[0] / "expiring").write_text(json.dumps(document(site, user=plugin("now.json"))))

    def offer(token, until):
        status = {"token": token, "expirationTimestamp": until}
        (site[0] / "now.json").write_text(json.dumps({"status": status}))

    offer("first", "2001-01-01T00:00:00Z")
    api = Api(str(path))
    offer("second", "2999-01-01T00:00:00Z")
    assert api.get("/")["authorization"] == ["Bearer second"]
    (site[0] / "now.json").unlink()
    assert api.get("/")["authorization"] == ["Bearer second"]
    with pytest.raises(ApiError, match="failed with exit code"):
        Api(str(path))
