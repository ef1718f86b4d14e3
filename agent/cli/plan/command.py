"""The flags of `plan` and its subcommands."""

import functools
from collections.abc import Callable
from typing import Any

import click

from agent.cli.plan import homecoming, hypervisor_rules, report, script, wait
from agent.cli.plan.migration import Platforms
from agent.cli.plan.planner import Planner
from agent.cli.plan.report import Proposal
from agent.cli.shared import options, situation, terminal, times
from agent.cli.shared.situation import Situation
from agent.config import identity
from agent.kube.node import fetch_all
from probes.hypervisors.names import normal, same_host
from probes.text import printable

NO_CURE = "No further moves are known that would cure them all."
stay = click.option(
    "--stay", "staying", multiple=True, metavar="VM", shell_complete=options.node_names,
    help="A node whose VM cannot move, or must not. Repeat it for several.",
)  # fmt: skip


@click.group("plan", cls=options.CommandGroup)
def command() -> None:
    """Say what moving VMs would do, or print a script for it.

    It changes nothing itself. Each forecast says what it rests on: a shared hypervisor (identity), a link
    that is measured now or was earlier, a link inferred from others, or nothing.

    \b
    Example:
      kubectl proximity plan move worker-1 pve3
      kubectl proximity plan evacuate pve2 --script > evacuate.sh
    """


command.add_command(wait.command)


def _begin(common: options.Common) -> tuple[Situation, Planner]:
    found = situation.look(common.api, common.config, fetch_all(common.api), whole=True)
    return found, Planner(found)


def _spelled(name: str, planner: Planner) -> str:
    return next((each for each in planner.where.values() if same_host(each, name)), normal(name))


def _waiter(common: options.Common) -> list[str]:
    """`plan wait`, run as this command was."""
    program = (click.get_current_context().find_root().info_name or "storage-proximity").split()
    flags = {"--kubeconfig": common.kubeconfig, "--context": common.context}
    return [*program, "plan", "wait", *(f"{flag}={value}" for flag, value in flags.items() if value)]


def reporting(without_cure: str = NO_CURE) -> Callable[[Callable[..., Proposal]], options.Handler]:
    """Makes a command of a function that proposes moves, and adds the flags that all such commands have."""

    def decorate(propose: Callable[..., Proposal]) -> options.Handler:
        @click.option(
            "--script", "as_script", is_flag=True, help="Print a shell script that makes the moves."
        )
        @click.option(
            "--platform",
            type=options.choice(*(each.name for each in identity.movers())),
            help="Whose commands to print. Default: what the agents have found.",
        )
        @options.output
        @options.any_namespace
        @options.common
        @functools.wraps(propose)
        def handler(
            common: options.Common, as_script: bool, platform: str | None, output: str, **rest: Any
        ) -> None:
            if as_script and output in options.DATA:
                raise click.UsageError(f"give either --script or -o {output}")
            found, planner = _begin(common)
            platforms = Platforms(found.cluster.nodes, platform)
            proposal = propose(found, planner, **rest)
            document = report.document_of(found, planner, platforms, proposal)
            if output in options.DATA:
                terminal.show_data(document, output)
            elif not as_script:
                report.show(document, bool(found.cluster.additional), without_cure)
            elif moves := document.moves or (document.cure if proposal.is_only_a_cure else None):
                click.echo(script.write(document, moves, found, planner, platforms, _waiter(common)))
                for warning in document.warnings:
                    click.echo(printable(f"warning: {warning}", 2000), err=True)
            else:
                raise click.ClickException("there is no move to make; run it without --script to see why")

        return handler

    return decorate


@command.command("move")
@click.argument("name", metavar="NODE", shell_complete=options.node_names)
@click.argument("hypervisor", shell_complete=options.hypervisor_names)
@reporting("Do not make this move: no other move is known that would cure them all.")
def move(found: Situation, planner: Planner, name: str, hypervisor: str) -> Proposal:
    """Say what one VM's migration would do.

    \b
    Example:
      kubectl proximity plan move worker-1 pve3
    """
    options.named_nodes(found.cluster.nodes, [name])
    target = _spelled(hypervisor, planner)
    if planner.where.get(name) == target:
        raise click.ClickException(printable(f"{name} is on {target} already"))
    return Proposal({name: target})


@command.command("evacuate")
@click.argument("hypervisor", shell_complete=options.hypervisor_names)
@click.option(
    "--to", "targets", multiple=True, metavar="HYPERVISOR", shell_complete=options.hypervisor_names,
    help="Where its VMs may go. Default: any hypervisor that has a node.",
)  # fmt: skip
@stay
@reporting()
def evacuate(
    found: Situation, planner: Planner, hypervisor: str, targets: tuple[str, ...], staying: tuple[str, ...]
) -> Proposal:
    """Choose where a hypervisor's VMs go, and in which order.

    \b
    Example:
      kubectl proximity plan evacuate pve2 --stay storage-2
      kubectl proximity plan evacuate pve2 --script > evacuate.sh
    """
    emptied, known = _spelled(hypervisor, planner), set(planner.where.values())
    if emptied not in known:
        raise options.unknown("hypervisor", hypervisor, known)
    if not (places := ({_spelled(each, planner) for each in targets} or known) - {emptied}):
        raise click.UsageError("no other hypervisor is known; name one with --to")
    options.named_nodes(found.cluster.nodes, staying)
    vms = {name for name, each in planner.where.items() if each == emptied}
    return Proposal(planner.evacuation(vms - set(staying), places), known - places, staying, emptied)


@command.command("return")
@click.argument("hypervisor", shell_complete=options.hypervisor_names)
@click.option(
    "--since", metavar="TIME", help="Bring back every VM that has left it since then, such as 3d or 08:00."
)
@stay
@reporting()
def return_home(
    found: Situation, planner: Planner, hypervisor: str, since: str | None, staying: tuple[str, ...]
) -> Proposal:
    """Bring back the VMs that left a hypervisor.

    The nodes' histories say which those are, so it needs no file from the evacuation.

    \b
    Example:
      kubectl proximity plan return pve2 --script > return.sh
    """
    options.named_nodes(found.cluster.nodes, staying)
    start = None if since is None else times.moment(since, "--since")
    left = homecoming.departures(found.cluster.nodes, hypervisor, start)
    if not left:
        cure = "check the name, or move each with `plan move`"
        raise click.ClickException(printable(f"no VM is on record as having left {hypervisor}; {cure}"))
    home = _spelled(left[-1].source, planner)
    away = [each.node for each in left if planner.where.get(each.node) != home and each.node not in staying]
    if not away:
        raise click.ClickException(printable(f"every VM that left {home} is back, or is to stay"))
    return Proposal(dict.fromkeys(away, home), staying=staying)


@command.command("cure")
@stay
@reporting("No moves are known that would cure them all.")
def cure(found: Situation, planner: Planner, staying: tuple[str, ...]) -> Proposal:
    """Find the fewest VM moves that bring stranded pods near.

    \b
    Example:
      kubectl proximity plan cure
    """
    options.named_nodes(found.cluster.nodes, staying)
    return Proposal({}, staying=staying)


@command.command("rules")
@options.output
@options.any_namespace
@options.common
def rules(common: options.Common, output: str) -> None:
    """Print hypervisor rules that prevent bad moves.

    They are for Proxmox HA or vSphere DRS. They keep storage VMs apart, and workers with storage pods on
    near hypervisors.

    \b
    Example:
      kubectl proximity plan rules
    """
    document = hypervisor_rules.document_of(*_begin(common))
    if output in options.DATA:
        terminal.show_data(document, output)
        return
    terminal.show(
        [line for each in document.warnings for line in terminal.leveled("warning", each)],
        *(part for each in document.rules for part in (each.why, terminal.command("\n".join(each.commands)))),
        terminal.fields(("*", note) for note in document.notes),
    )
