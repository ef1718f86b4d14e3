"""`plan` there and back: the order of the moves, the script, and the VMs that come home."""

import re
import subprocess

import pytest

from agent.cli.plan.forecast import Forecaster
from tests.cli.given import Site

USUAL = {"s1": "pve1", "near": "pve1", "fast": "pve2", "far": "pve3"}


def moves(document, key="moves"):
    return [(each["node"], each["to"]) for each in document[key]]


def test_l9_the_cure_is_never_to_undo_the_move():
    site = Site({"s1": "pve1", "near": "pve1", "other": "pve1", "far": "pve3"})
    for name in ("near", "other"):
        site.database(name, name)
    assert moves(site.answer("plan move s1 pve3"), "cure") == [("near", "pve3"), ("other", "pve3")]
    site = Site({"s1": "pve1", "s2": "pve1", "near": "pve1", "far": "pve3"})
    for name in ("near", "s1"):
        site.database(name, name)
    site.report("s1", hypervisor=None)  # So it cannot follow, and s2 alone would be a slow link away.
    assert site.answer("plan move near pve3")["cure"] is None
    assert "Do not make this move" in site.said("plan move near pve3")


def test_l10_a_vm_that_no_source_has_named_is_found_by_its_uuid():
    site = Site(USUAL)
    site.kube.merge("/api/v1/nodes/near", {"status": {"nodeInfo": {"systemUUID": "ab-12"}}})
    site.report("near", guest="")
    commands = [each["command"] for each in site.answer("plan evacuate pve1")["moves"]]
    assert all(commands) and any("grep -il uuid=ab-12 /etc/pve/qemu-server/" in each for each in commands)
    for name in USUAL:
        site.report(name, guest="")
    assert "No command is known that moves s1, near" in site.said("plan evacuate pve1")
    assert "pass --platform" in site.said("plan evacuate pve1 --script", status=1)
    assert "virsh migrate" in site.said("plan move near pve2 --platform libvirt --script")


def test_l11_proxmox_is_told_to_take_local_disks_along_and_the_cost_is_named():
    text = Site(USUAL).said("plan move near pve2")
    assert re.search(r"qm migrate \d+ pve2 --online --with-local-disks .* 90 s for each 10 GB", text)


def test_the_vms_with_most_tenants_move_nearest_to_their_storage():
    site = Site(
        {"s1": "pve1", "idle": "pve1", "light": "pve1", "busy": "pve1", "heavy": "pve1", "far": "pve3"}
    )
    for node, count in (("light", 1), ("busy", 3), ("heavy", 4)):
        for number in range(count):
            site.database(f"{node}{number}", node)
    order = [name for name, _ in moves(site.answer("plan evacuate pve1"))]
    place = order.index("s1")
    assert {order[place - 1], order[place + 1]} == {"heavy", "busy"} and order[-1] == "idle"


def test_a_vm_that_stays_gets_no_move_and_its_cost_is_named():
    site = Site(USUAL)
    durability = {"monitors": {}, "versions": []}
    pool = {"names": ["tenants"], "size": 1, "min_size": 1}
    durability["pools"] = [pool | {"takes": [{"count": 1, "per_domain": 1, "domains": [[["s1"]]]}]}]
    site.report("s1", durability=durability)
    found = site.answer("plan evacuate pve1 --stay s1")
    assert moves(found) == [("near", "pve2")]
    assert found["warnings"][0].startswith("Stopping pve1 would stop I/O")
    assert any("s1 stays" in each and "noout" in each for each in found["notes"])
    assert "did you mean s1?" in site.said("plan evacuate pve1 --stay s11", status=2)


def test_the_vms_of_the_last_evacuation_come_home_though_no_node_is_there_now():
    site = Site({"s1": "pve1", "a": "pve1", "b": "pve1", "old": "pve1", "back": "pve1"})
    site.past("s1", (9000, "pve1", "enabled"))
    left = (9000, "pve2", "network", {"throughput": 9400})
    site.past("old", left, (5000, "pve1", "local"))
    site.past("a", left, (200, "pve3", "remote"), (100, "pve1", "local"))
    site.past("b", left, (60, "", "network", {"faults": ["NoReport"]}), (50, "pve1", "local"))
    found = site.answer("plan return PVE2")
    assert moves(found) == [("a", "pve2"), ("b", "pve2")]
    assert {(each["to"], each["basis"]) for each in found["tiers"]} == {("network", "earlier")}
    assert len(moves(site.answer("plan return pve2 --since 7d --stay b"))) == 2
    assert "no VM is on record as having left pve9" in site.said("plan return pve9", status=1)


def test_in_a_rolling_maintenance_a_visitor_that_went_home_is_not_fetched_back():
    site = Site({"s1": "pve3", "visitor": "pve1", "twice": "pve1", "settled": "pve1"}, slow=())
    there, here = ("pve2", "network"), ("pve1", "network")
    site.past("visitor", (9000, *here), (120, *there), (60, *here))
    site.past("twice", (9000, *there), (200, *here), (150, *there), (30, *here))
    site.past("settled", (20000, *here), (9000, *there), (20, *here))
    assert {name for name, _ in moves(site.answer("plan return pve2"))} == {"twice", "settled"}
    assert len(moves(site.answer("plan return pve2 --since 90m"))) == 3


def test_l12_a_plan_for_300_nodes_forecasts_few_of_them(monkeypatch):
    vms = {f"n{number}": f"hv{number % 33}" for number in range(297)} | {
        "s1": "hv0",
        "s2": "hv1",
        "s3": "hv2",
    }
    site = Site(vms, slow=[f"hv{number}" for number in range(22, 33)])
    for name in list(vms)[:297]:
        site.database(name, name)
    calls, outlook = [], Forecaster.outlook
    monkeypatch.setattr(Forecaster, "outlook", lambda *args: calls.append(1) or outlook(*args))
    found = site.answer("plan evacuate hv0")
    assert (len(found["moves"]), len(found["cure"])) == (10, 99)
    assert len(calls) < 150_000


def played(script, tmp_path, failing=""):
    """Run it with programs that only note their arguments. One fails if they hold that word."""
    for program in ("ssh", "kubectl"):
        body = (
            f'echo "{program} $*" >> {tmp_path}/log; case "$*" in *"{failing or "-never-"}"*) exit 1;; esac'
        )
        (tmp_path / program).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / program).chmod(0o755)
    done = subprocess.run(
        ["sh", "-c", script], env={"PATH": f"{tmp_path}:/usr/bin:/bin"}, capture_output=True, text=True
    )
    return done, (tmp_path / "log").read_text().splitlines()


def test_a_script_waits_after_each_move_for_every_tier_that_it_changes(tmp_path):
    script = Site(USUAL).run("plan evacuate pve1 --to pve3 --script --context 'my lab'").stdout
    done, log = played(script, tmp_path)
    assert done.returncode == 0 and [line.split()[0] for line in log] == ["kubectl", "ssh"] * 2 + ["kubectl"]
    assert log[0].endswith("--timeout=0 --on=s1=pve1 --on=near=pve1") and "--context=my lab" in log[0]
    assert re.fullmatch(r"ssh -n -l root pve1 qm migrate \d+ pve3 --online --with-local-disks", log[1])
    assert log[2].endswith("--tier=far=local --tier=fast=remote --tier=near=remote --tier=s1=enabled")
    assert log[4].endswith("--on=near=pve3 --tier=near=local")


@pytest.mark.parametrize(("failing", "steps"), [("--timeout=0", 1), ("qm migrate", 2), ("--tier=s1", 3)])
def test_a_script_stops_at_the_first_surprise(tmp_path, failing, steps):
    done, log = played(Site(USUAL).run("plan evacuate pve1 --script").stdout, tmp_path, failing)
    assert (done.returncode, len(log)) == (1, steps) and "No later move was made" in done.stderr


def test_a_hypervisors_name_is_never_run():
    site = Site(USUAL | {"odd": "x;reboot"})
    assert site.answer("plan move near 'x;reboot'")["moves"][0]["command"] is None
    assert "host name" in site.said("plan evacuate 'x;reboot' --script", status=1)


@pytest.mark.parametrize(
    ("changes", "flags", "surprise"),
    [
        ({}, "--on fast=pve2 --tier fast=network", ""),
        ({}, "--on fast=pve1", "fast is on pve2, and not on pve1"),
        ({}, "--on gone=pve1", "gone is not Ready"),
        ({"tier": "remote"}, "--tier fast=network", "fast is remote, and not network"),
        ({"placing": "left"}, "--tier fast=any", "fast has no new verdict"),
        ({"unpaused": {"tier": "local"}}, "--tier fast=local", ""),
        ({"degraded": "PacketLoss"}, "", "fast is remote or degraded, which was not foreseen"),
        ({"fault": "OSDDown"}, "", "Ceph has a fault (OSDDown)"),
        ({"fault": "OSDDown"}, "--despite OSDDown", ""),
    ],
)
def test_what_counts_as_a_surprise(changes, flags, surprise):
    site = Site(USUAL)
    site.report("fast", **changes)
    assert surprise in site.said(f"plan wait --timeout 0 --far far {flags}", status=int(bool(surprise)))
