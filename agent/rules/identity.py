"""Weigh the identity sources against each other and against what was last known."""

from collections.abc import Sequence
from dataclasses import replace

from agent.rules.deadlines import NEVER, Deadlines
from agent.rules.inputs import Rules
from agent.rules.state import HypervisorIdentity
from probes.hypervisors.names import same_host
from probes.results import Hypervisor, HypervisorReport

# A move back to an earlier host looks like two speakers until its link event arrives.
AMBIGUITY_GRACE = 5.0


def resolve(
    last: HypervisorIdentity, hypervisor_reports: Sequence[HypervisorReport], rules: Rules, clock: Deadlines
) -> HypervisorIdentity:
    now = clock.now
    answers = [(s, s.hypervisor) for s in hypervisor_reports if s.hypervisor]
    ambiguous = [s for s in hypervisor_reports if s.ambiguous]
    agree = all(same_host(a.name, b.name) for _, a in answers for _, b in answers)
    since = None
    if ambiguous or not agree:
        since = now if last.conflict_since is None else last.conflict_since
        if last.conflict or clock.reached(
            since + (AMBIGUITY_GRACE if ambiguous else rules.identity_conflict)
        ):
            claims = [f"{s.source} says {h.name}" for s, h in answers]
            claims += [f"on {s.source}, {s.problem}" for s in ambiguous]
            return HypervisorIdentity(seen_at=now, conflict_since=since, conflict=", but ".join(claims))
    if last.conflict and len(answers) < 2 and not clock.reached(last.seen_at + rules.identity_wait):
        return last  # one side falling silent for a moment settles nothing
    # An answer known to be stale does not come back into force when the fresh source drops out.
    if all((s.source, h.name) in last.overruled for s, h in answers):
        if last.hypervisor is None or clock.reached(last.seen_at + rules.identity_hold):
            return HypervisorIdentity(conflict_since=since)
        return replace(last, conflict_since=since, conflict="")

    hypervisor_report, hypervisor = answers[0] if agree else _freshest(answers, last)
    spellings = [h for _, h in answers] + ([last.hypervisor] if last.hypervisor else [])
    same = [h for h in spellings if same_host(h.name, hypervisor.name)]
    # The fullest spelling, so that the label does not change when a source comes or goes.
    name = max((h.name for h in same), key=len)
    chassis = next((h.chassis for h in same if h.chassis), None)
    overruled = tuple((s.source, h.name) for s, h in answers if not same_host(h.name, hypervisor.name))
    return HypervisorIdentity(
        Hypervisor(name, chassis), hypervisor_report.source, now, since, overruled=overruled
    )


def _freshest(
    answers: list[tuple[HypervisorReport, Hypervisor]], last: HypervisorIdentity
) -> tuple[HypervisorReport, Hypervisor]:
    """The source that changed last has seen the move. Failing that, the standing answer; then rank."""

    def freshness(answer: tuple[HypervisorReport, Hypervisor]) -> tuple[float, bool]:
        hypervisor_report, hypervisor = answer
        stands = last.hypervisor is not None and same_host(hypervisor.name, last.hypervisor.name)
        return NEVER if hypervisor_report.changed_at is None else hypervisor_report.changed_at, stands

    return max(answers, key=freshness)


def differs(one: Hypervisor | None, other: Hypervisor | None) -> bool:
    if one is None or other is None:
        return one is not other
    return not same_host(one.name, other.name)
