"""Each kubeconfig is given to the real kubectl and to us, and a server on loopback says who called."""

import base64
import json
import select
import socket
import socketserver
import ssl
import subprocess
import tempfile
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
        certificate = isinstance(self.connection, ssl.SSLSocket) and self.connection.getpeercert()
        names = [name for name in self.headers if name.lower().startswith(("authorization", "impersonate"))]
        seen = {name.lower(): sorted(self.headers.get_all(name)) for name in names}
        body = json.dumps({"path": self.path.partition("?")[0], "certificate": bool(certificate), **seen})
        self.server.requests.append(self.headers.get("Authorization"))
        self.send_response(401 if "expired" in seen.get("authorization", [""])[0] else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *args):
        pass


class EchoServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Echo)
        self.requests = []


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
    server = EchoServer()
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


def test_all_proxy_is_not_read(site, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"http://{site[2]}")
    for name in ("HTTPS_PROXY", "https_proxy"):
        monkeypatch.delenv(name, raising=False)
    api = Api(saved(site, "named:with a colon", document(site, {"server": "https://api.test"})))
    assert not api.connection.login.configuration.proxy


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
        ({}, {"token": [TOKEN]}, "cluster or user is malformed"),
        ({}, {"client-certificate": "me.crt", "client-key": "token"}, "not a PEM pair"),
        ({}, plugin("absent"), "login failed with exit code 1); log in again"),
        ({}, plugin("token"), "printed no ExecCredential"),
        (
            {},
            plugin(command="absent-login", installHint="apt install it"),
            "absent-login: No such file or directory); apt install it",
        ),
        ({}, plugin("-c", f"echo {TOKEN} >&2; exit 3", command="sh"), "sh failed with exit code 3"),
        ({}, {"tokenFile": "absent"}, "absent: No such file"),
        ({}, {"client-certificate": "absent.crt", "token": TOKEN}, "absent.crt: No such file"),
        ({"insecure-skip-tls-verify": "false"}, None, "write it as true or false"),
        ({"server": "API"}, None, "no server like https://HOST:PORT"),
        ({"server": None}, None, "no server like https://HOST:PORT"),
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


def saved(site, name, *documents):
    """One file with the contexts of all, of which the first is current."""
    lists = {key: [each for d in documents for each in d[key]] for key in ("clusters", "contexts", "users")}
    (path := site[0] / name).write_text(json.dumps(documents[0] | lists))
    return str(path)


def test_a_plugins_token_is_asked_for_again_when_it_has_expired(site):
    path = saved(site, "expiring", document(site, user=plugin("now.json")))

    def offer(token):
        answer = {"apiVersion": EXEC, "kind": "ExecCredential", "status": {"token": token}}
        (site[0] / "now.json").write_text(json.dumps(answer))

    offer("expired")
    api = Api(path)
    offer("second")
    assert api.get("/")["authorization"] == ["Bearer second"]
    (site[0] / "now.json").unlink()
    assert api.get("/")["authorization"] == ["Bearer second"]
    with pytest.raises(ApiError, match="failed with exit code"):
        Api(path)


def test_a_command_keeps_its_context_when_its_token_expires(site):
    other = document(site, {"server": "https://API/other"}, name="b")
    api = Api(saved(site, "switched", document(site, user={"token": "expired"}), other))
    saved(site, "switched", other, document(site, user={"token": "renewed"}))
    assert api.get("/who") == {"path": "/who", "certificate": False, "authorization": ["Bearer renewed"]}


def test_a_context_that_has_come_to_name_another_cluster_is_not_followed(site):
    api = Api(saved(site, "replaced", document(site, user={"token": "expired"})))
    saved(site, "replaced", document(site, {"server": "https://API/other"}))
    with pytest.raises(ApiError, match=r"context a now names https://\S+/other"):
        api.get("/who")


@pytest.mark.parametrize(
    "user", [{"token": TOKEN}, {"username": "a", "password": "b"}, plugin("by-token.json")]
)
def test_no_credential_is_sent_in_the_clear(site, user):
    with EchoServer() as plain:
        threading.Thread(target=plain.serve_forever, args=(0.05,), daemon=True).start()
        path = saved(site, "clear", document(site, {"server": f"http://127.0.0.1:{plain.server_port}"}, user))
        run("kubectl", "--kubeconfig", path, "get", "--raw=/who")
        Api(path).get("/who")
        plain.shutdown()
    assert plain.requests == [None, None]


def test_a_users_files_are_found_beside_the_file_that_names_the_user(site, tmp_path):
    whole = document(site, {"certificate-authority": str(site[0] / "ca.crt")}, {"tokenFile": "token"})
    whole["users"][0]["user"] |= {"client-certificate": "me.crt", "client-key": "me.key"}
    (tmp_path / "clusters").write_text(json.dumps(whole | {"users": []}))
    seen = Api(f"{tmp_path / 'clusters'}:{saved(site, 'users', whole)}").get("/who")
    assert seen["certificate"] and seen["authorization"] == [f"Bearer {TOKEN}"]


def test_no_key_is_left_in_a_temporary_file(site, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    user = {"client-certificate-data": "@me.crt", "client-key-data": "@me.key"}
    api = Api(saved(site, "embedded", document(site, user=user)))
    assert list(tmp_path.iterdir()) == [] and api.get("/who")["certificate"]
