"""`prepare`: create and fill the probe image, once or for as long as it runs."""

import logging
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

import click

from agent.cli.shared import options, process
from agent.config.load import ConfigError
from agent.kube.errors import ApiError
from agent.rules.units import listed
from probes.ceph import image
from probes.ceph.access import Access
from probes.ceph.client import NotOurs, Splitting
from probes.results import ProbeError
from probes.text import printable

T = TypeVar("T")
log = logging.getLogger(__name__)
# A mgr splits an empty pool within seconds, so that is waited for even without --wait.
SPLIT_TIMEOUT = 120
RETRY_PAUSE, MAX_ROUND = 3, 60.0


def _patiently(attempt: Callable[[], T], wait: float) -> T:
    started, said = time.monotonic(), ""
    while True:
        try:
            return attempt()
        except NotOurs:
            raise
        except (ProbeError, ApiError) as error:
            timeout = max(wait, SPLIT_TIMEOUT) if isinstance(error, Splitting) else wait
            if time.monotonic() - started >= timeout:
                raise
            if said != (said := printable(str(error))):
                click.echo(f"waiting: {said}", err=True)
            time.sleep(RETRY_PAUSE)


def _each(attempts: Sequence[Callable[[], None]]) -> None:
    """One pool's trouble does not keep the others waiting."""
    errors = []
    for attempt in attempts:
        try:
            attempt()
        except (ProbeError, ApiError, ConfigError) as error:
            errors.append(error)
    if errors:
        raise errors[0]


def _keep(common: options.Common, wait: int, ready_file: Path | None) -> None:
    from agent.rook import keeper, placement

    process.supervise(on_signal=0, on_crash=1)
    process.log_to_stderr("text")
    config, last = common.config, dict[str, tuple[str, ...]]()

    def prepare(name: str, access: Access) -> None:
        try:
            namespace = config.ceph.rook_namespace
            done = (
                keeper.prepare(name, access, config.classes(), common.api, namespace)
                if namespace
                else image.prepare(access)
            )
        except placement.Unplaceable as error:
            raise ConfigError(str(error)) from error
        if done.written or done.hosts != last.get(name):
            log.info(
                "the image in %s has %d MiB and covers %s",
                access.pool,
                done.size >> 20,
                listed(done.hosts, 8),
            )
        last[name] = done.hosts

    attempts = [partial(prepare, name, access) for name, access in config.accesses().items()]
    while True:
        _patiently(partial(_each, attempts), wait)
        if ready_file:
            ready_file.touch()
        time.sleep(min(config.intervals.map, MAX_ROUND))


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
    holds anything else. It covers every pool in the config, and with probes.writes adds a scratch image.

    \b
    Example:
      storage-proximity prepare --config admin.yaml
    """
    if keep and remove:
        raise click.UsageError("--keep and --remove are opposites; give one")
    if keep:
        return _keep(common, wait, ready_file)
    accesses = common.config.accesses().values()
    for access in accesses:
        name = f"{access.pool}/{access.image}"
        if remove:
            removed = _patiently(partial(image.remove, access), wait)
            click.echo(f"Removed {name}." if removed else f"{name} does not exist.")
            continue
        done = _patiently(partial(image.prepare, access), wait)
        click.echo(f"{name} is ready: {done.size >> 20} MiB, {done.written >> 20} MiB written now.")
        click.echo(printable(f"It covers every running OSD host: {listed(done.hosts, 8)}."))
    if remove:
        return None
    caps = image.agent_caps(*(access.pool for access in accesses), writes=common.config.probes.writes)
    click.echo("The agents need only these caps:")
    grant = f"mon '{caps['mon']}' osd '{caps['osd']}'"
    return click.echo(f"  ceph auth get-or-create client.storage-proximity {grant}")
