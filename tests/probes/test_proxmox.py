"""Against a local HTTPS server with the shapes of Proxmox VE's API. No real Proxmox runs here."""

import json
import ssl
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from agent.node.identity import IdentityPoller
from agent.node.schedule.identity import pause
from lab.kube import make_certificate
from lab.sandbox import wait_for
from probes.hypervisors.proxmox import Proxmox
from probes.hypervisors.source import Machine, NoAnswer

SECRET = "11111111-2222-3333-4444-555555555555"
TOKEN = f"proximity@pve!agent={SECRET}"


def uuid_of(vmid):
    return f"0102{vmid:04x}-0506-0708-090a-0b0c0d0e0f10"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        cluster = self.server
        cluster.requests.append(self.path)
        status, data = 501, None
        if self.headers["Authorization"] != f"PVEAPIToken={TOKEN}":
            status = 401
        elif self.path == "/api2/json/cluster/resources?type=vm":
            status, data = 200, list(cluster.vms.values())
        for vmid, vm in cluster.vms.items():
            if status == 501 and self.path == f"/api2/json/nodes/{vm['node']}/qemu/{vmid}/config":
                config = {"smbios1": f"base64=1,uuid={uuid_of(vm.get('copy_of', vmid))}", "cores": 2}
                status, data = (595, None) if vm["node"] == "dead" else (200, config)
        status, body = cluster.reply or (status, json.dumps({"data": data}))
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tls")
    make_certificate(directory / "cert", directory / "key", "IP:127.0.0.1")
    return directory


@pytest.fixture
def cluster(certificate, tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate / "cert", certificate / "key")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    vms = [
        {"vmid": 90, "node": "pve9", "type": "qemu", "status": "stopped", "name": "worker", "copy_of": 103},
        {"vmid": 100, "node": "dead", "type": "qemu", "status": "unknown"},
        {"vmid": 101, "node": "pve3", "type": "lxc", "status": "running", "name": "worker"},
        {"vmid": 102, "node": "pve2", "type": "qemu", "status": "running", "name": "other"},
        {"vmid": 103, "node": "pve1", "type": "qemu", "status": "running", "name": "worker"},
    ]
    server.vms, server.requests, server.reply = {vm["vmid"]: vm for vm in vms}, [], None
    server.token_file = tmp_path / "token"
    server.token_file.write_text(TOKEN + "\r\n")
    url = f"https://127.0.0.1:{server.server_port}"
    server.source = lambda ca=str(certificate / "cert"): Proxmox(url, str(server.token_file), ca, 60)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


WORKER = Machine("worker", uuid_of(103).upper())


def test_follows_a_migration_at_one_request_a_look(cluster):
    source = cluster.source()
    assert source.look(WORKER).name == "pve1"
    assert len(cluster.requests) == 2
    cluster.vms[103] |= {"node": "pve2", "lock": "migrate"}
    assert source.look(WORKER).name == "pve2"
    assert len(cluster.requests) == 3


@pytest.mark.parametrize(
    "machine",
    [
        Machine("other", uuid_of(103)),
        Machine("x", str(uuid.UUID(bytes=uuid.UUID(uuid_of(103)).bytes_le))),
        Machine("x", provider_id="proxmox://region/103"),
        Machine("x", provider_id=f"proxmox://{uuid_of(103)}"),
        Machine("x", uuid_of(103), provider_id="proxmox://region/102"),
    ],
    ids=["a misleading name", "swapped bytes", "providerID", "providerID by UUID", "a stale providerID"],
)
def test_finds_its_vm(cluster, machine):
    assert cluster.source().look(machine).name == "pve1"


def test_a_vm_that_the_token_cannot_see_is_not_searched_for_twice(cluster):
    del cluster.vms[103], cluster.vms[100]
    source = cluster.source()
    for _ in range(3):
        with pytest.raises(NoAnswer, match=r"VM\.Audit"):
            source.look(WORKER)
    assert sum("config" in path for path in cluster.requests) == 1


@pytest.mark.parametrize(
    ("reply", "cure"),
    [
        ((401, TOKEN), "tokenFile"),
        ((403, TOKEN), "VM.Audit"),
        ((302, ""), "302"),
        ((200, f"<html>{TOKEN}"), "8006"),
    ],
)
def test_errors_name_the_cure_and_never_the_secret(cluster, reply, cure):
    cluster.reply = reply
    with pytest.raises(NoAnswer, match=cure) as caught:
        cluster.source().look(WORKER)
    assert SECRET not in str(caught.value)
    assert len(cluster.requests) == 1


def test_the_token_goes_to_no_server_that_is_not_trusted(cluster):
    with pytest.raises(NoAnswer, match="set caFile"):
        cluster.source(ca=None).look(WORKER)
    assert cluster.requests == []


def test_a_ca_file_that_no_longer_fits_is_not_met_with_the_advice_to_set_one(cluster, tmp_path):
    """As after a change to an ACME certificate."""
    make_certificate(tmp_path / "old", tmp_path / "key", "DNS:old")
    with pytest.raises(NoAnswer, match="remove it if a public CA signed it"):
        cluster.source(ca=str(tmp_path / "old")).look(WORKER)


def test_a_rotated_token_is_picked_up(cluster):
    source = cluster.source()
    cluster.token_file.write_text(SECRET)
    with pytest.raises(NoAnswer, match="USER@REALM") as caught:
        source.look(WORKER)
    assert SECRET not in str(caught.value)
    cluster.token_file.write_text(f"PVEAPIToken={TOKEN}")
    assert source.look(WORKER).name == "pve1"


def test_a_link_event_prompts_a_look_long_before_the_interval(cluster):
    seen, source = [], cluster.source()
    source.period = source.max_period = 86400
    poller = IdentityPoller("proxmox", source, lambda: WORKER, seen.append)
    threading.Thread(target=poller.run, daemon=True).start()
    wait_for("the first look", lambda: seen)
    cluster.vms[103]["node"] = "pve2"
    for _ in range(100):
        poller.prompt()
    wait_for("the move", lambda: seen[-1].hypervisor.name == "pve2")
    assert len(cluster.requests) <= 2 + 4


def test_it_backs_off_while_the_api_fails(cluster):
    assert [pause(cluster.source(), failures) for failures in (0, 1, 2, 3, 10_000)] == [60, 60, 120, 240, 600]
