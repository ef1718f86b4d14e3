import sys

import click

from agent.cli import options, terminal

STYLES = {"ok": "green", "warning": "yellow", "error": "red"}


@click.command("doctor")
@click.option(
    "-n", "--namespace", default="rook-ceph", help="Where the chart is, or will be. Default: rook-ceph."
)
@click.option(
    "-f",
    "--values",
    "value_files",
    multiple=True,
    metavar="FILE",
    help="The chart values that you mean to install or upgrade with.",
)
@options.output
@options.common
def command(common: options.Common, namespace: str, value_files: tuple[str, ...], output: str) -> None:
    """Check the cluster, before or after the install.

    Exits 1 if it finds an error. Each cure is a command to paste, from the project's directory. With
    --config it also tries that file's Ceph access from this machine.

    \b
    Example:
      kubectl proximity doctor -n rook-ceph -f values.yaml
    """
    from agent.diagnose.checkup import examine

    findings = examine(common.api, common.config, namespace, value_files)
    if output == "json":
        listed = [
            {"check": check, "level": finding.level, "message": finding.message, "cure": finding.cure}
            for check, finding in findings
        ]
        terminal.show_json({"schemaVersion": 1, "findings": listed})
    else:
        for number, (_, finding) in enumerate(findings):
            level = terminal.text(finding.level, STYLES[finding.level])
            level.align("left", len("warning"))
            terminal.show(terminal.fields([(level, finding.message)]))
            # A cure that several findings share stands once, after the last of them.
            if finding.cure and all(finding.cure != later.cure for _, later in findings[number + 1 :]):
                terminal.show_command(finding.cure)
    sys.exit(any(finding.level == "error" for _, finding in findings))
