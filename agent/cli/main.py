"""The entry point. A command's module is imported only when it is run, which keeps the agent small."""

import difflib
import sys
import traceback
from importlib import import_module

import click

from agent.cli.shared.options import CommandGroup
from agent.config.load import ConfigError
from agent.kube.errors import ApiError
from probes.results import Cause, ProbeError
from probes.secrets import redacted
from probes.text import printable

# Each command, in the order of --help, and the module under agent.cli that defines it.
COMMANDS = {
    "install": "install.command",
    "status": "status",
    "explain": "explain.command",
    "map": "map.command",
    "history": "history.command",
    "capacity": "capacity",
    "plan": "plan.command",
    "survey": "survey.command",
    "doctor": "doctor.command",
    "pin": "pin",
    "pause": "pause",
    "reassess": "reassess",
    "price-script": "price_script.command",
    "probe": "probe",
    "config": "config",
    "prepare": "prepare",
    "cleanup": "cleanup.command",
    "run": "run",
    "steer": "steer",
}
FILE_FLAGS = ("--config", "--kubeconfig", "-f", "--values")


class Commands(CommandGroup):
    """The top-level commands. It suggests the nearest name for one that is misspelt."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"agent.cli.{COMMANDS[cmd_name]}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        near = difflib.get_close_matches(args[0][:40].lower(), COMMANDS, n=1)
        if near and args[0] not in COMMANDS and not ctx.resilient_parsing:
            raise click.UsageError(printable(f"there is no command {args[0]}; did you mean {near[0]}?"), ctx)
        return super().resolve_command(ctx, args)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="storage-proximity")
def cli() -> None:
    """Tell Kubernetes how near each node is to its Ceph storage.

    --kubeconfig, --context, --config, -n and -o may stand on either side of a command.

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


def complete() -> None:
    """kubectl runs `kubectl_complete-proximity` with the words so far, and reads a candidate a line."""
    from click.shell_completion import ShellComplete

    *words, typed = sys.argv[1:] or [""]
    found = ShellComplete(cli, {}, "kubectl proximity", "").get_completions(words, typed)
    for each in found:
        if each.type == "plain":
            click.echo(f"{each.value}\t{each.help}" if each.help else each.value)
    # 4 keeps the shell from offering file names.
    click.echo(":0" if not found and words and words[-1] in FILE_FLAGS else ":4")
