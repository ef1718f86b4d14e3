"""A shell script that makes a plan's moves one at a time, and stops at the first surprise. Pure."""

import shlex
import textwrap
from collections.abc import Iterator, Sequence

import click

from agent.api import timestamps
from agent.api.output.plan import PlanDocument, VmMove
from agent.cli.plan import wait
from agent.cli.plan.migration import HOST_NAME, Platforms
from agent.cli.plan.planner import Planner
from agent.cli.shared.situation import Situation
from agent.rules.inputs import MAIN_POOL
from agent.rules.nearness import Tier
from probes.text import printable

PREAMBLE = """\
set -eu
# Seconds to wait for each move's verdicts. Under Proxmox HA the move itself counts towards that.
: "${{TIMEOUT:=600}}"
: "${{SSH:=ssh -n -l root}}"

on() {{
  if [ "$(hostname -s)" = "${{1%%.*}}" ]; then sh -c "$2"; else $SSH "$1" "$2"; fi
}}
expect() {{
  {wait} --timeout "$TIMEOUT" "$@"
}}
stopped() {{
  [ "$1" = 0 ] || echo "Stopped at: $step. No later move was made. Mend that, and make a new plan." >&2
}}
trap 'stopped $?' EXIT
"""
Tiers = dict[tuple[str, str], Tier | None]  # By node and pool.


def _comment(text: str) -> list[str]:
    return textwrap.wrap(printable(text, 2000), 100, initial_indent="# ", subsequent_indent="# ")


def _step(title: str) -> Iterator[str]:
    yield from ("", f"step={shlex.quote(printable(title))}", 'echo "== $step"')


def _tier_flags(name: str, before: Tiers, after: Tiers, present: Tiers) -> Iterator[str]:
    """For the VM that has moved, and for every node whose tier that changes."""
    for key in sorted(before.keys() | after.keys()):
        old, new = (tiers.get(key, present[key]) for tiers in (before, after))
        if key[0] == name or old is not new:
            subject = key[0] if key[1] == MAIN_POOL else "/".join(key)
            yield f"--tier={subject}={new or wait.ANY_TIER}"


def _move(move: VmMove, found: Situation, platforms: Platforms) -> str:
    command = platforms.command(found.cluster.node[move.node], move.to)
    if move.from_ is None or not HOST_NAME.fullmatch(move.from_):
        cure = "set up a source from docs/platforms.md"
        raise click.ClickException(f"{move.node} does not know its hypervisor's host name; {cure}")
    if command is None:
        raise click.ClickException(printable(f"no command is known to move {move.node}; pass --platform"))
    return shlex.join(["on", move.from_, command.line]) if command.mover.runs_on_source else command.line


def write(
    document: PlanDocument,
    moves: Sequence[VmMove],
    found: Situation,
    planner: Planner,
    platforms: Platforms,
    waiter: Sequence[str],
) -> str:
    """`waiter` is the command line of `plan wait`, for the same cluster."""
    nodes, views = found.cluster.nodes, found.unpaused.views
    present = {(node.name, pool): node.tier for pool in views for node in views[pool]}
    may_be_far = {node.name for node in nodes if wait.is_far(node)}
    lines = [*_step("Checking that the VMs are where the plan found them")]
    lines.append(shlex.join(["expect", "--timeout=0", *(f"--on={each.node}={each.from_}" for each in moves)]))
    done: dict[str, str] = {}
    before: Tiers = {}
    for number, move in enumerate(moves, 1):
        done[move.node] = move.to
        after = {(each.node, each.pool): each.outlook.tier for each in planner.changes(done)}
        may_be_far.update(name for (name, _), tier in after.items() if tier in (None, Tier.REMOTE))
        lines += _step(f"Move {number} of {len(moves)}: {move.node} from {move.from_} to {move.to}")
        flags = [f"--on={move.node}={move.to}", *_tier_flags(move.node, before, after, present)]
        lines += [_move(move, found, platforms), shlex.join(["expect", *flags])]
        before = after

    known = [
        f"--far={','.join(sorted(may_be_far))}",
        f"--despite={','.join(sorted(wait.faults_of_ceph(nodes)))}",
    ]
    head = [f"# Planned at {timestamps.stamp(timestamps.now())}. After each move it waits for the agents."]
    for text in (*(f"WARNING: {each}" for each in document.warnings), *document.notes):
        head += ["#", *_comment(text)]
    preamble = PREAMBLE.format(wait=shlex.join([*waiter, *known]))
    return "\n".join(
        ["#!/bin/sh", *head, preamble.rstrip(), *lines, "", 'echo "Every move went as planned."']
    )
