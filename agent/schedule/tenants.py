"""Listen to the tenants' own connections, which can hint at a slowdown that no speed check shows."""

from agent.policy import means
from agent.policy.inputs import Rules
from agent.policy.outputs import Plan
from agent.schedule import budget
from agent.schedule.agenda import Agenda
from agent.schedule.evidence import EvidenceStore
from agent.schedule.hints import HintLimiter
from agent.schedule.orders import Listen, Pace


class TenantScheduler:
    def __init__(self, store: EvidenceStore, rules: Rules, pace: Pace) -> None:
        self._store, self._hints = store, HintLimiter(store, rules)
        self._level, self._gap = means.hinting_rate(rules), pace.speed * budget.SPEED_CHECK_GAP
        self._running: Listen | None = None
        self.works = True  # until the kernel refuses

    def step(self, plan: Plan, agenda: Agenda) -> None:
        self._hints.step(agenda)
        paths = self._store.paths
        # Where fio is at work already, a hint adds nothing.
        hosts = {
            at: name for name in plan.speed_checked if name not in plan.reads for at in paths[name].known
        }
        if self._running and self._running.hosts != hosts:
            agenda.cancel.append(self._running)
            self._running = None
        if hosts and self.works and not self._running:
            self._running = Listen("routine", hosts, self._gap, self._level)
            agenda.start.append(self._running)

    def finish(self, order: Listen, host: str | None) -> None:
        if order is self._running:
            self._running, self.works = None, host is not None
            if host:
                self._hints.hear(host)
