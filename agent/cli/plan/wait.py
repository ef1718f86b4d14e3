"""`plan wait`: what a script runs after each move, to see that the cluster is as it was foreseen."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import click

from agent.cli.shared import options, terminal
from agent.controller.rescue.movable import FAULTS_OF_CEPH
from agent.kube.errors import ApiError
from agent.kube.node import Node, fetch_all
from agent.rules.inputs import MAIN_POOL
from agent.rules.nearness import Tier
from agent.rules.units import listed
from probes.hypervisors.names import same_host
from probes.text import printable

ANY_TIER = "any"
LOOK_AGAIN = 1.0


class Expected(NamedTuple):
    """What must hold before a script goes on."""

    hypervisors: Mapping[str, str]  # By node.
    tiers: Mapping[str, str]  # By NODE or NODE/POOL.
    may_be_far: Collection[str]
    known_faults: Collection[str]


def is_far(node: Node) -> bool:
    """From any pool, and whatever a pause holds."""
    records = node.record.by_pool().values() if node.record else ()
    return any(
        each.actual_tier is Tier.REMOTE or each.degraded or (each.unpaused and each.unpaused.degraded)
        for each in records
    )


def faults_of_ceph(nodes: Sequence[Node]) -> set[str]:
    views = (node.for_pool(pool) for node in nodes if not node.silent for pool in node.pools)
    return {
        view.probe_failure for view in views if view.probe_failure and view.probe_failure in FAULTS_OF_CEPH
    }


def surprises(nodes: Sequence[Node], expected: Expected) -> Iterator[str]:
    by_name = {node.name: node for node in nodes}
    for name, hypervisor in expected.hypervisors.items():
        node = by_name.get(name)
        if node is None or node.record is None or node.silent or not node.ready:
            yield f"{name} is not Ready, or its agent does not report"
        elif not same_host(node.record.place, hypervisor):
            yield f"{name} is on {node.record.place or 'no known hypervisor'}, and not on {hypervisor}"
    for subject, tier in expected.tiers.items():
        name, _, pool = subject.partition("/")
        saved = by_name[name].for_pool(pool or MAIN_POOL).record if name in by_name else None
        if saved is None or saved.actual_tier is None or (saved.placing and not saved.unpaused):
            yield f"{subject} has no new verdict"
        elif tier not in (ANY_TIER, saved.actual_tier):
            yield f"{subject} is {saved.actual_tier}, and not {tier}"
    if far := [node.name for node in nodes if is_far(node) and node.name not in expected.may_be_far]:
        yield f"{listed(far)} is remote or degraded, which was not foreseen"
    if faults := sorted(faults_of_ceph(nodes).difference(expected.known_faults)):
        yield f"Ceph has a fault ({listed(faults)})"


def _pairs(context: click.Context, flag: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in each for each in given):
        raise click.BadParameter(f"write it like {flag.metavar}")
    return dict(each.split("=", 1) for each in given)


@click.command("wait")
@click.option("--on", multiple=True, metavar="NODE=HYPERVISOR", callback=_pairs, help="Where a VM must be.")
@click.option(
    "--tier", multiple=True, metavar="NODE[/POOL]=TIER", callback=_pairs,
    help=f"The tier that it must have settled on, or `{ANY_TIER}`.",
)  # fmt: skip
@click.option("--far", default="", metavar="NODE,...", help="The only nodes that may be remote or degraded.")
@click.option("--despite", default="", metavar="REASON,...", help="Faults of Ceph that are known already.")
@click.option("--timeout", type=click.IntRange(0), default=600, metavar="SECONDS", help="Default: 600.")
@options.any_namespace
@options.common
def command(
    common: options.Common, on: dict[str, str], tier: dict[str, str], far: str, despite: str, timeout: int
) -> None:
    """Wait for the verdicts after a move. Scripts call this.

    Exits 1, and says what differs, if they do not come in time.

    \b
    Example:
      kubectl proximity plan wait --on worker-1=pve2 --tier worker-1=network
    """
    expected = Expected(on, tier, far.split(","), despite.split(","))
    deadline, told = time.monotonic() + timeout, ""
    while True:
        try:
            differences = listed([*surprises(fetch_all(common.api), expected)], separator="; ")
        except ApiError as error:
            if error.is_refusal:
                raise
            differences = str(error)  # The VM that moves may run the API server.
        if not differences:
            return
        if time.monotonic() >= deadline:
            raise click.ClickException(printable(differences, 1000))
        if differences != told:
            terminal.progress(f"Waiting: {(told := differences)}")
        time.sleep(LOOK_AGAIN)
