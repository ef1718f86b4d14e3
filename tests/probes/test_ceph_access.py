import json
from pathlib import Path

import pytest

from probes.ceph.access import Access
from probes.ceph.osdmap import hosts_of
from probes.results import Cause, Endpoint, ProbeError

KEY = "AQAAAAAAAAAAABAAAAAAAAAAAAAAAAAAAAAAAA=="
SAMPLES = Path(__file__).parent.parent / "samples"


def access(tmp_path, conf="[global]\nmon host = 10.0.0.1\n", keyring=f"[client.me]\nkey = {KEY}\n", **rest):
    for name, content in (("conf", conf), ("keyring", keyring)):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Access(
        "me", "pool", "image", conf=str(tmp_path / "conf"), keyring=str(tmp_path / "keyring"), **rest
    )


@pytest.mark.parametrize(
    ("conf", "monitors"),
    [
        ("[global]\nmon_host=10.0.0.1,10.0.0.2", "10.0.0.1,10.0.0.2"),
        ("\ufeff[global]\r\n\t mon host = 10.0.0.1 10.0.0.2 # two\r\n", "10.0.0.1 10.0.0.2"),
        ("[ global ]\n  fsid = x\n    mon-host = a.example:6789 ; one\n", "a.example:6789"),
        ('[global]\nmon host = "10.0.0.1;10.0.0.2"\n', "10.0.0.1;10.0.0.2"),
        (
            "[global]\nmon host = [v2:[fd00::1]:3300/0,v1:[fd00::1]:6789/0]\n",
            "[v2:[fd00::1]:3300/0,v1:[fd00::1]:6789/0]",
        ),
        ("[global]\nmon host = 10.0.0.1,\\\n10.0.0.2\n", "10.0.0.1,10.0.0.2"),
        ("[client.me]\nmon host = mine\n[global]\nmon host = all\n[client.you]\nmon host = yours\n", "mine"),
        (
            "[mon.a]\nmon addr = 10.0.0.1:6789\n[mon.b]\nmon_addr = 10.0.0.2:6789\n",
            "",  # Ceph finds them in these sections by itself
        ),
        ("mon host = 10.0.0.1", "10.0.0.1"),
        ("```\n[global]\nmon host = 10.0.0.1\n```\n", "10.0.0.1"),
        ("[global]\nmon dns srv name = ceph-mon\n", ""),
        ("[global]\r\nmon host = 10.0.0.1\r\n".encode("utf-8-sig"), "10.0.0.1"),
    ],
)
def test_every_way_to_name_monitors(tmp_path, conf, monitors):
    assert access(tmp_path, conf).resolve().monitors == monitors


def test_rooks_monitor_list_is_read_afresh(tmp_path):
    settings = access(tmp_path, monitors_file=str(tmp_path / "data"))
    for text, monitors in (
        ("a=10.0.0.1:6789,b=[fd00::2]:6789", "10.0.0.1:6789,[fd00::2]:6789"),
        ("c=10.0.0.3:3300\n", "10.0.0.3:3300"),
    ):
        (tmp_path / "data").write_text(text)
        assert settings.resolve().monitors == monitors


@pytest.mark.parametrize(
    "keyring",
    [
        KEY,
        f"\ufeff{KEY}\r\n",
        f'[client.admin]\n\tkey = other\n[client.me]\n\tkey = {KEY}\n\tcaps mon = "allow r"\n',
    ],
)
def test_a_bare_key_or_our_entry_among_several(tmp_path, keyring):
    assert access(tmp_path, keyring=keyring).resolve().key == KEY


@pytest.mark.parametrize(
    "conf",
    [
        "keyring = {dir}/$id.ring",
        "keyring = {dir}/absent, {dir}/$cluster.$type.$id",
        "[client.me]\nkey = {key}",
        "keyring = {dir}/wrong\n[client]\nkey = {key} ; it beats the keyring",
        "keyring = {dir}/wrong\nkeyfile = {dir}/bare",
        "run dir = {dir}\n[client.you]\nkeyring = /absent\n[client]\nkeyring = $run_dir/${{id}}.ring",
    ],
)
def test_the_key_is_found_where_ceph_would_find_it(tmp_path, conf):
    for name in ("me.ring", "prod.client.me"):
        (tmp_path / name).write_text(f"[client.me]\nkey = {KEY}\n")
    (tmp_path / "wrong").write_text(f"[client.me]\nkey = {KEY.replace('B', 'C')}\n")
    (tmp_path / "bare").write_text(KEY)
    (tmp_path / "prod.conf").write_text("[global]\nmon host = a\n" + conf.format(dir=tmp_path, key=KEY))
    assert Access("me", "pool", "image", conf=str(tmp_path / "prod.conf")).resolve().key == KEY


def test_no_key_is_needed_where_cephx_is_off(tmp_path):
    (tmp_path / "c").write_text("[global]\nmon host = a\nauth client required = none\nkeyring = /absent\n")
    assert Access("me", "pool", "image", conf=str(tmp_path / "c")).resolve().key == ""


def test_a_key_pasted_in_place_of_its_file_is_not_repeated():
    with pytest.raises(ProbeError, match=r"cannot read \[secret\]"):
        Access("me", "pool", "image", monitors=("a",), key_file=KEY).resolve()


@pytest.mark.parametrize(
    ("files", "cause", "cure"),
    [
        ({"conf": "[global]\nfsid = x\n"}, Cause.CONFIG_INVALID, "add mon_host"),
        ({"keyring": f"[client.admin]\nkey = {KEY}\n"}, Cause.AUTH_FAILED, "set ceph.user"),
        ({"keyring": "hunter2!"}, Cause.AUTH_FAILED, "ceph auth get-key client.me"),
    ],
)
def test_errors_name_the_cure_and_never_the_key(tmp_path, files, cause, cure):
    with pytest.raises(ProbeError, match=cure) as caught:
        access(tmp_path, **files).resolve()
    assert caught.value.cause is cause
    assert KEY not in str(caught.value) and "hunter2" not in str(caught.value)


def test_the_key_reaches_a_child_by_neither_argument_nor_environment(tmp_path):
    keyring = "$(grep ^keyring $CEPH_CONF | cut -d'\"' -f2)"
    script = f"env; cat /proc/$$/cmdline $CEPH_CONF; echo ----; cat {keyring}"
    visible, _, keyring = access(tmp_path).run(["sh", "-c", script], 30).stdout.rpartition("----")
    assert KEY in keyring and KEY not in visible


def hosts(sample):
    dump = json.loads((SAMPLES / f"osd-dump-{sample}.json").read_text())
    osds = [
        {
            "id": o["osd"],
            "host": f"h{o['osd']}",
            "up": bool(o["up"]),
            "leads": True,
            "addrs": o["public_addrs"]["addrvec"],
        }
        for o in dump["osds"]
    ]
    return {host.name: host for host in hosts_of({"osds": osds, "objects": {"h0": 3}, "object_size": 10})}


def test_addresses_from_real_maps():
    dual = hosts("dualstack")
    assert dual["h2"].osds[0].endpoints == (Endpoint("fd00:213::22", 6800), Endpoint("10.213.0.22", 6800))
    assert (dual["h0"].extent.offset, dual["h0"].uncovered, dual["h1"].uncovered) == (30, False, True)
    assert list(hosts("neverbooted")) == ["h0", "h1", "h2"]
    (down,) = [host for host in hosts("one-down").values() if not host.osds[0].up]
    assert down.osds[0].endpoints and (not down.uncovered)
