"""What follows from some moves, as the document that `plan` prints."""

import difflib
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from agent.api import keys
from agent.api.output.plan import ForeseenStranding, ForeseenTier, PlanDocument, VmMove
from agent.cli.plan import order
from agent.cli.plan.forecast import Moves
from agent.cli.plan.migration import Platforms
from agent.cli.plan.planner import Planner
from agent.cli.shared import terminal
from agent.cli.shared.situation import Situation
from agent.rules.units import listed


class Proposal(NamedTuple):
    """Some moves, and the limits that any cure for them must keep."""

    moves: Moves
    closed: Collection[str] = ()  # The hypervisors that no VM may go to.
    staying: Collection[str] = ()  # The VMs that cannot move.
    emptied: str = ""  # The hypervisor that is to be stopped.

    @property
    def is_only_a_cure(self) -> bool:
        return not self.moves and not self.emptied


def _warnings(found: Situation, proposal: Proposal) -> Iterator[str]:
    for each in found.daemons.exposures(proposal.moves):
        if each.hypervisor == proposal.emptied:
            yield f"Stopping {each.hypervisor} would stop I/O, even after these moves: {each.causes}."
    for each in found.daemons.new_exposures(proposal.moves):
        yield f"After these moves, losing hypervisor {each.hypervisor} would stop I/O: {each.causes}."


def _notes_on_vms(planner: Planner, proposal: Proposal) -> Iterator[str]:
    moves, known = proposal.moves, set(planner.where.values())
    unknown = any(each.outlook.tier is None for each in planner.changes(moves))
    for target in sorted(set(moves.values()) - known) if unknown else ():
        near = difflib.get_close_matches(target[:300], known, n=1)
        yield f"No node reports from {target}" + (f"; did you mean {near[0]}?" if near else ".")
    if nameless := [name for name in moves if name not in planner.where]:
        yield f"{listed(nameless)} does not know its hypervisor, so it can be no nearer than network."
    if planner.slow_links(moves) > planner.slow_links({}):
        yield "A slow link would lie between OSD hosts, and hold back every volume whatever its node's tier."
    if planner.stacked(moves) > planner.stacked({}):
        yield "OSD hosts would share a hypervisor, and fail together."
    if storage := [name for name in moves if name in planner.storage]:
        way_out = f" If so, pass --stay {storage[0]}." if proposal.emptied else ""
        yield f"{listed(storage)} runs OSDs. A VM with a passed-through disk cannot move live.{way_out}"
    for name in (each for each in proposal.staying if planner.where.get(each) == proposal.emptied):
        noout = " Run `ceph osd set noout` first, and unset it afterwards." if name in planner.storage else ""
        yield f"{name} stays, and stops with {proposal.emptied}. Drain it before that.{noout}"


def _notes(
    found: Situation, platforms: Platforms, moves: Sequence[VmMove], any_stranded: bool
) -> Iterator[str]:
    commands = (platforms.command(found.cluster.node[each.node], each.to) for each in moves)
    yield from dict.fromkeys(each.mover.caveat for each in commands if each)
    if unknown := [each.node for each in moves if each.command is None]:
        yield f"No command is known that moves {listed(unknown)}. If you know its platform, pass --platform."
    if any(node.hold(keys.PAUSE) for node in found.cluster.nodes):
        yield "A pause holds the labels. This plan shows the tiers that the nodes would really have."
    if any_stranded:
        off = "" if found.steering.rescue.evicts else " Rescues are off, so no pod would move by itself."
        yield f"A disruption budget may stop a rescue, which this plan cannot foresee.{off}"
    if moves:
        yield "Check yourself that each hypervisor has the memory for the VMs that it gets."


def document_of(found: Situation, planner: Planner, platforms: Platforms, proposal: Proposal) -> PlanDocument:
    def in_order(moves: Moves, where: Moves) -> list[VmMove]:
        commands = {name: platforms.command(found.cluster.node[name], to) for name, to in moves.items()}
        return [
            VmMove(n, where.get(n), moves[n], each.line if each else None) for n, each in commands.items()
        ]

    moves = order.gentlest(proposal.moves, planner, found.daemons)
    stranded = planner.fates(moves)
    cure = planner.cure(moves, proposal.closed, proposal.staying) if stranded else {}
    if cure and not moves:
        cure = order.gentlest(cure, planner, found.daemons)
    vm_moves, vm_cure = in_order(moves, planner.where), in_order(cure or {}, planner.where | moves)
    return PlanDocument(
        warnings=[*_warnings(found, proposal)],
        moves=vm_moves,
        tiers=[
            ForeseenTier(node, pool, from_=before, to=after.tier, basis=after.basis, why=after.why)
            for node, pool, before, after in planner.changes(moves)
        ],
        stranded=[
            ForeseenStranding(
                pod=each.pod.title,
                node=each.pod.node,
                certain=each.certain,
                rescue_to=each.target or None,
                obstacle=each.obstacle or None,
            )
            for each in stranded
        ],
        cure=None if cure is None else vm_cure,
        notes=[
            *_notes_on_vms(planner, proposal),
            *_notes(found, platforms, vm_moves + vm_cure, bool(stranded)),
        ],
    )


def _steps(title: str, moves: Sequence[VmMove]) -> terminal.Block:
    lines = terminal.sections(
        {title: [f"{each.node} from {each.from_ or '?'} to {each.to}" for each in moves]}
    )
    for each in moves:
        if each.command:
            lines += terminal.command(f"{each.command}  # for {each.node}, on {each.from_}")
    return lines


def _of_tier(change: ForeseenTier) -> str:
    verb = "stays" if change.from_ == change.to else f"goes from {change.from_ or 'no tier'} to"
    return f"{verb} {change.to or 'unknown'}. {change.basis.capitalize()}: {change.why}."


def _of_pod(each: ForeseenStranding) -> str:
    rescue = (
        f"A rescue could take it to {each.rescue_to}." if each.rescue_to else f"No rescue: {each.obstacle}."
    )
    return f"{each.pod} on {each.node}{'' if each.certain else ', perhaps'}. {rescue}"


def show(document: PlanDocument, several: bool, without_cure: str) -> None:
    tiers = {
        f"{each.node}, {each.pool}" if several else each.node: [_of_tier(each)] for each in document.tiers
    }
    terminal.show(
        [line for each in document.warnings for line in terminal.leveled("warning", each)],
        _steps("Move", document.moves),
        terminal.sections(tiers),
        terminal.sections(
            {"Stranded": [*map(_of_pod, document.stranded)] or ["No storage pod would be far."]}
        ),
        without_cure if document.cure is None else _steps("To cure them, move", document.cure),
        terminal.fields(("*", note) for note in document.notes),
    )
