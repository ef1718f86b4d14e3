import click
import yaml

from agent.cli import options
from agent.config import load


@click.group("config")
def command() -> None:
    """Check the configuration file.

    \b
    Example:
      storage-proximity config check --config config.yaml
    """


@command.command("check")
@options.common
def check(common: options.Common) -> None:
    """Validate the file, and print every key with its value in force.

    \b
    Example:
      storage-proximity config check --config config.yaml
    """
    click.echo(yaml.safe_dump(load.effective(common.config), sort_keys=False), nl=False)
