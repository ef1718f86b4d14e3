"""`config`: check a config file, and print every key with the value in force."""

import os

import click
import yaml

from agent.cli.shared import options
from agent.config import load
from agent.config.schema import Config


@click.group("config", cls=options.CommandGroup)
def command() -> None:
    """Check the configuration file.

    \b
    Example:
      storage-proximity config check --config config.yaml
    """


@command.command("check")
@click.option("--installed", is_flag=True, help="Check the config that the cluster's agents were given.")
@options.common
def check(common: options.Common, installed: bool) -> None:
    """Validate a config, and print every key with its value.

    \b
    Example:
      storage-proximity config check --config config.yaml
      kubectl proximity config check --installed
    """
    if installed and common.config_path:
        raise click.UsageError("give either --installed or --config")
    config = _installed(common) if installed else common.config
    if not (installed or common.config_path or os.path.exists(load.DEFAULT_PATH)):
        note = (
            "This machine has no config file, so these are the defaults. For the cluster's, add --installed."
        )
        click.echo(note, err=True)
    click.echo(yaml.safe_dump(load.effective(config), sort_keys=False), nl=False)


def _installed(common: options.Common) -> Config:
    from agent.cli.shared import installation

    for namespace in installation.installed_in(common.api):
        if (release := installation.release(common.api, namespace)) and "agent.yaml" in release.files:
            return load.parse(release.files["agent.yaml"], f"ConfigMap {namespace}/storage-proximity")
    raise click.ClickException("the chart is not installed in this cluster; check --context")
