"""No false `local`: names, and the parsers of what a hypervisor or a neighbour can send."""

import os
import re
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lab.qemu import FW_CFG
from probes.hypervisors import fw_cfg, hyperv, lldp, names
from probes.hypervisors.file import File
from probes.hypervisors.node_label import NodeLabel
from probes.hypervisors.source import Ambiguous, Machine, NoAnswer
from tests.probes.frames import lldp_frame

ME = Machine("me")


@pytest.mark.parametrize(
    ("port", "guest"),
    [("tap104i1", "proxmox:104"), ("vnet7", "libvirt"), ("tap3f0c9a1e-52", ""), ("tap0", "")],
)
def test_a_ports_name_tells_what_the_hypervisor_calls_this_vm(port, guest):
    neighbours = lldp.Neighbours(["tap*", "vnet*"])
    neighbours.hear(lldp.parse(lldp_frame(port=port)), 0)
    assert neighbours.current(1).guest == guest


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("PVE1", "pve1", True),
        ("pve1", "pve1.example.com.", True),
        ("pve1.a.example", "pve1.b.example", False),
        ("pve1", "pve10", False),
        ("10.0.0.1", "10.0.0.2", False),
        ("10", "10.0.0.1", False),
        ("localhost", "localhost.localdomain", False),
    ],
)
def test_spellings(one, other, same):
    assert names.same_host(one, other) == names.same_host(other, one) == same


odd_names = (
    st.text() | st.text("ab.-_ /", max_size=6) | st.text("ab", max_size=3).map(lambda end: "x" * 70 + end)
)


@settings(max_examples=500)
@given(odd_names, odd_names)
def test_any_name_gives_a_valid_label_of_its_own(one, other):
    label = names.label_value(one)
    assert re.fullmatch(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?", label)
    for rival in (other, label):
        assert (label == names.label_value(rival)) == (names.normal(one) == names.normal(rival))


def heard(*frames):
    neighbours = lldp.Neighbours(["tap*", "vnet*"])
    for now, frame in enumerate(frames):
        neighbours.forget_past() if frame == "link event" else neighbours.hear(lldp.parse(frame), now)
    return neighbours


A, B = lldp_frame("pve1", chassis=b"a"), lldp_frame("pve2", chassis=b"b")


def test_a_physical_switch_is_no_hypervisor():
    switch = lldp_frame("core-sw", port="GigabitEthernet1/0/7")
    with pytest.raises(NoAnswer):
        heard(switch).current(5)
    assert heard(A, switch).current(5).name == "pve1"


def test_a_new_voice_is_a_move_and_alternating_voices_are_a_conflict():
    assert heard(A, B, B).current(5).name == "pve2"
    assert heard(A, "link event", B, "link event", A).current(5).name == "pve1"
    with pytest.raises(Ambiguous, match=r"pve1 .* and pve2"):
        heard(A, B, A).current(5)
    assert heard(A, lldp_frame("pve2", chassis=b"b", ttl=5), A).current(10).name == "pve1"


def test_silence_after_a_move_does_not_bring_the_old_host_back():
    brief, goodbye = lldp_frame("pve2", chassis=b"b", ttl=5), lldp_frame("", port="", chassis=b"b", ttl=0)
    for neighbours in (heard(A, brief), heard(A, B, goodbye)):
        with pytest.raises(NoAnswer):
            neighbours.current(10)


def test_hosts_called_localhost_are_told_apart_or_not_believed(tmp_path):
    one, other = (heard(lldp_frame("localhost", chassis=chassis)).current(1) for chassis in (b"a", b"b"))
    assert not names.same_host(one.name, other.name)
    (tmp_path / "name").write_text("localhost.localdomain\n")
    with pytest.raises(NoAnswer, match="name of its own"):
        File(str(tmp_path / "name")).look(ME)


def test_a_frame_cut_anywhere_names_the_host_whole_or_not_at_all():
    frame = lldp_frame("pve12")
    for length in range(len(frame)):
        with suppress(NoAnswer):
            parsed = lldp.parse(frame[:length])
            assert parsed is None or heard(frame[:length]).current(1).name == "pve12"


def mutations(data):
    edits = st.lists(st.tuples(st.integers(0, len(data) - 1), st.integers(0, 255)), max_size=4)

    def apply(changes, length):
        copy = bytearray(data)
        for position, byte in changes:
            copy[position] = byte
        return bytes(copy[:length])

    return st.builds(apply, edits, st.just(len(data)) | st.integers(0, len(data))) | st.binary(max_size=300)


@settings(max_examples=1000)
@given(mutations(lldp_frame()))
def test_fuzz_lldp(data):
    if lldp.parse(data):
        with suppress(NoAnswer):
            name = heard(data).current(0).name
            assert name.isprintable() and not names.is_nameless(name)


ENTRY = subprocess.check_output(["bash", "-c", f"hostname() {{ echo pve12; }}; {FW_CFG}"])


def test_the_documented_fw_cfg_recipe_parses():
    assert fw_cfg.parse(ENTRY).name == "pve12"


@settings(max_examples=1000)
@given(mutations(ENTRY) | st.just(ENTRY[:4] + bytes(124)))
def test_fuzz_fw_cfg_never_names_another_host(data):
    with suppress(NoAnswer):
        assert fw_cfg.parse(data).name == "pve12"


def kvp(key, value):
    return key.ljust(512, b"\0") + value.ljust(2048, b"\0")


POOL = (
    kvp(b"HostName", b"x") + kvp(b"PhysicalHostName", b"HV1\0left over") + kvp(b"VirtualMachineName", b"me")
)


def test_hyperv_pool():
    assert hyperv.parse(POOL).name == "hv1"
    assert (
        hyperv.parse(POOL + kvp(b"PhysicalHostNameFullyQualified", b"HV1.corp.example")).name
        == "hv1.corp.example"
    )
    for broken in (POOL[:3074], b"", kvp(b"PhysicalHostName", b"\xff\xfe")):
        with pytest.raises(NoAnswer):
            hyperv.parse(broken)


def test_hyperv_pool_is_not_read_while_the_daemon_rewrites_it(tmp_path):
    pool = tmp_path / "pool"
    pool.write_bytes(POOL)
    hold = f"import fcntl; f = open({str(pool)!r}, 'r+'); fcntl.lockf(f, fcntl.LOCK_EX); input('\\n')"
    with subprocess.Popen(
        [sys.executable, "-c", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as daemon:
        daemon.stdout.readline()
        with pytest.raises(NoAnswer, match="locked"):
            hyperv.HyperV(str(pool)).look(ME)
        daemon.communicate(b"\n")
    assert hyperv.HyperV(str(pool)).look(ME).name == "hv1"


def test_a_hyperv_pool_that_came_with_a_clone_is_ignored_until_the_host_writes_it(tmp_path):
    (pool := tmp_path / "pool").write_bytes(POOL)
    os.utime(pool, (0, psutil.boot_time() - 60))
    source = hyperv.HyperV(str(pool))
    with pytest.raises(NoAnswer, match="before this boot"):
        source.look(ME)
    pool.write_bytes(POOL)
    assert source.look(ME).name == "hv1"


@settings(max_examples=500)
@given(mutations(POOL))
def test_fuzz_hyperv(data):
    with suppress(NoAnswer):
        name = hyperv.parse(data).name
        assert name.isprintable() and not names.is_nameless(name)


def test_file_and_node_label(tmp_path):
    (tmp_path / "name").write_bytes(b"\xef\xbb\xbf# set by a hook\r\n PVE1 \r\n")
    assert File(str(tmp_path / "name")).look(ME).name == "pve1"
    assert NodeLabel("zone").look(Machine("me", labels={"zone": "pve2"})).name == "pve2"
    with pytest.raises(NoAnswer, match="no label zone"):
        NodeLabel("zone").look(ME)
