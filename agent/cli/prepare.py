import time

import click

from agent.cli import options
from agent.policy.units import listed
from probes.ceph import image
from probes.results import ProbeError
from probes.text import printable


@click.command("prepare")
@click.option("--remove", is_flag=True, help="Remove the probe image instead.")
@click.option(
    "--wait", type=click.IntRange(0), default=0, metavar="SECONDS", help="Keep trying for this long."
)
@options.common
def command(common: options.Common, remove: bool, wait: int) -> None:
    """Create and fill the probe image. Safe to run again.

    It needs a key that can write to the probe pool, which the agents must not have.

    \b
    Example:
      storage-proximity prepare --config admin.yaml
    """
    access = common.config.ceph.access()
    name, deadline = f"{access.pool}/{access.image}", time.monotonic() + wait
    while True:
        try:
            if remove:
                click.echo(f"Removed {name}." if image.remove(access) else f"{name} does not exist.")
                return
            done = image.prepare(access)
            break
        except ProbeError as error:
            if time.monotonic() >= deadline:
                raise
            click.echo(f"waiting: {error}", err=True)
            time.sleep(3)
    caps = image.agent_caps(access.pool)
    click.echo(f"{name} is ready: {done.size >> 20} MiB, {done.written >> 20} MiB written now.")
    click.echo(printable(f"It covers every running OSD host: {listed(done.hosts, 8)}."))
    click.echo("The agents need only these caps:")
    click.echo(f"  ceph auth get-or-create client.storage-proximity mon '{caps['mon']}' osd '{caps['osd']}'")
