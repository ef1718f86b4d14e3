import sys
from dataclasses import asdict

import click

from agent.cli import options, terminal

STYLES = {"ok": "green", "warning": "yellow", "error": "red"}


@click.command("doctor")
@click.option(
    "-n", "--namespace", default="rook-ceph", help="Where the chart is, or will be. Default: rook-ceph."
)
@options.output
@options.common
def command(common: options.Common, namespace: str, output: str) -> None:
    """Check the cluster, before or after the install.

    Exits 1 if it finds an error. With --config it also tries that file's Ceph access from this machine.

    \b
    Example:
      kubectl proximity doctor -n rook-ceph
    """
    from agent.advice.checkup import examine

    findings = list(examine(common.api, common.config, namespace))
    if output == "json":
        listed = [{"check": check, **asdict(finding)} for check, finding in findings]
        terminal.show_json({"schemaVersion": 1, "findings": listed})
    else:
        rows: list[tuple[terminal.Cell, terminal.Cell]] = []
        for _, finding in findings:
            rows.append((terminal.text(finding.level, STYLES[finding.level]), finding.message))
            if finding.cure:
                rows.append(("", f"Cure: {finding.cure}"))
        terminal.show(terminal.fields(rows))
    sys.exit(any(finding.level == "error" for _, finding in findings))
