"""The entry point. A command's module is imported only when it is run, which keeps the agent small."""

import sys
import traceback
from importlib import import_module

import click

from agent.config.load import ConfigError
from agent.kube.errors import ApiError
from probes.results import Cause, ProbeError
from probes.secrets import redacted
from probes.text import printable

COMMANDS = (
    "status", "explain", "doctor", "pin", "pause", "reassess", "akash", "price-script", "probe", "config",
    "prepare", "cleanup", "run", "steer",
)  # fmt: skip


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = f"agent.cli.{cmd_name.replace('-', '_')}"
        return import_module(module).command if cmd_name in COMMANDS else None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="storage-proximity")
def cli() -> None:
    """Tell Kubernetes how near each node is to its Ceph storage.

    \b
    Example:
      kubectl proximity status
    """


def _show_crash(kind: object, error: BaseException, trace: object) -> None:
    click.echo(redacted("".join(traceback.format_exception(error))), err=True, nl=False)


def main() -> None:
    sys.excepthook = _show_crash
    plugin = sys.argv[0].endswith("kubectl-proximity")
    try:
        cli(prog_name="kubectl proximity" if plugin else "storage-proximity")
    except (ConfigError, ApiError, ProbeError) as error:
        click.echo(f"error: {printable(str(error))}", err=True)
        bad_input = isinstance(error, ConfigError) or getattr(error, "cause", None) is Cause.CONFIG_INVALID
        sys.exit(2 if bad_input else 1)
