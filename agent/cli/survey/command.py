"""The flags and output of `survey`."""

import click

from agent.cli.doctor.context import DoctorContext
from agent.cli.shared import installation, options, process, terminal
from agent.cli.survey import conduct, survey_report
from agent.cli.survey.scaffold import Scaffold
from agent.config import values
from agent.kube.node import fetch_all


@click.command("survey")
@click.argument("names", metavar="[NODE]...", nargs=-1, shell_complete=options.node_names)
@click.option("-n", "--namespace", default="rook-ceph", help="Where the chart will go. Default: rook-ceph.")
@click.option(
    "-f", "--values", "value_files", multiple=True, metavar="FILE", help="The chart values to start from."
)
@click.option("--image", metavar="REPOSITORY[:TAG]", help="Default: that of the values, or of the agents.")
@options.lldp_wait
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
    """Measure what tenants would gain, without installing.

    It runs a short-lived pod on each node in turn, against a Ceph pool of its own. It changes no Node, and
    removes what it made, also after Ctrl-C. Exits 1 if no node could be measured.

    \b
    Example:
      kubectl proximity survey -f values.yaml
    """
    api, nodes = common.api, fetch_all(common.api)
    chosen = conduct.linux_nodes(nodes, options.named_nodes(nodes, names))
    if remove:
        return conduct.dismantle(Scaffold(api, namespace), chosen, namespace)
    release = installation.release(api, namespace)
    doctor = DoctorContext(
        api, common.config, namespace, nodes, release, value_files, values.load(value_files)
    )
    with process.interruptible(), conduct.surveyed(doctor, chosen, image, wait) as document:
        if output in options.DATA:
            terminal.show_data(document, output)
        else:
            helm_line = terminal.command(document.install or "")
            terminal.show(*survey_report.findings_of(document, output == "wide"), helm_line)
    raise SystemExit(not document.pools)
