"""The agent against an API server that fails, and against other writers. Also identity on the wire."""

import random
import socket
import ssl
import threading

import pytest

from lab.history import History
from lab.kube import NAMESPACE, Refused
from lab.network import CONTROL_ADDRESS
from lab.provider import Provider
from lab.sandbox import wait_for
from tests.lab.helpers import BRISK, assert_steady, assert_untroubled, dropping, frozen, outward
from tests.probes.frames import lldp_frame

TIERS = {"storage": "enabled", "near": "local", "mover": "local"}
REMOTE = {"remote": "NoSchedule"}


@pytest.fixture(scope="module")
def built():
    with Provider({**BRISK, "taints": {"effect": "NoSchedule"}}) as lab:
        lab.start(dict.fromkeys(TIERS, "pve1"), osds=["storage"], interval=1)
        yield lab


@pytest.fixture
def lab(built):
    if built.machines["mover"].host.name != "pve1":
        built.move("mover", "pve1")
    built.wait_tiers(TIERS)
    yield built
    assert all(agent.popen.poll() is None for agent in built.agents.values())


def move_unseen(lab):
    """Move while the API is away, and wait until the agent knows."""
    lab.move("mover", "pve3")
    wait_for("a verdict", lambda: lab.metric("mover", 'tier{node="mover",tier="remote"}'))
    assert lab.metrics("mover", "/healthz") == "ok\n"


def test_api_server_down_and_restarted_with_its_history_gone(lab):
    lab.kube.api_server.kill()
    move_unseen(lab)
    lab.kube.api_server = lab.kube.start_api_server()
    lab.wait("mover", lambda view: view.taints == REMOTE)
    assert "cannot write this node: the API server at" in lab.agents["mover"].output()


@pytest.mark.long
def test_a_half_open_watch_is_noticed_and_a_410_is_survived(lab):
    """The server restarts while this node hears nothing, so its watches die without a word."""
    machine = lab.machines["near"]
    lab.kube.core.run(
        "sysctl", "net.ipv4.tcp_orphan_retries=1"
    )  # the server's kernel soon stops saying goodbye
    version = lab.node("near").raw["metadata"]["resourceVersion"]
    machine.run(
        "nft",
        "-f",
        "-",
        stdin="table netdev f { chain c { type filter hook ingress device eth1 priority 0; drop; }; }\n",
    )
    try:
        lab.wait_heartbeats("storage", 1)
        lab.kube.api_server.kill()
        lab.kube.api_server = lab.kube.start_api_server()
        lab.kube.wait_ready()
        assert b'"code":410' in lab.kube.stream(f"/api/v1/nodes?watch=1&resourceVersion={version}").data
        wait_for("it to give up", lambda: not lab.kube.core.run("ss", "-Htn", "state", "fin-wait-1"))
        lab.move("storage", "pve3")
    finally:
        machine.heal()
    lab.wait("near", lambda view: view.tier == "remote")
    lab.move("storage", "pve1")


def test_api_server_silent(lab):
    with frozen(lab.kube.api_server):
        errors = lab.metric("mover", "write_errors_total")
        move_unseen(lab)
        wait_for("a write to time out", lambda: lab.metric("mover", "write_errors_total") > errors)
    lab.wait("mover", lambda view: view.taints == REMOTE)


def test_api_server_answers_429(lab):
    group = "/apis/flowcontrol.apiserver.k8s.io/v1"
    limited = {"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}}
    level = {"metadata": {"name": "jail"}, "spec": {"type": "Limited", "limited": limited}}
    subject = {
        "kind": "ServiceAccount",
        "serviceAccount": {"namespace": NAMESPACE, "name": "storage-proximity"},
    }
    rule = {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "clusterScope": True}
    flow = {"priorityLevelConfiguration": {"name": "jail"}, "matchingPrecedence": 10}
    flow["rules"] = [{"subjects": [subject], "resourceRules": [rule]}]
    lab.kube.request("POST", f"{group}/prioritylevelconfigurations", level)
    lab.kube.request("POST", f"{group}/flowschemas", {"metadata": {"name": "jail"}, "spec": flow})
    # A level with no seats still lets one request run, so an unfinished one takes that place.
    token = lab.kube.token("storage-proximity")
    head = f"PATCH /api/v1/nodes/mover HTTP/1.1\r\nHost: lab\r\nAuthorization: Bearer {token}\r\n"
    head += "Content-Type: application/merge-patch+json\r\nContent-Length: 2\r\n\r\n"
    tls, held = ssl.create_default_context(cafile=lab.kube.cert), []

    def throttled():
        with lab.kube.core.entered():
            held.append(
                tls.wrap_socket(
                    socket.create_connection((CONTROL_ADDRESS, 443)), server_hostname=CONTROL_ADDRESS
                )
            )
        held[-1].sendall(head.encode())
        return "answered 429" in lab.agents["mover"].output()

    try:
        wait_for("a 429", throttled, every=1)
        move_unseen(lab)
    finally:
        for connection in held:
            connection.close()
        lab.kube.request("DELETE", f"{group}/flowschemas/jail")
    lab.wait("mover", lambda view: view.taints == REMOTE)


def test_token_rotation(lab):
    pods = f"/api/v1/namespaces/{NAMESPACE}/pods?labelSelector=lab/token-for=mover"
    old = (lab.kube.dir / "mover.kubeconfig").read_text().split('"token": "')[1].split('"')[0]
    lab.kube.request("DELETE", pods)
    lab.credentials("mover")

    def revoked():
        try:
            lab.kube.request("GET", "/api/v1/nodes/mover", token=old)
        except Refused as error:
            return error.status == 401

    wait_for("the old token to stop working", revoked)
    lab.move("mover", "pve3")
    lab.wait("mover", lambda view: view.taints == REMOTE)


def test_node_deleted_and_registered_again(lab):
    lab.kube.request("DELETE", "/api/v1/nodes/mover")
    lab.kube.add_node("mover", taints=[{"key": "storage.node/unprobed", "effect": "NoSchedule"}])
    view = lab.wait("mover", lambda view: view.tier == "local" and view.healthy)
    assert view.taints == {}


def test_a_rival_loses_none_of_its_taints(lab):
    done, added = threading.Event(), []

    def rival():
        while not done.is_set():
            node = lab.node("mover").raw
            key = f"example.com/t{len(added)}"
            taints = [*node["spec"].get("taints", []), {"key": key, "effect": "PreferNoSchedule"}]
            patch = {
                "metadata": {"resourceVersion": node["metadata"]["resourceVersion"]},
                "spec": {"taints": taints},
            }
            try:
                lab.kube.request("PATCH", "/api/v1/nodes/mover", patch)
                added.append(key)
            except Refused as error:
                assert error.status == 409
            # Ever more slowly, since hundreds of taints would have the admission policy saturate the CPUs.
            done.wait(random.uniform(0, 0.1) * (1 + len(added) / 5))

    thread = threading.Thread(target=rival)
    thread.start()
    try:
        for hypervisor, taints in (("pve3", REMOTE), ("pve1", {}), ("pve3", REMOTE)):
            lab.move("mover", hypervisor)
            lab.wait("mover", lambda view, taints=taints: view.taints == taints)
    finally:
        done.set()
        thread.join()
    keys = [taint["key"] for taint in lab.node("mover").raw["spec"]["taints"]]
    assert len(added) >= 3 and [key for key in keys if key.startswith("example.com")] == added
    lab.kube.request("PATCH", "/api/v1/nodes/mover", {"spec": {"taints": None}})


def test_a_rival_wipes_the_storage_nodes_labels(lab, history):
    before = lab.node("storage").labels
    with frozen(lab.agents["storage"]):
        wiped = {"labels": {**dict.fromkeys(before), "akash.network/theirs": "true"}}
        lab.kube.request("PATCH", "/api/v1/nodes/storage", {"metadata": wiped})
        lab.wait_heartbeats("near", 2)
    view = lab.wait("storage", lambda view: view.labels == before)
    assert view.raw["metadata"]["labels"]["akash.network/theirs"] == "true"
    assert_untroubled(history, ["near", "mover"])


@pytest.mark.long
def test_killed_between_any_two_writes_it_converges(lab):
    """Each state that a kill could leave: no write has landed, or only the first. Then lost evidence."""
    local = lab.node("mover").raw
    lab.agents["mover"].kill()
    lab.move("mover", "pve3")
    lab.start_agent("mover")
    remote = lab.wait("mover", lambda view: view.taints == REMOTE and view.healthy)
    for subresource, patch in (
        ("/status", {"status": {"conditions": local["status"]["conditions"]}}),
        ("", {"metadata": {"annotations": {"storage.node/evidence": "{}"}}}),
    ):
        lab.agents["mover"].kill()
        lab.kube.request("PATCH", f"/api/v1/nodes/mover{subresource}", patch)
        lab.start_agent("mover")
        view = lab.wait(
            "mover", lambda view: view.healthy and view.conditions["StorageRemote"]["status"] == "True"
        )
        assert (view.labels, view.taints) == (remote.labels, remote.taints)


def test_a_restart_keeps_a_degraded_taint(lab, history):
    with dropping(lab.machines["mover"], "ip protocol { icmp, tcp }"):
        tainted = lab.wait("mover", lambda view: "degraded" in view.taints)
        start = len(history.of("mover"))
        agent = lab.start_agent("mover")
        lab.wait_heartbeats("mover", 4)
        assert all(outward(view) == outward(tainted) for view in history.of("mover")[start:]), agent.output()


def test_two_nodes_and_the_storage_host_dies(lab):
    lab.agents.pop("near").stop()
    lab.kube.request("DELETE", "/api/v1/nodes/near")
    history = History(lab.kube)
    try:
        with frozen(lab.agents["storage"], lab.ceph.mon), dropping(lab.machines["storage"]):
            lab.wait("mover", lambda view: view.path == "Unreachable")
            lab.wait_heartbeats("mover", 3)
        lab.wait_tiers({"storage": "enabled", "mover": "local"})
        assert_steady(history, ["storage", "mover"])
    finally:
        history.close()
        lab.kube.add_node("near")
        lab.credentials("near")
        lab.start_agent("near")


def test_lldpd_restarts_and_no_tier_changes(lab, history):
    hypervisor = lab.hypervisors["pve1"]
    daemon = next(p for p in hypervisor.lldpd.handle.children(recursive=True) if p.username() == "_lldpd")
    daemon.terminate()  # it says goodbye with a TTL of 0
    lab.wait("near", lambda view: "no answer" in view.evidence["sources"]["lldp"])
    hypervisor.lldpd.kill()
    hypervisor.lldpd = hypervisor.start_lldpd()
    lab.wait("near", lambda view: view.evidence["sources"]["lldp"] == "pve1")
    assert_steady(history, TIERS, outward)


def test_the_bridge_drops_a_neighbours_lldp_frames(lab, history):
    """The same frame, sent to a group that bridges do forward, arrives: so the listener works."""
    forged = lldp_frame("pve3")
    forwarded = bytes.fromhex("0180c2000000") + forged[6:]
    with lab.machines["near"].entered():
        listener = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        listener.bind(("eth0", 0x88CC))
    with lab.machines["mover"].entered(), socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as sender:
        sender.bind(("eth0", 0))
        for frame in (forged, forged, forwarded):
            sender.send(frame)
    with listener:
        listener.settimeout(30)
        while (frame := listener.recv(2000)) != forwarded:
            assert frame != forged
    assert lab.wait_heartbeats("near", 2).evidence["sources"]["lldp"] == "pve1"
    assert_steady(history, TIERS, outward)


@pytest.mark.long
def test_file_and_node_label_sources_and_a_conflict_between_them(lab):
    name = lab.box.write("hypervisor", "PVE1\n")
    lab.kube.kubectl("label", "node", "mover", "example.com/host=pve1.example.com")
    identity = {
        "sources": ["file", "node-label"],
        "file": str(name),
        "nodeLabel": "example.com/host",
        "conflictTimeout": "4s",
    }
    lab.start_agent("mover", {"identity": identity})
    lab.wait("mover", lambda view: (view.tier, view.hypervisor) == ("local", "pve1.example.com"))
    lab.move("mover", "pve3")
    lab.box.write("hypervisor", "Rack 7 / \u00dcn\u00ef\n")
    lab.wait("mover", lambda view: str(view.hypervisor).startswith("rack-7-n--"))
    lab.wait("mover", lambda view: view.tier == "remote")
    view = lab.wait("mover", lambda view: view.hypervisor is None and "conflict" in view.evidence)
    message = lab.wait_heartbeats("mover", 1).conditions["StorageRemote"]["message"]
    assert "file says rack 7 / \u00fcn\u00ef, but node-label says pve1.example.com" in message
    assert view.tier == "remote"
