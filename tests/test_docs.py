"""The manual, checked against the code."""

import re
import shlex
import textwrap

import click
import pytest
import yaml

from agent.api import keys
from agent.cli.main import cli
from agent.cli.survey.hosts import LLDPD
from agent.config.load import effective, known_keys, load
from agent.config.schema import Config
from agent.rules.inputs import Symptom
from lab import chart_files
from lab.install import REPO
from lab.provider import CHART
from lab.qemu import FW_CFG
from probes.ceph.image import agent_caps
from probes.results import Cause

PAGES = [REPO / "README.md", REPO / "CHANGELOG.md", *sorted((REPO / "docs").glob("*.md"))]


def page(name):
    return (REPO / "docs" / f"{name}.md").read_text()


def anchors(path):
    return {
        re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
        for title in re.findall(r"^#+ (.*)", path.read_text(), re.M)
    }


def test_every_key_is_documented_with_its_default():
    documented = dict(re.findall(r"^\| `([\w.]+)` \| ?`?(.*?)`? ?\|", page("configuration"), re.M))
    actual = {}
    for key in known_keys():
        value = effective(Config())
        for part in key.split("."):
            value = value[part]
        actual[key] = (
            f"[{', '.join(value)}]"
            if value and isinstance(value, list)
            else "false"
            if value is False
            else value or ""
        )
    assert documented == actual


def test_every_metric_reason_and_node_key_is_documented():
    files = *(REPO / "agent/node").glob("*.py"), *(REPO / "agent/controller").rglob("*.py")
    source = "".join(file.read_text() for file in files)
    metrics = set(re.findall(r'\(\s*(?:PREFIX \+ )?"([a-z_]+)",\s+"[A-Z1]', source))
    table = page("runbooks").partition("| metric |")[2].partition("\n\n")[0]
    assert {
        name for row in table.splitlines()[2:] for name in re.findall(r"`(\w+)`", row.split("|")[1])
    } == metrics
    for names, text in (
        (Cause, "troubleshooting"),
        (Symptom, "runbooks"),
        (keys.LABELS + keys.TAINTS + keys.ANNOTATIONS, "reference"),
    ):
        assert [name for name in names if f"`{name}`" not in page(text)] == []


def test_the_charts_schema_and_presets_are_those_of_the_python_types():
    for path, text in chart_files.generated().items():
        assert path.read_text() == text, "run `make manifests`"


def test_every_alert_links_to_its_runbook():
    (group,) = yaml.safe_load((CHART / "files/alerts.yaml").read_text())["groups"]
    for rule in (rule for rule in group["rules"] if "alert" in rule):
        assert rule["annotations"]["runbook_url"] == f"docs/runbooks.md#{rule['alert'].lower()}"
        assert rule["alert"].lower() in anchors(REPO / "docs/runbooks.md")


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere_and_commands_parse(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "price_script_generic.sh").touch()
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", path.read_text()):
        linked = path.parent / target if target else path
        assert linked.exists() and (not anchor or anchor in anchors(linked)), f"{target}#{anchor}"
    blocks = "\n".join(re.findall(r"```(?:sh|console)\n(.*?)```", path.read_text(), re.S))
    for line in re.findall(r"^[ $]*(?:kubectl proximity|storage-proximity) (.*)", blocks, re.M):
        name, *arguments = shlex.split(line.partition(" > ")[0], comments=True)
        cli.get_command(click.Context(cli), name).make_context(name, arguments)


def test_examples_are_the_ones_that_are_tested(tmp_path):
    assert FW_CFG in page("platforms") and LLDPD in page("platforms")
    assert textwrap.indent(LLDPD, "   ") in PAGES[0].read_text()
    assert agent_caps("storage-proximity", writes=True)["osd"] in page("install")
    assert all(
        cap in page("security") for cap in agent_caps("storage-proximity", writes=True)["osd"].split(", ")
    )
    example = tmp_path / "example.yaml"
    example.write_text(re.search(r"```yaml\n(.*?)```", page("configuration"), re.S)[1])
    assert load(str(example)).thresholds.min_throughput == 5e9


def test_every_file_that_the_architecture_names_exists():
    named = re.findall(r"`((?:agent|probes|tests|lab)/[\w/.]*)`", page("architecture"))
    assert len(named) > 20 and [name for name in named if not (REPO / name).exists()] == []
