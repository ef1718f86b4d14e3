"""The flags of `survey`, and the order of its steps."""

import signal
from collections.abc import Sequence
from importlib.metadata import version

import click

from agent.cli.doctor.context import DoctorContext, Intent
from agent.cli.shared import installation, options
from agent.cli.survey import blueprint, runner
from agent.cli.survey.blueprint import Blueprint
from agent.cli.survey.findings import Probed
from agent.cli.survey.scaffold import Scaffold
from agent.cli.survey.survey_report import report
from agent.config import values
from agent.config.load import ConfigError
from agent.kube.errors import ApiError
from agent.kube.node import Node, fetch_all
from agent.rook import blockpools, rook_cluster, tenants
from agent.rook.placement import Unplaceable, counter
from agent.rules import units
from probes.text import printable

INTERRUPTED = 130


def _say(step: str) -> None:
    click.echo(printable(f"{step}..."), err=True)


def _blueprint(doctor: DoctorContext, image: str | None) -> Blueprint:
    given, api, namespace = doctor.values, doctor.api, doctor.namespace
    repository, tag = blueprint.split(image) if image else (given.image.repository, given.image.tag)
    if repository:
        image = f"{repository}:{tag or version('storage-proximity')}"
    elif not (image := installation.agent_image(api, namespace)):
        raise click.UsageError("name the image with --image, or with image.repository in -f")
    intent = Intent.of_values(given) if doctor.foreseeing else doctor.intent
    if intent.problem:
        raise ConfigError(f"the agents would refuse their config: {intent.problem}")
    if not given.rook.enabled:
        if not (given.external.monitors and given.external.secret_name):
            raise ConfigError("without Rook, set external.monitors and external.secretName in -f")
        prepares = bool(given.external.prepare_secret_name) and not doctor.release
        return Blueprint(image, given, intent.config, (), prepares)
    if not doctor.cluster or doctor.cluster.external:
        cure = "correct -n, or for external Ceph make the pool and keys that `doctor` names, and pass -f"
        raise click.ClickException(printable(f"no Rook in namespace {namespace} can make a pool; {cure}"))
    existing, osds = blockpools.fetch_all(api, namespace), rook_cluster.osd_labels(api, namespace)
    theirs = tenants.fetch(api, doctor.cluster, existing, rook_cluster.device_classes(osds))
    try:
        pools = blueprint.pools(given, existing, theirs, counter(osds))
    except Unplaceable as error:
        raise ConfigError(str(error)) from error
    return Blueprint(image, given, intent.config, pools, prepares=True)


def _dismantle(scaffold: Scaffold, nodes: Sequence[Node], namespace: str) -> None:
    cure = f"`kubectl proximity survey -n {namespace} --remove` finishes that"
    try:
        left = runner.dismantle(scaffold, nodes, _say)
    except (KeyboardInterrupt, ApiError) as error:
        raise click.ClickException(printable(f"stopped while cleaning up; {cure}. {error}")) from None
    if left:
        raise click.ClickException(printable(f"{units.listed(left)} has not gone; {cure}"))


@click.command("survey")
@click.argument("names", metavar="[NODE]...", nargs=-1, shell_complete=options.node_names)
@click.option("-n", "--namespace", default="rook-ceph", help="Where the chart will go. Default: rook-ceph.")
@click.option(
    "-f", "--values", "value_files", multiple=True, metavar="FILE", help="The chart values to start from."
)
@click.option("--image", metavar="REPOSITORY[:TAG]", help="Default: that of the values, or of the agents.")
@click.option(
    "--wait",
    type=click.IntRange(0, 120),
    default=5,
    metavar="SECONDS",
    help="How long to listen for LLDP. Default: 5.",
)
@click.option("--remove", is_flag=True, help="Only remove what a survey that was killed has left.")
@options.output
@options.common
def command(
    common: options.Common,
    names: tuple[str, ...],
    namespace: str,
    value_files: tuple[str, ...],
    image: str | None,
    wait: int,
    remove: bool,
    output: str,
) -> None:
    """Measure every node before an install, and suggest a threshold.

    It runs a short-lived pod on each node in turn, against a Ceph pool of its own. It changes no Node, and
    removes what it made, also after Ctrl-C. Exits 1 if no node could be measured.

    \b
    Example:
      kubectl proximity survey -f values.yaml
    """
    api, scaffold = common.api, Scaffold(common.api, namespace)
    nodes = fetch_all(api)
    chosen = options.named_nodes(nodes, names)
    linux = [node for node in nodes if node.labels.get("kubernetes.io/os", "linux") == "linux"]
    ready = [node for node in linux if node.ready and node.name in chosen]
    if remove:
        return _dismantle(scaffold, ready, namespace)
    if any(scaffold.standing()):
        raise click.ClickException(
            "another survey is running, or was killed; wait for it, or run `survey --remove`"
        )
    release = installation.release(api, namespace)
    doctor = DoctorContext(
        api, common.config, namespace, nodes, release, value_files, values.load(value_files)
    )
    plan = _blueprint(doctor, image)
    if not ready:
        raise click.ClickException("no node to measure is Ready")
    found: dict[str, Probed | str] = {n.name: "it is not Ready" for n in linux if n.name in chosen}
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    scaffold.create(plan.files())
    try:
        found |= runner.measure(scaffold, plan, ready, wait, _say)
        report(doctor, plan, found, image, output)
    except runner.SurveyError as error:
        raise click.ClickException(printable(str(error), 1000)) from error
    except KeyboardInterrupt:
        _say("Interrupted, and cleaning up")
        raise SystemExit(INTERRUPTED) from None
    finally:
        _dismantle(scaffold, ready, namespace)
    raise SystemExit(not any(isinstance(each, Probed) for each in found.values()))
