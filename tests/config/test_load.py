import pytest
import yaml

from agent.config import quantities, values
from agent.config.load import ConfigError, effective, load, parse

CLEAN = """\
# Lab
thresholds:
  minThroughput: 1600Mbit/s  # why
  maxLatency: 0.5ms
storage:
  hosts: [no, 010]
"""


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content):
        (tmp_path / "c.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load("c.yaml")

    return read


def test_values_come_in_base_units_and_names_stay_text(read):
    config = read(CLEAN)
    assert (config.thresholds.min_throughput, config.thresholds.max_latency) == (1.6e9, 0.0005)
    assert config.storage.hosts == ("no", "010")


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-16"),
        CLEAN.replace(" ", "\xa0"),
        CLEAN.replace("Lab", "Büro").encode(),
        f"---\n{CLEAN}ceph:\n  # pool: x\n...\n",
        CLEAN.replace("1600Mbit/s", "200MB/s").replace("0.5ms", '"500 µs"'),
    ],
)
def test_files_as_people_save_them(read, content):
    assert read(content) == read(CLEAN)


def test_a_file_in_a_legacy_code_page_is_refused_with_its_line_and_the_cure(read, tmp_path):
    content = "probes:\n  # Büro\n".encode("cp1252")
    (tmp_path / "values.yaml").write_bytes(content)
    for attempt in (lambda: read(content), lambda: values.load([str(tmp_path / "values.yaml")])):
        with pytest.raises(ConfigError, match=":2: it is not UTF-8; save it as plain UTF-8 text"):
            attempt()


@pytest.mark.parametrize(
    "text", ["1.5Gbit/s", "1500 Mbps", "1500Mb/s", "187.5MB/s", "1500mbit", "1.5 GBit/sec"]
)
def test_rates(text):
    assert quantities.rate(text) == 1.5e9


def test_letter_case_in_a_choice_does_not_matter(read):
    config = read("taints: {effect: noschedule}\nidentity: {sources: [LLDP, Fw-Cfg]}")
    assert (config.taints.effect, config.identity.sources) == ("NoSchedule", ("lldp", "fw-cfg"))
    assert read("taints: {effect: NONE}").taints.effect == "None"


def test_other_quantities():
    assert [quantities.duration(text) for text in ("500us", "2 ms", "1h30m", "0s")] == [
        0.0005,
        0.002,
        5400,
        0,
    ]
    assert (quantities.share("50 %"), quantities.hourly("1GiB/h"), quantities.rate("1MiB/s")) == (
        0.5,
        2**30,
        2**23,
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("thresholds:\n  maxLatency: 2\n", ":2: thresholds.maxLatency: 2 has no unit; write it like 500us"),
        ("safety:\n  maxDegraded: 0.5\n", ":2: safety.maxDegraded: 0.5 has no unit; write it like 50%"),
        (
            "thresholds: {minThroughput: '1,500Mbit/s'}",
            ':1: thresholds.minThroughput: "1,500Mbit/s" has a comma',
        ),
        (
            "thresholds: {minThroughput: 200MB}",
            ':1: thresholds.minThroughput: the unit "MB" is unknown or ambiguous',
        ),
        (
            "thresholds: {minThroughput: 200MBPS}",
            ':1: thresholds.minThroughput: the unit "MBPS" is unknown or',
        ),
        ("intervals: {ping: 0s}", ":1: intervals.ping: it must be more than zero"),
        (
            "\ntaints:\n  efect: None\n",
            ":3: unknown key taints.efect; the nearest known key is taints.effect",
        ),
        ("maxLatency: 2ms\n", ":1: unknown key maxLatency; the nearest known key is thresholds.maxLatency"),
        ("tresholds:\n", ":1: unknown key tresholds; the nearest known key is thresholds"),
        ("ceph:\n  pool: a\n  pool: b\n", ":3: ceph.pool is already set on line 2; keep one"),
        (
            "taints: {effect: NoExecute}",
            ":1: taints.effect: it must be 'None', 'PreferNoSchedule' or 'NoSchedule'",
        ),
        ("identity:\n  sources:\n  - lldp\n  - xen\n", ":4: identity.sources: it must be 'lldp', "),
        ("identity:\n  sources: [proxmox]\n", ":1: identity: the proxmox source needs identity.proxmox.url"),
        (
            "identity: {proxmox: {url: 'https://a:pw@h'}}",
            ":1: identity.proxmox.url: it must be an https:// address",
        ),
        ("ceph:\n\tpool: a\n", ":2: not valid YAML"),
        ("ceph: {pool: a}\n---\nceph: {pool: b}\n", ":3: a second YAML document begins"),
        (
            "```yaml\nceph:\n```\n",
            ":1: not valid YAML (found character '`' that cannot start any token); remove",
        ),
        ("- ceph\n", ":1: the file must hold `key: value` lines"),
        ("a: &a [x]\nb: [*a, *a]\n", ":2: an alias can only repeat an earlier single value"),
        pytest.param("a: " + "[" * 500_000, ":1: far more nested", id="nested"),
        pytest.param("#" * (2**20 + 1), " is over 1 MiB; pass --config the right YAML file", id="huge"),
        ("a: 1\nb: \x00\n", ":2: it has a control character"),
    ],
)
def test_errors_give_file_line_and_cure(read, content, message):
    with pytest.raises(ConfigError) as caught:
        read(content)
    assert str(caught.value).startswith(f"c.yaml{message}")
    assert "\n" not in str(caught.value)


def test_the_effective_config_reads_back_to_itself(read):
    config = read(CLEAN)
    shown = effective(config)
    assert shown["thresholds"] == {"minThroughput": "1600Mbit/s", "maxLatency": "0.5ms", "maxLoss": "5%"}
    assert read(yaml.safe_dump(shown)) == config


@pytest.mark.parametrize("ballast", ["auto", "deep", "never"])
def test_a_config_of_0_2_opens_and_its_budget_is_kept(ballast):
    stored = parse(f"probes: {{budget: 50MiB/h, ballast: {ballast}, writes: true}}", "config.yaml")
    assert stored == parse("probes: {budget: 50MiB/h, writes: true}", "config.yaml")
    assert [each.probe_intervals().budget / 2**20 for each in (stored, parse("{}", "config.yaml"))] == [
        50,
        250,
    ]
