"""When to ask one identity source: on a schedule, and again when a link event hints at a move."""

from random import Random

from agent.rules.backoff import Backoff
from agent.rules.deadlines import NEVER
from agent.rules.identity import differs
from probes.hypervisors.source import Source
from probes.results import Hypervisor, HypervisorReport

# A source may learn of a move a little after the guest does.
FOLLOW_UPS = (0.1, 0.5, 1.5, 6.0)
REMOTE_PROMPT_GAP = 20.0


def pause(source: Source, failures: int) -> float:
    """Doubles with each failure in a row after the first."""
    return Backoff(source.period, source.max_period).pause(failures - 1)


class IdentityScheduler:
    """Times the questions to one identity source, and notes when its answer last changed."""

    def __init__(self, name: str, source: Source, random: Random) -> None:
        self._name, self._source, self._random = name, source, random
        self._answer: Hypervisor | None = None
        self._changed_at: float | None = None
        self._failures = 0
        self._prompted_at = self._looked_at = self._routine_at = NEVER

    def prompt(self, now: float) -> None:
        # A flapping link must not become load on someone else's server.
        if not self._source.remote or (not self._failures and now - self._prompted_at > REMOTE_PROMPT_GAP):
            self._prompted_at = now

    def due(self) -> float:
        follow_ups = [at for delay in FOLLOW_UPS if (at := self._prompted_at + delay) > self._looked_at]
        return min([self._routine_at, *follow_ups])

    def finish(self, hypervisor_report: HypervisorReport, started: float, now: float) -> HypervisorReport:
        """Returns the report, with the time at which the answer last changed."""
        answer = hypervisor_report.hypervisor
        self._failures = 0 if answer else self._failures + 1
        self._looked_at = started
        self._routine_at = now + pause(self._source, self._failures) * self._random.uniform(0.8, 1)
        if answer is None:
            return hypervisor_report
        if self._answer and differs(self._answer, answer):
            self._changed_at = now
        self._answer = answer
        return HypervisorReport(self._name, answer, self._changed_at)
