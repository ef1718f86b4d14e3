import logging
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import click

from agent.cli import options, process
from agent.config.load import ConfigError
from agent.kube.errors import ApiError
from agent.policy.units import listed
from probes.ceph import image
from probes.ceph.client import NotOurs, Splitting
from probes.results import ProbeError
from probes.text import printable

T = TypeVar("T")
log = logging.getLogger(__name__)
# A mgr splits an empty pool within seconds, so that is waited for even without --wait.
SPLIT_PATIENCE = 120
RETRY_PAUSE, LONGEST_ROUND = 3, 60.0


def _patiently(attempt: Callable[[], T], wait: float) -> T:
    started, said = time.monotonic(), ""
    while True:
        try:
            return attempt()
        except NotOurs:
            raise
        except (ProbeError, ApiError) as error:
            patience = max(wait, SPLIT_PATIENCE) if isinstance(error, Splitting) else wait
            if time.monotonic() - started >= patience:
                raise
            if said != (said := printable(str(error))):
                click.echo(f"waiting: {said}", err=True)
            time.sleep(RETRY_PAUSE)


def _keep(common: options.Common, wait: int, ready_file: Path | None) -> None:
    from agent.provisioning import keeper, placement

    process.supervise(on_signal=0, on_crash=1)
    process.log_to_stderr("text")
    ceph, last = common.config.ceph, None
    attempt = partial(image.prepare, ceph.access())
    if ceph.rook_namespace:
        attempt = partial(keeper.prepare, ceph.access(), common.api, ceph.rook_namespace)
    while True:
        try:
            done = _patiently(attempt, wait)
        except placement.Unplaceable as error:
            raise ConfigError(str(error)) from error
        if done.written or done.hosts != last:
            log.info("the image has %d MiB and covers %s", done.size >> 20, listed(done.hosts, 8))
        last = done.hosts
        if ready_file:
            ready_file.touch()
        time.sleep(min(common.config.intervals.map, LONGEST_ROUND))


@click.command("prepare")
@click.option("--remove", is_flag=True, help="Remove the probe image instead.")
@click.option(
    "--wait", type=click.IntRange(0), default=0, metavar="SECONDS", help="Keep trying for this long."
)
@click.option("--keep", is_flag=True, help="Run for good, and cover new OSD hosts as they come.")
@click.option(
    "--ready-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="With --keep: create this once the image is ready.",
)
@options.common
def command(common: options.Common, remove: bool, wait: int, keep: bool, ready_file: Path | None) -> None:
    """Create and fill the probe image. Safe to run again.

    It needs a key that can write to the probe pool, which the agents must not have. It refuses a pool that
    holds anything else.

    \b
    Example:
      storage-proximity prepare --config admin.yaml
    """
    if keep and remove:
        raise click.UsageError("--keep and --remove are opposites; give one")
    if keep:
        return _keep(common, wait, ready_file)
    access = common.config.ceph.access()
    name = f"{access.pool}/{access.image}"
    if remove:
        removed = _patiently(partial(image.remove, access), wait)
        return click.echo(f"Removed {name}." if removed else f"{name} does not exist.")
    done = _patiently(partial(image.prepare, access), wait)
    caps = image.agent_caps(access.pool)
    click.echo(f"{name} is ready: {done.size >> 20} MiB, {done.written >> 20} MiB written now.")
    click.echo(printable(f"It covers every running OSD host: {listed(done.hosts, 8)}."))
    click.echo("The agents need only these caps:")
    grant = f"mon '{caps['mon']}' osd '{caps['osd']}'"
    return click.echo(f"  ceph auth get-or-create client.storage-proximity {grant}")
