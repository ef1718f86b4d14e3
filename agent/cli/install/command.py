"""The flags of `install`, and the order of its steps."""

import shlex
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import click

from agent.cli import status
from agent.cli.doctor import admission
from agent.cli.doctor.context import DoctorContext, Finding
from agent.cli.install import preflight, rollout, values_file
from agent.cli.install.choices import PRESET, PRESETS_MEAN, THRESHOLD, WRITES, Choices
from agent.cli.install.helm import Helm
from agent.cli.shared import installation, options, process, terminal
from agent.cli.survey import blueprint, conduct, survey_report
from agent.config import values
from agent.config.presets import PRESETS
from agent.kube.api import Api
from agent.kube.node import fetch_all
from agent.rook import rook_cluster
from agent.rules.units import listed
from probes.text import printable

Shown = list[terminal.Block | str]


def _usual_namespace(api: Api) -> str:
    """Where we are installed already, or else where Rook is."""
    found = installation.installed_in(api) or [each.namespace for each in rook_cluster.clusters(api)]
    if len(found) > 1:
        raise click.UsageError(printable(f"Rook has clusters in {listed(found)}; choose one with -n"))
    return found[0] if found else "rook-ceph"


def _given(helm: Helm, files: Sequence[str], image: str | None, preset: str | None) -> Choices:
    """A flag overrides the files, which override the values of an earlier install."""
    choices = Choices(values.merged(helm.stored_values(), values.read(files)))
    if image:
        repository, tag = blueprint.split(image)
        choices = choices.setting({("image", "repository"): repository}, "From --image.")
        if tag or choices.has(("image", "tag")):
            choices = choices.setting({("image", "tag"): tag}, "From --image.")
    if preset:
        choices = choices.setting({PRESET: "" if preset == "default" else preset}, "From --preset.")
    if not choices.has(("image", "repository")):
        raise click.UsageError("name the image with --image, or with image.repository in -f")
    return choices


def _findings(findings: Sequence[Finding]) -> terminal.Block:
    lines = []
    for finding in findings:
        lines += [*terminal.leveled(finding.level, finding.message), *terminal.command(finding.cure)]
    return lines


def _surveyed(doctor: DoctorContext, choices: Choices, listen: int) -> tuple[Choices, Shown]:
    if doctor.values.rook.enabled:  # Without Rook, the operator's key may not allow it.
        choices = choices.unless_given({WRITES: True}, "It measures a volume's writes, on a scratch image.")
    doctor = replace(doctor, values=values.parse(choices.values))
    nodes = conduct.linux_nodes(doctor.nodes, {node.name for node in doctor.nodes})
    with conduct.surveyed(doctor, nodes, None, listen) as document:
        shown = survey_report.findings_of(document)
    if not document.min_throughput:
        terminal.show(*shown)
        raise click.ClickException("no node could be measured, so nothing was installed")
    why = f"The survey chose it, {document.reason}."
    return choices.unless_given({THRESHOLD: document.min_throughput}, why), shown


def _plan(doctor: DoctorContext, choices: Choices, needs_label: bool) -> Shown:
    rows = [(each.key, f"{_written(each.value)}. {each.why}") for each in choices.made]
    preset = doctor.values.preset.lower()
    rows = [row for row in rows if row[0] != "preset"]
    rows.append(("preset", f"{preset or 'default'}. {PRESETS_MEAN[preset]}"))
    label = (
        f"Namespace {doctor.namespace} keeps the label {admission.ENFORCE}=privileged, since the agents need "
        "the host's network."
    )
    return ["These values are chosen:", terminal.fields(rows), label if needs_label else ""]


def _written(value: object) -> str:
    return str(value).lower() if value is None or isinstance(value, bool) else str(value) or '""'


def _ask(question: str) -> None:
    try:
        agreed = click.confirm(question, err=True)
    except click.Abort:  # There is no terminal, or Ctrl-C was pressed.
        agreed = False
    if not agreed:
        raise click.ClickException("nothing was changed; to go ahead with no question, pass --yes")


@click.command("install")
@click.option("--image", metavar="REPOSITORY[:TAG]", help="Our image, where the nodes can pull it.")
@click.option("-n", "--namespace", help="Default: where it is installed, or else Rook's.")
@click.option(
    "-f", "--values", "value_files", multiple=True, metavar="FILE", help="Chart values, which it keeps."
)
@click.option(
    "--preset", type=options.choice(*(name or "default" for name in PRESETS)), help="See docs/steering.md."
)
@click.option(
    "--write",
    "file",
    type=click.Path(path_type=Path),
    default="storage-proximity-values.yaml",
    metavar="FILE",
    help="Where to write the values, for Git. Default: storage-proximity-values.yaml.",
)
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@click.option("--dry-run", is_flag=True, help="Check and survey, show the values, and install nothing.")
@options.lldp_wait
@click.option(
    "--timeout",
    type=click.IntRange(0),
    default=600,
    metavar="SECONDS",
    help="How long to wait for the install to work. Default: 600.",
)
@options.common
def command(
    common: options.Common,
    image: str | None,
    namespace: str | None,
    value_files: tuple[str, ...],
    preset: str | None,
    file: Path,
    yes: bool,
    dry_run: bool,
    wait: int,
    timeout: int,
) -> None:
    """Measure the cluster, and install or upgrade with Helm.

    It asks once before it installs. Run it again at any time: it then upgrades, keeps the values that are
    installed, and does not survey.

    \b
    Example:
      kubectl proximity install --image registry.example.com/storage-proximity
    """
    with process.interruptible():
        terminal.progress("Checking the cluster")
        api = common.api
        namespace = namespace or _usual_namespace(api)
        release = installation.release(api, namespace)
        if release and not release.helm_name:
            raise click.ClickException(
                printable(f"Helm did not make the install in {namespace}; change it in Git or with kubectl")
            )
        helm = Helm(common, namespace, release.helm_name if release else "storage-proximity")
        helm.check_version()
        if not dry_run:
            values_file.check_writable(file)
        choices = _given(helm, value_files, image, preset)
        given = values.parse(choices.values)
        doctor = DoctorContext(
            api, common.config, namespace, fetch_all(api), release, value_files, given, installing=True
        )
        choices, blocking, warnings = preflight.check(doctor, choices)
        if blocking:
            terminal.show(_findings(blocking))
            raise click.ClickException("nothing was changed; apply those cures, and run this again")
        helm.apply(choices.values, dry_run=True)

        needs_label = admission.forbids_our_pods(api, namespace)
        with preflight.privileged(api, namespace) if needs_label else nullcontext():
            choices, measured = (choices, []) if release else _surveyed(doctor, choices, wait)
            terminal.show(*measured, _findings(warnings), *_plan(doctor, choices, needs_label))
            if dry_run:
                click.echo(f"\nThis is a dry run. The values would be:\n\n{choices.as_file()}", nl=False)
                raise SystemExit(0)
            if not yes:
                _ask(printable(f"{'Upgrade' if release else 'Install'} in namespace {namespace}?"))
            terminal.show(values_file.write(file, choices))

        terminal.progress("Running Helm")
        helm.apply(choices.values)
        if late := rollout.wait(api, namespace, timeout):
            cure = shlex.join(["kubectl", "proximity", "doctor", "-n", namespace])
            raise click.ClickException(
                printable(f"it is installed, but we waited {timeout} s for {late}; `{cure}` says why")
            )
        status.show(common)
